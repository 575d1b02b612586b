"""Find the linear rule on a few scores whose decisions solve a problem.

Decisions are steps, so the search descends on a blurred copy of the problem. It then checks the
real decisions on all rows, and moves the blurred bounds by the difference.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.optimize import nnls

from fairlearn_partial._types import Floats
from fairlearn_partial.mitigation.blurring import Blurred, Sample
from fairlearn_partial.mitigation.problem import Problem
from fairlearn_partial.mitigation.rule import decide

_BLUR, _FIRST_BLUR = 0.07, 0.3  # in standard deviations of the margin
_N_ROUNDS = 12
_N_STEPS = 15
_LONGEST_STEP = 0.2
_PRICE_OF_EXCESS = 5.0
_TOLERANCE = 3e-5
_CAUTION = 16.0
_NEARLY_CONSTANT = 0.01


@dataclass(frozen=True)
class Solution:
    """A rule, and how good it is.

    Attributes
    ----------
    coef : ndarray of shape (n_classes - 1, n_scores + 1)
        The weights of the scores in each margin, then the intercept.
    means : ndarray
        The problem's means under the rule's decisions.
    multipliers : ndarray
        What loosening each bound would save.
    met : bool
        Whether the decisions are within the bounds.
    """

    coef: Floats
    means: Floats
    multipliers: Floats
    met: bool


def _caution(multipliers: Floats, n_rows: int) -> float:
    """Return the price of the rates' variance.

    Where the bounds cost much, many rules are level within sampling error. This price breaks the
    tie in favour of those whose rates will move least on new rows.
    """
    return _CAUTION * min(multipliers.sum(), 0.5) / n_rows**0.5


def _loss(means: Floats, caution: float) -> float:
    return means[0] + caution * means[1:] @ (1 - means[1:]) / (len(means) - 1)


def choose(solutions: list[Solution], n_rows: int, handicaps: Floats | float = 0) -> int:
    """Return the position of the best solution, judging all by the first one's multipliers."""
    caution = _caution(solutions[0].multipliers, n_rows)
    losses = [_loss(solution.means, caution) + (not solution.met) for solution in solutions]
    return int(np.argmin(np.add(losses, handicaps)))


class Search:
    """Searches the rules on some scores, of shape (n_scores, n_rows)."""

    def __init__(self, problem: Problem, sample: Sample, scores: Floats) -> None:
        self._problem, self._scores, self._blurred = problem, scores, Blurred(sample, scores)
        # A small group's rate moves in steps of one row, and may step over the whole of a bound.
        self._one_row = (abs(problem.limits) * sample.steps).max(axis=1)
        # The rule that gives everybody each class in turn.
        favour = np.vstack([-np.ones(sample.gains.shape[1]), np.eye(sample.gains.shape[1])])
        self._constants = favour[:, :, None] * np.eye(len(scores) + 1)[-1]
        self._cheapest = self._constants[np.r_[0, sample.gains[0].sum(axis=1)].argmin()]

    def run(self, start: Floats) -> Solution:
        """Return the best rule found from `start`, with margins as widely spread as its own."""
        point = self._blurred.point(start)
        scale = self._blurred.spread(point)
        if scale < 1e-6:  # a constant has no slope to follow
            return self._judge(start, np.zeros(len(self._problem.bounds)))
        best = self._settle(point / scale, scale)
        constant = self._judge(self._cheapest, best.multipliers)
        if not best.met or best.means[0] > constant.means[0] - _NEARLY_CONSTANT:
            # Near a constant, there is a local optimum for each class that may prevail.
            other = self._settle(point / scale + 1.5 * self._blurred.point(self._cheapest), scale)
            best = (best, other)[choose([best, other], len(self._problem.y))]
        if constant.met and (not best.met or constant.means[0] <= best.means[0]):
            return constant
        return best

    def _settle(self, point: Floats, scale: float) -> Solution:
        """Return the best rule near a point, by its real decisions."""
        problem, blurred, found = self._problem, self._blurred, []
        # Each round aims further inside the bounds, but must leave some room between them.
        inside = np.where(problem.bounds == 0, 0.02, 0.0015)
        inside = np.where(problem.limits.sum(axis=1) == 0, 0.8 * problem.bounds, inside)
        bounds = problem.bounds
        # A wide blur has a slope even where the scores take few values.
        point, _, multipliers = self._descend(point, bounds, np.zeros(len(bounds)), _FIRST_BLUR)
        for attempt in range(_N_ROUNDS):
            point, means, multipliers = self._descend(point, bounds, multipliers, _BLUR)
            found.append(last := self._judge(scale * blurred.coef(point), multipliers))
            wasted = -problem.excess(last.means) @ multipliers
            if last.met and attempt > 0 and (wasted < 2e-4 or attempt > 3):
                break
            margin = np.minimum((1e-4 + self._one_row / 6) * 1.4**attempt, inside)
            bounds = problem.bounds - problem.limits @ (last.means - means) - margin
        if not any(solution.met for solution in found):
            found = self._rescue(found, scale)
        return found[::-1][choose(found[::-1], len(problem.y))]

    def _descend(
        self, point: Floats, bounds: Floats, multipliers: Floats, blur: float
    ) -> tuple[Floats, Floats, Floats]:
        """Solve the blurred problem, and return the point, its means and its multipliers.

        The steps are short, as a long one can land on a constant rule, where no slope leads back.
        """
        blurred, limits, n_rows = self._blurred, self._problem.limits, len(self._problem.y)

        def merit(means: Floats, caution: float) -> float:
            excess = (limits @ means - bounds).max(initial=0)
            return _loss(means, caution) + _PRICE_OF_EXCESS * excess

        (means, slopes), damping = blurred.at(point, blur), 0.3
        for _ in range(_N_STEPS):
            caution = _caution(multipliers, n_rows)
            gradient = slopes[0] + caution * (1 - 2 * means[1:]) @ slopes[1:] / (len(means) - 1)
            step, multipliers = _damped_step(
                gradient, limits @ slopes, bounds - limits @ means, damping
            )
            trial = point + step / max(np.linalg.norm(step) / _LONGEST_STEP, 1)
            trial /= blurred.spread(trial)
            there = blurred.at(trial, blur)
            gain = merit(means, caution) - merit(there[0], caution)
            if gain > 0:
                point, (means, slopes) = trial, there
            damping = max(damping / 2, 0.03) if gain > 0 else damping * 4
            if abs(gain) < _TOLERANCE or damping > 100:
                break
        return point, means, multipliers

    def _judge(self, coef: Floats, multipliers: Floats, slack: Floats | float = 0) -> Solution:
        """Return a rule with the means of its real decisions."""
        means = self._problem.means(decide(coef[:, :-1] @ self._scores + coef[:, -1:]))
        return Solution(coef, means, multipliers, self._problem.is_met(means, slack))

    def _rescue(self, misses: list[Solution], scale: float) -> list[Solution]:
        """Return the closest miss if it is out by a row at most, or else it at other cut-offs."""
        closest = min(misses, key=lambda s: (self._problem.excess(s.means) - self._one_row).max())
        if self._problem.is_met(closest.means, self._one_row):
            return [self._judge(closest.coef, closest.multipliers, self._one_row)]
        return [
            self._judge(closest.coef + scale * distance * way, closest.multipliers, self._one_row)
            for distance, way in product(np.geomspace(0.005, 10, 30), self._constants)
        ]


def _damped_step(
    gradient: Floats, slopes: Floats, room: Floats, damping: float
) -> tuple[Floats, Floats]:
    """Minimise ``gradient @ d + damping * d @ d / 2`` subject to ``slopes @ d <= room``.

    Returns d and the multipliers, by Lawson and Hanson's reduction to non-negative least squares.
    One costly slack variable, shared by all the limits, keeps the problem feasible.
    """
    slack = np.full(len(room), np.sqrt(1e-3 * damping))
    system = np.vstack([-slopes.T, slack, -room - slopes @ gradient / damping])
    weights = nnls(system, np.eye(len(system))[-1])[0]
    multipliers = damping * weights / (1 - system[-1] @ weights)
    return -(gradient + multipliers @ slopes) / damping, multipliers
