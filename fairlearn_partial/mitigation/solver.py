"""Reach a goal by one of the two methods, with few fits of the learner."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from fairlearn_partial._estimator_utils import is_linear
from fairlearn_partial._types import Floats
from fairlearn_partial.groups.membership import Membership
from fairlearn_partial.mitigation.blending import Answer, Blender, Guide, Part, nearness, regress
from fairlearn_partial.mitigation.blurring import Sample
from fairlearn_partial.mitigation.calibration import calibrate, implied_costs
from fairlearn_partial.mitigation.correcting import Correcting
from fairlearn_partial.mitigation.directions import (
    Directions,
    guide_features,
    share_in_large_groups,
)
from fairlearn_partial.mitigation.goal import Goal
from fairlearn_partial.mitigation.learner import Learner
from fairlearn_partial.mitigation.problem import Block
from fairlearn_partial.mitigation.refitting import refit
from fairlearn_partial.mitigation.rule import Rule
from fairlearn_partial.mitigation.scores import decide
from fairlearn_partial.mitigation.search import Solution
from fairlearn_partial.mitigation.task import Task

# The plain fit can dilute an overshot guide back to itself only if that is linear in its scores.
_OVERSHOOT, _CURVED_OVERSHOOT = 2.0, 1.25
_WORTH_A_CURVE = 0.004
_FEW_SCORES = 20


class Solver:
    """Holds the fits of a learner on one task, and finds rules on their scores.

    Attributes
    ----------
    costs : ndarray of shape (n_classes, n_classes)
        The cost of each label and decision.
    directions : Directions or None
        What has steered the answers, if anything has.
    regressed : list of int
        The positions of the groups that have directions.
    """

    def __init__(
        self,
        learner: Learner,
        task: Task,
        membership: Membership,
        goal: Goal,
        blocks: list[Block],
        sets: list[list[int]],
    ) -> None:
        self.learner, self.task, self.goal, self._proba = learner, task, goal, membership.proba
        self.directions: Directions | None = None
        # The shares of all groups sum to one, so one of them would add no direction.
        bounded = sorted(goal.bounded(membership.groups))
        self.regressed = bounded[len(bounded) == len(membership.groups) :]

        scorer, scores = learner.fit_plain()
        self._parts = [Part(Rule.of(scorer, len(scores)), scores)]
        self._slope, self._intercepts = calibrate(scores, task.y, task.label_weights)
        by_default = partial(
            implied_costs, scores - learner.cutoff, self._slope, task.y, task.label_weights
        )
        self.costs = goal.cost_table(task, by_default)
        self._blocks, self._sets = [replace(blocks[0], table=self.costs), *blocks[1:]], sets
        self._problem = goal.problem(task.y, self._blocks, sets)
        self._sample = Sample(self._problem, learner.rng)

    @property
    def plain(self) -> Part:
        """The learner's fit to the true labels."""
        return self._parts[0]

    def cutoffs(self, selection_rates: Floats) -> Floats:
        """Return the plain fit's scores at which the positive class is nearest to these shares."""
        cuts, below = self._cuts(self.task.weights / self.task.weights.sum())
        shares = 1 - selection_rates if self.task.positive_last[1] else selection_rates
        inner = slice(1, -1) if len(cuts) > 2 else slice(None)  # not to give all one class
        return np.array([cuts[inner][abs(below[inner] - share).argmin()] for share in shares])

    def _cuts(self, values: Floats) -> tuple[Floats, Floats]:
        """Return each way to cut the plain fit's scores, and the sum of `values` below it."""
        levels, ranks = np.unique(self.plain.scores[0], return_inverse=True)
        cuts = np.r_[levels[0] - 1, (levels[:-1] + levels[1:]) / 2, levels[-1] + 1]
        return cuts, np.r_[0, np.bincount(ranks, values).cumsum()]

    def unconstrained(self) -> Answer:
        """Return the plain fit, at its own cut-off or that of the costs or the selection rate."""
        scores, task, cut = self.plain.scores, self.task, self.learner.cutoff
        if self.goal.selection_rate is not None:
            cut = self.cutoffs(np.array([self.goal.selection_rate]))[0]
        elif self.goal.costs is not None:  # by the rows, since the scores need not be calibrated
            cuts, cost = self._cuts(
                task.label_weights * (self.costs[:, 0] - self.costs[:, 1])[task.y]
            )
            cut = cuts[cost.argmin()]
        coef = np.c_[np.eye(len(scores)), np.full(len(scores), -cut)]
        means = self._problem.means(decide(scores - cut))
        return Answer([self.plain], Solution(coef, means, self._problem.is_met(means)))

    def plain_gap(self) -> float:
        """Return the gap of `unconstrained`, as the bounds read it."""
        means = self.unconstrained().solution.means
        gaps = [means[a] - means[b] for rates in self._sets for a, b in self.goal.pairs(rates)]
        return min(float(max(gaps, default=0)), 1)

    def solve(self, method: str, goal: Goal) -> Answer:
        """Return the best rule found for the solver's goal, or for a tighter one."""
        blender, plain = self._blender(goal), self.unconstrained()
        if not blender.problem.is_met(plain.solution.means):
            reach = self._reduce if method == "reduction" else self._correct
            return self._rescaled(reach(blender, plain))
        if self.learner.is_partial:  # It serves alone, so on all rows.
            (scorer, scores), self.learner.is_partial = self.learner.fit(self.task.y), False
            self._parts = [Part(Rule.of(scorer, len(scores)), scores)]
            return self.solve(method, goal)
        return plain

    def path(self, goals: list[Goal]) -> list[Answer]:
        """Return a rule for each of some ever looser goals, from the parts that `solve` made."""
        plain, answers = self.unconstrained(), []
        start = self._padded(plain)
        for blender in map(self._blender, reversed(goals)):
            if blender.problem.is_met(plain.solution.means):
                answers.append(replace(plain, solution=replace(plain.solution, met=True)))
                continue
            answer = blender.search(self._parts, start, is_near=bool(answers))
            if answer.solution.coef[:, :-1].any():
                start = answer.solution.coef
            answers.append(self._rescaled(answer))
        return answers[::-1]

    def _reduce(self, blender: Blender, plain: Answer) -> Answer:
        """Return the best blend of refits."""
        [scorer], scores = self.plain.rule.scorers, self.plain.scores
        cut = -plain.solution.coef[0, -1]
        log_odds, at_cut = (self._slope * v + self._intercepts[0] for v in (scores[0], cut))
        directions = self._find_directions(guide_features(scorer.model, self.task.X))
        guide, cost = blender.guide(scores, directions.scores, cut)
        overshoot, least = _OVERSHOOT, plain.solution.means[0]
        if cost - least > 4 * _WORTH_A_CURVE:
            # The best rule of all cuts the risk itself, less a price on each group's probability.
            # That is harder for a learner to follow than a line in the log odds, so it has to pay.
            risk, steering = expit(log_odds), directions.scores
            if cost - least > (blender.problem.constant_cost - least) / 2:  # worth some trees
                steering = directions.curved(risk, nearness(guide.margin[None]))
            curved, its_cost = blender.guide(np.r_[scores, [risk]], steering, cut)
            if its_cost < cost - _WORTH_A_CURVE:
                guide, cost, overshoot = curved, its_cost, _CURVED_OVERSHOOT

        make = partial(refit, self.learner, log_odds=log_odds, at_cut=at_cut)
        best = blender.follow(self._parts, partial(self._make, make), guide, cost, overshoot)
        return best if is_linear(scorer.model) else blender.prune(best)

    def _correct(self, blender: Blender, plain: Answer) -> Answer:
        """Return the plain fit with the best correction."""
        correcting = Correcting(self.plain, self.task.X, self.learner.rng)
        if correcting.table is not None:
            directions = self._find_directions(correcting.table)
            if correcting.is_limited(directions):
                make = partial(self._make, partial(correcting.nearest, directions))
                guide = blender.guide(
                    self.plain.scores, directions.scores, -plain.solution.coef[0, -1]
                )
                return blender.follow(self._parts, make, *guide, _OVERSHOOT)
            self._parts.append(correcting.unlimited(directions))
        return blender.search(self._parts, self._padded(plain), is_near=False)

    def _find_directions(self, table: Any) -> Directions:
        task, notion, proba = self.task, self.goal.notion, self._proba[:, self.regressed]
        events = task.groups.strata * len(task.classes)
        if notion.needs_label:
            events = np.where(task.labelled, events + task.y, -1)
        if self.goal.selection_rate is not None and len(np.unique(self.plain.scores)) < _FEW_SCORES:
            proba = np.c_[proba, task.y]  # for a direction that breaks their ties
        in_large = share_in_large_groups(self._proba, events)
        self.directions = Directions(table, task, proba, events, in_large, self.learner.rng)
        return self.directions

    def _make(self, make: Callable[[Guide], Part | None], guide: Guide) -> Part | None:
        """Make a part, less what each row's own group added to its score through the guide."""
        part = make(guide)
        if part is None or self.directions is None or self.directions.own is None:
            return part
        own = guide.on_directions @ self.directions.own
        slopes = regress(part.scores, np.r_[[own], guide.own, guide.directions], self.task.weights)
        return replace(part, scores=part.scores - slopes[0, 0] * own)

    def _padded(self, plain: Answer) -> Floats:
        """Return the plain fit's weights, with zeros for the other parts."""
        coef, n_others = plain.solution.coef, sum(len(part.scores) for part in self._parts[1:])
        return np.insert(coef, [len(coef)] * n_others, 0, axis=1)

    def _rescaled(self, answer: Answer) -> Answer:
        """Scale an answer's margins to spread as widely as the plain fit's."""
        if (spread := answer.margins().std()) < 1e-9:
            return answer
        coef = answer.solution.coef * (self.plain.scores.std() or 1) / spread
        return replace(answer, solution=replace(answer.solution, coef=coef))

    def _blender(self, goal: Goal) -> Blender:
        return Blender(goal.problem(self.task.y, self._blocks, self._sets), self._sample)
