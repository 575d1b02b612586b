"""What a fitted fair model computes: a weighted sum of its learners' scores."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.utils import gen_batches, indexable

from fairlearn_partial._encoding import FeatureEncoder
from fairlearn_partial._estimator_utils import deciders, is_linear, transform
from fairlearn_partial._tables import column_labels, count_rows, take_columns, take_rows
from fairlearn_partial._types import Floats, Ints, Matrix
from fairlearn_partial.mitigation.orders import Order, with_orders
from fairlearn_partial.mitigation.scores import Scorer

_BATCH_ROWS = 10_000


@dataclass(frozen=True)
class Correction:
    """Linear functions of the encoded features. Only post-processing keeps one.

    Attributes
    ----------
    steps : list of transformers
        Turn X into a table, if it is none.
    columns : ndarray or None
        The positions of the columns that are read, or None for all.
    labels : list or None
        Their labels, by which they are found in a frame that lacks some of the others.
    encoder : FeatureEncoder
        Encodes those columns.
    coef : ndarray of shape (n_encoded, n_functions)
        The slopes.
    orders : dict of int to Order
        The categories among those columns that are read as numbers.
    """

    steps: list[Any]
    columns: Ints | None
    labels: list[Any] | None
    encoder: FeatureEncoder
    coef: Floats
    orders: dict[int, Order] = field(default_factory=dict)

    def positions(self, table: Any) -> Ints | None:
        """Return `columns` as they stand in a table."""
        position = {label: j for j, label in enumerate(column_labels(table))}
        if self.labels is None or not position.keys() >= set(self.labels):
            return self.columns
        return np.array([position[label] for label in self.labels])

    def encode(self, X: Any) -> Matrix:
        """Return the encoded features."""
        table = transform(self.steps, X)
        read = take_columns(table, self.positions(table))
        return self.encoder.transform(with_orders(table, read, self.orders))

    def __call__(self, X: Any) -> Floats:
        """Return the functions' values, of shape (n_functions, n_rows)."""
        [X] = indexable(X)
        if count_rows(X) <= _BATCH_ROWS:
            return (self.encode(X) @ self.coef).T
        batches = gen_batches(count_rows(X), _BATCH_ROWS)
        return np.hstack([self(take_rows(X, np.r_[batch])) for batch in batches])


@dataclass(frozen=True)
class Rule:
    """Gives each class but the first a margin over the first. The largest margin wins.

    A regressor's rule has one margin, which is its prediction.

    Attributes
    ----------
    scorers : list of Scorer
        Fits of the learner, which take X as the user gives it.
    weights : list of ndarray of shape (n_margins, n_classes - 1)
        The weights of each one's scores.
    intercept : ndarray of shape (n_margins, 1)
        Adds a constant.
    correction : Correction or None
        Adds a linear function of the features.
    """

    scorers: list[Scorer]
    weights: list[Floats]
    intercept: Floats
    correction: Correction | None = None

    @classmethod
    def of(cls, scorer: Scorer, n_margins: int) -> Rule:
        """Return the rule that gives one learner's scores."""
        return cls([scorer], [np.eye(n_margins)], np.zeros((n_margins, 1)))

    @classmethod
    def blend(cls, rules: list[Rule], coef: Floats) -> Rule:
        """Return a weighted sum of rules' margins. The last column of `coef` is the intercept."""
        *blocks, intercept = np.hsplit(coef, np.cumsum([len(rule.intercept) for rule in rules]))
        weights: dict[Scorer, Any] = {}
        correction = None
        for rule, block in zip(rules, blocks, strict=True):
            intercept = intercept + block @ rule.intercept
            for scorer, weight in zip(rule.scorers, rule.weights, strict=True):
                weights[scorer] = weights.get(scorer, 0) + block @ weight
            if rule.correction is not None and block.any():
                earlier = 0 if correction is None else correction.coef
                correction = replace(rule.correction, coef=earlier + rule.correction.coef @ block.T)
        used = [scorer for scorer in weights if weights[scorer].any()] or [*weights][:1]
        return cls(used, [weights[scorer] for scorer in used], intercept, correction)

    def margins(self, X: Any) -> Floats:
        """Return the margins, of shape (n_margins, n_rows)."""
        terms = [
            weight @ scorer(X) for scorer, weight in zip(self.scorers, self.weights, strict=True)
        ]
        return sum(terms, self.intercept) + (0 if self.correction is None else self.correction(X))

    def folded(self, X: Any) -> Rule:
        """Return one linear learner in place of several, if it gives some rows the same margins."""
        if len(self.scorers) == 1 or not all(is_linear(scorer.model) for scorer in self.scorers):
            return self
        first, total = deepcopy(self.scorers[0]), np.sum(self.weights, axis=0)
        lasts = [deciders(scorer.model)[-1] for scorer in self.scorers]
        if len({np.shape(last.coef_) for last in lasts}) > 1:
            return self
        for name in "coef_", "intercept_":
            values = np.array([getattr(last, name) for last in lasts])
            mean = np.average(values, axis=0, weights=np.ravel(self.weights))
            setattr(deciders(first.model)[-1], name, mean.astype(values.dtype))
        folded = replace(self, scorers=[first], weights=[total])
        margins = self.margins(X)
        unit = margins.std() if first.response == "values" else 1
        return folded if np.allclose(folded.margins(X), margins, 1e-4, 1e-4 * unit) else self
