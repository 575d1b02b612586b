"""Split one learner's scores among the columns that reach its last step, as Shapley values.

Contributions have the shape (n_rows, n_columns, n_margins).
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairlearn_partial._estimator_utils import is_linear
from fairlearn_partial._lazy import import_extra
from fairlearn_partial._matrices import dense
from fairlearn_partial._tables import as_frame, column_labels, count_rows, is_table
from fairlearn_partial._types import Floats
from fairlearn_partial.mitigation.scores import Scorer

_N_ORDERS = 8  # each is also taken in reverse
_UNSATURATED = 10  # log odds that survive a round trip through a 32-bit probability


def contributions(scorer: Scorer, X: Any, mean: Floats | None, background: Any) -> Floats:
    """Return exact contributions where they add up to the scores, and otherwise sampled ones."""
    scores = scorer(X).T
    exact = _of_linear(scorer.model, X, mean) or _of_trees(scorer, X)
    if exact is not None and exact[0].shape[2] == scores.shape[1]:
        values, base = exact
        is_close = np.isclose(values.sum(axis=1) + base, scores, 1e-3, 1e-3)
        if is_close[abs(scores) < _UNSATURATED].all():
            return values
    if not is_table(X):
        raise ValueError("explain needs X as a table, or a Pipeline that makes one of it.")
    if background is None and mean is not None:
        background = mean[None] * (not sparse.issparse(X))
    if background is None and count_rows(X) < 2:
        raise ValueError("One row has nothing to be compared with. Pass some rows as background.")
    return _by_sampling(scorer, X, X if background is None else background)


def _of_linear(model: Any, X: Any, mean: Floats | None) -> tuple[Floats, Floats] | None:
    if mean is None or not is_linear(model):
        return None
    coef = _as_margins(np.atleast_2d(dense(model.coef_)).T)
    base = mean @ coef + _as_margins(np.atleast_1d(model.intercept_))
    return (dense(X) - mean)[:, :, None] * coef, base


def _of_trees(scorer: Scorer, X: Any) -> tuple[Floats, Floats] | None:
    """Return TreeSHAP's values and base (Lundberg and others, 2020), if shap knows the model.

    A forest's are in probabilities. Each class's are scaled to the change in its logarithm.
    """
    shap = import_extra("shap")
    try:
        explainer = shap.TreeExplainer(scorer.model)
        X = as_frame(X, "X") if column_labels(X) else dense(X, None)
        values = np.atleast_3d(explainer.shap_values(X, check_additivity=False))
    except (ValueError, NotImplementedError):
        return None
    base = np.atleast_1d(explainer.expected_value).astype(float)
    total = values.sum(axis=1) + base
    if len(base) > 1 and np.allclose(total.sum(axis=1), 1):
        start, end = (np.log(np.maximum(p, scorer.floor)) for p in (base, total))
        moved = total - base
        slopes = np.divide(end - start, moved, out=0 * moved + 1 / np.exp(start), where=moved != 0)
        values, base = values * slopes[:, None], start
    return _as_margins(values), _as_margins(base)


def _by_sampling(scorer: Scorer, X: Any, background: Any) -> Floats:
    """Average each column's effect, as it replaces a background row's in some random orders.

    shap's own permutation explainer would use numpy's global seed, and takes numbers only.
    """
    rng, (n_rows, n_columns) = np.random.default_rng(0), np.shape(X)
    rows, others = (
        as_frame(dense(t, None) if sparse.issparse(t) else t, "X") for t in (X, background)
    )
    table = pd.concat([rows, others.set_axis(rows.columns, axis=1)], ignore_index=True)

    def score(mixed: pd.DataFrame) -> Floats:
        if column_labels(X):
            return scorer(mixed).T
        array = mixed.to_numpy(rows.to_numpy().dtype if rows.dtypes.iloc[0].kind == "f" else None)
        return scorer(sparse.csr_matrix(array) if sparse.issparse(X) else array).T

    values = np.zeros((n_rows, n_columns, len(scorer(X))))
    for other in n_rows + rng.integers(len(others), size=_N_ORDERS):
        start = table.take([other] * n_rows).reset_index(drop=True)
        differs = np.flatnonzero(start.astype(object).ne(table[:n_rows].astype(object)).any())
        for order in (forwards := rng.permutation(differs)), forwards[::-1]:
            mixed = start.copy()
            before = score(mixed)
            for j in order.tolist():
                mixed.isetitem(j, table.iloc[:n_rows, j].array)
                values[:, j] += (after := score(mixed)) - before
                before = after
    return values / (2 * _N_ORDERS)


def _as_margins(by_class: Floats) -> Floats:
    """Turn a last axis over the classes into margins over the first. A single one is a margin."""
    return by_class if by_class.shape[-1] == 1 else by_class[..., 1:] - by_class[..., :1]
