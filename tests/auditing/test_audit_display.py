import base64
import re

import numpy as np
import pytest

import fairlearn_partial as fp

Figure = pytest.importorskip("matplotlib.figure").Figure

NASTY = r"<b>$x$ $\nope$"


@pytest.fixture
def report(data):
    groups = data.recorded.replace({"A": NASTY})
    return fp.audit(data.y, data.X[:, 0] > 0, sensitive_features=groups, X=data.X)


def test_the_page_is_whole_and_keeps_text_as_text(report, tmp_path):
    report.to_html(tmp_path / "audit.html", title="<script>é")
    page = (tmp_path / "audit.html").read_text(encoding="utf-8")
    for html in (page, report._repr_html_()):
        assert not re.search("<b>|<script|href=", html)
        assert "&lt;b&gt;$x$" in html
        assert f"{report.gap('equalized_odds').high:.3f}]" in html
    assert all(part in page for part in ("Assumptions", "Worst-case", "calibration error"))
    images = [
        base64.b64decode(s.partition(",")[2]).decode() for s in re.findall('src="(.*?)"', page)
    ]
    assert len(images) == 4
    assert "&lt;b&gt;$x$" in images[0]
    assert "&lt;b&gt;$x$" in images[-1]


def test_the_page_withholds_what_would_expose_a_person(data):
    groups, score = np.r_[["Z"], data.sensitive_features[1:]], np.r_[777.125, data.X[1:, 0]]
    report = fp.audit(None, score, sensitive_features=groups)
    assert "777.125" in repr(report)
    page = re.sub('src=".*?"', "", report.to_html())
    assert not re.search(r"77\d\.\d", page)
    assert "withheld" in page
    assert "&#39;Z&#39;</td>" in page
    assert f"{report.gap('mean_prediction', groups=['A', 'B']).high:.3f}]" in page


def test_the_plot_shows_the_intervals(report):
    ax = Figure().subplots()
    assert report.plot("selection_rate", ax=ax) is ax
    bars = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(bars, report.by_group[["selection_rate_low", "selection_rate_high"]])


def test_comparisons_are_with_the_reference(report):
    row = report.compare("B").loc["ratio", "precision", NASTY]
    assert row.to_dict() == vars(report.ratio("precision", NASTY, "B"))


def test_bounds_on_the_page_do_not_give_away_a_single_unknown_row(data):
    groups = np.r_[[None], data.sensitive_features[1:]]
    assert "Worst-case" not in fp.audit(None, data.X[:, 0], sensitive_features=groups).to_html()


def test_displays_say_why_a_gap_is_missing_and_do_not_round_one_to_zero(data):
    assert "only one group" in repr(fp.audit(None, [0, 1], sensitive_features=["a", "a"]))
    tiny = fp.audit(None, 1e-6 * data.X[:, 0], sensitive_features=data.recorded)
    assert f"{tiny.gap('mean_prediction').value:.2g} [" in repr(tiny)
