"""Measure a rule on rows whose groups are partly known."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairlearn_partial._statistics import Terms, group_means
from fairlearn_partial._types import Floats, Ints, Mask
from fairlearn_partial.inference.intervals import (
    Estimate,
    GroupEstimates,
    estimate_gap,
    estimate_min_ratio,
)
from fairlearn_partial.inference.means import GroupMeanEstimator
from fairlearn_partial.inference.shrinkage import expected_disparity
from fairlearn_partial.mitigation.blending import Answer, Part
from fairlearn_partial.mitigation.effects import Probe
from fairlearn_partial.mitigation.scores import decide
from fairlearn_partial.mitigation.solver import Solver
from fairlearn_partial.mitigation.task import Task
from fairlearn_partial.mitigation.unsteering import Unsteered

_NO_SIDE = "a ratio depends on which class is positive, so pass pos_label"
_PROBED_PAIRS = 40


@dataclass(frozen=True)
class Measured:
    """What an answer does on the assessor's rows.

    `unsteered` are the decisions that AIPW corrects with, if these rows' groups steered the answer.
    """

    margins: Floats
    decisions: Ints
    unsteered: Ints | None
    gap: Estimate
    ratio: Estimate


@dataclass(frozen=True)
class Assessor:
    """The rows on which a solver's answers are measured: its own, or others that were held out.

    `quality` is that of the group model, and `level` the confidence level of each interval.
    """

    solver: Solver
    task: Task
    estimator: GroupMeanEstimator
    quality: dict[str, float] | None
    level: float
    unsteered: Unsteered
    _scores: dict[Part, Floats] = field(default_factory=dict)
    _changes: dict[Part, Floats] = field(default_factory=dict)

    @cached_property
    def baseline(self) -> Measured:
        """The figures of the plain fit."""
        return self.measure(self.solver.unconstrained())

    def measure(self, answer: Answer) -> Measured:
        """Return an answer's decisions, and their gap and ratio."""
        decisions = decide(margins := answer.margins(self.scores))
        is_plain = answer.parts == [self.solver.plain]
        unsteered = None if is_plain else self.unsteered.decisions(margins)
        return Measured(margins, decisions, unsteered, *self.disparity(decisions, unsteered))

    def decisions(self, answer: Answer) -> Ints:
        """Return an answer's decisions for these rows."""
        return decide(answer.margins(self.scores))

    def scores(self, part: Part) -> Floats:
        """Return a part's scores for these rows."""
        if self.task is not self.solver.task and part not in self._scores:
            self._scores[part] = part.rule.margins(self.task.X)
        return self._scores.get(part, part.scores)

    def disparity(
        self, decisions: Ints, unsteered: Ints | None = None
    ) -> tuple[Estimate, Estimate]:
        """Return the gap and the ratio among the bounded true groups."""
        goal, level = self.solver.goal, self.level
        bounded, reference = goal.bounded(self.estimator.groups), goal.reference_position
        rates = [
            self.rates(table, rows, decisions, unsteered).take(bounded)
            for table, rows in goal.comparisons(self.task)
        ]
        gap = estimate_gap(rates, level, reference)
        ratio = estimate_min_ratio(rates, level, reference)
        if unsteered is not None and not gap.reason:
            proba, task = self.estimator.proba[:, bounded], self.task
            modelled = [
                group_means(table[task.y, decisions], task.weights * rows, proba)
                for table, rows in goal.comparisons(task)
            ]
            expected = expected_disparity(rates, modelled, reference)
            gap, ratio = (
                replace(figure, value=float(np.clip(value, figure.low, figure.high)))
                for figure, value in zip((gap, ratio), expected, strict=True)
            )
        if len(self.task.classes) == 2:
            if not self.task.is_sided and goal.notion.is_about_selection:
                ratio = replace(ratio, value=np.nan, low=np.nan, high=np.nan, reason=_NO_SIDE)
            return gap, ratio
        # Each row takes part in a comparison for every class, and would be counted as often.
        known = self.estimator.known
        counts: dict[str, Any] = {"n_known": int(known.sum()), "n_unknown": int((~known).sum())}
        return replace(gap, **counts), replace(ratio, **counts)

    def rates(
        self, table: Floats, rows: Mask, decisions: Ints, unsteered: Ints | None
    ) -> GroupEstimates:
        """Return each group's mean of ``table[label, decision]`` among some rows.

        That is the rate that the group model gives the decisions, plus AIPW's correction for the
        `unsteered` ones.
        """
        task, estimator = self.task, self.estimator
        judged = decisions if unsteered is None else unsteered
        rates = estimator.estimate(Terms(table[task.y, judged], rows), task.cells(judged, rows))
        if not (moved := table[task.y, decisions] - table[task.y, judged]).any():
            return rates
        value = rates.value + group_means(moved, task.weights * rows, estimator.proba)
        return replace(rates, value=value.clip(0, 1))

    def accuracy(self, decisions: Ints) -> Estimate:
        """Return the accuracy with its interval, as the rate of one group that holds everybody."""
        terms = Terms(1.0 * (decisions == self.task.y), self.task.labelled)
        return self.estimator.pooled().estimate(terms, terms.values.astype(int)).of(0, self.level)

    @cached_property
    def probe(self) -> Probe:
        """Pairs of rows that show each column's effect."""
        return Probe(self.task.X, _PROBED_PAIRS, self.solver.learner.rng)

    def effects(self, answer: Answer) -> tuple[Floats, Mask]:
        """Return each probed column's average effect on an answer to two classes; see `Probe`."""
        for part in answer.parts:
            if part not in self._changes:
                self._changes[part] = self.probe.changes(part.rule.margins)
        changes = np.concatenate([self._changes[part] for part in answer.parts])
        return self.probe.average_effects(np.tensordot(answer.solution.coef[0, :-1], changes, 1))
