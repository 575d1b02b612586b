"""What a user's estimator is made of, and which columns it heeds."""

from collections.abc import Iterator
from inspect import Parameter, signature
from itertools import takewhile
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import get_tags

from fairlearn_partial._estimator_utils import class_proba, deciders, last_step
from fairlearn_partial._tables import count_rows, reorder_column, take_rows
from fairlearn_partial._types import Ints

_PROBE_ROWS = 300
_MAX_PROBED_COLUMNS = 1_000
# Their classifiers drop a column only through a transformer. Any other may have its own way.
_PLAIN_LIBRARIES = {"sklearn", "lightgbm", "xgboost", "fairlearn_partial"}


def split_pipeline(model: Any, *, cross_fits: bool) -> tuple[list[Any], Any]:
    """Return the transformers that one fit will do for, and the rest of a classifier.

    A transformer that learns from y can overfit, so it stays with the rest. A TargetEncoder need
    not, if it `cross_fits` the rows in folds of its own that keep no copy of them.
    """
    pipelines = takewhile(lambda part: type(part) is Pipeline, deciders(model))
    steps = [step for part in pipelines for _, step in part.steps[:-1]]
    steps = [step for step in steps if step not in (None, "passthrough")]
    model = last_step(model, subclasses=False)[1]
    for i, step in enumerate(steps):
        parts = [p for p in _parts(step) if not (cross_fits and isinstance(p, TargetEncoder))]
        if any(map(_may_learn_from_y, parts)):
            return steps[:i], chain([*steps[i:], model])
    return steps, model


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
    shuffled = (reorder_column(rows, j, np.arange(_PROBE_ROWS)[::-1]) for j in columns.tolist())
    moved = [abs(class_proba(model, table) - before).max() for table in shuffled]
    columns = columns[np.array(moved) > 1e-9]
    return None if len(columns) == rows.shape[1] else columns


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
