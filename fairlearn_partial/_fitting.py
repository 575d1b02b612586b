"""What every estimator does at the door of `fit`, `predict` and `score`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted, validate_data

from fairlearn_partial._inputs import check_aligned, read_weights
from fairlearn_partial._labels import check_label_spellings, find_labelled, read_labels
from fairlearn_partial._parameters import preview
from fairlearn_partial._tables import count_rows, is_documents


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
    if isinstance(X, list | tuple) and not is_documents(X) and np.asarray(X).dtype.kind in "SU":
        X = np.array(X, dtype=object)  # or the numbers in rows that also hold text become text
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
    if getattr(estimator, "missing_labels", None) == "allow":
        y, labelled = find_labelled(y, len(decisions), "allow")
        decisions, sample_weight = (
            decisions[labelled],
            read_weights(sample_weight, len(labelled))[labelled],
        )
    y = np.asarray(read_labels(y, len(decisions)))
    labels = estimator.classes_.tolist() + pd.unique(y).tolist()
    check_label_spellings(list(dict.fromkeys(labels)), "y, with the labels of fit,")
    return accuracy_score(y, decisions, sample_weight=sample_weight)


class Classifier(ClassifierMixin):
    """A classifier whose `score` checks the labels."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`."""
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        return accuracy(self, y, self.predict(X), sample_weight)
