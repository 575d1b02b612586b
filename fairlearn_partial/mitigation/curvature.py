"""Find what a linear regression misses of the groups, with extremely randomised trees."""

from collections.abc import Callable

import numpy as np
from sklearn.tree import ExtraTreeRegressor

from fairlearn_partial._matrices import batches
from fairlearn_partial._parameters import draw_seed
from fairlearn_partial._split import make_folds
from fairlearn_partial._types import Floats, Ints

_MAX_TREES, _TREE_ROWS, _LEAF_ROWS, _TRIED_COLUMNS = 8, 8_000, 15, 40


def predict_residuals(
    features_of: Callable[[Ints], Floats],
    residuals: Floats,
    weights: Floats,
    units: Ints,
    rng: np.random.Generator,
) -> Floats:
    """Return out-of-fold predictions of some residuals, of shape (n_rows, n_targets).

    The trees of each half of the units predict the other half. The predictions are then scaled by
    the residuals' regression on them, so they vanish where the trees have found nothing.
    """
    residuals = residuals - np.average(residuals, axis=0, weights=weights)
    scale, half = residuals.std(axis=0) + 1e-12, make_folds(0 * units, units, 2, rng)
    n_trees, found = min(3 + len(units) // 5_000, _MAX_TREES), np.zeros(residuals.shape)
    is_drawn = rng.random(len(units)) < 2 * _TREE_ROWS * weights / weights.sum()
    for side in 0, 1:
        train, test = np.flatnonzero(is_drawn & (half != side)), np.flatnonzero(half == side)
        if not len(train):
            continue
        features, targets = features_of(train), residuals[train] / scale
        shape = {
            "min_samples_leaf": _LEAF_ROWS,
            "max_features": min(features.shape[1], _TRIED_COLUMNS),
        }
        trees = [ExtraTreeRegressor(**shape, random_state=draw_seed(rng)) for _ in range(n_trees)]
        for tree in trees:
            tree.fit(features, targets)
        for batch in batches(len(test)):
            features = features_of(test[batch])
            votes = np.mean([tree.predict(features, check_input=False) for tree in trees], axis=0)
            found[test[batch]] = votes.reshape(len(features), -1) * scale
    slopes = weights @ (found * residuals) / (weights @ found**2 + 1e-100)
    return found * slopes.clip(0, 2)
