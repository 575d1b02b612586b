"""What every estimator does at the door of `fit`, `predict` and `score`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fairlearn_partial._inputs import (
    Ints,
    check_label_spellings,
    count_rows,
    is_documents,
    preview,
    read_column,
)


@contextmanager
def fresh_fit(estimator: Any) -> Iterator[None]:
    """Forget the last fit, and this one too if it fails or is interrupted."""

    def forget() -> None:
        for name in [name for name in vars(estimator) if name.endswith("_")]:
            delattr(estimator, name)

    forget()
    try:
        yield
    except BaseException:
        forget()
        raise


def check_features(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Record or compare the columns of X. Frames and texts stay as they are, as do all values."""
    if not reset:
        check_is_fitted(estimator)
    check_column_order(estimator, X, reset=reset)
    X = validate_data(
        estimator,
        X,
        reset=reset,
        skip_check_array=hasattr(X, "columns") or is_documents(X),
        accept_sparse="csr",
        allow_nd=True,
        dtype=None,
        ensure_all_finite=False,
    )
    count_rows(X)
    return X


def check_column_order(estimator: Any, X: Any, *, reset: bool) -> None:
    """Record or compare column labels that scikit-learn ignores, as `header=None` gives them."""
    if not isinstance(X, pd.DataFrame):
        return
    if reset and X.columns.inferred_type == "integer":
        estimator.column_numbers_ = X.columns.tolist()
    elif hasattr(estimator, "column_numbers_"):
        now, then = X.columns.tolist(), estimator.column_numbers_
        if now != then and set(now) == set(then):
            raise ValueError(
                f"X has the columns {preview(now)}. Pass them in the same order as in fit: "
                f"{preview(then)}."
            )


def accuracy(estimator: Any, y: Any, decisions: Any, sample_weight: Any) -> float:
    """Return the share of right decisions, unless y spells the classes in another way."""
    labels = estimator.classes_.tolist() + pd.unique(np.ravel(y)).tolist()
    check_label_spellings(list(dict.fromkeys(labels)), "y, with the labels of fit,")
    return accuracy_score(y, decisions, sample_weight=sample_weight)


class Classifier(ClassifierMixin):
    """A classifier whose `score` checks the labels."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`."""
        return accuracy(self, y, self.predict(X), sample_weight)


def read_classes(y: Any, n_rows: int) -> tuple[Any, Ints]:
    """Return the sorted labels, and each row's position among them."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None. Pass labels.")
    column = read_column(y if np.ma.is_masked(y) else column_or_1d(y, warn=True), n_rows, "y")
    labels = np.asarray(
        column.astype(object).infer_objects() if column.dtype.kind == "O" else column
    )
    if labels.dtype == object and len(kinds := {isinstance(v, str): v for v in set(labels)}) > 1:
        raise ValueError(
            f"y mixes text and numbers, such as {kinds[True]!r} and {kinds[False]!r}. Code all "
            "labels in one way."
        )
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"y has one class only, {classes.tolist()[0]!r}. Pass rows of two or more."
        )
    check_label_spellings(classes.tolist(), "y")
    return classes, codes
