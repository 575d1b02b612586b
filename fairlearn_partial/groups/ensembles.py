"""What the ensembles of group classifiers share, and the members of any ensemble."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator

from fairlearn_partial._estimator_utils import class_proba, last_input, last_step
from fairlearn_partial._inputs import check_aligned, read_clusters, read_weights
from fairlearn_partial._tables import count_rows
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.groups.data import GroupData
from fairlearn_partial.groups.leakage import find_group_columns
from fairlearn_partial.groups.sensitive import read_sensitive


class GroupEnsembleMixin(ClassifierMixin):
    """A classifier whose target is a partly known group, and whose members each predict it."""

    missing_values: Any

    def predict_member_proba(self, X: Any) -> Floats:
        """Return each member's probabilities, of shape (n_rows, n_members, n_groups)."""
        raise NotImplementedError

    def predict_proba(self, X: Any) -> Floats:
        """Return the mean of the members' probabilities, of shape (n_rows, n_groups)."""
        return self.predict_member_proba(X).mean(axis=1)

    def predict(self, X: Any) -> Any:
        """Return each row's likeliest group."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy among the rows whose group is known."""
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        recorded = read_sensitive(y, count_rows(X), self.missing_values, "y")
        known = recorded.group >= 0
        if not known.any():
            raise ValueError("y has no known row to score. Pass some.")
        hits = np.array(recorded.names, dtype=object)[recorded.group] == self.predict(X)
        return float(
            np.average(hits[known], weights=read_weights(sample_weight, len(known))[known])
        )

    def _read_groups(self, X: Any, y: Any, clusters: Any) -> tuple[Ints, Ints]:
        """Set `classes_`, and return each row's position in it, or -1, and each row's cluster."""
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None. Pass groups.")
        n_rows = count_rows(X)
        recorded = read_sensitive(y, n_rows, self.missing_values, "y")
        if len(recorded.names) < 2:
            raise ValueError(
                f"y has known rows for {len(recorded.names)} class(es) of people. Record some "
                "rows of each of at least two groups."
            )
        data = GroupData(recorded, None, np.ones(n_rows), read_clusters(clusters, n_rows))
        find_group_columns(X, data).refuse()
        mixed = len(set(map(type, recorded.names))) > 1
        self.classes_ = np.array(recorded.names, dtype=object if mixed else None)
        return recorded.group, data.clusters


def member_proba(model: Any, X: Any) -> Floats:
    """Return the probabilities of each member; any other classifier is its own only member."""
    model = model.estimator if isinstance(model, FrozenEstimator) else model
    X, model = last_input(model, X), last_step(model)[1]
    if hasattr(model, "predict_member_proba"):
        return model.predict_member_proba(X)
    if not isinstance(model, BaggingClassifier | ExtraTreesClassifier | RandomForestClassifier):
        return class_proba(model, X)[:, None]
    X = X if sparse.issparse(X) else np.asarray(X)
    members = np.zeros((X.shape[0], len(model.estimators_), len(model.classes_)))
    for m, member in enumerate(model.estimators_):
        inputs = X[:, model.estimators_features_[m]] if isinstance(model, BaggingClassifier) else X
        members[:, m, member.classes_.astype(int)] = class_proba(member, inputs)
    return members
