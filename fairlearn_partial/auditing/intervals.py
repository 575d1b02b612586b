"""Turn estimated group rates into intervals for rates, differences, ratios and gaps."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from fairlearn_partial._inputs import Floats, Ints, Mask

_NO_RATIO = "a ratio needs a positive denominator and no negative mean"
_ONE_GROUP = "there is only one group"


@dataclass(frozen=True)
class Estimate:
    """One figure, with its interval and the rows behind it.

    Attributes
    ----------
    value, low, high : float
        The estimate and the ends of its interval; NaN where there is none.
    n_known, n_unknown : int
        The known rows of the groups concerned, and the unknown rows, that count in the figure.
    reason : str
        Why something is NaN. Otherwise it is empty.

    Examples
    --------
    >>> print(Estimate(0.18, 0.15, 0.21, n_known=600, n_unknown=9400))
    0.180 [0.150, 0.210] from 600 known and 9,400 unknown rows
    """

    value: float
    low: float
    high: float
    n_known: int
    n_unknown: int
    reason: str = ""

    def __str__(self) -> str:
        counts = f"from {self.n_known:,} known and {self.n_unknown:,} unknown rows"
        figure = f"{self.value:.3f} [{self.low:.3f}, {self.high:.3f}] {counts}"
        return figure + f": {self.reason}" * bool(self.reason)


@dataclass(frozen=True)
class Rates:
    """One metric in every group, and how well it is known.

    Attributes
    ----------
    groups : list
        The names of the groups.
    value : ndarray of shape (n_groups,)
        The estimates.
    size : ndarray of shape (n_groups,)
        The number of known rows, drawn at random from the group, that would be as precise.
    spread : ndarray of shape (n_groups,) or None
        The variance of one row's value, or None for a share, whose variance follows from its mean.
    correlation : ndarray of shape (n_groups, n_groups)
        Between the estimates' errors. A row wrongly given to one group is missed by another.
    n_known : ndarray of shape (n_groups,)
        The known rows that count.
    n_unknown : int
        The unknown rows that count.
    reasons : list of str
        Why a group has no estimate or no interval.
    ends : ndarray of shape (2, n_groups) or None
        The lowest and highest rates, where the data fix no more than a range. Intervals then
        reach outwards from these.
    """

    groups: list[Hashable]
    value: Floats
    size: Floats
    spread: Floats | None
    correlation: Floats
    n_known: Ints
    n_unknown: int
    reasons: list[str]
    ends: Floats | None = None

    @property
    def span(self) -> Floats:
        """The lowest and highest rates before sampling error: the ends, or the value twice."""
        return np.array([self.value, self.value]) if self.ends is None else self.ends

    def limits(self, tail: float) -> Floats:
        """Return the limits that leave `tail` on each side: Wilson's for a share, or Student's."""
        span, side = self.span, np.array([[-1], [1]])
        if self.spread is not None:
            quantile = -stdtrit(np.maximum(np.minimum(self.n_known, self.size) - 1, 1), tail)
            return span + side * quantile * np.sqrt(self.spread / self.size)
        pull = ndtri(tail) ** 2 / self.size
        margin = np.sqrt(pull * span * (1 - span) + pull**2 / 4)
        return ((span + pull / 2 + side * margin) / (1 + pull)).round(15).clip(0, 1)

    def lowest_differences(self, tail: float) -> Floats:
        """Return the lower limit of each row's group minus each column's, by Newcombe's method."""
        first, down, second, up = self._arms(tail)
        variance = down**2 + up**2 - 2 * self.correlation * down * up
        return first - second - np.sqrt(np.maximum(variance, 0))

    def lowest_ratios(self, tail: float) -> Floats:
        """Return the r at which the lower limit of a row's group minus r times a column's is 0."""
        first, down, second, up = self._arms(tail)
        a, c = second**2 - up**2, np.maximum(first**2 - down**2, 0)
        b = first * second - self.correlation * down * up
        return c / np.maximum(b + np.sqrt(np.maximum(b**2 - a * c, 0)), 1e-300)

    def of(self, k: int, confidence_level: float) -> Estimate:
        """Return one group's rate."""
        low, high = self.limits((1 - confidence_level) / 2)
        return _estimate([self.take([k])], self.value[k], low[k], high[k])

    def difference(self, first: int, second: int, confidence_level: float) -> Estimate:
        """Return one group's rate minus another's."""
        pair = self.take([first, second])
        lowest = pair.lowest_differences((1 - confidence_level) / 2)
        return _estimate([pair], pair.value[0] - pair.value[1], lowest[0, 1], -lowest[1, 0])

    def ratio(self, first: int, second: int, confidence_level: float) -> Estimate:
        """Return one group's rate divided by another's."""
        pair = self.take([first, second])
        if pair.span[1, 1] == 0 or pair.span.min() < 0:
            return _undefined([pair], _NO_RATIO)
        lowest = pair.lowest_ratios((1 - confidence_level) / 2)
        high = np.inf if lowest[1, 0] < 1e-12 else 1 / lowest[1, 0]
        return _estimate([pair], pair.value[0] / pair.value[1], lowest[0, 1], high)

    def take(self, groups: Sequence[int]) -> "Rates":
        """Return the rates of the groups at these positions."""
        at = list(groups)
        return replace(
            self,
            groups=[self.groups[k] for k in at],
            value=self.value[at],
            size=self.size[at],
            spread=None if self.spread is None else self.spread[at],
            correlation=self.correlation[np.ix_(at, at)],
            n_known=self.n_known[at],
            reasons=[self.reasons[k] for k in at],
            ends=None if self.ends is None else self.ends[:, at],
        )

    def without(self, groups: Mask, reason: str) -> "Rates":
        """Return the rates with everything about the marked groups left out."""
        blank = np.where(groups, np.nan, 1)
        return replace(
            self,
            value=self.value * blank,
            ends=None if self.ends is None else self.ends * blank,
            n_known=self.n_known * ~groups,
            reasons=[reason if out else own for out, own in zip(groups, self.reasons, strict=True)],
        )

    def _arms(self, tail: float) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the lower ends and their margins as columns, then the upper ones as rows."""
        (lowest, highest), (low, high) = self.span, self.limits(tail)
        return lowest[:, None], (lowest - low)[:, None], highest, high - highest


def largest_gap(parts: Sequence[Rates], confidence_level: float) -> Estimate:
    """Return the largest difference between two groups in any of the parts.

    Any pair could raise the lower limit by chance, so the pairs share its tail. The upper limit
    fails only if that of the truly furthest pair does, so it needs no such correction.
    """
    tail, shared, pairs = _tails(parts, confidence_level)
    if not pairs.any():
        return _undefined(parts, _ONE_GROUP)
    low = np.max([part.lowest_differences(shared)[pairs] for part in parts], initial=0)
    high = -np.min([part.lowest_differences(tail)[pairs] for part in parts])
    return _estimate(parts, np.max([np.ptp(part.value) for part in parts]), low, high)


def smallest_ratio(parts: Sequence[Rates], confidence_level: float) -> Estimate:
    """Return the smallest ratio between two groups in any of the parts; see `largest_gap`."""
    tail, shared, pairs = _tails(parts, confidence_level)
    if not pairs.any():
        return _undefined(parts, _ONE_GROUP)
    ratios = [
        part.ratio(int(part.span[0].argmin()), int(part.span[1].argmax()), confidence_level)
        for part in parts
    ]
    value = np.min([ratio.value for ratio in ratios])
    low = np.min([part.lowest_ratios(tail)[pairs] for part in parts])
    high = 1 / np.max([part.lowest_ratios(shared)[pairs] for part in parts], initial=1)
    if any(ratio.reason == _NO_RATIO for ratio in ratios):
        return _undefined(parts, _NO_RATIO)
    return _estimate(parts, value, low, high)


def _tails(parts: Sequence[Rates], confidence_level: float) -> tuple[float, float, Mask]:
    pairs, tail = ~np.eye(len(parts[0].groups), dtype=bool), (1 - confidence_level) / 2
    return tail, tail / max(len(parts) * pairs.sum() / 2, 1), pairs


def _undefined(parts: Sequence[Rates], reason: str) -> Estimate:
    return replace(_estimate(parts, np.nan, np.nan, np.nan), reason=reason)


def _estimate(parts: Sequence[Rates], value: Any, low: Any, high: Any) -> Estimate:
    """Add the counts, and the reasons of the groups that have one."""
    reasons = dict.fromkeys(reason for part in parts for reason in part.reasons if reason)
    return Estimate(
        float(value),
        float(low),
        float(high),
        sum(int(part.n_known.sum()) for part in parts),
        sum(part.n_unknown for part in parts),
        "; ".join(reasons),
    )
