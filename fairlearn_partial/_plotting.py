"""What all plots share. matplotlib loads on first use."""

from collections.abc import Sequence
from typing import Any

BLUE, ORANGE, GREY = "#1f5fa8", "#c8641b", "#777777"
NOTE = {"fontsize": "small", "color": "#444444", "parse_math": False, "usetex": False}
_HEADINGS = {"roc_auc": "ROC AUC"}


def title(name: str) -> str:
    """Return a metric's or notion's name as a heading."""
    words = _HEADINGS.get(name, name.replace("_", " "))
    return words[:1].upper() + words[1:]


def axes(ax: Any) -> Any:
    """Return the user's axes, or those of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def legend(ax: Any, handles: Sequence[Any], names: Sequence[Any]) -> None:
    """Add a legend above the plot, in which names stay as they are written."""
    box = ax.legend(
        handles,
        ["-"] * len(names),
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=min(len(names), 3),
        frameon=False,
    )
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=str(name), parse_math=False, usetex=False)


def reference_line(ax: Any, axis: str, at: float, label: str = "") -> None:
    """Draw a dashed line at a value on the "x" or the "y" axis."""
    style = {"color": GREY, "linestyle": "--", "linewidth": 1, "zorder": 1}
    (ax.axvline if axis == "x" else ax.axhline)(at, **style)
    if label and axis == "x":
        where = {"xycoords": ax.get_xaxis_transform(), "rotation": 90, "ha": "right", "va": "top"}
        ax.annotate(label, (at, 1), (-2, -3), textcoords="offset points", **where, **NOTE)
    elif label:
        where = {"xycoords": ax.get_yaxis_transform(), "ha": "right"}
        ax.annotate(label, (1, at), (-3, 3), textcoords="offset points", **where, **NOTE)


def four_fifths(ax: Any, axis: str) -> None:
    """Mark a ratio of 0.8, which is a rule of thumb and decides nothing."""
    reference_line(ax, axis, 0.8, "Four fifths")


def tidy(ax: Any, grid: str) -> None:
    """Leave two spines, and put a light grid along the "x" axis, the "y" axis or "both"."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis=grid, color="#e6e6e6")
    ax.set_axisbelow(True)
