"""The learners whose opinions the group model pools.

Each is fitted on some rows, and returns logits for others.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.utils import gen_batches

from fairlearn_partial._inputs import Floats, Ints
from fairlearn_partial._sampling import draw_groups
from fairlearn_partial.groups.classifiers import (
    class_proba,
    for_model,
    prepares_own_input,
    seeded_clone,
    take_rows,
)
from fairlearn_partial.groups.clues import Clues
from fairlearn_partial.groups.features import Matrix, side_by_side
from fairlearn_partial.groups.softmax import fit_softmax

_BATCH_ROWS = 50_000


@dataclass(frozen=True)
class Lesson:
    """What a learner is given.

    Attributes
    ----------
    clues : Clues
        The inputs, for every row.
    hints : ndarray of shape (n_hints, n_rows, n_groups)
        Logits from elsewhere, such as outside probabilities.
    rows : ndarray
        The rows to learn from.
    targets : ndarray of shape (len(rows), n_groups)
        Their groups, one-hot or as probabilities.
    asked : ndarray
        The rows to predict.
    seed : int
        Seeds the learner.
    """

    clues: Clues
    hints: Floats
    rows: Ints
    targets: Floats
    asked: Ints
    seed: int

    def features(self, rows: Ints) -> Matrix:
        """Return the clues and hints as one matrix, whatever order the groups come in."""
        hints = [hint[rows][:, np.argsort(hint[self.rows].mean(axis=0))] for hint in self.hints]
        return side_by_side([self.clues.columns[rows][:, :-1], *hints])

    def answer(self, predict: Callable[[Ints], Floats]) -> Floats:
        """Predict the rows asked for, a batch at a time."""
        batches = gen_batches(len(self.asked), _BATCH_ROWS)
        return np.concatenate([predict(self.asked[batch]) for batch in batches])


Learner: TypeAlias = Callable[[Lesson], Floats]


def linear(prior_sd: float, lesson: Lesson) -> Floats:
    """Fit a softmax regression that shrinks the features, but hardly the context."""
    columns, hints = lesson.clues.columns, lesson.hints
    context_sd = lesson.clues.context_sd(hinted=len(hints) > 0)
    sd = np.r_[np.full(columns.shape[1] - len(context_sd), prior_sd), context_sd]
    features = columns[lesson.rows]
    used = _used_columns(features)
    predict = fit_softmax(
        features[:, used],
        sd[used],
        hints[:, lesson.rows],
        np.ones(len(hints)),
        lesson.targets,
        np.ones(len(lesson.rows)),
    )
    return lesson.answer(lambda rows: predict(columns[rows][:, used], hints[:, rows]))


def trees(lesson: Lesson) -> Floats:
    """Fit extremely randomised trees, for what is not linear."""
    features = lesson.features(lesson.rows)
    used = _used_columns(features)
    if len(used) == 0:
        return np.zeros((len(lesson.asked), lesson.targets.shape[1]))
    forest = ExtraTreesRegressor(
        n_estimators=32,
        min_samples_leaf=3,
        max_features=min(1 + int(0.3 * len(used)), 64),
        bootstrap=True,
        max_samples=min(len(lesson.rows), 4000),
        random_state=lesson.seed,
    ).fit(features[:, used], lesson.targets)
    proba = lesson.answer(lambda rows: forest.predict(lesson.features(rows)[:, used]))
    return _evidence(proba, lesson.targets.mean(axis=0))


def custom(model: Any, lesson: Lesson) -> Floats:
    """Fit the user's classifier."""
    proba = fit_and_predict(model, class_proba, lesson)
    return _evidence(proba, lesson.targets.mean(axis=0))


DEFAULT_LEARNERS: list[Learner] = [*(partial(linear, sd) for sd in (0.05, 0.25, 1.2)), trees]


def fit_and_predict(model: Any, predict: Callable[[Any, Any], Floats], lesson: Lesson) -> Floats:
    """Fit a copy of a classifier, and return `predict` of it, with groups on the last axis."""
    X = lesson.clues.X.tocsr() if sparse.issparse(lesson.clues.X) else lesson.clues.X

    def inputs(rows: Ints) -> Any:
        return (
            take_rows(X, rows) if prepares_own_input(model) else for_model(lesson.features(rows), X)
        )

    # A classifier needs one group a row. For one-hot targets this draw is that group.
    drawn = draw_groups(lesson.targets, np.random.default_rng(lesson.seed))
    seen, labels = np.unique(drawn, return_inverse=True)
    fitted = seeded_clone(model, lesson.seed).fit(inputs(lesson.rows), labels)
    proba = lesson.answer(lambda rows: predict(fitted, inputs(rows)))
    return proba @ np.eye(lesson.targets.shape[1])[seen]


def _used_columns(features: Matrix) -> Ints:
    """Return the columns that are not all zero, the only ones a model can learn from."""
    return np.flatnonzero((features != 0).sum(axis=0))


def _evidence(proba: Floats, shares: Floats) -> Floats:
    """Return how much likelier than usual each group is, as a logit that is never infinite."""
    return np.log((proba + 1e-6) / (shares + 1e-6) + 0.005)
