"""Follow a guide with a non-negative blend of few parts.

A guide may weigh the directions as it likes, and is quick to solve. A part is made to overshoot it
a little, and the blends of all parts so far are searched. While those fall short, the next guide is
the nearest blend plus the directions that it still lacks, and the next part overshoots those.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import nnls

from fairlearn_partial._types import Floats
from fairlearn_partial.mitigation.blurring import Sample
from fairlearn_partial.mitigation.problem import Problem
from fairlearn_partial.mitigation.rule import Rule
from fairlearn_partial.mitigation.scores import doubt
from fairlearn_partial.mitigation.search import Search, Solution

_OVERSHOOT = 2.0
_LEAST_STEP = 0.5  # in standard deviations of the margin; a smaller one drowns in a fit's noise
_SPARE_PARTS, _MAX_PARTS = 6, 20  # beyond one for each direction, and in all
_WORTH_A_PART = 0.002
_NOISE = 0.3  # of a cost, times the square root of the number of rows
_FITTED_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Part:
    """Scores that a rule may weigh: how new rows get them, and those of the training rows."""

    rule: Rule
    scores: Floats


@dataclass(frozen=True)
class Answer:
    """A solution, and the parts whose scores it weighs."""

    parts: list[Part]
    solution: Solution

    @property
    def met(self) -> bool:
        """Whether its decisions are within the bounds."""
        return self.solution.met

    def margins(self, scores_of: Callable[[Part], Floats] = lambda part: part.scores) -> Floats:
        """Return the margins for rows with these scores from each part."""
        coef = self.solution.coef
        return coef[:, :-1] @ np.vstack([scores_of(part) for part in self.parts]) + coef[:, -1:]

    def at_each_cutoff(self, margins: Floats) -> list[Floats]:
        """Return its margins, and then the same as measured from each narrower cut-off."""
        return [margins, *(margins - cut for cut in self.solution.narrower)]

    def rule(self) -> Rule:
        """Return the answer without the training rows."""
        return Rule.blend([part.rule for part in self.parts], self.solution.coef)


@dataclass(frozen=True)
class Guide:
    """A margin for two classes, which a part can be made to follow.

    Attributes
    ----------
    own : ndarray of shape (n_own, n_rows)
        The plain fit's scores, and perhaps its risks.
    directions : ndarray of shape (n_directions, n_rows)
        The directions' scores.
    on_own, on_directions : ndarray
        The weights of both.
    intercept : float
        Adds a constant.
    """

    own: Floats
    directions: Floats
    on_own: Floats
    on_directions: Floats
    intercept: float

    @cached_property
    def margin(self) -> Floats:
        """The margin of each row."""
        return self.on_own @ self.own + self.on_directions @ self.directions + self.intercept


@dataclass(frozen=True)
class Blender:
    """Searches guides and blends for one problem, on one sample of its rows."""

    problem: Problem
    sample: Sample

    def near(self, margin: Floats) -> Floats:
        """Return weights that favour the rows near the boundary."""
        return nearness(margin[None])

    def _searcher(self, scores: Floats, n_signed: int) -> Search:
        return Search(self.problem, self.sample, scores, n_signed)

    def search(self, parts: list[Part], start: Floats, *, is_near: bool = True) -> Answer:
        """Return the best blend from a start. Only parts that hold no fit may weigh negatively."""
        scores, n_signed = _stack(parts), sum(bool(part.rule.scorers) for part in parts)
        solution = self._searcher(scores, n_signed).run(start, is_near=is_near)
        return Answer(list(parts), solution)

    def guide(self, own: Floats, directions: Floats, cut: float) -> tuple[Guide, float]:
        """Return the best guide and its cost, starting from the plain fit at a cut-off."""
        start = np.r_[1, np.zeros(len(own) + len(directions) - 1), -cut][None]
        search = self._searcher(np.r_[own, directions], len(own))
        [coef], cost = search.sketch(start)
        return Guide(own, directions, coef[: len(own)], coef[len(own) : -1], coef[-1]), cost

    def follow(
        self,
        parts: list[Part],
        make: Callable[[Guide], Part | None],
        guide: Guide,
        cost: float,
        overshoot: float,
    ) -> Answer:
        """Add to a list of the plain part, until a blend costs about what its guide does."""
        own, directions, margin = guide.own, guide.directions, guide.margin
        best = self.search(parts, np.array([[0, -1.0]]))  # which gives a constant
        worth = max(_WORTH_A_PART, _NOISE / np.sqrt(len(margin)))
        # What each part was meant to be, as weights on `own` and the directions.
        aims = [np.eye(len(own) + len(directions))[0]]
        share, reach = _share(guide.on_directions @ directions, margin), _OVERSHOOT
        aim = np.r_[guide.on_own, max(overshoot, _LEAST_STEP / share) * guide.on_directions]
        for n_made in range(1, min(len(directions) + _SPARE_PARTS, _MAX_PARTS)):
            near = self.near(margin)
            guide = Guide(own, directions, aim[: len(own)], aim[len(own) :], 0)
            guide = replace(guide, intercept=float(np.average(margin - guide.margin, weights=near)))
            if (part := make(guide)) is None:
                break
            parts.append(part)
            aims.append(aim * regress(part.scores, guide.margin[None], near)[0, 0])
            nearest = regress(margin[None], _stack(parts), near, signed=True)
            answer = self.search(parts, nearest)
            best = min(best, answer, key=lambda answer: answer.solution.loss)
            if best.solution.loss < cost + n_made * worth:
                break

            blend = nearest[:, :-1] @ _stack(parts) + nearest[:, -1:]
            start = np.c_[1, regress(margin - blend, directions, near)]
            search = self._searcher(np.r_[blend, directions], 1)
            [coef], cost = search.sketch(start, is_near=True)
            if best.solution.loss < cost + n_made * worth:
                break
            # Ties and its sample may hide from the sketch what the real decisions lack.
            if n_made > 1 and not answer.solution.is_useful:
                real = search.run(start, is_near=True)
                coef = real.coef[0] if real.coef[0, 1:-1].any() else coef
            lacking = coef[1:-1] @ directions
            margin, aim = coef[0] * blend[0] + lacking + coef[-1], coef[0] * nearest[0, :-1] @ aims
            # A learner that can express little of the directions has to be pushed further.
            share, last_share = _share(lacking, margin), share
            reach *= 2 if share > last_share / 3 else 1
            overshoot = max(reach, _LEAST_STEP / share)
            aim[len(own) :] += overshoot * coef[1:-1]
        return best

    def prune(self, best: Answer) -> Answer:
        """Drop the lightest parts of a blend, for as long as the others do about as well."""
        answer = best
        while len(answer.parts) > 2 and answer.met:
            weights, margins = answer.solution.coef[0, :-1], answer.margins()
            lightest = np.argmin(weights * _stack(answer.parts).std(axis=1))
            parts = [part for i, part in enumerate(answer.parts) if i != lightest]
            solution = replace(answer.solution, coef=np.delete(answer.solution.coef, lightest, 1))
            if weights[lightest] > 0:
                start = regress(margins, _stack(parts), self.near(margins[0]), signed=True)
                solution = self.search(parts, start).solution
            if solution.loss > best.solution.loss + _WORTH_A_PART / 2:
                break
            answer = Answer(parts, solution)
        return answer


def _share(term: Floats, margin: Floats) -> float:
    return float(term.std() / (margin.std() + 1e-12)) + 1e-9


def _stack(parts: list[Part]) -> Floats:
    return np.vstack([part.scores for part in parts])


def nearness(margins: Floats) -> Floats:
    """Return weights that favour the rows near the boundary of some margins."""
    return doubt(2 * margins / (margins.std() + 1e-12)) + 1e-6


def regress(targets: Floats, scores: Floats, weights: Floats, *, signed: bool = False) -> Floats:
    """Return weighted least squares slopes, then the intercept. If `signed`, none is negative."""
    rows = slice(None, None, 1 + len(weights) // _FITTED_ROWS)
    both, weights = np.r_[targets[:, rows], scores[:, rows]], weights[rows] + 1e-12
    means = np.average(both, axis=1, weights=weights)
    left, right = np.split((both - means[:, None]) * np.sqrt(weights), [len(targets)])
    if signed:
        slopes = np.array([nnls(right.T, target)[0] for target in left])
    else:
        slopes = np.linalg.lstsq(right @ right.T, right @ left.T, rcond=1e-12)[0].T
    return np.c_[slopes, means[: len(targets)] - slopes @ means[len(targets) :]]
