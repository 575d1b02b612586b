"""What must be known of other estimators: whether they take groups, and what they do with them."""

import inspect
from typing import Any

import numpy as np
from fairlearn import reductions
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.utils._common import _get_soft_predictions

from fairlearn_partial._estimator_utils import last_step
from fairlearn_partial._statistics import NOTIONS, Notion, read_notion
from fairlearn_partial._types import Floats
from fairlearn_partial.constraints import named
from fairlearn_partial.constraints.parity import SoftParity

REDUCTIONS = reductions.ExponentiatedGradient, reductions.GridSearch
TAKE_0_AND_1 = *REDUCTIONS, ThresholdOptimizer
DRAW_DECISIONS = reductions.ExponentiatedGradient, ThresholdOptimizer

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


def groups_argument(estimator: Any, method: str) -> inspect.Parameter | None:
    """Return the `sensitive_features` argument of the final estimator's method, if it has one."""
    function = getattr(last_step(estimator)[1], method, None)
    return function and inspect.signature(function).parameters.get("sensitive_features")


def takes_groups(estimator: Any) -> bool:
    """Return whether `fit` wants groups, for itself or for an estimator that it tunes."""
    final = last_step(estimator)[1]
    if isinstance(final, REDUCTIONS) or groups_argument(final, "fit"):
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
    if (soft := as_soft(constraints)) is None:
        raise ValueError(
            f"threshold='auto' cannot tell which gap {constraints!r} is meant to close. Name a "
            "notion in the filter's constraints parameter, or pass a number as threshold."
        )
    return soft.notion


def is_symmetric(mitigator: Any) -> bool:
    """Return whether one of fairlearn's mitigators does the same whichever class is 1."""
    if isinstance(mitigator, ThresholdOptimizer):
        return notion_of(mitigator).is_symmetric and "accuracy" in mitigator.objective
    if (soft := as_soft(mitigator.constraints)) is None:
        return False
    sided = soft.ratio_bound, soft.costs, getattr(mitigator, "objective", None)
    return soft.notion.is_symmetric and all(setting is None for setting in sided)


def chances(mitigator: Any, X: Any, groups: Any) -> Floats:
    """Return the chance that a fitted mitigator draws a 1.

    fairlearn's own methods for this fail on sparse X, and on float32 scores.
    """
    if isinstance(mitigator, reductions.ExponentiatedGradient):
        weights = mitigator.weights_.items()
        return np.asarray(sum(w * mitigator.predictors_[i].predict(X) for i, w in weights if w))
    scores = np.asarray(_get_soft_predictions(mitigator.estimator_, X, mitigator.predict_method))
    found = np.zeros(len(scores))
    for group, rule in mitigator.interpolated_thresholder_.interpolation_dict.items():
        own, ignored = scores[groups == group], rule.get("p_ignore", 0)
        mixed = rule.p0 * rule.operation0(own) + rule.p1 * rule.operation1(own)
        found[groups == group] = (1 - ignored) * mixed + ignored * rule.get(
            "prediction_constant", 0
        )
    return found


def as_soft(moment: Any) -> SoftParity | None:
    """Return one of our parity constraints, in place of fairlearn's with the same bound."""
    if isinstance(moment, SoftParity):
        return moment
    if (twin := _SOFT_TWINS.get(type(moment))) is None:
        return None
    if moment.ratio == 1:
        return twin(difference_bound=moment.eps, missing_values=[])
    return twin(ratio_bound=moment.ratio, ratio_bound_slack=moment.eps, missing_values=[])
