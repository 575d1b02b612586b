"""Reach a goal with few fits of the learner."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairlearn_partial._statistics import gap
from fairlearn_partial._tables import is_documents
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.mitigation.anatomy import heeded_columns
from fairlearn_partial.mitigation.blurring import Sample
from fairlearn_partial.mitigation.directions import LinearScores, fit_directions
from fairlearn_partial.mitigation.goal import Goal
from fairlearn_partial.mitigation.learner import N_LEARNER_FOLDS, Fit, Learner
from fairlearn_partial.mitigation.problem import Block, Problem
from fairlearn_partial.mitigation.rule import Rule, decide, log_odds, to_proba, transform
from fairlearn_partial.mitigation.search import Search, Solution, choose
from fairlearn_partial.mitigation.task import Task

_MAX_FITS = 4  # no refit starts after this many; folds count
_WORTH_A_LEARNER = 0.001
_WORTH_A_REFIT = 0.005
_FEW_SCORES = 20


@dataclass(frozen=True)
class Answer:
    """A solution, and the fits whose scores come first in its rule, before the directions."""

    fits: list[Fit]
    solution: Solution

    @property
    def met(self) -> bool:
        """Whether its decisions are within the bounds."""
        return self.solution.met

    def decisions(self, scores: list[Floats], directions: Floats) -> Ints:
        """Return the decisions for rows with these scores from each fit."""
        coef = self.solution.coef
        return decide(coef[:, :-1] @ np.vstack([*scores, directions]) + coef[:, -1:])


class Solver:
    """Holds the fits of a learner on one task, and finds rules on their scores."""

    def __init__(
        self,
        learner: Learner,
        task: Task,
        proba: Floats,
        goal: Goal,
        blocks: list[Block],
        sets: list[list[int]],
    ) -> None:
        self.learner, self.task, self.goal = learner, task, goal
        self._blocks, self._sets = blocks, sets
        self._problem = goal.problem(task.y, blocks, sets)
        self._sample = Sample(self._problem, learner.rng)
        wary = learner.n_folds != 0
        self.plain = learner.fit(task.y, task.learning_weights)

        self.linear: LinearScores | None = None
        self.directions: Floats = np.empty((0, len(task.y)))
        columns = heeded_columns(self.plain.model, learner.X)
        if not is_documents(learner.X) and (columns is None or len(columns)):
            by_label = goal.notion.is_by_label or not goal.notion.is_about_selection
            events = task.groups.strata * len(task.classes) + by_label * task.y
            # The rows that a correction can move are those near the boundary.
            doubt = 1.04 - (to_proba(self.plain.scores) ** 2).sum(axis=0)
            if goal.selection_rate is not None and len(np.unique(self.plain.scores)) < _FEW_SCORES:
                proba = np.c_[proba, task.y]  # a direction that breaks their ties
            self.linear, self.directions, left_out = fit_directions(
                learner.X, columns, proba, events, task.weights * doubt, task.units, learner.rng
            )
            if wary and left_out is not None:  # a refit learns the groups from as few rows
                self.directions, learner.n_folds = left_out, learner.n_folds or N_LEARNER_FOLDS

    def score_new_rows(self, X: Any) -> Floats:
        """Return the plain fit's scores and the directions', for rows as the user gives them."""
        X = transform(self.learner.steps, X)
        scores = log_odds(self.plain.model, X)
        return scores if self.linear is None else np.vstack([scores, self.linear.scores(X)])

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
        """Return the plain fit, with its cut-off where the costs or the selection rate put it."""
        scores, task = self.plain.scores, self.task
        coef = np.eye(len(scores), len(scores) + len(self.directions) + 1)
        if self.goal.selection_rate is not None:
            coef[0, -1] = -self.cutoffs(np.array([self.goal.selection_rate]))[0]
        elif self.goal.costs is not None:  # by the rows, since the scores need not be calibrated
            table = self.goal.cost_table(task)
            cuts, cost = self._cuts(task.weights * (table[:, 0] - table[:, 1])[task.y])
            coef[0, -1] = -cuts[cost.argmin()]
        means = self._problem.means(decide(scores + coef[:, -1:]))
        multipliers = np.zeros(len(self._problem.bounds))
        return Answer([self.plain], Solution(coef, means, multipliers, self._problem.is_met(means)))

    def plain_gap(self) -> float:
        """Return the gap of `unconstrained`, as the bounds read it."""
        means = self.unconstrained().solution.means
        return min(float(max(gap(means[rates]) for rates in self._sets)), 1)

    def postprocess(self) -> Answer:
        """Return the best rule on the plain fit."""
        plain = self.unconstrained()
        if plain.met:
            return plain
        return self._search(self._problem, plain.fits, plain.solution.coef)

    def reduce(self) -> Answer:
        """Refit the learner to the best rule's trade of cost against the bounds, while it helps."""
        if self.unconstrained().met:
            if self.plain.partial:
                self.plain = self.learner.fit(
                    self.task.y, self.task.learning_weights, probing=False
                )
            return self.postprocess()
        problem, plain, best = self._problem, self.unconstrained(), self.postprocess()
        alone, refitted = np.eye(1, len(self.directions) + 2), False
        while self.learner.n_fits < _MAX_FITS or not refitted:
            savings = problem.savings(_multipliers(problem, plain.solution, best.solution))
            labels = (savings > 0).astype(int)
            if len(np.unique(labels[savings != 0])) < 2:
                break
            fit, refitted = self.learner.fit(labels, abs(savings) / abs(savings).mean()), True
            answers = [
                best,
                self._search(problem, [fit], alone),
                self._search(problem, [self.plain, fit], np.c_[0, alone]),
            ]
            # A difference of two fits would magnify how each differs from its folds.
            if self.learner.n_folds and answers[-1].solution.coef[0, :2].min() < 0:
                answers.pop()
            handicaps = _WORTH_A_LEARNER * np.array([len(answer.fits) for answer in answers])
            solutions = [answer.solution for answer in answers]
            best = answers[choose(solutions, len(labels), handicaps)]
            if solutions[0].met and best.solution.means[0] > solutions[0].means[0] - _WORTH_A_REFIT:
                break
        return best

    def path(self, best: Answer, goals: list[Goal]) -> list[Answer]:
        """Return a rule for each of some ever looser goals, with no fit beyond those of `best`."""
        plain = self.unconstrained()
        fits = [self.plain, *(fit for fit in best.fits if fit is not self.plain)]
        start, answers = np.insert(plain.solution.coef, [1] * (len(fits) - 1), 0, axis=1), []
        for goal in reversed(goals):
            problem = goal.problem(self.task.y, self._blocks, self._sets)
            if problem.is_met(plain.solution.means):
                answers.append(replace(plain, solution=replace(plain.solution, met=True)))
            else:
                answers.append(self._search(problem, fits, start))
                start = answers[-1].solution.coef
        return answers[::-1]

    def rule(self, answer: Answer) -> Rule:
        """Return an answer without the training rows."""
        coef = answer.solution.coef
        own, linear, intercept = np.hsplit(coef, [len(coef) * len(answer.fits), -1])
        correction = None
        if self.linear is not None and linear.any():
            correction = replace(self.linear, coef=self.linear.coef @ linear.T)
        models = [fit.model for fit in answer.fits]
        return Rule(self.learner.steps, models, own.copy(), correction, intercept.copy())

    def _search(self, problem: Problem, fits: list[Fit], start: Floats) -> Answer:
        scores = np.vstack([*(fit.scores for fit in fits), self.directions])
        return Answer(fits, Search(problem, self._sample, scores).run(start))


def _multipliers(problem: Problem, plain: Solution, best: Solution) -> Floats:
    """Return a rule's multipliers, made plausible: those of a nearly constant rule mean little.

    At the true ones, the plain fit's excess is worth at least what the bounds cost, and twice that
    where the cost is quadratic.
    """
    excess, cost = problem.excess(plain.means), max(best.means[0] - plain.means[0], 0)
    multipliers = best.multipliers if best.multipliers @ excess > 1e-9 else np.maximum(excess, 0)
    worth = multipliers @ excess
    return multipliers * np.clip(worth, cost, 4 * cost) / worth
