"""Search the real decisions near a rule, where many rows tie and a blurred problem misleads."""

import numpy as np
import pandas as pd

from fairlearn_partial._types import Floats
from fairlearn_partial.mitigation.problem import Problem
from fairlearn_partial.mitigation.scores import decide, doubt

_MAX_ENTRIES = 400_000


class Cuts:
    """A problem's exact means at every cut-off, for rules near one whose margins are given.

    Rows with equal scores are merged. Only those nearest to the boundary may change sides.
    """

    def __init__(self, problem: Problem, scores: Floats, margins: Floats) -> None:
        codes = pd.factorize(np.sqrt(2 + np.arange(len(scores))) @ scores.round(12))[0]
        first = np.unique(codes, return_index=True)[1]
        most = max(_MAX_ENTRIES // sum(problem.limits.shape), 500)
        near = np.argsort(-doubt(margins[:, first] / margins.std()), kind="stable")[:most]
        self._problem, self._scores = problem, scores[:, first[near]]
        # What each distinct row adds to each mean, under each decision.
        self._gains = np.array(
            [
                [np.bincount(codes, shares * values[problem.y])[near] for values in table.T]
                for shares, table in problem.terms()
            ]
        )
        decisions = decide(margins)
        now = self._gains[:, decisions[first[near]], np.arange(len(near))].sum(axis=1)
        self._fixed = problem.means(decisions) - now

    def scan(self, coef: Floats, favoured: int) -> tuple[Floats, Floats]:
        """Return each amount by which one class's score can be raised, and the means there."""
        logits = np.vstack([np.zeros(self._scores.shape[1]), coef[:, :-1] @ self._scores])
        logits[1:] += coef[:, -1:]
        own, logits[favoured] = logits[favoured].copy(), -np.inf
        order = np.argsort(needed := logits.max(axis=0) - own)
        others = self._gains[:, logits.argmax(axis=0)[order], order]
        means = np.c_[others.sum(axis=1) + self._fixed, self._gains[:, favoured, order] - others]
        needed = np.r_[needed[order[0]] - 1e-3, needed[order], needed[order[-1]] + 1e-3]
        is_cut = np.diff(needed) > 1e-6
        return ((needed[1:] + needed[:-1]) / 2)[is_cut], means.cumsum(axis=1)[:, is_cut]
