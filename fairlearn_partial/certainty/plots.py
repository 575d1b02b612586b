"""What a threshold does to each group, and to the model."""

from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._plotting import legend
from fairlearn_partial.certainty.uncertainty import MEASURES, GroupUncertainty


def plot_uncertainty(ax: Any, assessed: GroupUncertainty, measure: str, threshold: float) -> Any:
    """Plot each group's distribution of the measure."""
    edges, lines = np.linspace(0, assessed.uncertainty.max() + 1e-9, 31), []
    for shares, total in _by_group(assessed):
        counts, _ = np.histogram(assessed.uncertainty, edges, weights=shares)
        lines.append(ax.stairs(counts / total, edges, lw=2))
    ax.set(xlabel=MEASURES[measure], ylabel="Share of the group's rows")
    return _finish(ax, lines, assessed.recorded.names, threshold)


def plot_kept(ax: Any, assessed: GroupUncertainty, keep: str, threshold: float) -> Any:
    """Plot the share of each group that is kept against the threshold."""
    grid, by_group = np.linspace(0, assessed.uncertainty.max() + 1e-9, 100), _by_group(assessed)
    supports = (assessed.support(keep, value) for value in grid)
    kept = [[shares[rows].sum() / total for shares, total in by_group] for rows in supports]
    ax.set(xlabel="Threshold (nats)", ylabel="Share of the group that is kept", ylim=(0, 1.02))
    return _finish(ax, ax.plot(grid, kept, lw=2), assessed.recorded.names, threshold)


def plot_search(ax: Any, search: pd.DataFrame, n_groups: int) -> Any:
    """Plot accuracy and gap against the threshold, where ln K stands for keeping every row."""
    table = search.assign(threshold=search["threshold"].clip(upper=np.log(n_groups)))
    twin, is_calibrated = ax.twinx(), table["drawn"] | table["soft"]
    likeliest, calibrated = table[~is_calibrated], table[is_calibrated]
    lines = ax.plot("threshold", "accuracy", "o-C0", data=likeliest)
    lines += twin.plot("threshold", "gap", "s-C1", data=likeliest)
    names = ["Accuracy", "Gap"]
    if len(calibrated):
        ax.plot("threshold", "accuracy", "oC0", data=calibrated, fillstyle="none")
        lines += twin.plot("threshold", "gap", "sC1", data=calibrated, fillstyle="none")
        names.append("Hollow: calibrated groups")
    ax.set(xlabel="Threshold (nats)", ylabel="Accuracy")
    twin.set(ylabel="Estimated gap on all rows", ylim=(0, None))
    return _finish(ax, lines, names, table["threshold"][table["chosen"]].item())


def _by_group(assessed: GroupUncertainty) -> list[tuple[Any, float]]:
    return [(shares, shares.sum() or np.nan) for shares in assessed.shares.T]


def _finish(ax: Any, lines: list[Any], names: list[Any], threshold: float) -> Any:
    if np.isfinite(threshold):
        lines, names = [*lines, ax.axvline(threshold, color="0.3", ls="--")], [*names, "Threshold"]
    legend(ax, lines, names)
    return ax
