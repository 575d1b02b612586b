"""Hold one score within the bounds at several cut-offs.

Each row is repeated for each cut-off, and each copy has an intercept of its own. That is again a
problem with one boundary, which the usual search solves. The widest cut-off comes first.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.mitigation.blending import Blender, nearness
from fairlearn_partial.mitigation.blurring import Sample
from fairlearn_partial.mitigation.problem import Block, Problem
from fairlearn_partial.mitigation.search import Search, Solution
from fairlearn_partial.mitigation.task import Task


@dataclass(frozen=True)
class Tiers:
    """Some rows, and the share of them that is selected at each cut-off."""

    task: Task
    rates: tuple[float, ...]

    def cutoffs(self, margin: Floats) -> Floats:
        """Return the margins at which the positive class is nearest to each share."""
        return cutoffs_at(margin, self.task, np.array(self.rates))

    def bands(self, margin: Floats) -> Ints:
        """Return the cut-off that each row is nearest to."""
        return abs(margin - self.cutoffs(margin)[:, None]).argmin(axis=0)

    def stack(self, problems: list[Problem]) -> Problem:
        """Return one problem for those of all cut-offs. Its cost is the mean of theirs."""
        first, copies = problems[0], list(range(len(problems)))
        cost, *others = first.blocks
        blocks = [_Copies(cost.rates, cost.table, copies, len(copies))]
        blocks += [_Copies(b.rates, b.table, [c], len(copies)) for c in copies for b in others]
        limits = block_diag(*(problem.limits[:, 1:] for problem in problems))
        bounds = np.concatenate([problem.bounds for problem in problems])
        return Problem(
            np.tile(first.y, len(copies)), [*blocks], np.pad(limits, [(0, 0), (1, 0)]), bounds
        )


@dataclass(frozen=True)
class _Copies(Block):
    """A block's means, averaged over some of the copies of the rows."""

    copies: list[int]
    n_copies: int

    def means(self, values: Floats) -> Floats:
        return super().means(values.reshape(self.n_copies, -1)[self.copies].mean(axis=0))

    def shares(self, multipliers: Floats) -> Floats:
        counts = np.bincount(self.copies, minlength=self.n_copies)
        return np.kron(counts / counts.sum(), super().shares(multipliers))


@dataclass(frozen=True)
class TieredBlender(Blender):
    """Searches guides and blends for a stacked problem."""

    tiers: Tiers

    def near(self, margin: Floats) -> Floats:
        """Return weights that favour the rows near any of the cut-offs."""
        return np.mean([nearness(margin[None] - cut) for cut in self.tiers.cutoffs(margin)], axis=0)

    def _searcher(self, scores: Floats, n_signed: int) -> Any:
        return _TieredSearch(self.tiers, self.problem, self.sample, scores, n_signed)


class _TieredSearch:
    """A `Search` whose rules also set the narrower cut-offs."""

    def __init__(
        self, tiers: Tiers, problem: Problem, sample: Sample, scores: Floats, n_signed: int
    ) -> None:
        self._tiers, self._scores, n_copies = tiers, scores, len(tiers.rates)
        copies = np.eye(n_copies)[1:].repeat(scores.shape[1], axis=1)
        self._search = Search(problem, sample, np.r_[np.tile(scores, n_copies), -copies], n_signed)

    def sketch(self, start: Floats, *, is_near: bool = False) -> tuple[Floats, float]:
        coef, cost = self._search.sketch(self._with_cutoffs(start), is_near=is_near)
        return self._without_cutoffs(coef), cost

    def run(self, start: Floats, *, is_near: bool = False) -> Solution:
        found = self._search.run(self._with_cutoffs(start), is_near=is_near)
        narrower = tuple(found.coef[0, len(self._scores) : -1].tolist())
        return replace(found, coef=self._without_cutoffs(found.coef), narrower=narrower)

    def _with_cutoffs(self, coef: Floats) -> Floats:
        widest, *others = self._tiers.cutoffs(coef[0, :-1] @ self._scores)
        return np.r_[coef[0, :-1], np.array(others) - widest, -widest][None]

    def _without_cutoffs(self, coef: Floats) -> Floats:
        return np.c_[coef[:, : len(self._scores)], coef[:, -1]]


def cutoffs_at(scores: Floats, task: Task, selection_rates: Floats) -> Floats:
    """Return the scores at which the positive class is nearest to these shares."""
    cuts, below = all_cuts(scores, task.weights / task.weights.sum())
    shares = 1 - selection_rates if task.positive_last[1] else selection_rates
    inner = slice(1, -1) if len(cuts) > 2 else slice(None)  # not to give all one class
    return np.array([cuts[inner][abs(below[inner] - share).argmin()] for share in shares])


def all_cuts(scores: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Return each way to cut some scores, and the sum of `values` below it."""
    levels, ranks = np.unique(scores, return_inverse=True)
    cuts = np.r_[levels[0] - 1, (levels[:-1] + levels[1:]) / 2, levels[-1] + 1]
    return cuts, np.r_[0, np.bincount(ranks, values).cumsum()]
