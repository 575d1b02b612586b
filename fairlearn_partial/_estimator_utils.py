"""Check, copy, ask and look inside scikit-learn estimators."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from fairlearn_partial._types import Floats, Matrix


def check_classifier(model: Any, name: str) -> None:
    """Refuse what is not a scikit-learn classifier."""
    if (
        hasattr(model, "predict")
        and not hasattr(model, "score")
        and not isinstance(model, BaseEstimator)
    ):
        raise ValueError(
            f"{name} is a {type(model).__name__}, which is no scikit-learn classifier. For a "
            "native booster, pass its wrapper: lightgbm.LGBMClassifier, xgboost.XGBClassifier or "
            "catboost.CatBoostClassifier."
        )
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
    copy = _unfitted(model)
    return copy.set_params(**seeds) if seeds else copy


def _unfitted(model: Any) -> Any:
    """Return `clone`'s result, also for CatBoost, whose copied lists `clone` takes for a change."""
    if type(model) in (list, tuple):
        return type(model)(map(_unfitted, model))
    try:
        return clone(model, safe=False)
    except RuntimeError:
        return type(model)(**{k: _unfitted(v) for k, v in model.get_params(deep=False).items()})


def unwrap(model: Any) -> list[tuple[str, Any]]:
    """Return an estimator and, in turn, each inside it that makes its decisions for it.

    Those are the last step of a Pipeline, and the model in a `FrozenEstimator` or a search. Each
    comes with the prefix by which a parameter of the outer `fit` reaches it.
    """
    if isinstance(model, Pipeline):
        name, inner = model.steps[-1]
        return [("", model), *((f"{name}__{prefix}", part) for prefix, part in unwrap(inner))]
    if isinstance(model, FrozenEstimator) or is_search(model):
        fitted = vars(model).get("best_estimator_", model.estimator)
        return [("", model), *unwrap(fitted)]
    return [("", model)]


def deciders(model: Any) -> list[Any]:
    """Return the estimators of `unwrap`, from the outermost to the innermost."""
    return [part for _, part in unwrap(model)]


def is_search(model: Any) -> bool:
    """Return whether a model tunes the parameters of another."""
    names = getattr(model, "__dict__", {}).keys()
    return {"estimator", "cv", "refit"} <= names and "thresholds" not in names


def last_step(model: Any) -> tuple[str, Any]:
    """Return the final estimator of nested Pipelines, after the prefix of its fit parameters."""
    return next((prefix, part) for prefix, part in unwrap(model) if not isinstance(part, Pipeline))


def last_input(model: Any, X: Any) -> Any:
    """Return X as it reaches `last_step` of a fitted model."""
    pipelines = takewhile(lambda part: isinstance(part, Pipeline), deciders(model))
    return transform(_transformers(pipelines), X)


def split_steps(model: Any) -> tuple[list[Any], Any]:
    """Return all that transforms X on its way to the innermost of `deciders`, and that one."""
    *outer, last = deciders(model)
    return _transformers(part for part in outer if isinstance(part, Pipeline)), last


def _transformers(pipelines: Iterable[Pipeline]) -> list[Any]:
    return [step for part in pipelines for _, step in part.steps[:-1] if hasattr(step, "transform")]


def transform(steps: list[Any], X: Any) -> Any:
    """Pass X through fitted transformers."""
    for step in steps:
        X = step.transform(X)
    return X


def is_linear(model: Any) -> bool:
    """Return whether a fitted model ends in one that holds `coef_` and `intercept_`."""
    return {"coef_", "intercept_"} <= vars(deciders(model)[-1]).keys()


def class_proba(model: Any, X: Any) -> Floats:
    """Return a fitted classifier's probabilities, or the nearest thing that it offers."""
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(X))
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
