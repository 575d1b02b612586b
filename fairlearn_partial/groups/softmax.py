"""Penalised softmax regression that can also pool other models' opinions."""

from collections.abc import Callable, Sequence
from operator import mul
from typing import TypeAlias

import numpy as np
from scipy import sparse, special
from scipy.linalg import get_blas_funcs
from scipy.optimize import Bounds, minimize

from fairlearn_partial._inputs import Floats
from fairlearn_partial.groups.matrices import Matrix, column_sums

Opinions: TypeAlias = Sequence[Floats] | Floats


def fit_softmax(
    features: Matrix,
    prior_sd: Floats,
    targets: Floats,
    weights: Floats | None = None,
    opinions: Opinions = (),
    trust: Sequence[float] = (),
    trust_sd: float = 1.0,
) -> Callable[[Matrix, Opinions], Floats]:
    """Fit ``features @ coef + intercept + pool @ opinions``, and return the function of the logits.

    Unlike `LogisticRegression`, this takes soft targets, classes with no rows, a penalty for each
    column, and opinions that keep one non-negative weight across all classes.

    Parameters
    ----------
    features : ndarray or sparse array of shape (n_rows, n_features)
        The inputs.
    prior_sd : ndarray of shape (n_features + 1,)
        The standard deviation of each feature's normal prior, then of the intercept's.
    targets : ndarray of shape (n_rows, n_classes)
        Rows sum to one.
    weights : ndarray of shape (n_rows,) or None
        The weight of each row.
    opinions : list of ndarray of shape (n_rows, n_classes)
        Logits from elsewhere.
    trust : list of float
        The prior mean of each opinion's weight.
    trust_sd : float
        The prior standard deviation of each opinion's weight.
    """
    n_pooled, (n_rows, n_classes) = len(opinions), targets.shape
    weights = np.ones(n_rows) if weights is None else weights
    # Classes run along the first axis, where numpy reduces a short one fastest.
    votes = np.array([opinion.T for opinion in opinions]).reshape(n_pooled, n_classes, n_rows)
    votes -= votes.mean(axis=1, keepdims=True)
    wanted = np.ascontiguousarray(targets.T) * weights
    features = features if sparse.issparse(features) else np.ascontiguousarray(features)
    transposed = features.T

    start = np.r_[trust, np.zeros(len(prior_sd) * n_classes)]
    precision = np.r_[np.full(n_pooled, trust_sd), np.repeat(prior_sd, n_classes)] ** -2.0
    by_column = np.r_[column_sums(features, lambda block: block**2), n_rows]
    squares = np.r_[(votes**2).sum(axis=(1, 2)), np.repeat(by_column, n_classes)]
    step = (0.25 / n_classes * squares + precision) ** -0.5  # about one standard error

    def split(scaled: Floats) -> tuple[Floats, Floats, Floats]:
        values = start + step * scaled
        coef = values[n_pooled:].reshape(-1, n_classes)
        return values[:n_pooled], coef[:-1].astype(features.dtype), coef[-1]

    def objective(scaled: Floats) -> tuple[float, Floats]:
        pool, coef, intercept = split(scaled)
        logits = np.add(_product(features, coef).T, intercept[:, None], order="C")
        if n_pooled:
            logits += np.einsum("j,jkn->kn", pool, votes)
        logits -= logits.max(axis=0)
        residual = np.exp(logits)
        total = residual.sum(axis=0)
        residual *= weights / total
        residual -= wanted
        shift = step * scaled
        loss = (weights * np.log(total)).sum() - np.einsum("kn,kn->", wanted, logits)
        by_pool = np.einsum("jkn,kn->j", votes, residual)
        by_coef = _product(transposed, residual.T.astype(features.dtype, copy=False))
        gradient = np.concatenate([by_pool, by_coef.ravel(), residual.sum(axis=1)])
        return loss + (precision * shift**2).sum() / 2, step * (gradient + precision * shift)

    lowest = np.r_[-start[:n_pooled] / step[:n_pooled], np.full(len(step) - n_pooled, -np.inf)]
    result = minimize(
        objective,
        np.zeros(len(step)),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lowest, np.inf) if n_pooled else None,
        # A hundredth of a standard error, but no finer than it would be with 1,000 rows.
        options={"gtol": 0.01 * max(1, np.sqrt(n_rows / 1000)), "maxiter": 300},
    )
    pool, coef, intercept = split(result.x)
    return lambda features, opinions: sum(map(mul, pool, opinions), features @ coef + intercept)


def softmax(logits: Floats) -> Floats:
    """Return each row's probabilities, reducing along the axis on which numpy is fastest."""
    return special.softmax(np.ascontiguousarray(logits.T), axis=0).T


def _product(left: Matrix, right: Floats) -> Floats:
    """Multiply by a matrix whose rows sum to zero.

    This uses scipy's BLAS, as the optimiser does. numpy ships its own, and taking turns between the
    two makes their threads fight for the cores, at up to ten times the cost.
    """
    if sparse.issparse(left) and right.shape[1] == 2:
        second = left @ right[:, 1]
        return np.array([-second, second]).T
    if sparse.issparse(left) or left.size == 0:
        return left @ right
    flip = not left.flags.f_contiguous
    return get_blas_funcs("gemm", [left])(1.0, left.T if flip else left, right, trans_a=flip)
