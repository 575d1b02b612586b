"""Turn the chances of fairlearn's randomised mitigators into decisions, without a draw.

Among the rows that would be selected with one chance, that share is selected: those with the
highest scores. Where that would reopen the gap, the rows are first cut into bands by score, and the
top of each band is selected. Either way, a decision changes only where a score passes a cut-off.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from fairlearn.reductions import ExponentiatedGradient
from fairlearn.utils._common import _get_soft_predictions
from scipy import sparse

from fairlearn_partial._estimator_utils import class_proba
from fairlearn_partial._rows import hash_column, sort_keys
from fairlearn_partial._tables import as_frame, take_rows
from fairlearn_partial._types import Floats, Ints, Mask

_N_BANDS = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64
_N_CHANCES = 20  # Chances that round to the same twentieth share their cut-offs.
_TINY = 1e-6  # more than float32's rounding error, and less than any difference that matters


@dataclass(frozen=True)
class Rounding:
    """The cut-offs for each group and chance. A score above an odd number of them is selected."""

    cutoffs: dict[tuple[Hashable, int], Floats]

    @classmethod
    def fit(cls, mitigator: Any, X: Any, groups: Any, violation: Callable[[Floats], float]) -> Self:
        """Take the fewest bands that add no more to `violation` than a draw would to a rate."""
        rows = _Rows(mitigator, X, groups)
        noise = np.sqrt(rows.chances @ (1 - rows.chances).clip(0)) / len(rows.chances)
        allowed, tried = max(violation(rows.chances), 0) + noise, []
        for n_bands in _N_BANDS:
            rounding = cls({cell: rows.cutoffs(at, n_bands) for cell, at in rows.cells.items()})
            tried.append((violation(1.0 * rounding._decide(rows)), n_bands, rounding))
            if tried[-1][0] <= allowed:
                break
        return min(tried)[2]

    def __call__(self, mitigator: Any, X: Any, groups: Any) -> Mask:
        """Return whether each row is selected."""
        return self._decide(_Rows(mitigator, X, groups))

    def _decide(self, rows: _Rows) -> Mask:
        selected = rows.chances > 0.5  # which stands where no training row had such a chance
        for cell, at in rows.cells.items():
            if cell in self.cutoffs:
                selected[rows.open[at]] = self.cutoffs[cell].searchsorted(rows.scores[at]) % 2
        return selected


class _Rows:
    """All rows' chances, and the scores and cells of those whose decision is still open."""

    def __init__(self, mitigator: Any, X: Any, groups: Any) -> None:
        self.chances = chances(mitigator, X, groups)
        self.open = np.flatnonzero(np.abs(self.chances - 0.5) < 0.5 - _TINY)
        self.cells: dict[tuple[Hashable, int], Ints] = {}
        if not len(self.open):
            return
        X = take_rows(X, self.open)
        self.keys = _tie_breakers(X)
        self.scores = _scores(mitigator, X) + _TINY * self.keys
        levels = np.rint(_N_CHANCES * self.chances[self.open]).astype(int)
        names = np.zeros(len(levels), dtype=int) if groups is None else groups[self.open]
        for name, level in set(zip(names.tolist(), levels.tolist(), strict=True)):
            self.cells[name, level] = np.flatnonzero((names == name) & (levels == level))

    def cutoffs(self, at: Ints, n_bands: int) -> Floats:
        """Return where the selected part of each band of a cell starts and ends."""
        at = at[np.argsort(self.scores[at], kind="stable")]
        scores, due = self.scores[at], np.r_[0, self.chances[self.open[at]].cumsum()]
        # Equal rows must not be parted, even if rounding errors have given them different scores.
        places = np.flatnonzero(np.r_[True, np.abs(np.diff(self.keys[at])) > _TINY, True])
        nearest, ranks, n_selected = partial(_nearest, places), [0], 0
        for end in map(nearest, np.linspace(0, len(at), n_bands + 1)[1:]):
            start = nearest(np.clip(end - (due[end] - n_selected), ranks[-1], end))
            ranks += [start, end]
            n_selected += end - start
        return np.r_[-np.inf, (scores[1:] + scores[:-1]) / 2, np.inf][ranks[1:]]


def chances(mitigator: Any, X: Any, groups: Any) -> Floats:
    """Return the chance that a fitted mitigator draws a 1.

    fairlearn's own methods for this fail on sparse X, and on float32 scores.
    """
    if isinstance(mitigator, ExponentiatedGradient):
        return _mixed(mitigator, lambda learner: learner.predict(X))
    scores = _scores(mitigator, X)
    found = np.zeros(len(scores))
    for group, rule in mitigator.interpolated_thresholder_.interpolation_dict.items():
        own, ignored = scores[groups == group], rule.get("p_ignore", 0)
        mixed = rule.p0 * rule.operation0(own) + rule.p1 * rule.operation1(own)
        constant = rule.get("prediction_constant", 0)
        found[groups == group] = (1 - ignored) * mixed + ignored * constant
    return found


def _scores(mitigator: Any, X: Any) -> Floats:
    if isinstance(mitigator, ExponentiatedGradient):
        return _mixed(mitigator, lambda learner: class_proba(learner, X)[:, -1])
    return np.asarray(_get_soft_predictions(mitigator.estimator_, X, mitigator.predict_method))


def _mixed(mixture: ExponentiatedGradient, ask: Callable[[Any], Any]) -> Floats:
    weights = mixture.weights_.items()
    return np.asarray(
        sum(w * np.asarray(ask(mixture.predictors_[i]), float) for i, w in weights if w)
    )


def _tie_breakers(X: Any) -> Floats:
    """Return a number for each row that moves smoothly with its numbers, in any form of table.

    It orders the rows to which a coarse learner, such as a tree, gives one score.
    """
    if sparse.issparse(X):
        return np.arcsinh(sort_keys(X.astype(float).arcsinh()))
    if not (isinstance(X, np.ndarray) and X.dtype.kind in "biuf"):
        X = np.column_stack([_as_numbers(column) for _, column in as_frame(X, "X").items()])
    values = np.nan_to_num(X.reshape(len(X), -1).astype(float), nan=np.pi)
    return np.arcsinh(sort_keys(np.arcsinh(values)))


def _as_numbers(column: pd.Series) -> Floats:
    """Return a column's numbers and blanks as they are, and a hash of anything else."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan)
    numbers = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
    return np.where(np.isnan(numbers) & column.notna(), hash_column(column) / 2.0**64, numbers)


def _nearest(places: Ints, place: float) -> int:
    return int(places[np.abs(places - place).argmin()])
