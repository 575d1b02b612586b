"""Draw an audit. Text from users is never read as mathematics."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial import _plotting
from fairlearn_partial._plotting import BLUE, GREY, NOTE, ORANGE, reference_line, tidy, title

FOUR_FIFTHS = "The four-fifths line is a common rule of thumb. Neither side of it is a verdict."
_AS_WRITTEN: dict[str, Any] = {"parse_math": False, "usetex": False}
_MAX_PANELS, _MAX_DRIVERS, _MAX_TICKS = 3, 12, 12  # side by side, drawn, and labelled
_MARKERS = "osD^vPX"


def panel_layout(n_metrics: int, n_groups: int) -> tuple[tuple[int, int], tuple[float, float]]:
    """Return the rows and columns of a figure with a panel for each metric, and its size."""
    n_rows = -(-n_metrics // _MAX_PANELS)
    n_columns = -(-n_metrics // n_rows)
    return (n_rows, n_columns), (1.5 + 2.1 * n_columns, n_rows * (0.9 + 0.24 * n_groups))


def first_panels(axes: Any, n_panels: int) -> Any:
    """Return the first axes of a grid, and remove the others."""
    for spare in np.ravel(axes)[n_panels:]:
        spare.remove()
    return np.ravel(axes)[:n_panels]


def plot_rates(estimates: pd.DataFrame, overall: Mapping[str, float], axes: Any) -> Any:
    """Draw a panel of error bars for each metric, with a line at its `overall` value."""
    metrics = list(overall)
    if axes is None:
        import matplotlib.pyplot as plt

        shape, size = panel_layout(len(metrics), len(estimates.loc[metrics[0]]))
        grid = plt.subplots(*shape, figsize=size, layout="constrained")[1]
        axes = first_panels(grid, len(metrics))
    panels = np.ravel(axes)
    if len(panels) != len(metrics):
        raise ValueError(f"ax holds {len(panels)} axes. Pass one for each of {metrics}.")
    for ax, metric in zip(panels, metrics, strict=True):
        _error_bars(ax, estimates.loc[metric])
        reference_line(ax, "x", overall[metric])
        place = ax.get_subplotspec()
        ax.tick_params(labelleft=ax is panels[0] or place is None or place.is_first_col())
        ax.set_title(title(metric), fontsize="medium", **_AS_WRITTEN)
        ax.locator_params(axis="x", nbins=4)
    return panels[0] if len(panels) == 1 else panels


def plot_ratios(ratios: pd.DataFrame, metric: str, reference: Hashable, ax: Any) -> Any:
    """Draw an error bar for each group's ratio."""
    ax = _plotting.axes(ax)
    _error_bars(ax, _within_view(ratios))
    _ratio_axis(ax, "x", metric, reference)
    return ax


def plot_periods(ratios: pd.DataFrame, metric: str, reference: Hashable, ax: Any) -> Any:
    """Draw each group's ratio from period to period."""
    ax, periods = _plotting.axes(ax), list(ratios.index.unique("period"))
    curves, lines = _curves(_within_view(ratios)), []
    for k, curve in enumerate(curves.values()):
        at = np.arange(len(periods)) + min(0.06, 0.5 / len(curves)) * (k - (len(curves) - 1) / 2)
        lines.append(_line(ax, k, at, curve["value"]))
        ax.vlines(at, curve["low"], curve["high"], color=lines[-1].get_color(), alpha=0.6)
    step = -(-len(periods) // _MAX_TICKS)
    turned = {"rotation": 30, "ha": "right"} if len(periods) > _MAX_TICKS / 2 else {}
    ax.set_xticks(range(len(periods))[::step], map(str, periods[::step]), **turned, **_AS_WRITTEN)
    ax.set_xlim(-0.5, len(periods) - 0.5)
    _ratio_axis(ax, "y", metric, reference)
    return _finish(ax, lines, curves)


def plot_cutoffs(ratios: pd.DataFrame, reference: Hashable, ax: Any) -> Any:
    """Draw each group's ratio against the share of everybody that a cut-off selects."""
    ax, curves, lines = _plotting.axes(ax), _curves(_within_view(ratios)), []
    for k, curve in enumerate(curves.values()):
        lines.append(_line(ax, k, curve["selected"], curve["value"]))
        band = curve[["selected", "low", "high"]].T.to_numpy(float)
        ax.fill_between(*band, color=lines[-1].get_color(), alpha=0.12, linewidth=0)
    ax.set(xlabel="Share of everybody that the cut-off selects", xlim=(0, 1))
    _ratio_axis(ax, "y", "selection_rate", reference)
    return _finish(ax, lines, curves)


def plot_bands(bands: pd.DataFrame, ax: Any) -> Any:
    """Draw each group's share of positive labels against its mean score, band by band."""
    ax, curves, lines = _plotting.axes(ax), _curves(bands), []
    for k, curve in enumerate(curves.values()):
        lines.append(_line(ax, k, curve["mean_score"], curve["value"]))
        bars = curve[["mean_score", "low", "high"]].T.to_numpy(float)
        ax.vlines(*bars, color=lines[-1].get_color(), alpha=0.4)
    if (scores := bands["mean_score"].dropna()).between(0, 1).all():
        ax.plot(*[[scores.min(), scores.max()]] * 2, color=GREY, linestyle="--", linewidth=1)
    ax.set(xlabel="Mean score in the band", ylabel="Share with a positive label")
    return _finish(ax, lines, curves)


def largest_drivers(drivers: pd.DataFrame) -> pd.DataFrame:
    """Return the features with the largest parts, the largest first."""
    return drivers.sort_values("value", key=abs, ascending=False, kind="stable")[:_MAX_DRIVERS]


def plot_drivers(drivers: pd.DataFrame, ax: Any) -> Any:
    """Draw an error bar for each of the largest parts of a difference."""
    ax, largest = _plotting.axes(ax), largest_drivers(drivers)
    ax.barh(range(len(largest)), largest["value"], 0.7, color=BLUE, alpha=0.2)
    ax.use_sticky_edges = False
    _error_bars(ax, largest)
    reference_line(ax, "x", 0)
    between = ", {} less {}".format(*drivers.attrs["groups"]) if "groups" in drivers.attrs else ""
    rest = f" (the largest {len(largest)} of {len(drivers)})" * (len(largest) < len(drivers))
    ax.set_xlabel(f"Part of the difference in mean score{between}{rest}", **_AS_WRITTEN)
    return ax


def plot_sensitivity(
    name: str, curve: pd.DataFrame, threshold: float, tipping_point: float, ax: Any
) -> Any:
    """Draw an interval against the strength of the dependence, and mark where it tips."""
    ax = _plotting.axes(ax)
    ax.fill_between(curve.index, curve["low"], curve["high"], color=BLUE, alpha=0.2)
    ax.plot(curve.index, curve[["low", "high"]], color=BLUE)
    reference_line(ax, "y", threshold)
    if np.isfinite(tipping_point):
        is_in_view, at = tipping_point <= curve.index[-1], min(tipping_point, curve.index[-1])
        ax.plot(at, threshold, "o" if is_in_view else ">", color=ORANGE, zorder=3)
        side = {"xytext": (4, 7), "ha": "left"} if at < 6 else {"xytext": (0, 7), "ha": "right"}
        text = f"Tipping point, {tipping_point:.3g}"
        note = ax.annotate(text, (at, threshold), textcoords="offset points", **side, **NOTE)
        note.set_bbox({"facecolor": "white", "linewidth": 0, "alpha": 0.8, "pad": 1})
    ax.set_xscale("log")
    ax.set_xticks([1, 2, 5, 10, 20], ["1", "2", "5", "10", "20"])
    ax.minorticks_off()
    ax.set_xlabel("Factor on a group's odds of being unknown")
    ax.set_ylabel(title(name), **_AS_WRITTEN)
    tidy(ax, "y")
    return ax


def plot_calibration(calibration: pd.DataFrame, ax: Any) -> None:
    """Draw how often each group turned up against the probability that it was given."""
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    curves = _curves(calibration)
    lines = [_line(ax, k, c["predicted"], c["observed"]) for k, c in enumerate(curves.values())]
    ax.set(xlabel="Probability given", ylabel="Share found in the group")
    _finish(ax, lines, curves)


def _error_bars(ax: Any, table: pd.DataFrame) -> None:
    at = np.arange(len(table))
    ax.hlines(at, table["low"], table["high"], color=BLUE, linewidth=2)
    ax.plot(table["value"], at, "o", color=BLUE, markersize=5)
    for y in at[table[["value", "low"]].isna().all(axis=1)]:
        where = {"ha": "center", "va": "center", "transform": ax.get_yaxis_transform()}
        ax.text(0.5, y, "no estimate", color=GREY, **where)
    ax.set_yticks(at, [str(name) for name in table.index], **_AS_WRITTEN)
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(max(len(table), 1) - 0.5, -0.5)
    ax.margins(x=0.1)
    tidy(ax, "y")


def _within_view(ratios: pd.DataFrame) -> pd.DataFrame:
    """Cut off the upper ends, which can be infinite, where they would flatten all else."""
    ratios = ratios.astype(dict.fromkeys(["value", "low", "high"], float))
    finite = ratios["value"][np.isfinite(ratios["value"])].to_numpy()
    return ratios.assign(high=ratios["high"].clip(upper=2 * finite.max(initial=1)))


def _ratio_axis(ax: Any, axis: str, metric: str, reference: Hashable) -> None:
    reference_line(ax, axis, 1)
    if metric == "selection_rate":
        _plotting.four_fifths(ax, axis)
    label = (" " if axis == "x" else "\n").join([f"{title(metric)},", f"as a ratio to {reference}"])
    (ax.set_xlabel if axis == "x" else ax.set_ylabel)(label, **_AS_WRITTEN)


def _curves(table: pd.DataFrame) -> dict[Hashable, pd.DataFrame]:
    return dict(list(table.groupby("group", sort=False)))


def _line(ax: Any, k: int, x: Any, y: Any) -> Any:
    """Draw a group's line, with a marker that tells it apart in black and white too."""
    return ax.plot(x, y, marker=_MARKERS[k % len(_MARKERS)], markersize=4, color=f"C{k}")[0]


def _finish(ax: Any, lines: Sequence[Any], curves: Mapping[Hashable, Any]) -> Any:
    if lines:
        _plotting.legend(ax, lines, list(curves))
    tidy(ax, "both")
    return ax
