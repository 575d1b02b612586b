"""What a user's estimator is made of, and which columns it heeds."""

from collections.abc import Iterator
from inspect import Parameter, signature
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import get_tags

from fairlearn_partial._inputs import Ints, as_frame, count_rows
from fairlearn_partial.groups.classifiers import class_proba, take_rows

_PROBE_ROWS = 300
_MAX_PROBED_COLUMNS = 1_000
# Their classifiers drop a column only through a transformer. Any other may have its own way.
_PLAIN_LIBRARIES = {"sklearn", "lightgbm", "xgboost", "fairlearn_partial"}


def split_pipeline(model: Any, *, cross_fits: bool) -> tuple[list[Any], Any]:
    """Return the transformers that one fit will do for, and the rest of a classifier.

    A transformer that learns from y can overfit, so it stays with the rest. A TargetEncoder need
    not, if it `cross_fits` the rows in folds of its own that keep no copy of them.
    """
    steps = []
    while type(model) is Pipeline:  # a subclass may do more, such as drop rows
        steps += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
        model = model[-1]
    for i, step in enumerate(steps):
        parts = [p for p in _parts(step) if not (cross_fits and isinstance(p, TargetEncoder))]
        if any(map(_may_learn_from_y, parts)):
            return steps[:i], chain([*steps[i:], model])
    return steps, model


def deciders(model: Any) -> list[Any]:
    """Return a classifier and, in turn, each inside it that makes its decisions for it."""
    if isinstance(model, Pipeline):
        return [model, *deciders(model.steps[-1][1])]
    if isinstance(model, FrozenEstimator):
        return [model, *deciders(model.estimator)]
    if is_search(model):
        return [model, *deciders(getattr(model, "best_estimator_", model.estimator))]
    return [model]


def is_search(model: Any) -> bool:
    """Return whether a model tunes the parameters of another."""
    return {"estimator", "cv", "refit"} <= vars(model).keys() and not hasattr(model, "thresholds")


def needs_codes(model: Any) -> bool:
    """Return whether a classifier takes its classes only as 0, 1 and so on."""
    return any(_library(part) in ("xgboost", "skorch") for part in _parts(model))


def has_fixed_splits(model: Any) -> bool:
    """Return whether a classifier names rows of X by their positions."""
    return any(
        isinstance(getattr(part, "cv", None), list | tuple | PredefinedSplit)
        for part in _parts(model)
    )


def chain(steps: list[Any]) -> Pipeline:
    """Return a Pipeline of these very steps."""
    return Pipeline([(str(i), step) for i, step in enumerate(steps)])


def heeded_columns(model: Any, X: Any) -> Ints | None:
    """Return the columns whose shuffling moves a fitted model's scores; None if it drops none."""
    if not any(map(_may_drop_columns, _parts(model))):
        return None
    rows = take_rows(X, np.linspace(0, count_rows(X) - 1, _PROBE_ROWS, dtype=int))
    if isinstance(rows, list):
        rows = np.array(rows, dtype=object)
    if len(rows.shape) != 2:  # images have no columns to drop, and records none to shuffle
        return None if len(rows.shape) > 2 else np.arange(0)
    columns = np.arange(rows.shape[1])
    if sparse.issparse(rows):
        columns = np.argsort(-np.bincount(rows.indices, minlength=len(columns)), kind="stable")
    columns, before = np.sort(columns[:_MAX_PROBED_COLUMNS]), class_proba(model, rows)
    moved = [abs(class_proba(model, _reversed(rows, j)) - before).max() for j in columns.tolist()]
    columns = columns[np.array(moved) > 1e-9]
    return None if len(columns) == rows.shape[1] else columns


def take_columns(X: Any, columns: Ints | None) -> Any:
    """Return columns of any X by position, or all for None."""
    if columns is None:
        return X
    if sparse.issparse(X):
        return X.tocsr()[:, columns]
    return X[:, columns] if isinstance(X, np.ndarray) else as_frame(X, "X").iloc[:, columns]


def _parts(model: Any) -> Iterator[Any]:
    """Yield an estimator, and all that its parameters hold."""
    if isinstance(model, list | tuple):
        for item in model:
            yield from _parts(item)
    elif hasattr(model, "fit") and not isinstance(model, type):
        yield model
        if hasattr(model, "get_params"):
            yield from _parts(list(model.get_params(deep=False).values()))


def _library(part: Any) -> str:
    return type(part).__module__.partition(".")[0]


def _may_learn_from_y(part: Any) -> bool:
    y = signature(part.fit).parameters.get("y")
    if _library(part) not in _PLAIN_LIBRARIES:  # an optional y says nothing there
        return y is not None
    needs_y = y is not None and y.default is Parameter.empty
    return needs_y or get_tags(part).target_tags.required


def _may_drop_columns(part: Any) -> bool:
    return hasattr(part, "transform") or _library(part) not in _PLAIN_LIBRARIES


def _reversed(X: Any, column: int) -> Any:
    """Return X with one column upside down."""
    if sparse.issparse(X):
        only = sparse.diags_array(np.arange(X.shape[1]) == column, dtype=X.dtype)
        return X - X @ only + X[::-1] @ only
    if isinstance(X, np.ndarray):
        X = X.copy()
        X[:, column] = X[::-1, column]
        return X
    frame = nw.from_native(X, eager_only=True)
    return frame.with_columns(frame[:, column][::-1]).to_native()
