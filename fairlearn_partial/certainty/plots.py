"""What a threshold does to each group, and to the model."""

from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._plotting import axes, legend
from fairlearn_partial.certainty.opinion import Opinion


def plot_entropy(opinion: Opinion, threshold: float, label: str, ax: Any) -> Any:
    """Draw each group's histogram of the measure."""
    ax = axes(ax)
    edges = np.linspace(0, opinion.doubt.max() + 1e-9, 31)
    lines = [
        ax.stairs(np.histogram(opinion.doubt, edges, weights=shares)[0] / total, edges, linewidth=2)
        for shares, total in _by_group(opinion)
    ]
    ax.set(xlabel=label, ylabel="Share of the group's rows")
    return _finish(ax, lines, opinion.recorded.names, threshold)


def plot_kept(opinion: Opinion, keep: str, threshold: float, ax: Any) -> Any:
    """Draw the share of each group that stays, against the threshold."""
    ax = axes(ax)
    grid = np.linspace(0, opinion.doubt.max() + 1e-9, 100)
    groups = _by_group(opinion)
    kept = [
        [s[m].sum() / total for s, total in groups]
        for m in (opinion.support(keep, t) for t in grid)
    ]
    ax.set(xlabel="Threshold (nats)", ylabel="Share of the group that is kept", ylim=(0, 1.02))
    return _finish(ax, ax.plot(grid, kept, linewidth=2), opinion.recorded.names, threshold)


def plot_search(table: pd.DataFrame, threshold: float, most: float, ax: Any) -> Any:
    """Draw accuracy and gap against the threshold; keeping every row stands at `most`."""
    ax = axes(ax)
    twin, table = ax.twinx(), table.assign(threshold=table["threshold"].clip(upper=most))
    likeliest, drawn = table[~table["drawn"]], table[table["drawn"]]
    lines = ax.plot("threshold", "accuracy", "o-C0", data=likeliest)
    lines += twin.plot("threshold", "gap", "s-C1", data=likeliest)
    names = ["Accuracy", "Gap"]
    if len(drawn):
        ax.plot("threshold", "accuracy", "oC0", data=drawn, fillstyle="none")
        lines += twin.plot("threshold", "gap", "sC1", data=drawn, fillstyle="none")
        names.append("Hollow: groups drawn")
    ax.set(xlabel="Threshold (nats)", ylabel="Accuracy")
    twin.set(ylabel="Estimated gap on all rows", ylim=(0, None))
    return _finish(ax, lines, names, min(threshold, most))


def _by_group(opinion: Opinion) -> list[tuple[Any, float]]:
    return [(shares, shares.sum() or np.nan) for shares in opinion.shares.T]


def _finish(ax: Any, lines: list[Any], names: list[Any], threshold: float) -> Any:
    if np.isfinite(threshold):
        lines, names = [*lines, ax.axvline(threshold, color="0.3", ls="--")], [*names, "Threshold"]
    legend(ax, lines, names)
    return ax
