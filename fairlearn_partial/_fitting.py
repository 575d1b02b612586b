"""What every estimator does at the door of `fit` and `predict`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fairlearn_partial._inputs import Ints, check_label_spellings, is_documents, read_column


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
    return validate_data(
        estimator,
        X,
        reset=reset,
        skip_check_array=hasattr(X, "columns") or is_documents(X),
        accept_sparse="csr",
        allow_nd=True,
        dtype=None,
        ensure_all_finite=False,
    )


def read_classes(y: Any, n_rows: int) -> tuple[Any, Ints]:
    """Return the sorted labels, and each row's position among them."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None. Pass labels.")
    column = read_column(column_or_1d(y, warn=True), n_rows, "y")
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
