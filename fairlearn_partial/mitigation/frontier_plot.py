"""Draw a frontier."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from fairlearn_partial import _plotting
from fairlearn_partial._plotting import BLUE, GREY, NOTE, ORANGE, title
from fairlearn_partial.mitigation.held_out import LOSSES

if TYPE_CHECKING:
    from fairlearn_partial.mitigation.frontier import Frontier

_MAX_LABELS = 4
_TITLES = {"bad_rate": "Bad rate among the selected", "r2": "R²"}
_BACKING = {"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 1}


def plot_frontier(frontier: Frontier, x: str, y: str, ax: Any) -> Any:
    """Draw a score against a disparity, with the plain model and the simpler alternatives."""
    ax, table, baselines = _plotting.axes(ax), frontier.table, frontier.baselines
    signs = pd.Series({x: 1 if x == "ratio" else -1, y: -1 if y in LOSSES else 1})
    drawn = {}
    # At a fixed selection rate, another cut-off is no alternative.
    if frontier.selection_rate is None and y in frontier.cutoffs and len(frontier.cutoffs):
        cutoffs = frontier.cutoffs
        cutoffs = cutoffs[cutoffs["accuracy"] >= cutoffs["accuracy"].iloc[[0, -1]].max()]
        if len(cutoffs := _unbeaten(cutoffs, signs)) > 1:
            [drawn["Moving the cut-off"]] = ax.plot(cutoffs[x], cutoffs[y], ".--", color=GREY)

    _draw_changes(ax, table, x, y, BLUE)
    ax.plot(*_unbeaten(table, signs)[[x, y]].T.to_numpy(), color=BLUE, linewidth=1.2)
    [drawn["Fair models"]] = ax.plot(table[x], table[y], "o", color=BLUE, markersize=4)
    if len(baselines):
        plain, dropped = baselines.iloc[0], baselines.iloc[1:]
        [drawn["Plain model"]] = ax.plot(plain[x], plain[y], "*", color="k", markersize=13)
        if len(dropped):
            _draw_changes(ax, dropped, x, y, ORANGE)
            [drawn["A feature dropped"]] = ax.plot(dropped[x], dropped[y], "s", c=ORANGE, ms=4.5)
            _label(ax, dropped, plain, x, y)

    rates = " and ".join(frontier.metrics).replace("_", " ") or "group rates"
    ax.set_xlabel(f"{'Smallest ratio' if x == 'ratio' else 'Gap'} in {rates}")
    ax.set_ylabel(_TITLES.get(y, title(y)))
    if x == "gap":
        ax.set_xlim(0, None)
    elif frontier.metrics == ("selection_rate",):
        _plotting.four_fifths(ax, "x")
    _plotting.legend(ax, list(drawn.values()), list(drawn))
    _plotting.tidy(ax, "both")
    return ax


def _unbeaten(table: pd.DataFrame, signs: pd.Series) -> pd.DataFrame:
    """Return the rows that no other beats on both counts, the fairest first."""
    merits = (table[signs.index] * signs).dropna().sort_values(list(signs.index), ascending=False)
    score = merits.iloc[:, 1]
    return table.loc[merits.index[score == score.cummax()]]


def _draw_changes(ax: Any, table: pd.DataFrame, x: str, y: str, color: str) -> None:
    """Draw each change's interval around its point, so that it is read against the plain model."""
    for lines, along, across in (ax.hlines, x, y), (ax.vlines, y, x):
        if f"{along}_change" in table:
            start = table[along] - table[f"{along}_change"]
            ends = (start + table[f"{along}_change_{end}"] for end in ("low", "high"))
            lines(table[across], *ends, color=color, alpha=0.2, linewidth=1)


def _label(ax: Any, dropped: pd.DataFrame, plain: pd.Series, x: str, y: str) -> None:
    """Name the dropped features that lie furthest out, leaving out names that would collide."""
    spans = [high - low for low, high in (ax.get_xlim(), ax.get_ylim())]
    offsets = ((dropped[[x, y]] - plain[[x, y]]) / spans).dropna()
    taken = list[tuple[float, float]]()
    for name in offsets.pow(2).sum(axis=1).sort_values(ascending=False).index:
        (right, up), at = offsets.loc[name], tuple(dropped.loc[name, [x, y]])
        is_free = all(abs(right - a) > 0.4 or abs(up - b) > 0.06 for a, b in taken)
        if is_free and len(taken) < _MAX_LABELS and max(abs(right), abs(up)) > 0.05:
            taken.append((right, up))
            side = 1 if at[0] < sum(ax.get_xlim()) / 2 else -1
            place = {"xytext": (5 * side, 4), "ha": "left" if side > 0 else "right"}
            ax.annotate(name, at, textcoords="offset points", bbox=_BACKING, **place, **NOTE)
