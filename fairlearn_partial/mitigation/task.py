"""The arguments of `fit`, read once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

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
from fairlearn_partial.mitigation.scores import decide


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

    @property
    def labels(self) -> Any:
        """Each row's label as the user gave it, or any valid one if it has none."""
        return self.classes[self.y]

    @property
    def side(self) -> int:
        """-1 if the positive one of two classes is that of the lower scores, and otherwise 1."""
        return -1 if self.positive_last[0] else 1

    def comparisons(self, notion: Notion, strata: Ints) -> Iterator[tuple[Floats, Mask]]:
        """Yield each table that a notion averages, and the rows among which groups are compared."""
        positive = self.positive_last[-1]
        for table, rows in notion.comparisons(self.y, strata, len(self.classes), positive):
            yield table, rows & self.labelled if notion.needs_label else rows

    def decide(self, margins: Floats) -> Any:
        """Return the decisions that a rule's margins give."""
        return decide(margins)

    def values(self, table: Floats, decisions: Any) -> Floats:
        """Return each row's value in one of the `comparisons`."""
        return table[self.y, decisions]

    def cells(self, decisions: Any, rows: Mask) -> Ints:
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

    def take(self, rows: Ints) -> Self:
        """Return some of the rows."""
        groups = self.groups.take(rows)
        X = groups.X if self.groups.X is self.X else take_rows(self.X, rows)
        params = take_params(self.fit_params, len(self.y), rows)
        y, labelled = self.y[rows], self.labelled[rows]
        return replace(self, X=X, y=y, labelled=labelled, groups=groups, fit_params=params)

    def merits(self, decisions: Any) -> Floats:
        """Return each row's term in `score`."""
        return 1.0 * (decisions == self.y)

    def score(self, decisions: Any) -> float:
        """Return the weighted accuracy of some decisions, or the R^2 of some predictions."""
        return float(np.average(self.merits(decisions), weights=self.label_weights))


@dataclass(frozen=True)
class RegressionTask(Task):
    """Training rows with a continuous target. They count as one class, and decisions are numbers.

    Attributes
    ----------
    target : ndarray
        Each row's target, or any valid one if it has no label.
    """

    target: Floats

    @property
    def labels(self) -> Floats:
        """The targets."""
        return self.target

    def comparisons(self, notion: Notion, strata: Ints) -> Iterator[tuple[Floats, Mask]]:
        """Yield the weights of the target and the prediction in a row's value, and the rows."""
        for _, rows in super().comparisons(notion, strata):
            yield np.array([1.0, -1.0] if notion.needs_label else [0.0, 1.0]), rows

    def decide(self, margins: Floats) -> Floats:
        """Return the predictions."""
        return margins[0]

    def values(self, table: Floats, decisions: Floats) -> Floats:
        """Return each row's prediction, or its residual."""
        return table[0] * self.target + table[1] * decisions

    def cells(self, decisions: Floats, rows: Mask) -> Ints:
        """Put all rows in one cell."""
        return self.y

    @cached_property
    def units(self) -> Ints:
        """Numbers the sets of rows that are held out together."""
        return find_units(self.X, pd.factorize(self.target)[0], self.groups.data.clusters)

    def take(self, rows: Ints) -> Self:
        """Return some of the rows."""
        return replace(super().take(rows), target=self.target[rows])

    def merits(self, decisions: Floats) -> Floats:
        """Return each row's term in R^2."""
        mean = np.average(self.target, weights=self.label_weights)
        variance = np.average((self.target - mean) ** 2, weights=self.label_weights)
        return 1 - (self.target - decisions) ** 2 / (variance or 1)
