"""TreeSHAP for scikit-learn's histogram boosting with categories, whose splits shap misreads."""

from typing import Any

import numpy as np

from fairlearn_partial._types import Floats, Mask

_BATCH_CELLS = 2_000_000


def splits_categories(model: Any) -> bool:
    """Return whether a fitted model is such a one."""
    return hasattr(model, "_predictors") and getattr(model, "is_categorical_", None) is not None


def tree_shap(model: Any, X: Any) -> tuple[Floats, Floats]:
    """Return the raw scores' contributions, as (n_rows, n_columns, n_scores), and their base."""
    codes = np.asarray(model._preprocess_X(X, reset=False), dtype=float)  # the categories first
    base = np.ravel(model._baseline_prediction).astype(float)
    values = np.zeros((*codes.shape, len(base)))
    for trees in model._predictors:
        for k, tree in enumerate(trees):
            base[k] += _add_tree(values[:, :, k], tree.nodes, _goes_left(tree, codes))
    return values[:, np.argsort(np.argsort(~model.is_categorical_, kind="stable"))], base


def _goes_left(tree: Any, codes: Floats) -> Mask:
    """Return which way each row would turn at each node, as (n_nodes, n_rows)."""
    nodes = tree.nodes
    found = codes.T[nodes["feature_idx"]]
    left, by_set = found <= nodes["num_threshold"][:, None], nodes["is_categorical"] > 0
    word, bit = np.divmod(np.nan_to_num(found[by_set]).astype(int), 32)
    left[by_set] = tree.raw_left_cat_bitsets[nodes["bitset_idx"][by_set, None], word] >> bit & 1
    return np.where(np.isnan(found), nodes["missing_go_to_left"][:, None] > 0, left)


def _add_tree(values: Floats, nodes: Any, goes_left: Mask) -> float:
    """Add one tree's contributions to `values`, and return its mean.

    A leaf's value is multiplied, for each column, by whether the row passes its splits if the
    column is given, and otherwise by the share of training rows that do. The Shapley values of
    such a product are integrals of polynomials (Owen, 1972), so Gauss's quadrature is exact.
    """
    is_leaf = nodes["is_leaf"] > 0
    columns = np.unique(nodes["feature_idx"][~is_leaf])
    shares = np.ones((len(nodes), len(columns)))
    passes = np.ones((*shares.shape, len(values)), dtype=bool)
    for i in np.flatnonzero(~is_leaf):  # A parent comes before its children.
        j = np.searchsorted(columns, nodes["feature_idx"][i])
        for child, turns in (nodes["left"][i], goes_left[i]), (nodes["right"][i], ~goes_left[i]):
            shares[child], passes[child] = shares[i], passes[i]
            shares[child, j] *= nodes["count"][child] / nodes["count"][i]
            passes[child, j] &= turns
    leaves, shares, passes = nodes["value"][is_leaf], shares[is_leaf, :, None], passes[is_leaf]
    points, weights = np.polynomial.legendre.leggauss(int(nodes["depth"].max()) // 2 + 1)
    for rows in np.array_split(np.arange(len(values)), 1 + passes.size // _BATCH_CELLS):
        gains = passes[:, :, rows] - shares
        for point, weight in zip((points + 1) / 2, weights / 2, strict=True):
            factors = shares + point * gains
            products = weight * leaves[:, None] * factors.prod(axis=1)
            values[np.ix_(rows, columns)] += np.einsum("lr,lcr->rc", products, gains / factors)
    return float(leaves @ shares.prod(axis=1)[:, 0])
