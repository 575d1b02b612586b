"""Take over a learner's class weights. They state its costs, which the search would else undo."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.utils import compute_class_weight

from fairlearn_partial._estimator_utils import deciders, is_search
from fairlearn_partial._parameters import check_number
from fairlearn_partial._types import Floats

_UNWEIGHTED = {"class_weight": None, "scale_pos_weight": 1, "is_unbalance": False}
_BALANCED = "balanced", "balanced_subsample", True


def read_class_weights(model: Any, classes: Any, totals: Floats) -> Floats:
    """Return the weight that a classifier gives each class, where those have these sizes."""
    for name, value in _settings(model).items():
        if isinstance(value, Mapping):
            weights = compute_class_weight(dict(value), classes=classes, y=classes).tolist()
            return np.array([check_number(weight, name, 1e-9) for weight in weights])
        if name != "scale_pos_weight":
            if value not in _BALANCED:
                raise ValueError(f"{name} is {value!r}. Pass 'balanced', or a dict.")
            return totals.mean() / np.where(totals > 0, totals, totals.mean())
        if len(classes) == 2:
            return np.array([1, check_number(value, name, 1e-9)])
    return np.ones(len(classes))


def drop_class_weights(model: Any) -> None:
    """Make a classifier weigh all classes alike."""
    if names := _settings(model):
        deciders(model)[-1].set_params(**{name: _UNWEIGHTED[name] for name in names})


def hides_costs(model: Any) -> bool:
    """Return whether a classifier sets its own cut-off, or searches for its class weights."""
    parts = deciders(model)
    for search in [] if isinstance(model, FrozenEstimator) else filter(is_search, parts):
        grids = getattr(search, "param_grid", None) or getattr(search, "param_distributions", [])
        for grid in [grids] if isinstance(grids, Mapping) else grids:
            if any(name.rpartition("__")[2] in _UNWEIGHTED for name in grid):
                return True
    return isinstance(parts[-1], FixedThresholdClassifier | TunedThresholdClassifierCV)


def _settings(model: Any) -> dict[str, Any]:
    last = deciders(model)[-1]
    given = last.get_params(deep=False) if hasattr(last, "get_params") else {}
    return {k: given[k] for k, off in _UNWEIGHTED.items() if given.get(k) not in (None, off)}
