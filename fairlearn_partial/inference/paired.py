"""The change in a figure between two sets of group rates, such as two models' on the same rows.

A gap is the largest of some differences between groups, so its change is max_q min_p (a_q - b_p).
The upper limit must reach that of a_q - b_p for the pair q that is truly furthest apart, and any p
will do. So each q is set against itself, where most of the error cancels, and against the pair that
seems furthest apart in b. The lower limit, and the smallest ratio, mirror that.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from fairlearn_partial._statistics import compared_pairs
from fairlearn_partial._types import Floats
from fairlearn_partial.inference.influence import Influence, JointCovariance
from fairlearn_partial.inference.intervals import (
    Estimate,
    GroupEstimates,
    estimate_gap,
    estimate_min_ratio,
)


class Paired:
    """Estimates how figures changed from `before` to `after`. Groups are given by position.

    Each side holds a set of rates for every comparison that a gap runs over. Rates that come
    without influence values, as ranges and bounds do, give the widest change that their ends allow.
    `moved` narrows that: it holds the groups' means of each row's later value less its earlier one.
    """

    def __init__(
        self,
        after: Sequence[GroupEstimates],
        before: Sequence[GroupEstimates],
        confidence_level: float,
        moved: Sequence[GroupEstimates] = (),
    ) -> None:
        parts, self.confidence_level = [*after, *before], confidence_level
        self._parts = [replace(part, influence=None) for part in parts]  # Nothing of a row is kept.
        self.after, self.before = self._parts[: len(after)], self._parts[len(after) :]
        self._moved = moved
        influences = [part.influence for part in parts if part.influence is not None]
        self._covariance: JointCovariance | None = None
        if len(influences) == len(parts):
            self._covariance = JointCovariance.of(influences)
            self._unseen = _unseen(influences[: len(after)], influences[len(after) :])

    def rate(self, k: int) -> Estimate:
        """Return the change in one group's rate."""
        return self._change(lambda parts: parts[0].of(k, self.confidence_level), [(k, k)], _own)

    def difference(self, first: int, second: int) -> Estimate:
        """Return the change in one group's rate minus another's."""
        pair, level = (first, second), self.confidence_level
        return self._change(lambda parts: parts[0].difference(*pair, level), [pair], _minus)

    def ratio(self, first: int, second: int) -> Estimate:
        """Return the change in one group's rate divided by another's."""
        pair, level = (first, second), self.confidence_level
        return self._change(lambda parts: parts[0].ratio(*pair, level), [pair], _over)

    def gap(self, groups: Sequence[int], reference: int | None = None) -> Estimate:
        """Return the change in the gap among some groups. `reference` is a position among those."""
        return self._extreme(estimate_gap, groups, reference, _minus, 1)

    def min_ratio(self, groups: Sequence[int], reference: int | None = None) -> Estimate:
        """Return the change in the smallest ratio; otherwise as `gap`."""
        return self._extreme(estimate_min_ratio, groups, reference, _over, -1)

    def _extreme(
        self,
        estimate: Callable[..., Estimate],
        groups: Sequence[int],
        reference: int | None,
        form: _Form,
        sign: int,
    ) -> Estimate:
        def figure(parts: Sequence[GroupEstimates]) -> Estimate:
            return estimate([part.take(groups) for part in parts], self.confidence_level, reference)

        pairs = np.take(groups, np.argwhere(compared_pairs(len(groups), reference)))
        return self._change(figure, pairs.tolist(), form, sign)

    def _change(
        self,
        figure: Callable[[Sequence[GroupEstimates]], Estimate],
        pairs: Sequence[tuple[int, int]],
        form: _Form,
        sign: int = 1,
    ) -> Estimate:
        """Return the change in a figure that is the largest `form` of any pair, or the smallest."""
        new, old = figure(self.after), figure(self.before)
        reasons = dict.fromkeys(filter(None, f"{new.reason}; {old.reason}".split("; ")))
        value, low, high = new.value - old.value, new.low - old.high, new.high - old.low
        if not reasons and self._covariance is not None:
            (a, on_a), (b, on_b) = (self._candidates(side, pairs, form, sign) for side in (0, 1))
            up, down = self._reach(a, on_a, b, on_b), self._reach(b, on_b, a, on_a)
            own = (-down, up) if sign > 0 else (-up, down)
            low, high = max(low, own[0]), min(high, own[1])  # Few rows can give absurd margins.
        elif self._moved:
            own = self._within_moves(pairs, form, sign)
            low, high = max(low, min(own[0], value)), min(high, max(own[1], value))
        if high - low < 1e-7 * abs(new.high - new.low):
            low = high = value  # but for rounding
        return replace(new, value=value, low=low, high=high, reason="; ".join(reasons))

    def _within_moves(
        self, pairs: Sequence[tuple[int, int]], form: _Form, sign: int
    ) -> tuple[float, float]:
        """Return the limits of a change, over every pair that may be the extreme one.

        By the mean value theorem, a pair's figure changes by each rate's move times a derivative,
        which is taken somewhere within the two sides' limits.
        """
        after, before, moved = (  # by end, part, pair and member
            np.stack([part.limits((1 - self.confidence_level) / 2) for part in side], 1)[..., pairs]
            for side in (self.after, self.before, self._moved)
        )
        ends = np.array([np.minimum(after, before)[0], np.maximum(after, before)[1]])
        values, *slopes = form(ends[:, None, ..., 0], ends[None, ..., 1])
        corners = [slope * moved[:, None, None, ..., k] for k, slope in enumerate(slopes)]
        low, high = (np.add(*(end(c, (0, 1, 2)) for c in corners)) for end in (np.min, np.max))
        is_beaten = (sign * values).max(axis=(0, 1)) < (sign * values).min(axis=(0, 1)).max()
        return float(np.min(low[~is_beaten])), float(np.max(high[~is_beaten]))

    def _candidates(
        self, side: int, pairs: Sequence[tuple[int, int]], form: _Form, sign: int
    ) -> tuple[Floats, Floats]:
        """Return each pair's figure in each of one side's parts, and its gradient by all rates."""
        rates = np.concatenate([part.value for part in self._parts])
        starts = np.arange(0, len(rates), len(self.after[0].groups))
        starts = np.split(starts, [len(self.after)])[side]
        first, second = (starts[:, None, None] + np.array(pairs)).reshape(-1, 2).T
        values, on_first, on_second = form(rates[first], rates[second])
        gradients, at = np.zeros((len(values), len(rates))), np.arange(len(values))
        gradients[at, second] = on_second
        gradients[at, first] = on_first
        return sign * values, sign * gradients

    def _reach(self, a: Floats, on_a: Floats, b: Floats, on_b: Floats) -> float:
        """Return the upper limit of max(a) - max(b)."""
        limits = a - b.max() + self._margins(on_a - on_b[b.argmax()])
        if len(a) == len(b) > 1:
            limits = np.minimum(limits, a - b + self._margins(on_a - on_b))
        return float(limits.max())

    def _margins(self, contrasts: Floats) -> Floats:
        assert self._covariance is not None
        variances = self._covariance.variances(contrasts) + contrasts**2 @ self._unseen
        df = np.where(contrasts != 0, np.concatenate([part.df for part in self._parts]), np.inf)
        return stats.t.isf((1 - self.confidence_level) / 2, df.min(axis=1)) * np.sqrt(variances)


def _unseen(after: Sequence[Influence], before: Sequence[Influence]) -> Floats:
    """Return what is added to each rate's variance, since a small group may show no row that moved.

    That is Agresti and Min's half row in each discordant cell. A model is no different from itself,
    so equal sides get none.
    """
    is_same = all(np.array_equal(a.psi, b.psi) for a, b in zip(after, before, strict=False))
    return np.concatenate([part.unseen for part in (*after, *before)]) * (not is_same)


# A form gives a figure of two rates, and its derivatives by each.
_Form = Callable[[Floats, Floats], tuple[Floats, Floats | float, Floats | float]]


def _own(first: Floats, _: Floats) -> tuple[Floats, float, float]:
    return first, 1, 0


def _minus(first: Floats, second: Floats) -> tuple[Floats, float, float]:
    return first - second, 1, -1


def _over(first: Floats, second: Floats) -> tuple[Floats, Floats, Floats]:
    second = np.maximum(second, 1e-12)
    return first / second, 1 / second, -first / second**2
