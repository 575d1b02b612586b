"""Decide each known row as a rule would that was steered without its group.

A rule leans towards the rows that resemble the known rows of a group, and most of all towards those
rows themselves. AIPW multiplies their errors by the odds of being unknown, so it would report a
gap that new rows do not have. The leaning enters through the directions, so each fold of known rows
is judged by the directions that the group model gives without that fold.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fairlearn_partial._types import Floats
from fairlearn_partial.groups.jackknife import Jackknife
from fairlearn_partial.groups.membership import Membership, condition
from fairlearn_partial.mitigation.blending import nearness, regress
from fairlearn_partial.mitigation.scores import decide
from fairlearn_partial.mitigation.steering import Steering
from fairlearn_partial.mitigation.task import RegressionTask


@dataclass(frozen=True)
class Unsteered:
    """A solver, the membership that steered it, and that membership without each fold."""

    solver: Steering
    membership: Membership
    jackknife: Jackknife

    def decisions(self, margins: Floats) -> Any:
        """Return a rule's decisions for the training rows, with the known rows' leaning removed.

        The result is None if no group model has steered a decision.
        """
        directions, task = self.solver.directions, self.solver.task
        decisions = task.decide(margins)
        if directions is None or not self.jackknife.folds or np.ptp(decisions) == 0:
            return None
        plain = self.solver.plain.scores
        if isinstance(task, RegressionTask):  # Its predictions just move with the directions.
            basis = np.r_[directions.scores, plain / (plain.std() or 1)]
            slopes = regress(margins, basis, task.weights)[0, : len(directions.scores)]
            return decisions + slopes @ self._shifts
        # A known row is decided by the rule's regression on the directions and the plain fit.
        basis = np.r_[directions.scores, plain]
        coef = regress(margins, basis, nearness(margins))
        slopes = coef[:, : len(directions.scores)]
        known = self.membership.known
        linear = (coef[:, :-1] @ basis + coef[:, -1:] + slopes @ self._shifts)[:, known]
        if len(margins) == 1:  # The shifts widen the margins, but the rule's own share is selected.
            linear -= np.quantile(linear, np.mean(margins <= 0))
        decisions[known] = decide(linear)
        return decisions

    @cached_property
    def _shifts(self) -> Floats:
        """How each known row's directions move when its fold is unknown."""
        solver, proba, known = self.solver, self.membership.proba, self.membership.known
        assert solver.directions is not None
        shifts, allowed = 0 * solver.directions.scores, solver.task.groups.data.recorded.allowed()
        position, n_sampled = known.cumsum() - 1, len(self.jackknife.rows)
        for left_out, sample, without in self.jackknife.folds:
            of_sample = condition(without, allowed[sample]) - proba[sample]
            own = self.membership.out_of_fold[position[left_out]] - proba[left_out]
            # A row's own group may be taken off already, and hardly enters a regressor's targets.
            own *= solver.directions.own is None and not isinstance(solver.task, RegressionTask)
            change = np.r_[of_sample * (~known).sum() / n_sampled, own][:, solver.regressed]
            shifts[:, left_out] += solver.directions.influence(
                np.r_[sample, left_out], change, left_out
            )
        return shifts
