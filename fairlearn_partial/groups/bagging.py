"""A bootstrap ensemble of group classifiers."""

from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from fairlearn_partial._inputs import Floats, Ints, Seed, count_rows, make_rng, read_weights
from fairlearn_partial.groups.classifiers import (
    check_classifier,
    class_proba,
    for_model,
    prepares_own_input,
    seeded_clone,
    take_rows,
)
from fairlearn_partial.groups.features import FeatureEncoder
from fairlearn_partial.groups.recorded import read_recorded


class BaggedGroupClassifier(ClassifierMixin, BaseEstimator):
    """Predict groups with an ensemble whose spread shows how little the known rows settle.

    Each member learns from a bootstrap sample of the known rows, drawn within each group so that
    no member misses a small one.

    Parameters
    ----------
    estimator : classifier, default=None
        The member; logistic regression by default. It gets X encoded as numbers, unless it is a
        Pipeline, which gets X as it is.
    n_estimators : int, default=16
        The number of members.
    missing_values : list, default=None
        Further values of the target that mean unknown, as in `estimate_group_proba`.
    n_jobs : int, default=None
        The number of members fitted at a time.
    random_state : int, Generator or RandomState, default=None
        Draws the samples and seeds the members.

    Attributes
    ----------
    classes_ : ndarray of shape (n_groups,)
        The groups.
    estimators_ : list of classifiers
        The members, which predict positions in `classes_`.
    encoder_ : object or None
        Turns X into the members' input.

    Examples
    --------
    >>> import fairlearn_partial as fp
    >>> data = fp.datasets.make_grouped(500, random_state=0)
    >>> groups = fp.datasets.hide_groups(data.sensitive_features, 0.2, random_state=0)
    >>> ensemble = fp.BaggedGroupClassifier(random_state=0).fit(data.X, groups)
    >>> ensemble.predict_member_proba(data.X).shape
    (500, 16, 2)
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 16,
        *,
        missing_values: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.missing_values = missing_values
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the members on the rows whose group is known.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
            May hold text categories and missing values.
        y : array-like of shape (n_rows,) or (n_rows, n_columns)
            The groups, in any form that `sensitive_features` takes.

        Returns
        -------
        self
        """
        self.__dict__.pop("estimators_", None)
        member = LogisticRegression(max_iter=1000) if self.estimator is None else self.estimator
        check_classifier(member, "estimator")
        if not isinstance(self.n_estimators, int | np.integer) or self.n_estimators < 1:
            raise ValueError(f"n_estimators is {self.n_estimators!r}. Pass a positive integer.")
        self.encoder_ = None if prepares_own_input(member) else FeatureEncoder()
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None. Pass groups.")
        X = self._validate(X, reset=True)
        recorded = read_recorded(y, count_rows(X), "y", self.missing_values)
        if len(recorded.names) < 2:
            raise ValueError(
                f"y has known rows for {len(recorded.names)} class(es) of people. Record some "
                "rows of each of at least two groups."
            )

        known = np.flatnonzero(recorded.group >= 0)
        inputs = take_rows(X if self.encoder_ is None else self.encoder_.fit_transform(X), known)
        inputs = inputs if self.encoder_ is None else for_model(inputs, X)
        group = recorded.group[known]
        rng = make_rng(self.random_state)
        mixed = len(set(map(type, recorded.names))) > 1
        self.classes_ = np.array(recorded.names, dtype=object if mixed else None)
        self.estimators_ = Parallel(self.n_jobs)(
            delayed(_fit_member)(member, inputs, group, seed)
            for seed in rng.integers(2**31 - 1, size=self.n_estimators).tolist()
        )
        return self

    def predict_member_proba(self, X: Any) -> Floats:
        """Return each member's group probabilities.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
            The columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_estimators, n_groups)
        """
        check_is_fitted(self, "estimators_")
        X = self._validate(X, reset=False)
        inputs = X if self.encoder_ is None else for_model(self.encoder_.transform(X), X)
        return np.stack([class_proba(member, inputs) for member in self.estimators_], axis=1)

    def predict_proba(self, X: Any) -> Floats:
        """Return the mean of the members' probabilities, of shape (n_rows, n_groups)."""
        return self.predict_member_proba(X).mean(axis=1)

    def predict(self, X: Any) -> Any:
        """Return each row's likeliest group."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy among the rows whose group is known."""
        recorded = read_recorded(y, count_rows(X), "y", self.missing_values)
        known = recorded.group >= 0
        if not known.any():
            raise ValueError("y has no known row to score. Pass some.")
        hits = np.array(recorded.names, dtype=object)[recorded.group] == self.predict(X)
        return float(
            np.average(hits[known], weights=read_weights(sample_weight, len(known))[known])
        )

    def _validate(self, X: Any, *, reset: bool) -> Any:
        """Check the columns. A frame keeps its types, and a Pipeline's input is left to it."""
        return validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=self.encoder_ is None or hasattr(X, "columns"),
            accept_sparse="csr",
            dtype=None,
            ensure_all_finite=False,
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimators_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


def _fit_member(member: Any, inputs: Any, group: Ints, seed: int) -> Any:
    """Fit on a sample in which each row is replaced by a random one of its group."""
    counts = np.bincount(group)
    first = (np.cumsum(counts) - counts)[group]
    sample = np.argsort(group, kind="stable")[
        first + np.random.default_rng(seed).integers(counts[group])
    ]
    return seeded_clone(member, seed, replace=True).fit(take_rows(inputs, sample), group[sample])
