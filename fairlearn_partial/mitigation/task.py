"""The arguments of `fit`, read once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._copies import find_originals
from fairlearn_partial._inputs import Floats, Ints, as_frame
from fairlearn_partial._sampling import split_within
from fairlearn_partial.groups.classifiers import take_rows
from fairlearn_partial.groups.membership import Membership, read_membership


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
        return find_originals(self.X, self.y)

    def split(self, share: float, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Return the rows that stay, and a share of each class. Copies go with their originals."""
        taken = split_within(np.unique(self.originals), self.y, share, rng)[1]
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
