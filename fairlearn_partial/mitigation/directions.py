"""Linear functions of X along which moving the decisions moves one group's rate.

A few fits of the learner cannot set many rates at once. These can, at the cost of one ridge
regression.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from fairlearn_partial._inputs import Floats, Ints, count_rows
from fairlearn_partial.groups.classifiers import take_rows
from fairlearn_partial.groups.features import FeatureEncoder, Matrix

_BATCH_ROWS = 50_000
_ENCODER_ROWS = 5_000
_MAX_COLUMNS = 1_000
_LEAST_PENALTY = 3.0
_ROWS_PER_DEGREE_OF_FREEDOM = 50


@dataclass
class LinearScores:
    """Some linear functions of the encoded features, each a column of `coef`."""

    encoder: FeatureEncoder
    coef: Floats

    def scores(self, X: Any) -> Floats:
        """Return the functions' values, of shape (n_functions, n_rows)."""
        if count_rows(X) <= _BATCH_ROWS:
            return (self.encoder.transform(X) @ self.coef).T
        batches = gen_batches(count_rows(X), _BATCH_ROWS)
        return np.hstack([self.scores(take_rows(X, np.r_[batch])) for batch in batches])


def fit_directions(
    X: Any, proba: Floats, events: Ints, weights: Floats, rng: np.random.Generator
) -> tuple[LinearScores, Floats]:
    """Regress on X how much likelier than usual each group is, within each event.

    Also returns the scores of X.
    """
    rows = rng.permutation(np.flatnonzero(weights > 0))[:_BATCH_ROWS]
    encoder = FeatureEncoder()
    encoder.fit_transform(take_rows(X, rows[:_ENCODER_ROWS]))
    rows.sort()
    features = encoder.transform(X if len(rows) == count_rows(X) else take_rows(X, rows))
    proba, events, weights = proba[rows, 1:], events[rows], weights[rows] / weights[rows].mean()
    targets = np.hstack(
        [
            inside[:, None] * (proba - np.average(proba, axis=0, weights=weights * inside))
            for inside in events == np.unique(events)[:, None]
        ]
    )
    coef = np.zeros((features.shape[1], targets.shape[1]))
    used: slice | Ints = slice(None)
    if features.shape[1] > _MAX_COLUMNS:
        used = np.argsort(-(features != 0).sum(axis=0), kind="stable")[:_MAX_COLUMNS]
    coef[used] = _ridge(features[:, used], targets, weights)
    linear = LinearScores(encoder, coef)
    return linear, (features @ coef).T if len(rows) == count_rows(X) else linear.scores(X)


def _ridge(features: Matrix, targets: Floats, weights: Floats) -> Floats:
    """Return the slopes for centred targets, penalised until they cannot learn single rows."""
    weighted = features.T * weights
    squares, sums = weighted @ features, weighted.sum(axis=1)
    squares = squares.toarray() if sparse.issparse(squares) else squares
    variances, axes = np.linalg.eigh(squares - np.outer(sums, sums) / weights.sum())
    penalty = _LEAST_PENALTY
    while (variances / (variances + penalty)).sum() > len(weights) / _ROWS_PER_DEGREE_OF_FREEDOM:
        penalty *= 2
    return axes / (variances + penalty) @ (axes.T @ (weighted @ targets))
