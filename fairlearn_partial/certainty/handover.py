"""Fit and ask the estimator behind the filter, in the way that it takes groups."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from fairlearn import reductions
from scipy import sparse
from sklearn import config_context

from fairlearn_partial._inputs import Floats, Ints, as_frame
from fairlearn_partial.constraints import named
from fairlearn_partial.constraints.parity import SoftParity
from fairlearn_partial.groups.classifiers import seeded_clone, take_rows
from fairlearn_partial.notions import NOTIONS, Notion, read_notion

_REDUCTIONS = reductions.ExponentiatedGradient, reductions.GridSearch
_SOFT_TWINS = {
    reductions.DemographicParity: named.SoftDemographicParity,
    reductions.EqualizedOdds: named.SoftEqualizedOdds,
    reductions.TruePositiveRateParity: named.SoftTruePositiveRateParity,
    reductions.FalsePositiveRateParity: named.SoftFalsePositiveRateParity,
    reductions.ErrorRateParity: named.SoftErrorRateParity,
}
_THRESHOLD_OPTIMIZER_NAMES = {
    "selection_rate_parity": "demographic_parity",
    "false_negative_rate_parity": "true_positive_rate_parity",
    "true_negative_rate_parity": "false_positive_rate_parity",
}


def last_step(estimator: Any) -> tuple[str, Any]:
    """Return the prefix of the final estimator's fit parameters, and that estimator."""
    prefix = ""
    while hasattr(estimator, "steps"):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def takes(estimator: Any, method: str, name: str) -> bool:
    """Return whether a method of the final estimator names an argument."""
    return name in inspect.signature(getattr(last_step(estimator)[1], method)).parameters


def takes_groups(estimator: Any) -> bool:
    """Return whether `fit` wants groups, for itself or for an estimator that it tunes."""
    final = last_step(estimator)[1]
    if isinstance(final, _REDUCTIONS) or takes(final, "fit", "sensitive_features"):
        return True
    inner = getattr(final, "estimator", None)
    return inner is not None and takes_groups(inner)


def notion_of(estimator: Any) -> Notion:
    """Return the notion that an estimator enforces; demographic parity if it has none."""
    final = last_step(estimator)[1]
    constraints = getattr(final, "constraints", None)
    if constraints is None:
        inner = getattr(final, "estimator", None)
        return NOTIONS["demographic_parity"] if inner is None else notion_of(inner)
    if isinstance(constraints, str):
        return read_notion(_THRESHOLD_OPTIMIZER_NAMES.get(constraints, constraints))
    if (soft := _as_soft(constraints)) is None:
        raise ValueError(
            f"threshold='auto' cannot tell which gap {constraints!r} is meant to close. Name a "
            "notion in the filter's constraints parameter, or pass a number as threshold."
        )
    return soft.notion


def prepare(estimator: Any, keep: str, seed: int) -> Any:
    """Return an unfitted copy of the estimator that suits the variant, or refuse."""
    estimator = seeded_clone(estimator, seed)
    final = last_step(estimator)[1]
    if getattr(final, "confidence_level", None) is not None:
        raise ValueError(
            "confidence_level would certify the gap on guessed groups, not on the true ones. Fit "
            "FairClassifier on its own, with the recorded groups, or leave confidence_level out."
        )
    if keep == "uncertain" and takes_groups(final):
        sensitive = inspect.signature(final.fit).parameters.get("sensitive_features")
        if sensitive is None or sensitive.default is sensitive.empty:
            raise ValueError(
                f"keep='uncertain' hands on no groups, which {type(final).__name__} needs. Pass a "
                "plain learner as estimator, or keep='certain'."
            )
    if keep == "weighted":
        soft = _as_soft(final.constraints) if isinstance(final, _REDUCTIONS) else None
        if soft is None:
            raise ValueError(
                f"keep='weighted' weights a parity constraint, and {type(final).__name__} takes "
                "no such weights. Pass ExponentiatedGradient or GridSearch with one as estimator."
            )
        final.constraints = soft
    return estimator


def select(rows: Ints, n_rows: int, params: Mapping[str, Any]) -> dict[str, Any]:
    """Cut each argument that has an entry for every row down to `rows`."""

    def is_aligned(value: Any) -> bool:
        length = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        return tuple(length[:1]) == (n_rows,)

    return {name: take_rows(v, rows) if is_aligned(v) else v for name, v in params.items()}


def fit(estimator: Any, X: Any, y: Any, params: Mapping[str, Any]) -> Any:
    """Fit the estimator. Arguments without a step's prefix go to the last step."""
    (prefix, final), wants_groups = last_step(estimator), takes_groups(estimator)
    while hasattr(final, "cv") and getattr(final, "estimator", None) is not None:
        inner, final = last_step(final.estimator)  # a search passes its arguments on
        prefix += inner
    params = {
        name if "__" in name else prefix + name: value
        for name, value in params.items()
        if name != "sensitive_features" or wants_groups
    }
    # fairlearn's reductions cannot request metadata, so routing would withhold it.
    with config_context(enable_metadata_routing=False):
        return estimator.fit(X, y, **params)


def ask(estimator: Any, method: str, X: Any, groups: Callable[[], Any], seed: int) -> Any:
    """Call a method of the fitted estimator, with the groups if it takes them.

    fairlearn's mitigators draw their decisions. With a fixed seed, every first row of a batch would
    get the same draw, so each row's is derived from its values instead.
    """
    wants_groups = takes(estimator, method, "sensitive_features")
    params = {"sensitive_features": groups()} if wants_groups else {}
    with config_context(enable_metadata_routing=False):
        if not (method == "predict" and hasattr(last_step(estimator)[1], "_pmf_predict")):
            return getattr(estimator, method)(X, **params)
        draws = _row_draws(X, seed)
        while hasattr(estimator, "steps"):
            X, estimator = estimator[:-1].transform(X) if len(estimator) > 1 else X, estimator[-1]
        return 1 * (estimator._pmf_predict(X, **params)[:, 1] > draws)


def _row_draws(X: Any, seed: int) -> Floats:
    """Return a number from 0 to 1 for each row, which looks random but depends on it alone."""
    if sparse.issparse(X):
        X = sparse.csr_array(X) @ np.random.default_rng(seed).random(X.shape[1])
    frame = as_frame(X, "X")
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(["number", "bool"]), np.float32))
    hashes = pd.util.hash_pandas_object(frame, index=False).to_numpy()
    return pd.util.hash_array(hashes + np.uint64(seed)) / 2.0**64


def _as_soft(moment: Any) -> SoftParity | None:
    """Return one of our parity constraints, in place of fairlearn's with the same bound."""
    if isinstance(moment, SoftParity):
        return moment
    if (twin := _SOFT_TWINS.get(type(moment))) is None:
        return None
    if moment.ratio == 1:
        return twin(difference_bound=moment.eps)
    return twin(ratio_bound=moment.ratio, ratio_bound_slack=moment.eps)
