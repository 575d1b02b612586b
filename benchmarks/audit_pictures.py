"""Draw the manual's picture of the frontier, and run its two reviews to photograph their pages."""

import argparse
import contextlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

from matplotlib.figure import Figure
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fairlearn_partial as fp

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def draw_frontiers() -> None:
    """Draw Adult's frontier with the defaults, and at a fixed selection rate."""
    adult = fp.datasets.load_adult()
    sex = fp.datasets.hide_groups(adult.sensitive_features, 0.1, random_state=0)
    encode = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    model = make_pipeline(encode, LogisticRegression(max_iter=1000))
    dropped = {"marriage": ["marital-status", "relationship"]}
    fixed = {"n_points": 8, "selection_rate": 0.2, "scoring": "bad_rate", "drop_features": dropped}
    figure = Figure((11, 4.2), layout="constrained")
    for ax, options in zip(figure.subplots(1, 2), [{}, fixed], strict=True):
        fp.fairness_frontier(model, adult.X, adult.y, sensitive_features=sex, **options).plot(ax)
    figure.savefig(IMAGES / "frontier.png", dpi=100)


def photograph(example: str, page: str, picture: str, folder: Path, data: Path) -> None:
    """Run a page's example in a folder, and save the top of what it writes. This needs Chromium."""
    [code] = re.findall(r"```python\n(.*?)```", (IMAGES.parent / example).read_text(), re.DOTALL)
    code = code.replace('"hmda.parquet"', repr(str(data.resolve() / "hmda.parquet")))
    with contextlib.chdir(folder):
        exec(code, {})
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--hide-scrollbars"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={folder / 'profile'}", "--window-size=920,1150"]
    command = ["chromium", *flags, f"--screenshot={IMAGES / picture}", (folder / page).as_uri()]
    subprocess.run(command, check=True, capture_output=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of hmda.parquet")
    parser.add_argument("--pages", type=Path, help="a folder in which to keep the pages")
    options = parser.parse_args()
    draw_frontiers()
    with tempfile.TemporaryDirectory() as temporary:
        folders = (options.pages or Path(temporary)).resolve(), options.data
        photograph("audit-hiring.md", "hiring.html", "audit-page.png", *folders)
        photograph("audit-hmda.md", "mortgages.html", "audit-hmda.png", *folders)
