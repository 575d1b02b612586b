"""Linear functions of X along which moving the decisions moves one group's rate.

A few fits of the learner cannot set many rates at once. These can, at the cost of one ridge
regression.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.utils import gen_batches

from fairlearn_partial._clusters import effective_size, is_clustered
from fairlearn_partial._encoding import FeatureEncoder
from fairlearn_partial._split import make_folds
from fairlearn_partial._tables import count_rows, take_columns, take_rows
from fairlearn_partial._types import Floats, Ints, Matrix

_FITTED_ROWS = 50_000
_BATCH_ROWS = 10_000
_ENCODER_ROWS = 5_000
_MAX_COLUMNS = 1_000
_N_FOLDS = 10
_LEAST_PENALTY = 3.0
_ROWS_PER_DEGREE_OF_FREEDOM = 50
_TOLERATED_OPTIMISM = 0.04  # as a share of the covariance with the groups
_NEGLIGIBLE_CHANCE = 0.1  # likewise, by a rough estimate


@dataclass
class LinearScores:
    """Some linear functions of the encoded features, each a column of `coef`.

    They read only the `columns` of X at these positions, or all for None.
    """

    columns: Ints | None
    encoder: FeatureEncoder
    coef: Floats

    def scores(self, X: Any) -> Floats:
        """Return the functions' values, of shape (n_functions, n_rows)."""
        if count_rows(X) <= _BATCH_ROWS:
            return (self.encoder.transform(take_columns(X, self.columns)) @ self.coef).T
        batches = gen_batches(count_rows(X), _BATCH_ROWS)
        return np.hstack([self.scores(take_rows(X, np.r_[batch])) for batch in batches])


def fit_directions(
    X: Any,
    columns: Ints | None,
    proba: Floats,
    events: Ints,
    weights: Floats,
    units: Ints,
    rng: np.random.Generator,
) -> tuple[LinearScores, Floats, Floats | None]:
    """Regress on some columns of X how much likelier than usual each group is, within each event.

    Also returns the scores of X and, if they overfit, each row's score as if it had been left out,
    together with the rows that share its number in `units`.
    """
    rows = rng.permutation(np.flatnonzero(weights > 0))[:_FITTED_ROWS]
    encoder, read = FeatureEncoder(), take_columns(X, columns)
    encoder.fit_transform(take_rows(read, rows[:_ENCODER_ROWS]))
    rows.sort()
    features = encoder.transform(read if len(rows) == count_rows(X) else take_rows(read, rows))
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
    n_effective = effective_size(targets, units[rows])
    coef[used], penalty, leverage = _ridge(features[:, used], targets, weights, n_effective)
    linear, fitted = LinearScores(columns, encoder, coef), features @ coef
    scores = fitted.T if len(rows) == count_rows(X) else linear.scores(X)
    if leverage is None:
        return linear, scores, None
    left_out = scores.copy()
    if is_clustered(units):  # which the formula for leaving one row out does not allow for
        fold = make_folds(0 * units, units, _N_FOLDS, rng)
        for number in range(fold.max() + 1):
            train, test = fold[rows] != number, np.flatnonzero(fold == number)
            alpha = penalty * weights[train].sum() / weights.sum()  # to shrink as much
            ridge = Ridge(alpha).fit(features[train][:, used], targets[train], weights[train])
            refit = replace(linear, coef=0 * coef)
            refit.coef[used] = ridge.coef_.reshape(targets.shape[1], -1).T
            left_out[:, test] = refit.scores(take_rows(X, test))
    else:
        residuals = targets - fitted + np.average(fitted, axis=0, weights=weights)
        left_out[:, rows] -= residuals.T * leverage / (1 - leverage)
    own = fitted - left_out[:, rows].T
    optimism, covariance = (weights @ (part * targets).sum(axis=1) for part in (own, fitted))
    return linear, scores, left_out if optimism > _TOLERATED_OPTIMISM * covariance else None


def _ridge(
    features: Matrix, targets: Floats, weights: Floats, n_effective: float
) -> tuple[Floats, float, Floats | None]:
    """Return the slopes for centred targets, the penalty, and the leverages unless negligible."""
    weighted = features.T * weights
    squares, sums = weighted @ features, weighted.sum(axis=1)
    squares = squares.toarray() if sparse.issparse(squares) else squares
    variances, axes = np.linalg.eigh(squares - np.outer(sums, sums) / weights.sum())
    penalty = _LEAST_PENALTY
    most = n_effective / _ROWS_PER_DEGREE_OF_FREEDOM
    while (freedom := (variances / (variances + penalty)).sum()) > most:
        penalty *= 2
    root = axes / np.sqrt(variances + penalty)
    parts = root.T @ (weighted @ targets)
    slopes, explained = root @ parts, (parts**2).sum()
    # Where X says little of the targets, as of a surname's probabilities, even few columns overfit.
    by_chance = freedom * (weights @ (targets**2).sum(axis=1) - explained) / n_effective
    if penalty == _LEAST_PENALTY and by_chance <= _NEGLIGIBLE_CHANCE * explained:
        return slopes, penalty, None
    centre = sums / weights.sum() @ root
    batches = gen_batches(len(weights), _BATCH_ROWS)
    distances = [((features[batch] @ root - centre) ** 2).sum(axis=1) for batch in batches]
    return slopes, penalty, weights * np.concatenate(distances)
