"""Audit one column of an intersection.

More rows are known in one column than in all, and they are known for other reasons. So the column
gets a group model and propensities of its own.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from fairlearn_partial._parameters import preview
from fairlearn_partial._types import Floats
from fairlearn_partial.groups.data import GroupData
from fairlearn_partial.groups.estimator import GroupProbaEstimator
from fairlearn_partial.groups.external import ExternalProba
from fairlearn_partial.groups.names import place
from fairlearn_partial.groups.sensitive import SensitiveFeatures
from fairlearn_partial.groups.table import GroupTable
from fairlearn_partial.groups.unseen import declared_groups
from fairlearn_partial.inference.fitting import fit_mean_estimator
from fairlearn_partial.inference.means import GroupMeanEstimator


@dataclass(frozen=True)
class Fitting:
    """All that the estimator of group rates is fitted from. `columns` name those of the groups."""

    model: GroupProbaEstimator
    table: GroupTable
    known_proba: Floats | None
    infer: bool
    columns: list[Hashable]
    _marginals: dict[int, GroupMeanEstimator] = field(default_factory=dict, init=False)

    def fit(self, *, add_declared: bool = True) -> GroupMeanEstimator:
        """Return the estimator. `add_declared` adds the groups that only categories name."""
        table = replace(self.table)  # a copy, so that its design matrix is not kept
        estimator = fit_mean_estimator(
            self.model, table, known_proba=self.known_proba, infer=self.infer
        )
        if add_declared and not table.data.names_own_groups:
            return estimator.with_declared(declared_groups(table.data.recorded))
        return estimator

    def kept(self) -> Fitting | None:
        """Return what a report needs for its marginals, which holds X only if they do."""
        if len(self.columns) < 2:
            return None
        if self.table.data.known.all():
            table = replace(self.table, X=np.zeros((len(self.table.strata), 1)), scores=None)
            return replace(self, model=GroupProbaEstimator(), table=table)
        return self

    def marginal(self, column: Hashable) -> GroupMeanEstimator:
        """Return the estimator for one column, given by its name or its position."""
        if (j := self._position(column)) not in self._marginals:
            table = replace(self.table, data=_one_column(self.table.data, j, column))
            self._marginals[j] = replace(self, table=table).fit()
        return self._marginals[j]

    def level(self, group: Hashable | None, column: Hashable) -> Hashable | None:
        """Return what an intersection is in one column."""
        if group is None:
            return None
        recorded = self.table.data.recorded
        return recorded.parts[place(group, recorded.names)][self._position(column)]

    def _position(self, column: Hashable) -> int:
        for names in self.columns, list[Hashable](range(len(self.columns))):
            if column in names:
                return names.index(column)
        raise ValueError(f"{column!r} is not among the columns: {preview(self.columns)}.")


def _one_column(data: GroupData, j: int, name: Hashable) -> GroupData:
    whole = data.recorded
    levels = np.arange(len(whole.levels[j]))
    codes, unused = np.ascontiguousarray(whole.codes[:, j]), whole.unused[j : j + 1]
    recorded = SensitiveFeatures(codes[:, None], [whole.levels[j]], levels[:, None], codes, unused)
    membership = 1.0 * (whole.intersections[:, [j]] == levels)

    def over_levels(proba: ExternalProba, weights: Floats) -> ExternalProba:
        return replace(proba, members=proba.members @ weights, columns=recorded.names)

    external, likelihood = data.external and over_levels(data.external, membership), None
    if data.likelihood is not None:
        likelihood = over_levels(data.likelihood, membership / membership.sum(axis=0).clip(1))
        # Evidence of another column would bear on the outcome other than through this one.
        if not np.allclose(likelihood.members @ membership.T, data.likelihood.members):
            likelihood = None
            if (codes < 0).any() and (data.is_by_group or ((codes < 0).all() and not external)):
                raise ValueError(
                    f"group_likelihood is no evidence of {name!r} alone. Audit that column with "
                    "likelihoods of its own."
                )
        else:
            totals = likelihood.members.sum(axis=2, keepdims=True)
            likelihood = replace(likelihood, members=likelihood.members / (totals + 1e-300))
    return replace(data, recorded=recorded, external=external, likelihood=likelihood)
