"""Run any scikit-learn classifier as a model of the groups."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from fairlearn_partial._inputs import Floats, Ints
from fairlearn_partial.groups.matrices import Matrix


def check_classifier(model: Any, name: str) -> None:
    """Refuse what is not a scikit-learn classifier."""
    tags = None if isinstance(model, type) else getattr(model, "__sklearn_tags__", None)
    if tags is None or tags().estimator_type != "classifier":
        raise ValueError(
            f"{name} is {model!r}. Pass a scikit-learn classifier, such as LogisticRegression()."
        )


def seeded_clone(model: Any, seed: int, *, replace: bool = False) -> Any:
    """Return an unfitted copy whose unset seeds, or with `replace` all seeds, are `seed`."""
    seeds = {
        name: seed
        for name, value in model.get_params().items()
        if name.rpartition("__")[2] == "random_state" and (replace or value is None)
    }
    return clone(model).set_params(**seeds)


def take_rows(X: Any, rows: Ints | slice) -> Any:
    """Return rows of any X, by position."""
    return X.tocsr()[rows] if sparse.issparse(X) else _safe_indexing(X, rows)


def class_proba(model: Any, X: Any) -> Floats:
    """Return a fitted classifier's probabilities, or the nearest thing that it offers."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    if hasattr(model, "decision_function"):
        margin = model.decision_function(X)
        return softmax(np.c_[np.zeros(len(margin)), margin] if margin.ndim == 1 else margin, axis=1)
    return 1.0 * (model.predict(X)[:, None] == model.classes_)


def prepares_own_input(model: Any) -> bool:
    """Return whether a model expects X as the user gave it, not encoded with the context.

    That is a Pipeline, a model that holds one, or a model of counts.
    """
    parts = [model, *model.get_params().values()]
    return any(isinstance(p, Pipeline) for p in parts) or get_tags(model).input_tags.positive_only


def for_model(features: Matrix, X: Any) -> Matrix:
    """Return encoded features as a user's classifier gets them: sparse only if X is."""
    return features.toarray() if sparse.issparse(features) and not sparse.issparse(X) else features
