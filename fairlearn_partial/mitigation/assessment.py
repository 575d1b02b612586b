"""Measure a rule on rows whose groups are partly known."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from fairlearn_partial._statistics import STATISTICS
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.inference.intervals import Estimate, estimate_gap, estimate_min_ratio
from fairlearn_partial.inference.means import GroupMeanEstimator
from fairlearn_partial.mitigation.learner import Fit
from fairlearn_partial.mitigation.rule import log_odds, transform
from fairlearn_partial.mitigation.solver import Answer, Solver
from fairlearn_partial.mitigation.task import Task

_NO_SIDE = "a ratio depends on which class is positive, so pass pos_label"


@dataclass(frozen=True)
class Assessor:
    """The rows on which a solver's answers are measured: its own, or others `held_out`.

    `quality` is that of the group model, and `level` the confidence level of each interval.
    """

    solver: Solver
    task: Task
    estimator: GroupMeanEstimator
    quality: dict[str, float] | None
    held_out: bool
    level: float
    _scores: dict[Fit, Floats] = field(default_factory=dict)

    @cached_property
    def baseline(self) -> tuple[Estimate, float]:
        """The gap and the accuracy of the plain fit."""
        decisions = self.decisions(self.solver.unconstrained())
        return self.disparity(decisions)[0], self.task.accuracy(decisions)

    def decisions(self, answer: Answer) -> Ints:
        """Return an answer's decisions for these rows."""
        return answer.decisions([self.scores(fit) for fit in answer.fits], self._directions)

    def scores(self, fit: Fit) -> Floats:
        """Return a fit's scores for these rows."""
        if self.held_out and fit not in self._scores:
            self._scores[fit] = log_odds(fit.model, self._features)
        return self._scores.get(fit, fit.scores)

    def disparity(self, decisions: Ints) -> tuple[Estimate, Estimate]:
        """Return the gap and the ratio on the true groups.

        With no known row, each is the worse of the weighted and the linear estimate.
        """
        rates = self.solver.goal.rates(self.task, self.estimator, decisions)
        gap = max((estimate_gap(parts, self.level) for parts in rates), key=attrgetter("value"))
        ratio = min(
            (estimate_min_ratio(parts, self.level) for parts in rates), key=attrgetter("value")
        )
        if len(self.task.classes) == 2:
            if not self.task.is_sided and self.solver.goal.notion.is_about_selection:
                ratio = replace(ratio, value=np.nan, low=np.nan, high=np.nan, reason=_NO_SIDE)
            return gap, ratio
        # Each row takes part in a comparison for every class, and would be counted as often.
        known = self.estimator.known
        counts: dict[str, Any] = {"n_known": int(known.sum()), "n_unknown": int((~known).sum())}
        return replace(gap, **counts), replace(ratio, **counts)

    def accuracy(self, decisions: Ints) -> Estimate:
        """Return the accuracy with its interval, as the rate of one group that holds everybody."""
        terms = STATISTICS["accuracy"].terms(self.task.y, decisions)
        return self.estimator.pooled().estimate(terms, terms.values.astype(int)).of(0, self.level)

    @cached_property
    def _features(self) -> Any:
        return transform(self.solver.learner.steps, self.task.X)

    @cached_property
    def _directions(self) -> Floats:
        if not self.held_out:
            return self.solver.directions
        linear = self.solver.linear
        return np.empty((0, len(self.task.y))) if linear is None else linear.scores(self._features)
