"""Penalised softmax regression that can also pool other models' opinions."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import Bounds, minimize

from fairlearn_partial._inputs import Floats
from fairlearn_partial.groups.features import Matrix


def fit_softmax(
    features: Matrix,
    opinions: Floats,
    targets: Floats,
    weights: Floats,
    prior_sd: Floats,
    *,
    trust: float = 1.0,
    tolerance: float = 1e-3,
) -> Callable[[Matrix, Floats], Floats]:
    """Fit ``logits = features @ coef + pool @ opinions``, and return the function that gives them.

    Unlike `LogisticRegression`, this takes soft targets, classes with no rows, a penalty for each
    column, and opinions that keep one non-negative weight across all classes.

    Parameters
    ----------
    features : ndarray or sparse array of shape (n_rows, n_features)
        Includes the column of ones, if there is to be an intercept.
    opinions : ndarray of shape (n_opinions, n_rows, n_classes)
        Logits from elsewhere.
    targets : ndarray of shape (n_rows, n_classes)
        Rows sum to one.
    weights : ndarray of shape (n_rows,)
        The weight of each row.
    prior_sd : ndarray of shape (n_features,)
        The standard deviation of each feature's normal prior.
    trust : float
        The prior mean of each opinion's weight; its standard deviation is one.
    tolerance : float
        When to stop, in about the standard errors of the coefficients.
    """
    n_pooled, n_rows, n_classes = opinions.shape
    # Classes run along the first axis, where numpy reduces a short one fastest.
    votes = opinions.transpose(0, 2, 1)
    votes = (votes - votes.mean(axis=1, keepdims=True)).reshape(n_pooled, n_classes * n_rows)
    wanted = np.ascontiguousarray(targets.T) * weights
    transposed = features.T

    start = np.r_[np.full(n_pooled, trust), np.zeros(len(prior_sd) * n_classes)]
    precision = np.r_[np.ones(n_pooled), np.repeat(prior_sd**-2.0, n_classes)]
    squares = np.r_[(votes**2).sum(axis=1), np.repeat((features**2).sum(axis=0), n_classes)]
    step = (0.25 / n_classes * squares + precision) ** -0.5  # a diagonal preconditioner

    def split(scaled: Floats) -> tuple[Floats, Floats]:
        values = start + step * scaled
        return values[:n_pooled], values[n_pooled:].reshape(-1, n_classes).astype(features.dtype)

    def objective(scaled: Floats) -> tuple[float, Floats]:
        pool, coef = split(scaled)
        logits = (pool @ votes).reshape(n_classes, n_rows)
        logits += (features @ coef).T
        logits -= logits.max(axis=0)
        odds = np.exp(logits)
        total = odds.sum(axis=0)
        residual = odds * (weights / total) - wanted
        shift = step * scaled
        loss = (weights * np.log(total)).sum() - (wanted * logits).sum()
        by_coef = transposed @ residual.T.astype(features.dtype)
        gradient = np.r_[votes @ residual.ravel(), by_coef.ravel()] + precision * shift
        return loss + (precision * shift**2).sum() / 2, step * gradient

    lowest = np.r_[-trust / step[:n_pooled], np.full(len(step) - n_pooled, -np.inf)]
    result = minimize(
        objective,
        np.zeros(len(step)),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lowest, np.inf) if n_pooled else None,
        options={"gtol": tolerance, "maxiter": 300},
    )
    pool, coef = split(result.x)
    return lambda features, opinions: features @ coef + np.tensordot(pool, opinions, axes=1)
