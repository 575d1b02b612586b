"""The learners whose opinions the group model pools.

Each takes some rows' clues, their groups and a seed, and returns a function from clues to logits.
"""

from collections.abc import Callable
from functools import partial, reduce
from operator import iadd
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from fairlearn_partial._inputs import Floats, Ints
from fairlearn_partial._sampling import draw_groups
from fairlearn_partial.groups.classifiers import class_proba, seeded_clone
from fairlearn_partial.groups.clues import Clues
from fairlearn_partial.groups.matrices import Matrix, count_filled, side_by_side
from fairlearn_partial.groups.softmax import fit_softmax

Opinion: TypeAlias = Callable[[Clues], Floats]
Learner: TypeAlias = Callable[[Clues, Floats, int], Opinion]

_N_TREES = 32
_MAX_ROWS_PER_TREE = 4000
_DENSE_FROM = 0.02  # the share of entries that are not zero


def linear(prior_sd: float, clues: Clues, targets: Floats, seed: int) -> Opinion:
    """Fit a softmax regression that shrinks the features, but hardly the context."""
    used = _used_columns(clues.columns)
    sd = np.r_[np.full(clues.features.shape[1], prior_sd), clues.context_sd]
    features, trust = _take_columns(clues.columns, used), [1.0] * len(clues.hints)
    predict = fit_softmax(features, sd[np.r_[used, -1]], targets, None, clues.hints, trust)
    return lambda asked: predict(_take_columns(asked.columns, used), asked.hints)


def trees(clues: Clues, targets: Floats, seed: int) -> Opinion:
    """Fit extremely randomised trees, for what is not linear."""
    read, shares = _reader(clues), targets.mean(axis=0)
    features = read(clues)
    used = _used_columns(features)
    if len(used) == 0:
        return lambda asked: np.zeros((len(asked.weights), len(shares)))
    features = features[:, used].astype(np.float32)
    if sparse.issparse(features):
        # The same trees grow three times as fast on a dense matrix.
        keep = clues.is_sparse or features.nnz < _DENSE_FROM * len(targets) * len(used)
        features = features.tocsc() if keep else features.toarray()
    forest, is_sparse = _grow(features, targets, seed), sparse.issparse(features)

    def opinion(asked: Clues) -> Floats:
        rows = _take_columns(read(asked), used).astype(np.float32, copy=False)
        rows = rows.toarray() if sparse.issparse(rows) and not is_sparse else rows
        votes = reduce(iadd, (tree.predict(rows) for tree in forest))
        return _evidence(votes[..., 0] / len(forest), shares)

    return opinion


def custom(model: Any, clues: Clues, targets: Floats, seed: int) -> Opinion:
    """Fit the user's classifier."""
    predict, shares = fit_classifier(model, class_proba, clues, targets, seed), targets.mean(axis=0)
    return lambda asked: _evidence(predict(asked), shares)


DEFAULT_LEARNERS: list[Learner] = [*(partial(linear, sd) for sd in (0.05, 0.25, 1.2)), trees]


def fit_classifier(
    model: Any, predict: Callable[[Any, Any], Floats], clues: Clues, targets: Floats, seed: int
) -> Opinion:
    """Fit a copy of a classifier, and return its `predict`, with groups on the last axis."""
    read = _reader(clues)

    def inputs(rows: Clues) -> Any:
        if rows.X is not None:
            return rows.X
        features = read(rows)
        return features.toarray() if sparse.issparse(features) and not rows.is_sparse else features

    # A classifier needs one group a row. For one-hot targets this draw is that group.
    seen, labels = np.unique(draw_groups(targets, np.random.default_rng(seed)), return_inverse=True)
    fitted, places = seeded_clone(model, seed).fit(inputs(clues), labels), np.eye(len(targets.T))
    return lambda asked: predict(fitted, inputs(asked)) @ places[seen]


def _reader(taught: Clues) -> Callable[[Clues], Matrix]:
    """Return a function that joins columns and hints, whatever order the groups come in."""
    orders = [np.argsort(hint.mean(axis=0)) for hint in taught.hints]
    if not orders:
        return lambda clues: clues.columns
    return lambda clues: side_by_side([clues.columns, *map(_take_columns, clues.hints, orders)])


def _grow(features: Matrix, targets: Floats, seed: int) -> list[Any]:
    """Return the trees of `ExtraTreesRegressor`, whose checks cost more than small trees do."""
    (n_rows, n_columns), state, forest = features.shape, np.random.RandomState(seed), []
    tree = ExtraTreeRegressor(
        min_samples_leaf=3, max_features=min(1 + int(0.3 * n_columns), 64), random_state=state
    )
    with config_context(skip_parameter_validation=True):
        for own_seed in state.randint(2**31 - 1, size=_N_TREES):
            state.seed(own_seed)
            sample = state.randint(n_rows, size=min(n_rows, _MAX_ROWS_PER_TREE))
            state.seed(own_seed)
            tree.fit(features, targets, np.bincount(sample, minlength=n_rows), check_input=False)
            forest.append(tree.tree_)
    return forest


def _used_columns(features: Matrix) -> Ints:
    """Return the columns that are not all zero, the only ones a model can learn from."""
    return np.flatnonzero(count_filled(features))


def _take_columns(features: Matrix, columns: Ints) -> Matrix:
    return (
        features if np.array_equal(columns, np.arange(features.shape[1])) else features[:, columns]
    )


def _evidence(proba: Floats, shares: Floats) -> Floats:
    """Return how much likelier than usual each group is, as a logit that is never infinite."""
    return np.log((proba + 1e-6) / (shares + 1e-6) + 0.005)
