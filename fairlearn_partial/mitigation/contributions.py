"""Split one learner's scores among the columns that reach its last step, as Shapley values.

Contributions have the shape (n_rows, n_columns, n_margins).
"""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import exprel

from fairlearn_partial._estimator_utils import is_linear
from fairlearn_partial._lazy import import_extra
from fairlearn_partial._matrices import dense
from fairlearn_partial._tables import as_frame, column_labels, take_rows
from fairlearn_partial._types import Floats, Mask
from fairlearn_partial.mitigation.effects import MAX_COLUMNS
from fairlearn_partial.mitigation.histograms import splits_categories, tree_shap
from fairlearn_partial.mitigation.scores import Scorer

_N_ORDERS = 8  # each is also taken in reverse
_UNSATURATED = 10  # log odds that survive a round trip through a 32-bit probability


def contributions(scorer: Scorer, X: Any, mean: Floats | None, background: Any) -> Floats:
    """Return exact contributions for the rows where they add up, and otherwise sampled ones.

    No row's contributions depend on the other rows of X.
    """
    scores = scorer(X).T
    values, is_exact = np.zeros((*np.shape(X), scores.shape[1])), np.zeros(len(scores), dtype=bool)
    exact = _of_linear(scorer.model, X, mean) or _of_trees(scorer, X)
    if exact is not None and exact[0].shape == values.shape:
        values, is_exact = _checked(*exact, scores, is_margin=scorer.response != "values")
    if is_exact.all():
        return values
    if background is None and mean is None:
        raise ValueError(
            "This learner is explained by comparing each row with others, and a fitted model keeps "
            "no rows. Pass some as background, such as a sample of the training rows, and pass "
            "the same ones on every call."
        )
    if background is None and mean is not None:
        background = mean[None] * (not sparse.issparse(X) or len(mean) <= MAX_COLUMNS)
    rows = np.flatnonzero(~is_exact)
    values[rows] = by_sampling(scorer, take_rows(X, rows), background)
    return values


def _checked(
    values: Floats, base: Floats, scores: Floats, *, is_margin: bool
) -> tuple[Floats, Mask]:
    """Return contributions on the scale of the scores, and whether each row's add up to those.

    A regressor's may add up to the logarithm of its prediction. They are then scaled to its change.
    """
    total = values.sum(axis=1) + base
    if is_margin:
        is_saturated = np.minimum(abs(scores), abs(total)) >= _UNSATURATED
        return values, (np.isclose(total, scores, 1e-3, 1e-3) | is_saturated).all(axis=1)
    adds_up = abs(total - scores) <= 1e-4 * (abs(values).sum(axis=1) + abs(base))
    is_log = ~adds_up & (scores > 0) & (abs(np.log(np.maximum(scores, 1e-300)) - total) < 1e-4)
    slopes = np.exp(base * is_log) * exprel((total - base) * is_log)
    return values * slopes[:, None], (adds_up | is_log)[:, 0]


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
    try:
        values, base = (tree_shap if splits_categories(scorer.model) else _ask_shap)(
            scorer.model, X
        )
    except AttributeError, NotImplementedError, ValueError:
        return None
    total = values.sum(axis=1) + base
    if len(base) > 1 and np.allclose(total.sum(axis=1), 1):
        start, end = (np.log(np.maximum(p, scorer.floor)) for p in (base, total))
        moved = total - base
        slopes = np.divide(end - start, moved, out=0 * moved + 1 / np.exp(start), where=moved != 0)
        values, base = values * slopes[:, None], start
    return _as_margins(values), _as_margins(base)


def _ask_shap(model: Any, X: Any) -> tuple[Floats, Floats]:
    """Ask shap about X in the form that the model gets: an absent entry need not mean zero."""
    explainer, values = import_extra("shap").TreeExplainer(model), None
    # from_call leaves out a notice about the shapes that older releases of shap gave.
    ask = partial(explainer.shap_values, check_additivity=False, from_call=True)
    if sparse.issparse(X):
        with suppress(AttributeError, TypeError):  # Those that shap reads itself take it for zero.
            values = dense(ask(sparse.csr_matrix(X)))
    if values is None:
        values = ask(as_frame(X, "X") if column_labels(X) else dense(X, None))
    return np.atleast_3d(values).astype(float), np.atleast_1d(explainer.expected_value).astype(
        float
    )


def by_sampling(scorer: Scorer, X: Any, background: Any) -> Floats:
    """Average each column's effect, as it replaces a background row's in some random orders.

    shap's own permutation explainer would use numpy's global seed, and takes numbers only.
    """
    rng, (n_rows, n_columns) = np.random.default_rng(0), np.shape(X)
    rows, others = (
        as_frame(dense(t, None) if sparse.issparse(t) else t, "X") for t in (X, background)
    )
    table = pd.concat([rows, others.set_axis(rows.columns, axis=1)], ignore_index=True)
    for j, dtype in enumerate(rows.dtypes):
        if isinstance(dtype, pd.CategoricalDtype) and table.dtypes.iloc[j] != dtype:
            table.isetitem(j, table.iloc[:, j].astype("category").array)

    def score(mixed: pd.DataFrame) -> Floats:
        if column_labels(X):
            return scorer(mixed).T
        array = mixed.to_numpy(rows.to_numpy().dtype if rows.dtypes.iloc[0].kind == "f" else None)
        return scorer(sparse.csr_matrix(array) if sparse.issparse(X) else array).T

    values = np.zeros((n_rows, n_columns, len(scorer(X))))
    for other in n_rows + rng.integers(len(others), size=_N_ORDERS):
        start = table.take([other] * n_rows).reset_index(drop=True)
        differs = start.astype(object).ne(table[:n_rows].astype(object)).any().to_numpy()
        forwards = rng.permutation(n_columns)
        for order in forwards, forwards[::-1]:
            mixed = start.copy()
            before = score(mixed)
            for j in order[differs[order]].tolist():
                mixed.isetitem(j, table.iloc[:n_rows, j].array)
                values[:, j] += (after := score(mixed)) - before
                before = after
    return values / (2 * _N_ORDERS)


def _as_margins(by_class: Floats) -> Floats:
    """Turn a last axis over the classes into margins over the first. A single one is a margin."""
    return by_class if by_class.shape[-1] == 1 else by_class[..., 1:] - by_class[..., :1]
