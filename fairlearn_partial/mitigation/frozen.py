"""Tell whether a fitted model was trained on the rows that it is to be corrected on."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from fairlearn_partial._encoding import FeatureEncoder
from fairlearn_partial._estimator_utils import seeded_clone
from fairlearn_partial._parameters import draw_seed
from fairlearn_partial._split import hold_out
from fairlearn_partial._tables import take_rows
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.mitigation.directions import guide_features
from fairlearn_partial.mitigation.scores import (
    Scorer,
    constant_error,
    doubt,
    squared_errors,
    to_proba,
)
from fairlearn_partial.mitigation.task import Task

_MIN_ROWS = 100
_STANDARD_ERRORS = 3
_NEARER = 3  # times, in squared distance
_TOLERATED_OPTIMISM = 0.2  # as a share of the model's lead over a constant


def check_unseen(scorer: Scorer, scores: Floats, task: Task, rng: np.random.Generator) -> None:
    """Refuse rows on which a model's scores are better than they will be on new rows."""
    y = task.y
    if len(y) < _MIN_ROWS:
        return
    rows, held_out = hold_out(np.arange(len(y)), y, task.units, 0.2, rng)
    if len(np.unique(y[rows])) < len(task.classes) or not len(held_out):
        return
    seed = draw_seed(rng)
    try:
        is_seen = _is_like_a_copy(scorer, scores, task, held_out, seed)
    except Exception:  # The user's fit may have needed more than X and y.
        is_seen = _is_like_a_forest(scorer, scores, task, held_out, seed)
    if is_seen:
        raise ValueError(
            "The frozen estimator seems to have been trained on these rows, so a gap met here "
            "would not hold on new ones. Pass rows that it has not seen, or pass it unfrozen. If "
            "these are such rows, pass n_folds=None."
        )


def _is_like_a_copy(scorer: Scorer, scores: Floats, task: Task, held_out: Ints, seed: int) -> bool:
    """Return whether a model beats a copy on rows that this has not seen, and matches one that has.

    A model may be calibrated on its own training rows, so its scores alone cannot clear it. One
    that is ahead because it had more rows is far from both copies.
    """

    def copy_without(left_out: Ints) -> Floats:
        rows, copy = np.delete(np.arange(len(task.y)), left_out), seeded_clone(scorer.model, seed)
        copy.fit(take_rows(task.X, rows), task.classes[task.y[rows]])
        return Scorer(copy, scorer.response).adapt(task.X)[1]

    if not _is_far_ahead(scores, unseen := copy_without(held_out), task.y, held_out):
        return False
    far, near = (_distance(scores, s)[held_out] for s in (unseen, copy_without(held_out[:0])))
    return _is_positive(far - near) and bool(far.mean() > _NEARER * near.mean())


def _is_like_a_forest(
    scorer: Scorer, scores: Floats, task: Task, held_out: Ints, seed: int
) -> bool:
    """Return whether a model beats a forest on the rows held out, and is nearer on the rest.

    That is weaker evidence, so the model must also do better than it expects.
    """
    if not _is_positive(doubt(scores) - squared_errors(scores, task.y)):
        return False
    rows = np.delete(np.arange(len(task.y)), held_out)
    features = FeatureEncoder().fit_transform(guide_features(scorer.model, task.X))
    forest = RandomForestClassifier(50, min_samples_leaf=3, random_state=seed)
    other = Scorer(forest.fit(features[rows], task.y[rows]), "probabilities").adapt(features)[1]
    distance = _distance(scores, other)
    is_nearer = _is_positive(distance[held_out] - distance[rows].mean())
    return is_nearer and _is_far_ahead(scores, other, task.y, held_out)


def _is_far_ahead(scores: Floats, other: Floats, y: Ints, held_out: Ints) -> bool:
    errors = squared_errors(scores, y)
    lead = (squared_errors(other, y) - errors)[held_out]
    tolerated = _TOLERATED_OPTIMISM * (constant_error(y) - errors.mean())
    return _is_positive(lead) and bool(lead.mean() > tolerated)


def _distance(scores: Floats, other: Floats) -> Floats:
    return ((to_proba(scores) - to_proba(other)) ** 2).sum(axis=0)


def _is_positive(values: Floats) -> bool:
    return values.sum() > _STANDARD_ERRORS * np.sqrt(values @ values)
