"""Draw the manual's picture of the frontier."""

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


if __name__ == "__main__":
    draw_frontiers()
