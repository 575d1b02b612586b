"""Ask any ensemble of group classifiers how sure it is, a chunk of rows at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing, gen_batches

from fairlearn_partial._inputs import Floats, Ints, count_rows
from fairlearn_partial.groups.bagging import BaggedGroupClassifier
from fairlearn_partial.groups.classifiers import (
    class_proba,
    for_model,
    prepares_own_input,
    seeded_clone,
    take_rows,
)
from fairlearn_partial.groups.ensembles import GroupEnsembleMixin
from fairlearn_partial.groups.features import FeatureEncoder

_CHUNK_ROWS = 10_000
_ROWS_FOR_SCALES = 25_000


@dataclass(frozen=True)
class Ensemble:
    """A fitted model of the groups, and the encoder of its input if it needs one."""

    model: Any
    encoder: FeatureEncoder | None = None

    def doubts(self, X: Any, *, mutual: bool) -> tuple[Floats, Floats]:
        """Return each row's mean probabilities, and its entropy or its mutual information."""
        predict: Callable[[Any, Any], Floats] = member_proba if mutual else _mean_as_member
        n_rows = count_rows(X)
        proba, measure = np.empty((n_rows, len(self.model.classes_))), np.empty(n_rows)
        for rows in gen_batches(n_rows, _CHUNK_ROWS):
            chunk = _safe_indexing(X, rows)
            inputs = chunk if self.encoder is None else for_model(self.encoder.transform(chunk), X)
            proba[rows], measure[rows] = doubts(predict(self.model, inputs), mutual=mutual)
        return proba, measure

    def likeliest(self, X: Any) -> Ints:
        """Return the position of each row's likeliest group."""
        return self.model.classes_[self.doubts(X, mutual=False)[0].argmax(axis=1)]


def fit_ensemble(model: Any, X: Any, seed: int, n_jobs: int | None, group: Ints) -> Ensemble:
    """Fit a copy of a classifier, or the default, to positions in the groups; -1 is unknown."""
    default = BaggedGroupClassifier(n_jobs=n_jobs, random_state=seed)
    model = default if model is None else seeded_clone(model, seed)
    is_ours = isinstance(model, GroupEnsembleMixin)
    if isinstance(model, BaggedGroupClassifier) or not is_ours:
        X, group = _thinned(X, group)
    if is_ours:
        model.missing_values = []
        return Ensemble(model.fit(X, pd.Series(group).where(group >= 0)))
    known = np.flatnonzero(group >= 0)
    if prepares_own_input(model):
        return Ensemble(model.fit(take_rows(X, known), group[known]))
    encoder = FeatureEncoder()
    return Ensemble(model.fit(for_model(encoder.fit_transform(X)[known], X), group[known]), encoder)


def _thinned(X: Any, group: Ints) -> tuple[Any, Ints]:
    """Drop most unknown rows of a large X, for a model that only takes the scales from them.

    Text stays whole, since a single row can make a column a category.
    """
    step, first = len(group) // _ROWS_FOR_SCALES, take_rows(X, np.arange(1))
    if step < 2 or (first if sparse.issparse(X) else np.asarray(first)).dtype.kind not in "biuf":
        return X, group
    rows = np.flatnonzero((group >= 0) | (np.arange(len(group)) % step == 0))
    return take_rows(X, rows), group[rows]


def doubts(members: Floats, *, mutual: bool) -> tuple[Floats, Floats]:
    """Return the members' mean and its entropy, less the members' own if `mutual`."""
    if mutual and members.shape[1] == 1:
        raise ValueError(
            "Mutual information needs several members. Pass an ensemble as group_model, or "
            "group_proba of shape (n_rows, n_members, n_groups)."
        )
    mean = np.einsum("nmk->nk", members, dtype=float) / members.shape[1]
    measure = entropy(mean) - entropy(members).mean(axis=1) if mutual else entropy(mean)
    return mean, measure.clip(0, np.log(mean.shape[1])) + 0.0


def entropy(proba: Floats) -> Floats:
    """Return the entropy along the last axis, in nats."""
    return -np.einsum("...k,...k->...", proba, np.log(np.maximum(proba, 1e-30)))


def member_proba(model: Any, X: Any) -> Floats:
    """Return the probabilities of each member; any other classifier is its own only member."""
    model = model.estimator if isinstance(model, FrozenEstimator) else model
    if hasattr(model, "steps"):
        return member_proba(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    if hasattr(model, "predict_member_proba"):
        return model.predict_member_proba(X)
    if not isinstance(model, BaggingClassifier | ExtraTreesClassifier | RandomForestClassifier):
        return _mean_as_member(model, X)
    X = X if sparse.issparse(X) else np.asarray(X)
    members = np.zeros((X.shape[0], len(model.estimators_), len(model.classes_)))
    for m, member in enumerate(model.estimators_):
        inputs = X[:, model.estimators_features_[m]] if isinstance(model, BaggingClassifier) else X
        members[:, m, member.classes_.astype(int)] = class_proba(member, inputs)
    return members


def _mean_as_member(model: Any, X: Any) -> Floats:
    return class_proba(model, X)[:, None]
