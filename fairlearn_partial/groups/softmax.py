"""Penalised softmax regression that can also pool other models' opinions."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import get_blas_funcs
from scipy.optimize import Bounds, minimize

from fairlearn_partial._inputs import Floats
from fairlearn_partial.groups.features import Matrix


def fit_softmax(
    features: Matrix,
    prior_sd: Floats,
    opinions: Floats,
    trust: Floats,
    targets: Floats,
    weights: Floats,
    trust_sd: float = 1.0,
) -> Callable[[Matrix, Floats], Floats]:
    """Fit ``logits = features @ coef + pool @ opinions``, and return the function that gives them.

    Unlike `LogisticRegression`, this takes soft targets, classes with no rows, a penalty for each
    column, and opinions that keep one non-negative weight across all classes.

    Parameters
    ----------
    features : ndarray or sparse array of shape (n_rows, n_features)
        Includes the column of ones, if there is to be an intercept.
    prior_sd : ndarray of shape (n_features,)
        The standard deviation of each feature's normal prior.
    opinions : ndarray of shape (n_opinions, n_rows, n_classes)
        Logits from elsewhere.
    trust : ndarray of shape (n_opinions,)
        The prior mean of each opinion's weight.
    targets : ndarray of shape (n_rows, n_classes)
        Rows sum to one.
    weights : ndarray of shape (n_rows,)
        The weight of each row.
    trust_sd : float
        The prior standard deviation of each opinion's weight.
    """
    n_pooled, n_rows, n_classes = opinions.shape
    # Classes run along the first axis, where numpy reduces a short one fastest.
    votes = opinions.transpose(0, 2, 1).copy()
    votes -= votes.mean(axis=1, keepdims=True)
    wanted = np.ascontiguousarray(targets.T) * weights
    transposed = features.T if sparse.issparse(features) else np.asfortranarray(features.T)

    start = np.r_[trust, np.zeros(len(prior_sd) * n_classes)]
    precision = np.r_[np.full(n_pooled, trust_sd), np.repeat(prior_sd, n_classes)] ** -2.0
    squares = np.r_[(votes**2).sum(axis=(1, 2)), np.repeat((features**2).sum(axis=0), n_classes)]
    step = (0.25 / n_classes * squares + precision) ** -0.5  # about one standard error

    def split(scaled: Floats) -> tuple[Floats, Floats]:
        values = start + step * scaled
        return values[:n_pooled], values[n_pooled:].reshape(-1, n_classes).astype(features.dtype)

    def objective(scaled: Floats) -> tuple[float, Floats]:
        pool, coef = split(scaled)
        logits = _pooled(pool, votes)
        logits += _product(transposed, coef, transpose=True).T
        logits -= logits.max(axis=0)
        residual = np.exp(logits)
        total = residual.sum(axis=0)
        residual *= weights / total
        residual -= wanted
        shift = step * scaled
        loss = (weights * np.log(total)).sum() - np.einsum("kn,kn->", wanted, logits)
        by_coef = _product(transposed, residual.T.astype(features.dtype, copy=False))
        gradient = np.r_[np.einsum("jkn,kn->j", votes, residual), by_coef.ravel()]
        return loss + (precision * shift**2).sum() / 2, step * (gradient + precision * shift)

    lowest = np.r_[-trust / step[:n_pooled], np.full(len(step) - n_pooled, -np.inf)]
    result = minimize(
        objective,
        np.zeros(len(step)),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lowest, np.inf) if n_pooled else None,
        # A hundredth of a standard error, but no finer than it would be with 1,000 rows.
        options={"gtol": 0.01 * max(1, np.sqrt(n_rows / 1000)), "maxiter": 300},
    )
    pool, coef = split(result.x)
    return lambda features, opinions: features @ coef + _pooled(pool, opinions)


def _pooled(pool: Floats, opinions: Floats) -> Floats:
    """Return a weighted sum of opinions. Given none, einsum would multiply stray memory by 0."""
    return np.einsum("j,j...->...", pool, opinions) if len(pool) else np.zeros(opinions.shape[1:])


def _product(left: Matrix, right: Floats, *, transpose: bool = False) -> Floats:
    """Multiply with scipy's BLAS, which the optimiser uses too.

    numpy ships its own. Taking turns between the two makes their threads fight for the cores, at
    up to ten times the cost.
    """
    if sparse.issparse(left):
        return (left.T if transpose else left) @ right
    return get_blas_funcs("gemm", [left])(1.0, left, right, trans_a=transpose)
