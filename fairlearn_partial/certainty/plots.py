"""What a threshold does to each group, and to the model."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from fairlearn_partial._plotting import axes, legend
from fairlearn_partial.certainty.judge import MEASURES
from fairlearn_partial.certainty.uncertainty import GroupUncertainty


class PlotsMixin:
    """The plots of a fitted `CertaintyFilter`."""

    keep: str
    measure: str
    groups_: list[Any]
    threshold_: float
    search_: pd.DataFrame | None
    _judge: Callable[..., GroupUncertainty]

    def plot_entropy(self, X: Any, *, ax: Any = None, **groups: Any) -> Any:
        """Plot each group's distribution of the measure, and return the axes.

        The keywords are those of `get_support`. An unknown row counts towards each group by the
        ensemble's probability.
        """
        assessed, ax = self._judge(X, **groups), axes(ax)
        edges = np.linspace(0, assessed.uncertainty.max() + 1e-9, 31)
        lines = [
            ax.stairs(
                np.histogram(assessed.uncertainty, edges, weights=shares)[0] / total, edges, lw=2
            )
            for shares, total in _by_group(assessed)
        ]
        ax.set(xlabel=MEASURES[self.measure], ylabel="Share of the group's rows")
        return _finish(ax, lines, self.groups_, self.threshold_)

    def plot_kept(self, X: Any, *, ax: Any = None, **groups: Any) -> Any:
        """Plot the share of each group that is kept against the threshold, as `plot_entropy`."""
        assessed, ax = self._judge(X, **groups), axes(ax)
        grid, by_group = np.linspace(0, assessed.uncertainty.max() + 1e-9, 100), _by_group(assessed)
        supports = (assessed.support(self.keep, threshold) for threshold in grid)
        kept = [[shares[rows].sum() / total for shares, total in by_group] for rows in supports]
        ax.set(xlabel="Threshold (nats)", ylabel="Share of the group that is kept", ylim=(0, 1.02))
        return _finish(ax, ax.plot(grid, kept, lw=2), self.groups_, self.threshold_)

    def plot_search(self, *, ax: Any = None) -> Any:
        """Plot accuracy and gap against the thresholds in `search_`, and return the axes."""
        check_is_fitted(self)
        if self.search_ is None:
            raise ValueError(
                "No thresholds were tried. Fit with an estimator and threshold='auto'."
            )
        ax, most = axes(ax), np.log(len(self.groups_))  # which stands for keeping every row
        table = self.search_.assign(threshold=self.search_["threshold"].clip(upper=most))
        twin, likeliest, drawn = ax.twinx(), table[~table["drawn"]], table[table["drawn"]]
        lines = ax.plot("threshold", "accuracy", "o-C0", data=likeliest)
        lines += twin.plot("threshold", "gap", "s-C1", data=likeliest)
        names = ["Accuracy", "Gap"]
        if len(drawn):
            ax.plot("threshold", "accuracy", "oC0", data=drawn, fillstyle="none")
            lines += twin.plot("threshold", "gap", "sC1", data=drawn, fillstyle="none")
            names.append("Hollow: groups drawn")
        ax.set(xlabel="Threshold (nats)", ylabel="Accuracy")
        twin.set(ylabel="Estimated gap on all rows", ylim=(0, None))
        return _finish(ax, lines, names, min(self.threshold_, most))


def _by_group(assessed: GroupUncertainty) -> list[tuple[Any, float]]:
    return [(shares, shares.sum() or np.nan) for shares in assessed.shares.T]


def _finish(ax: Any, lines: list[Any], names: list[Any], threshold: float) -> Any:
    if np.isfinite(threshold):
        lines, names = [*lines, ax.axvline(threshold, color="0.3", ls="--")], [*names, "Threshold"]
    legend(ax, lines, names)
    return ax
