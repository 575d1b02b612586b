"""What a user's estimator is made of, and which columns it heeds."""

from collections.abc import Iterator, Mapping
from inspect import Parameter, signature
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import get_tags

from fairlearn_partial._inputs import Floats, Ints, as_frame, check_number, count_rows
from fairlearn_partial.groups.classifiers import class_proba, take_rows

_PROBE_ROWS = 300
_MAX_PROBED_COLUMNS = 1_000
# Their classifiers drop a column only through a transformer. Any other may have its own way.
_PLAIN_LIBRARIES = {"sklearn", "lightgbm", "xgboost", "fairlearn_partial"}
_UNWEIGHTED = {"class_weight": None, "scale_pos_weight": 1, "is_unbalance": False}


def split_pipeline(model: Any, *, frozen: bool) -> tuple[list[Any], Any]:
    """Return the transformers that one fit will do for, and the rest of a classifier.

    A transformer that learns from y can overfit, so it stays with the rest.
    """
    steps = []
    while type(model) is Pipeline:  # a subclass may do more, such as drop rows
        steps += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
        model = model[-1]
    for i, step in enumerate(steps):
        if not frozen and any(map(_learns_from_y, _parts(step))):
            return steps[:i], chain([*steps[i:], model])
    return steps, model


def read_class_weights(model: Any, classes: list[Any], totals: Floats) -> Floats:
    """Return the weight that a classifier's parameters give each class, of these total sizes."""
    for name, value in _class_weighting(model).items():
        if isinstance(value, Mapping):
            return np.array([check_number(value.get(c, 1), name, 1e-9) for c in classes])
        if not name.endswith("scale_pos_weight"):  # "balanced", in one spelling or another
            return totals.mean() / np.where(totals > 0, totals, totals.mean())
        if len(classes) == 2:
            return np.array([1, check_number(value, name, 1e-9)])
    return np.ones(len(classes))


def drop_class_weights(model: Any) -> Any:
    """Make a classifier weigh all classes alike. Its refits get other labels than the user's."""
    names = _class_weighting(model)
    return model.set_params(**{name: _UNWEIGHTED[name.rpartition("__")[2]] for name in names})


def _class_weighting(model: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in model.get_params().items()
        if (last := name.rpartition("__")[2]) in _UNWEIGHTED
        and value not in (None, _UNWEIGHTED[last])
    }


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


def _learns_from_y(part: Any) -> bool:
    if isinstance(part, TargetEncoder):  # it cross-fits its own training rows
        return False
    y = signature(part.fit).parameters.get("y")
    needs_y = y is not None and y.default is Parameter.empty
    return needs_y or (hasattr(part, "__sklearn_tags__") and get_tags(part).target_tags.required)


def _may_drop_columns(part: Any) -> bool:
    library = type(part).__module__.partition(".")[0]
    return hasattr(part, "transform") or library not in _PLAIN_LIBRARIES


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
