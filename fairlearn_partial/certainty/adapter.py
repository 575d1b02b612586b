"""Fit and ask the estimator behind the filter, in the way that it takes labels and groups."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from fairlearn import reductions
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from fairlearn_partial._estimator_utils import deciders, last_input, last_step, seeded_clone, unwrap
from fairlearn_partial._labels import find_positive
from fairlearn_partial._statistics import NOTIONS, Notion, gap, group_means, read_notion
from fairlearn_partial._types import Floats, Mask
from fairlearn_partial.certainty.rounding import Rounding
from fairlearn_partial.constraints import named
from fairlearn_partial.constraints.parity import SoftParity
from fairlearn_partial.mitigation.classifier import FairClassifier
from fairlearn_partial.mitigation.goal import check_rates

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


@dataclass(frozen=True)
class MitigatorAdapter:
    """An estimator that is spoken to in the user's labels.

    Attributes
    ----------
    estimator : estimator
        Fitted only in what `fit` returns.
    pos_label : label or None
        The positive class, if the user named it here or in the estimator.
    labels : ndarray of shape (2,) or None
        What 0 and 1 stand for, if the estimator takes nothing else.
    rounding : callable or None
        Decides for a fitted mitigator that would draw its decisions.
    """

    estimator: Any
    pos_label: Any
    labels: Any
    rounding: Callable[[Any, Any, Any], Mask] | None = None

    @property
    def needs_groups(self) -> bool:
        """Whether the estimator takes groups in `predict`."""
        return bool(_groups_argument(self.estimator, "predict"))

    @property
    def takes_proba(self) -> bool:
        """Whether the estimator can be fitted on probabilities in place of groups."""
        fitted = deciders(self.estimator)[-1]
        reader = fitted.constraints if isinstance(fitted, _REDUCTIONS) else fitted
        return hasattr(reader, "proba_source")

    def for_proba(self, source: str | None) -> Self:
        """Return a copy that takes probabilities from that source as they are."""
        stated = {"group_model": None, "nonresponse": "random", "proba_source": source}
        estimator = clone(self.estimator)
        for name, value in stated.items():
            estimator.set_params(**dict.fromkeys(_named(estimator, name), value))
        return replace(self, estimator=estimator)

    def fit(self, X: Any, y: Any, params: Mapping[str, Any]) -> Self:
        """Return a fitted copy. Arguments without a step's prefix go to the last step."""
        (prefix, final), wants_groups = unwrap(self.estimator)[-1], takes_groups(self.estimator)
        unwanted = {
            "sensitive_features": not wants_groups,
            "clusters": not has_fit_parameter(final, "clusters"),
        }
        groups = np.asarray(params.get("sensitive_features"))
        if wants_groups and groups.ndim and (groups == groups[0]).all():
            raise ValueError(
                f"The likeliest group of every row is {groups[:1].tolist()[0]!r}, so estimator "
                "would see no gap. Record more rows, or leave the threshold at 'auto'."
            )
        params = {
            name if "__" in name else prefix + name: value
            for name, value in params.items()
            if not unwanted.get(name)
        }
        y = y if self.labels is None else 1 * (y == self.labels[1])
        # fairlearn's reductions cannot request metadata, so routing would withhold it.
        with config_context(enable_metadata_routing=False):
            fitted = replace(self, estimator=clone(self.estimator).fit(X, y, **params))
        mitigator = fitted._final
        if not isinstance(mitigator, reductions.ExponentiatedGradient | ThresholdOptimizer):
            return fitted
        X, by_group = last_input(fitted.estimator, X), groups if self.needs_groups else None
        rounding = Rounding.fit(mitigator, X, by_group, _violation(mitigator, y, groups))
        return replace(fitted, rounding=rounding)

    def check_size(self, n_groups: int) -> None:
        """Refuse more groups than the estimator would take, before anything is fitted."""
        if any(isinstance(part, FairClassifier) for part in deciders(self.estimator)):
            check_rates([n_groups] * len(notion_of(self.estimator).statistics))

    def predict(self, X: Any, ask_groups: Callable[[], Any]) -> Any:
        """Return the decisions, asking for the rows' groups only if they are needed."""
        params = {"sensitive_features": ask_groups()} if self.needs_groups else {}
        if self.rounding is None:
            with config_context(enable_metadata_routing=False):
                decisions = self.estimator.predict(X, **params)
        else:
            X = last_input(self.estimator, X)
            decisions = self.rounding(self._final, X, params.get("sensitive_features"))
        return decisions if self.labels is None else self.labels[np.ravel(decisions).astype(int)]

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities of the labels in sorted order."""
        proba = np.asarray(self.estimator.predict_proba(X))
        return proba if self.labels is None else proba[:, np.argsort(self.labels)]

    @property
    def _final(self) -> Any:
        return last_step(self.estimator)[1]


def adapt(estimator: Any, keep: str, classes: Any, pos_label: Any, seed: int) -> MitigatorAdapter:
    """Return an unfitted copy of the estimator that suits the variant and the labels, or refuse."""
    original, estimator = deciders(estimator)[-1], seeded_clone(estimator, seed)
    final, labels = last_step(estimator)[1], None
    _suit(final, keep)
    pos_label = _share_pos_label(estimator, pos_label)
    takes_0_and_1 = isinstance(final, (*_REDUCTIONS, ThresholdOptimizer)) and len(classes) == 2
    required = takes_0_and_1 and not _is_symmetric(final)
    positive = find_positive(classes.tolist(), pos_label, required=required)
    if takes_0_and_1:
        labels = classes[::-1] if positive == 0 else classes
    if isinstance(original, ThresholdOptimizer) and original.prefit:
        deciders(estimator)[-1].estimator = _frozen(original.estimator, labels)
    return MitigatorAdapter(estimator, pos_label, labels)


def _groups_argument(estimator: Any, method: str) -> inspect.Parameter | None:
    """Return the `sensitive_features` argument of the final estimator's method, if it has one."""
    function = getattr(last_step(estimator)[1], method, None)
    return function and inspect.signature(function).parameters.get("sensitive_features")


def takes_groups(estimator: Any) -> bool:
    """Return whether `fit` wants groups, for itself or for an estimator that it tunes."""
    final = last_step(estimator)[1]
    if isinstance(final, _REDUCTIONS) or _groups_argument(final, "fit"):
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


def _is_symmetric(mitigator: Any) -> bool:
    """Return whether one of fairlearn's mitigators does the same whichever class is 1."""
    if isinstance(mitigator, ThresholdOptimizer):
        return notion_of(mitigator).is_symmetric and "accuracy" in mitigator.objective
    if (soft := _as_soft(mitigator.constraints)) is None:
        return False
    sided = soft.ratio_bound, soft.costs, getattr(mitigator, "objective", None)
    return soft.notion.is_symmetric and all(setting is None for setting in sided)


def _as_soft(moment: Any) -> SoftParity | None:
    """Return one of our parity constraints, in place of fairlearn's with the same bound."""
    if isinstance(moment, SoftParity):
        return moment
    if (twin := _SOFT_TWINS.get(type(moment))) is None:
        return None
    if moment.ratio == 1:
        return twin(difference_bound=moment.eps, missing_values=[])
    return twin(ratio_bound=moment.ratio, ratio_bound_slack=moment.eps, missing_values=[])


def _violation(mitigator: Any, y: Any, groups: Any) -> Callable[[Floats], float]:
    """Return what says how far the training rows' chances are past a mitigator's constraint."""
    if isinstance(mitigator, reductions.ExponentiatedGradient):
        moment = mitigator.constraints_
        return lambda chances: (moment.gamma(lambda _: chances) - moment.bound()).max()
    shares = groups[:, None] == np.unique(groups)
    comparisons = list(notion_of(mitigator).comparisons(y, np.zeros_like(y), 2))
    return lambda chances: max(
        gap(group_means(chances, 1.0 * counted, shares)) for _, counted in comparisons
    )


def _frozen(model: Any, labels: Any) -> FrozenEstimator:
    """Return a prefitted model in a form that copies keep, if it scores the positive class."""
    check_is_fitted(model)
    if labels is not None and list(getattr(model, "classes_", [])) == list(labels[::-1]):
        raise ValueError(
            f"The prefitted model scores the class {labels.tolist()[0]!r}, but the positive class "
            f"is {labels.tolist()[1]!r}. Fit it on labels that sort the positive class last."
        )
    return model if isinstance(model, FrozenEstimator) else FrozenEstimator(model)


def _suit(final: Any, keep: str) -> None:
    """Make the final estimator take what the variant hands on, or refuse it."""
    name = type(final).__name__
    if getattr(final, "confidence_level", None) is not None:
        raise ValueError(
            "confidence_level would certify the gap on guessed groups, not on the true ones. Fit "
            "FairClassifier on its own, with the recorded groups, or leave confidence_level out."
        )
    if keep == "uncertain" and takes_groups(final):
        argument = _groups_argument(final, "fit")
        is_constrained = hasattr(final, "constraints") and getattr(final, "fairness_weight", True)
        if is_constrained or argument is None or argument.default is argument.empty:
            raise ValueError(
                f"keep='uncertain' hands on no groups, which {name} needs. Pass a plain learner "
                "as estimator, or keep='certain'."
            )
    if isinstance(final, _REDUCTIONS) and (soft := _as_soft(final.constraints)):
        final.constraints = soft  # fairlearn's own would be saved with the rows and their groups
    elif keep == "weighted":
        raise ValueError(
            f"keep='weighted' weights a parity constraint, and {name} takes no such weights. "
            "Pass ExponentiatedGradient or GridSearch with one as estimator."
        )


def _share_pos_label(estimator: Any, pos_label: Any) -> Any:
    """Give every `pos_label` within the estimator the one that is named, and return that."""
    own = _named(estimator, "pos_label")
    named = {pos_label, *own.values()} - {None}
    if len(named) > 1:
        raise ValueError(f"pos_label is {pos_label!r}, but estimator has {own}. Set only one.")
    pos_label = next(iter(named), None)
    estimator.set_params(**dict.fromkeys(own, pos_label))
    return pos_label


def _named(estimator: Any, name: str) -> dict[str, Any]:
    """Return each parameter of that name, at any depth."""
    return {k: v for k, v in estimator.get_params().items() if k.split("__")[-1] == name}
