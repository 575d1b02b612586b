"""The arguments of `fit`, read once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._copies import copies_agree, find_originals, first_equal
from fairlearn_partial._inputs import Floats, Ints, Mask, as_frame
from fairlearn_partial._sampling import split_within
from fairlearn_partial.groups.classifiers import take_rows
from fairlearn_partial.groups.membership import Membership, read_membership
from fairlearn_partial.groups.outside import read_outside
from fairlearn_partial.groups.recorded import Recorded, read_recorded


@dataclass(frozen=True)
class Task:
    """Training rows.

    Attributes
    ----------
    X, sensitive_features, group_proba : object
        As the user gave them.
    y : ndarray
        Each row's position in `classes`.
    classes : ndarray
        The labels.
    positive_last : ndarray
        The positions of the classes; with two, that of the positive one is second.
    is_sided : bool
        Whether the positive class was named or is plain, rather than just the later one.
    class_weights : ndarray
        The weight that the learner was told to give each class.
    weights : ndarray
        The weight of each row.
    strata : ndarray
        Numbers the sets of rows within which groups are compared.
    group_options : dict
        The other arguments of `read_membership`.
    """

    X: Any
    sensitive_features: Any
    group_proba: Any
    y: Ints
    classes: Any
    positive_last: Ints
    is_sided: bool
    class_weights: Floats
    weights: Floats
    strata: Ints
    group_options: dict[str, Any]

    @property
    def learning_weights(self) -> Floats:
        """The weight of each row in the learner's plain fit."""
        return self.weights * self.class_weights[self.y]

    @cached_property
    def originals(self) -> Ints:
        """The row that each row is a copy of, or else its own position."""
        group = 0 * self.y if self._recorded is None else self._recorded.group
        return find_originals(self.X, self.y, group)

    @cached_property
    def _recorded(self) -> Recorded | None:
        if self.sensitive_features is None:
            return None
        missing = self.group_options["missing_values"]
        return read_recorded(self.sensitive_features, len(self.y), "sensitive_features", missing)

    @property
    def has_copies(self) -> bool:
        """Whether some rows are copies of others."""
        return bool((self.originals != np.arange(len(self.y))).any())

    def merge_copies(self) -> "Task":
        """Return the task with weights in place of copies, if those share their groups too."""
        if self._recorded is None or not self.has_copies:
            return self
        n_rows, codes = len(self.y), self._recorded.codes
        if not copies_agree(self.originals, first_equal(codes)):
            return self
        columns = [self.originals, self.y, self.strata, codes]
        if self.group_proba is not None:
            columns.append(first_equal(read_outside(self.group_proba, n_rows).members))
        first = first_equal(pd.DataFrame(np.column_stack(columns)))
        rows = np.unique(first)
        weights = np.bincount(first, self.weights)[rows]
        return replace(self.take(rows), weights=weights / weights.mean())

    def split(self, known: Mask, share: float, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Return the rows that stay, and a share of each kind. Copies go with their originals."""
        cells = 2 * self.y + known
        taken = split_within(np.unique(self.originals), cells, share, rng)[1]
        if not len(taken):
            raise ValueError(f"X has too few rows, {len(self.y)}, to hold any out. Pass more.")
        is_taken = np.isin(self.originals, taken)
        return np.flatnonzero(~is_taken), np.flatnonzero(is_taken)

    def membership(self, **options: Any) -> Membership:
        """Read the groups, and estimate those that are not known."""
        return read_membership(
            self.X,
            pd.Series(self.classes[self.y]),
            sensitive_features=self.sensitive_features,
            group_proba=self.group_proba,
            sample_weight=self.weights,
            strata=self.strata if self.strata.any() else None,
            **self.group_options | options,
        )

    def take(self, rows: Ints) -> "Task":
        """Return some of the rows."""
        recorded, proba = self.sensitive_features, self.group_proba
        if isinstance(proba, dict):
            proba = as_frame(proba, "group_proba")
        return replace(
            self,
            X=take_rows(self.X, rows),
            sensitive_features=(
                None if recorded is None else as_frame(recorded, "sensitive_features").iloc[rows]
            ),
            group_proba=None if proba is None else take_rows(proba, rows),
            y=self.y[rows],
            weights=self.weights[rows],
            strata=self.strata[rows],
        )

    def accuracy(self, decisions: Ints) -> float:
        """Return the weighted share of decisions that are right."""
        return float(np.average(decisions == self.y, weights=self.weights))
