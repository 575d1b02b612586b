"""What all plots share. matplotlib loads on first use."""

from collections.abc import Sequence
from typing import Any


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
