"""The learners whose opinions the group model pools.

Each is fitted on some rows, and returns logits for every row.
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
from fairlearn_partial.groups.classifiers import class_proba, seeded_clone, take_rows
from fairlearn_partial.groups.clues import Clues
from fairlearn_partial.groups.features import Matrix, for_model, prepares_own_input, side_by_side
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
    seed : int
        Seeds the learner.
    """

    clues: Clues
    hints: Floats
    rows: Ints
    targets: Floats
    seed: int


Learner: TypeAlias = Callable[[Lesson], Floats]


def linear(prior_sd: float, lesson: Lesson) -> Floats:
    """Fit a softmax regression that shrinks the features, but hardly the context."""
    clues, rows = lesson.clues, lesson.rows
    sd = np.r_[np.full(clues.columns.shape[1] - len(clues.context_sd), prior_sd), clues.context_sd]
    features = clues.columns[rows]
    used = _used_columns(features)
    predict = fit_softmax(
        features[:, used], lesson.hints[:, rows], lesson.targets, np.ones(len(rows)), sd[used]
    )
    return predict(clues.columns if len(used) == len(sd) else clues.columns[:, used], lesson.hints)


def trees(lesson: Lesson) -> Floats:
    """Fit extremely randomised trees, for what is not linear."""
    columns = side_by_side([lesson.clues.columns, *lesson.hints])
    used = _used_columns(columns[lesson.rows])
    forest = ExtraTreesRegressor(
        n_estimators=24,
        min_samples_leaf=3,
        max_features=min(1 + int(0.3 * len(used)), 64),
        bootstrap=True,
        max_samples=min(len(lesson.rows), 4000),
        random_state=lesson.seed,
    ).fit(columns[lesson.rows][:, used], lesson.targets)
    proba = _in_batches(lambda rows: forest.predict(columns[rows][:, used]), lesson)
    return _evidence(proba, lesson.targets.mean(axis=0))


def custom(model: Any, lesson: Lesson) -> Floats:
    """Fit the user's classifier."""
    proba = fit_and_predict(model, class_proba, lesson)
    return _evidence(proba, lesson.targets.mean(axis=0))


DEFAULT_LEARNERS: list[Learner] = [*(partial(linear, sd) for sd in (0.03, 0.12, 0.4, 1.2)), trees]


def fit_and_predict(model: Any, predict: Callable[[Any, Any], Floats], lesson: Lesson) -> Floats:
    """Fit a copy of a classifier, and return `predict` of it for every row, groups last."""
    clues = lesson.clues
    X = clues.X.tocsr() if sparse.issparse(clues.X) else clues.X

    def inputs(rows: Ints) -> Any:
        if prepares_own_input(model):
            return take_rows(X, rows)
        return for_model(side_by_side([clues.columns[rows][:, :-1], *lesson.hints[:, rows]]), X)

    # A classifier needs one group a row. For one-hot targets this draw is that group.
    draws = np.random.default_rng(lesson.seed).random((len(lesson.rows), 1))
    drawn = (lesson.targets.cumsum(axis=1) > draws).argmax(axis=1)
    seen, labels = np.unique(drawn, return_inverse=True)
    fitted = seeded_clone(model, lesson.seed).fit(inputs(lesson.rows), labels)
    proba = _in_batches(lambda rows: predict(fitted, inputs(rows)), lesson)
    return proba @ np.eye(lesson.targets.shape[1])[seen]


def _used_columns(features: Matrix) -> Ints:
    """Return the columns that are not all zero, the only ones a model can learn from."""
    return np.flatnonzero((features != 0).sum(axis=0))


def _in_batches(predict: Callable[[Ints], Floats], lesson: Lesson) -> Floats:
    rows = np.arange(len(lesson.clues.weights))
    return np.concatenate([predict(rows[batch]) for batch in gen_batches(len(rows), _BATCH_ROWS)])


def _evidence(proba: Floats, shares: Floats) -> Floats:
    """Return how much likelier than usual each group is, as a logit that is never infinite."""
    return np.log((proba + 1e-6) / (shares + 1e-6) + 0.005)
