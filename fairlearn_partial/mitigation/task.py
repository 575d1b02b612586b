"""The arguments of `fit`, read once."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._inputs import Floats, Ints, as_frame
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
    weights: Floats
    strata: Ints
    group_options: dict[str, Any]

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
