"""Draw an audit. Text from users is never read as mathematics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial import _plotting

_BLUE, _GREY = "#1f5fa8", "#777777"


def title(name: str) -> str:
    """Return a metric's or notion's name as a heading."""
    return name.replace("_", " ").capitalize()


def panel_sizes(n_metrics: int, n_groups: int) -> tuple[float, float]:
    """Return the size of a figure that has a panel for each metric, side by side."""
    return 1.5 + 2.1 * n_metrics, 1.1 + 0.36 * n_groups


def plot_rates(estimates: pd.DataFrame, metrics: Sequence[str], axes: Any) -> Any:
    """Draw a panel of error bars for each metric."""
    if axes is None:
        import matplotlib.pyplot as plt

        size = panel_sizes(len(metrics), len(estimates.loc[metrics[0]]))
        axes = plt.subplots(1, len(metrics), figsize=size, layout="constrained")[1]
    panels = np.ravel(axes)
    if len(panels) != len(metrics):
        raise ValueError(f"ax holds {len(panels)} axes. Pass one for each of {list(metrics)}.")
    for ax, metric in zip(panels, metrics, strict=True):
        table = estimates.loc[metric]
        at = np.arange(len(table))
        ax.hlines(at, table["low"], table["high"], color=_BLUE, linewidth=2)
        ax.plot(table["value"], at, "o", color=_BLUE, markersize=5)
        for y in at[table[["value", "low"]].isna().all(axis=1)]:
            where = {"ha": "center", "va": "center", "transform": ax.get_yaxis_transform()}
            ax.text(0.5, y, "no estimate", color=_GREY, **where)
        ax.set_yticks(at, [str(group) for group in table.index], parse_math=False, usetex=False)
        ax.tick_params(axis="y", length=0, labelleft=ax is panels[0])
        ax.set_ylim(len(table) - 0.5, -0.5)
        ax.set_title(title(metric), fontsize="medium")
        ax.locator_params(axis="x", nbins=4)
        ax.margins(x=0.1)
        _tidy(ax, "y")
    return panels[0] if len(panels) == 1 else panels


def plot_sensitivity(name: str, curve: pd.DataFrame, threshold: float, ax: Any) -> Any:
    """Draw an interval against the strength of the dependence."""
    ax = _plotting.axes(ax)
    ax.fill_between(curve.index, curve["low"], curve["high"], color=_BLUE, alpha=0.2)
    ax.plot(curve.index, curve[["low", "high"]], color=_BLUE)
    ax.axhline(threshold, color=_GREY, linestyle="--", linewidth=1)
    ax.set_xscale("log")
    ax.set_xticks([1, 2, 5, 10, 20], ["1", "2", "5", "10", "20"])
    ax.minorticks_off()
    ax.set_xlabel("Factor by which the group changes the odds of being unknown")
    ax.set_ylabel(title(name))
    _tidy(ax, "y")
    return ax


def plot_calibration(calibration: pd.DataFrame, ax: Any) -> None:
    """Draw how often each group turned up against the probability that it was given."""
    ax.plot([0, 1], [0, 1], color=_GREY, linestyle="--", linewidth=1)
    curves = dict(list(calibration.groupby("group", sort=False)))
    lines = [ax.plot(c["predicted"], c["observed"], "o-", markersize=4)[0] for c in curves.values()]
    _plotting.legend(ax, lines, list(curves))
    ax.set(xlabel="Probability given", ylabel="Share found in the group")
    _tidy(ax, "both")


def _tidy(ax: Any, grid: str) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis=grid, color="#e6e6e6")
    ax.set_axisbelow(True)
