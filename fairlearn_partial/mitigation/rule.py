"""What a fitted FairClassifier computes: a linear rule on its learners' scores and on X."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairlearn_partial._estimator_utils import class_proba
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.mitigation.directions import LinearScores

_SMOOTHING = 1e-3  # keeps the log odds finite, and keeps their order


@dataclass
class Rule:
    """Gives each class but the first a margin over the first. The largest margin wins.

    Attributes
    ----------
    steps : list of transformers
        A Pipeline's first steps, which all the learners share.
    learners : list of classifiers
        Fitted copies of the learner.
    coef : ndarray of shape (n_classes - 1, n_learners * (n_classes - 1))
        The weights of their log odds.
    correction : LinearScores or None
        Adds a linear function of the features.
    intercept : ndarray of shape (n_classes - 1, 1)
        Adds a constant.
    """

    steps: list[Any]
    learners: list[Any]
    coef: Floats
    correction: LinearScores | None
    intercept: Floats

    def margins(self, X: Any) -> Floats:
        """Return the margins, of shape (n_classes - 1, n_rows)."""
        X = transform(self.steps, X)
        margins = self.coef @ np.concatenate([log_odds(model, X) for model in self.learners])
        if self.correction is not None:
            margins += self.correction.scores(X)
        return margins + self.intercept


def transform(steps: list[Any], X: Any) -> Any:
    """Pass X through fitted transformers."""
    for step in steps:
        X = step.transform(X)
    return X


def log_odds(model: Any, X: Any) -> Floats:
    """Return a classifier's log odds against its first class, of shape (n_classes - 1, n_rows)."""
    logs = np.log(np.add(class_proba(model, X).T, _SMOOTHING, dtype=float, order="C"))
    return logs[1:] - logs[0]


def decide(margins: Floats) -> Ints:
    """Return the position of each row's winning class."""
    if len(margins) == 1:
        return (margins[0] > 0).astype(int)
    return np.where(margins.max(axis=0) > 0, margins.argmax(axis=0) + 1, 0)


def to_proba(margins: Floats) -> Floats:
    """Return the softmax of the margins, of shape (n_classes, n_rows)."""
    logits = np.vstack([np.zeros(margins.shape[1]), margins])
    odds = np.exp(logits - logits.max(axis=0))
    return odds / odds.sum(axis=0)


def constant_error(y: Ints, weights: Floats | None = None) -> float:
    """Return the mean of `squared_errors` for the best constant."""
    totals = np.bincount(y, weights)
    return 1 - totals @ totals / totals.sum() ** 2


def squared_errors(margins: Floats, y: Ints) -> Floats:
    """Return each row's squared error in probability, summed over the classes."""
    return ((to_proba(margins) - np.eye(len(margins) + 1)[:, y]) ** 2).sum(axis=0)
