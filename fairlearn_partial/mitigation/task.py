"""The arguments of `fit`, read once."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._inputs import Floats, Ints, as_frame, preview, read_column
from fairlearn_partial.groups.classifiers import take_rows
from fairlearn_partial.groups.clues import MAX_CLASSES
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

    def split(self, share: float, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Return rows to train on, and a random share of each class to hold out."""
        held = np.zeros(len(self.y), dtype=bool)
        for label in range(len(self.classes)):
            rows = rng.permutation(np.flatnonzero(self.y == label))
            held[rows[: int(share * len(rows))]] = True
        return np.flatnonzero(~held), np.flatnonzero(held)

    def accuracy(self, decisions: Ints) -> float:
        """Return the weighted share of decisions that are right."""
        return float(np.average(decisions == self.y, weights=self.weights))


def read_classes(y: Any, n_rows: int, classes: Any = None) -> tuple[Ints, Any]:
    """Return each row's position among the classes: a fitted model's, or else those of y."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    codes, labels = pd.factorize(np.asarray(read_column(y, n_rows, "y")), sort=True)
    fractional = (
        labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == labels.round())).all()
    )
    if fractional or len(labels) > MAX_CLASSES:
        raise ValueError(
            f"Unknown label type: y holds {preview(labels.tolist())}, which look continuous or "
            f"like identifiers. Pass class labels, {MAX_CLASSES} at most."
        )
    if len(labels) < 2:
        raise ValueError(f"y has one class only, {labels.tolist()[0]!r}. Pass rows of two or more.")
    if classes is None:
        return codes, labels
    classes = np.asarray(classes)
    position = {label: i for i, label in enumerate(classes.tolist())}
    if not set(labels.tolist()) <= set(position):
        raise ValueError(
            f"y holds {preview(labels.tolist())}, but the frozen estimator predicts "
            f"{preview(classes.tolist())}. Pass the labels that it was fitted on."
        )
    return np.array([position[label] for label in labels.tolist()])[codes], classes
