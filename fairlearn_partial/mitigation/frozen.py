"""Tell whether a fitted model was trained on the rows that it is to be corrected on."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier

from fairlearn_partial._estimator_utils import deciders
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.mitigation.rule import constant_error, decide, squared_errors, to_proba

_COUNTERS = DecisionTreeClassifier, KNeighborsClassifier
_MIN_ROWS = 100
_STANDARD_ERRORS = 3
_TOLERATED_OPTIMISM = 0.2  # as a share of the model's lead over a constant


def check_unseen(
    model: Any, scores: Floats, y: Ints, fit_copy: Callable[[], tuple[Floats, Ints]]
) -> None:
    """Refuse rows on which a model's scores are better than they will be on new rows.

    `fit_copy` fits a copy of the model, and returns its scores and the rows that it was not given.
    """
    if len(y) < _MIN_ROWS or not _is_suspect(model, scores, y):
        return
    try:
        of_copy, held_out = fit_copy()
    except Exception:  # The user's fit may have needed more than X and y.
        seen = _is_seldom_wrong(scores, y)
    else:
        seen = _matches_only_where_fitted(scores, of_copy, y, held_out)
    if seen:
        raise ValueError(
            "The frozen estimator seems to have been trained on these rows, so a gap met here "
            "would not hold on new ones. Pass rows that it has not seen, or pass it unfrozen. If "
            "these are such rows, pass n_folds=None."
        )


def without_early_stopping(model: Any) -> Any:
    """Return an unfitted copy that boosts for as long as the model did, with no rows to stop on."""
    copy, fitted = clone(model), deciders(model)[-1]
    if rounds := getattr(fitted, "best_iteration_", 0) or getattr(fitted, "best_iteration", -1) + 1:
        last = deciders(copy)[-1]
        stops = [name for name in last.get_params(deep=False) if name.startswith("early_stopping")]
        last.set_params(n_estimators=rounds, **dict.fromkeys(stops))
    return copy


def _is_suspect(model: Any, scores: Floats, y: Ints) -> bool:
    """Return whether a model does better than it expects, as most do on their training rows.

    Some expect just what they find there: trees, neighbours, and the last step of a Pipeline.
    """
    if isinstance(model, Pipeline) or isinstance(deciders(model)[-1], _COUNTERS):
        return True
    expected = 1 - (to_proba(scores) ** 2).sum(axis=0)
    return _is_positive(expected - squared_errors(scores, y))


def _matches_only_where_fitted(scores: Floats, of_copy: Floats, y: Ints, held_out: Ints) -> bool:
    """Return whether a model is closest to a copy on the copy's rows, and far ahead on others."""
    distance = ((to_proba(scores) - to_proba(of_copy)) ** 2).sum(axis=0)
    errors = squared_errors(scores, y)
    lead = (squared_errors(of_copy, y) - errors)[held_out]
    return (
        _is_positive(distance[held_out] - np.delete(distance, held_out).mean())
        and _is_positive(lead)
        and lead.mean() > _TOLERATED_OPTIMISM * (constant_error(y) - errors.mean())
    )


def _is_seldom_wrong(scores: Floats, y: Ints) -> bool:
    wrong, expected = np.mean(decide(scores) != y), 1 - to_proba(scores).max(axis=0).mean()
    return wrong < min(expected / 3, 0.25 * (1 - np.bincount(y).max() / len(y)))


def _is_positive(values: Floats) -> bool:
    return values.sum() > _STANDARD_ERRORS * np.sqrt(values @ values)
