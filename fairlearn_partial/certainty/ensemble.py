"""Ask any ensemble of group classifiers how sure it is, a batch of rows at a time."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import entr

from fairlearn_partial._matrices import batches
from fairlearn_partial._tables import count_rows, take_rows
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.groups.data import GroupData
from fairlearn_partial.groups.estimator import GroupProbaEstimator
from fairlearn_partial.groups.uncalibrated import UncalibratedModel


def fit_ensemble(
    model: GroupProbaEstimator, X: Any, data: GroupData, hidden: Ints
) -> UncalibratedModel:
    """Fit the ensemble to the known rows, but for those that are `hidden`."""
    group = data.recorded.group.copy()
    group[hidden] = -1
    model._fit_once(X, replace(data, recorded=replace(data.recorded, group=group)))
    return model.model_


def ask(ensemble: UncalibratedModel, X: Any, *, mutual: bool) -> tuple[Floats, Floats]:
    """Return each row's mean probabilities, and its entropy or its mutual information."""
    n_rows = count_rows(X)
    proba, measure = np.empty((n_rows, len(ensemble.classifier.classes_))), np.empty(n_rows)
    for rows in batches(n_rows):
        part = take_rows(X, rows)
        members = (
            ensemble.predict_member_proba(part) if mutual else ensemble.predict_proba(part)[:, None]
        )
        proba[rows], measure[rows] = summarise(members, mutual=mutual)
    return proba, measure


def summarise(members: Floats, *, mutual: bool) -> tuple[Floats, Floats]:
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
    return entr(proba).sum(axis=-1)
