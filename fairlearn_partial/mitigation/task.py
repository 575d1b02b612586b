"""The arguments of `fit`, read once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairlearn_partial._split import find_units, hold_out
from fairlearn_partial._statistics import Notion
from fairlearn_partial._tables import take_params, take_rows
from fairlearn_partial._types import Floats, Ints, Mask
from fairlearn_partial.groups.estimator import GroupProbaEstimator
from fairlearn_partial.groups.jackknife import Jackknife
from fairlearn_partial.groups.leakage import GroupColumns
from fairlearn_partial.groups.membership import Membership, estimate_membership
from fairlearn_partial.groups.table import GroupTable
from fairlearn_partial.inference.fitting import fit_mean_estimator
from fairlearn_partial.inference.means import GroupMeanEstimator


@dataclass(frozen=True)
class Task:
    """Training rows.

    Attributes
    ----------
    X : object
        The features as the user gave them.
    y : ndarray
        Each row's position in `classes`, or 0 if it has no label.
    labelled : ndarray
        Whether each row has a label.
    classes : ndarray
        The labels.
    positive_last : ndarray
        The positions of the classes; with two, that of the positive one is second.
    is_sided : bool
        Whether the positive class was named or is plain, rather than just the later one.
    fit_params : dict
        What the learner's `fit` is also given.
    groups : GroupTable
        The same rows as the group model reads them, with their weights, clusters and strata.
    group_model : GroupProbaEstimator
        The group model.
    group_columns : GroupColumns
        Any copy of the groups in X, which the model must not read.
    ensemble : bool
        Whether the bounds hold for each member of an ensemble.
    """

    X: Any
    y: Ints
    labelled: Mask
    classes: Any
    positive_last: Ints
    is_sided: bool
    fit_params: dict[str, Any]
    groups: GroupTable
    group_model: GroupProbaEstimator
    group_columns: GroupColumns
    ensemble: bool

    @property
    def weights(self) -> Floats:
        """The weight of each row."""
        return self.groups.data.weights

    @cached_property
    def label_weights(self) -> Floats:
        """The weight of each row in whatever needs its label."""
        return self.weights * self.labelled

    def comparisons(self, notion: Notion, strata: Ints) -> Iterator[tuple[Floats, Mask]]:
        """Yield each table that a notion averages, and the rows among which groups are compared."""
        positive = self.positive_last[-1]
        for table, rows in notion.comparisons(self.y, strata, len(self.classes), positive):
            yield table, rows & self.labelled if notion.needs_label else rows

    def cells(self, decisions: Ints, rows: Mask) -> Ints:
        """Return a number for each decision and, if all of some rows have one, each label."""
        return self.y * len(self.classes) * self.labelled[rows].all() + decisions

    @cached_property
    def units(self) -> Ints:
        """Numbers the sets of rows that are held out together."""
        return find_units(self.X, self.y, self.groups.data.clusters)

    def split(self, share: float, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Return the rows that stay, and a share of each label's known and unknown ones."""
        cells = 2 * (self.y + self.labelled) + self.groups.data.known
        rows, held_out = hold_out(np.arange(len(cells)), cells, self.units, share, rng)
        if not len(held_out):
            raise ValueError("X has too few rows, or clusters, to hold any out. Pass more.")
        return rows, held_out

    def estimate_groups(self, jackknife: Jackknife | None) -> tuple[Membership, GroupMeanEstimator]:
        """Return the membership to train on, and the estimator to measure with."""
        table = replace(self.groups)  # a copy, so that its design matrix is not kept
        membership = estimate_membership(
            self.group_model, table, ensemble=self.ensemble, jackknife=jackknife
        )
        return membership, fit_mean_estimator(self.group_model, table, membership)

    def take(self, rows: Ints) -> "Task":
        """Return some of the rows."""
        groups = self.groups.take(rows)
        X = groups.X if self.groups.X is self.X else take_rows(self.X, rows)
        params = take_params(self.fit_params, len(self.y), rows)
        y, labelled = self.y[rows], self.labelled[rows]
        return replace(self, X=X, y=y, labelled=labelled, groups=groups, fit_params=params)

    def accuracy(self, decisions: Ints) -> float:
        """Return the weighted share of decisions that are right."""
        return float(np.average(decisions == self.y, weights=self.label_weights))
