"""The base learners of the group model's stack.

Each is fitted to a design matrix, targets whose rows sum to one, and a seed. It then gives logits.
"""

from collections.abc import Callable
from functools import partial, reduce
from operator import iadd
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from fairlearn_partial._estimator_utils import class_proba, seeded_clone
from fairlearn_partial._matrices import count_filled, normalised, side_by_side
from fairlearn_partial._types import Floats, Ints, Matrix
from fairlearn_partial.groups.design import DesignMatrix
from fairlearn_partial.groups.softmax import fit_softmax

_PRIOR_SDS = 0.05, 0.25, 1.2
_N_TREES = 32
_MAX_ROWS_PER_TREE = 4000
_DENSE_FROM = 0.02  # the share of entries that are not zero


class BaseLearner(Protocol):
    """A fitted base learner."""

    def logits(self, design: DesignMatrix) -> Floats:
        """Return the logits, of shape (n_rows, n_groups)."""


type FitLearner = Callable[[DesignMatrix, Floats, int], BaseLearner]


class LinearLearner:
    """A softmax regression that shrinks the features, but hardly the context."""

    def __init__(self, prior_sd: float, design: DesignMatrix, targets: Floats, seed: int) -> None:
        self.used = _used_columns(design.columns)
        sd = np.r_[np.full(design.features.shape[1], prior_sd), design.context_sd]
        if design.marginal:  # All rows teach a large group, and a rare one has to be shrunk.
            sd[:-1] = prior_sd
        features, offsets = _take_columns(design.columns, self.used), design.offsets
        sd, means = sd[np.r_[self.used, -1]], [1.0] * len(offsets)
        self.model = fit_softmax(
            features, sd, targets, None, offsets, means, marginal=design.marginal
        )

    def logits(self, design: DesignMatrix) -> Floats:
        """Return the logits."""
        return self.model.logits(_take_columns(design.columns, self.used), design.offsets)


class ForestLearner:
    """Extremely randomised trees, for what is not linear."""

    def __init__(self, design: DesignMatrix, targets: Floats, seed: int) -> None:
        if design.marginal:
            targets = _surprises(design, targets)
        self.orders, self.prior = _offset_orders(design), targets.mean(axis=0)
        features = _with_offsets(design, self.orders)
        self.used = _used_columns(features)
        features = features[:, self.used].astype(np.float32)
        if sparse.issparse(features):
            # The same trees grow three times as fast on a dense matrix.
            keep = design.is_sparse or features.nnz < _DENSE_FROM * np.prod(features.shape)
            features = features.tocsc() if keep else features.toarray()
        self.is_sparse = sparse.issparse(features)
        self.trees = grow_trees(features, targets, seed) if len(self.used) else []

    def logits(self, design: DesignMatrix) -> Floats:
        """Return the logits."""
        rows = _take_columns(_with_offsets(design, self.orders), self.used)
        if not self.trees:
            return np.zeros((rows.shape[0], len(self.prior)))
        rows = rows.astype(np.float32, copy=False)
        rows = rows.toarray() if sparse.issparse(rows) and not self.is_sparse else rows
        votes = reduce(iadd, (tree.predict(rows) for tree in self.trees))
        return _log_ratio(votes[..., 0].clip(0) / len(self.trees), self.prior)


class ClassifierLearner:
    """A copy of the user's classifier."""

    def __init__(self, classifier: Any, design: DesignMatrix, targets: Floats, seed: int) -> None:
        self.orders, self.prior = _offset_orders(design), targets.mean(axis=0)
        # A classifier needs one group a row. For one-hot targets this draw is that group.
        drawn = draw_groups(targets, np.random.default_rng(seed).random(len(targets)))
        self.seen, labels = np.unique(drawn, return_inverse=True)
        self.model = seeded_clone(classifier, seed).fit(
            classifier_input(design, self.orders), labels
        )

    def logits(self, design: DesignMatrix) -> Floats:
        """Return the logits."""
        proba = class_proba(self.model, classifier_input(design, self.orders))
        return _log_ratio(proba @ np.eye(len(self.prior))[self.seen], self.prior)


def base_learners(classifier: Any) -> list[FitLearner]:
    """Return the user's classifier alone, or three penalties of a linear model and a forest."""
    if classifier is not None:
        return [partial(ClassifierLearner, classifier)]
    return [*(partial(LinearLearner, sd) for sd in _PRIOR_SDS), ForestLearner]


def classifier_input(design: DesignMatrix, orders: list[Ints]) -> Any:
    """Return what a user's classifier reads: X as it was given, or the encoded columns."""
    if design.X is not None:
        return design.X
    features = _with_offsets(design, orders)
    return features.toarray() if sparse.issparse(features) and not design.is_sparse else features


def draw_groups(proba: Floats, uniform: Floats) -> Ints:
    """Draw each row's group by its probabilities, given a number from 0 to 1 for each."""
    return (proba.cumsum(axis=1) > uniform[:, None]).argmax(axis=1)


def grow_trees(features: Matrix, targets: Floats, seed: int) -> list[Any]:
    """Return the trees of `ExtraTreesRegressor`, without its checks for every tree.

    With that class itself, an audit of 5,000 rows takes 1.6 times as long.
    """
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


def _surprises(design: DesignMatrix, likelihoods: Floats) -> Floats:
    """Return the posteriors less the priors of a linear model, around the mean of those priors.

    Trees cannot maximise a marginal likelihood, so they learn its gradient at that model.
    """
    prior = softmax(LinearLearner(_PRIOR_SDS[-1], design, likelihoods, 0).logits(design), axis=1)
    return normalised(prior * likelihoods + 1e-100) - prior + prior.mean(axis=0)


def _offset_orders(design: DesignMatrix) -> list[Ints]:
    """Return an order of each offset's columns that does not depend on the groups' names."""
    return [np.argsort(offset.mean(axis=0)) for offset in design.offsets]


def _with_offsets(design: DesignMatrix, orders: list[Ints]) -> Matrix:
    if not orders:
        return design.columns
    return side_by_side([design.columns, *map(_take_columns, design.offsets, orders, strict=False)])


def _used_columns(features: Matrix) -> Ints:
    """Return the columns that are not all zero, the only ones a model can learn from."""
    return np.flatnonzero(count_filled(features))


def _take_columns(features: Matrix, columns: Ints) -> Matrix:
    is_all = np.array_equal(columns, np.arange(features.shape[1]))
    return features if is_all else features[:, columns]


def _log_ratio(proba: Floats, prior: Floats) -> Floats:
    """Return log(proba / prior), smoothed so that it is never infinite."""
    return np.log((proba + 1e-6) / (prior + 1e-6) + 0.005)
