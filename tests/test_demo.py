import re
import subprocess
import sys


def test_the_demo_shows_soft_constraints_closing_the_gap(tmp_path):
    command = [sys.executable, "-m", "fairlearn_partial", "--html", "audit.html"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    rows = re.findall(r"^(\w[\w ]+?) +(0\.\d+) +(0\.\d+)$", run.stdout, re.MULTILINE)
    accuracy, gap = ({row[0]: float(row[i]) for row in rows} for i in (1, 2))
    assert list(gap)[:3] == ["Unconstrained", "FairClassifier", "Soft constraints"]
    for ours in "FairClassifier", "Soft constraints":
        assert gap[ours] < 0.03 < 0.15 < gap["Unconstrained"]
        assert accuracy[ours] > accuracy["All groups known"] - 0.01
    low, high = map(float, re.search(r"\[(\S+), (\S+)\]", run.stdout).groups())
    assert low < gap["Unconstrained"] < high < low + 0.1
    assert f"[{low:.3f}, {high:.3f}]" in (tmp_path / "audit.html").read_text(encoding="utf-8")
    assert run.stderr == ""
