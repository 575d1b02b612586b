"""Tell whether a fitted model was trained on the rows that it is to be corrected on."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from fairlearn_partial._encoding import FeatureEncoder
from fairlearn_partial._estimator_utils import seeded_clone, split_steps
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
_TOLERATED_OPTIMISM = 0.2  # as a share of the model's lead over a constant


def check_unseen(scorer: Scorer, scores: Floats, task: Task, rng: np.random.Generator) -> None:
    """Refuse rows on which a model's scores are better than they will be on new rows."""
    y = task.y
    if len(y) < _MIN_ROWS or not _is_suspect(scorer, scores, y):
        return
    rows, held_out = hold_out(np.arange(len(y)), y, task.units, 0.2, rng)
    if len(np.unique(y[rows])) < len(task.classes) or not len(held_out):
        return
    if _matches_only_where_fitted(
        scores, _imitate(scorer, task, rows, draw_seed(rng)), y, held_out
    ):
        raise ValueError(
            "The frozen estimator seems to have been trained on these rows, so a gap met here "
            "would not hold on new ones. Pass rows that it has not seen, or pass it unfrozen. If "
            "these are such rows, pass n_folds=None."
        )


def _is_suspect(scorer: Scorer, scores: Floats, y: Ints) -> bool:
    """Return whether a model does better than it expects, as most do on their training rows.

    Some expect just what they find there: those that count rows, such as a tree, and so have few
    distinct scores, and the last step of a Pipeline.
    """
    if split_steps(scorer.model)[0] or 4 * len(np.unique(scores[0])) < len(y):
        return True
    return _is_positive(doubt(scores) - squared_errors(scores, y))


def _imitate(scorer: Scorer, task: Task, rows: Ints, seed: int) -> Floats:
    """Return the scores of a copy of a model that is fitted to some rows, or else of a forest."""
    try:
        copy = seeded_clone(scorer.model, seed)
        copy.fit(take_rows(task.X, rows), task.classes[task.y[rows]])
        return Scorer(copy, scorer.response).adapt(task.X)[1]
    except Exception:  # The user's fit may have needed more than X and y.
        features = FeatureEncoder().fit_transform(guide_features(scorer.model, task.X))
        forest = RandomForestClassifier(50, min_samples_leaf=3, random_state=seed)
        return Scorer(forest.fit(features[rows], task.y[rows]), "probabilities").adapt(features)[1]


def _matches_only_where_fitted(scores: Floats, of_copy: Floats, y: Ints, held_out: Ints) -> bool:
    """Return whether a model is closest to a copy on the copy's rows, and far ahead on others."""
    distance = ((to_proba(scores) - to_proba(of_copy)) ** 2).sum(axis=0)
    errors = squared_errors(scores, y)
    lead = (squared_errors(of_copy, y) - errors)[held_out]
    return (
        _is_positive(distance[held_out] - np.delete(distance, held_out).mean())
        and _is_positive(lead)
        and lead.mean() > _TOLERATED_OPTIMISM * (constant_error(y) - errors.mean())
    )


def _is_positive(values: Floats) -> bool:
    return values.sum() > _STANDARD_ERRORS * np.sqrt(values @ values)
