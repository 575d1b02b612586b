"""Fit and ask the estimator behind the filter, in the way that it takes labels and groups."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from fairlearn_partial._estimator_utils import deciders, last_input, last_step, seeded_clone, unwrap
from fairlearn_partial._labels import find_positive
from fairlearn_partial._tables import take_rows
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.certainty import mitigators
from fairlearn_partial.certainty.draws import row_draws, steadiest_seed
from fairlearn_partial.certainty.mitigators import groups_argument, takes_groups
from fairlearn_partial.mitigation.classifier import FairClassifier
from fairlearn_partial.mitigation.goal import check_rates


@dataclass(frozen=True)
class Handover:
    """An estimator that is spoken to in the user's labels.

    Attributes
    ----------
    estimator : estimator
        Fitted only in what `fit` returns.
    pos_label : label or None
        The positive class, if the user named it here or in the estimator.
    labels : ndarray of shape (2,) or None
        What 0 and 1 stand for, if the estimator takes nothing else.
    needs_groups : bool
        Whether it takes groups in `predict`.
    seed : int
        Seeds the decisions that are drawn.
    """

    estimator: Any
    pos_label: Any
    labels: Any
    needs_groups: bool
    seed: int

    def fit(self, X: Any, y: Any, params: Mapping[str, Any]) -> "Handover":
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
        if not self._draws:
            return fitted
        cells = 2 * np.unique(groups, return_inverse=True)[1] + y
        X = last_input(fitted.estimator, X)
        chances = mitigators.chances(last_step(fitted.estimator)[1], X, groups)
        return replace(fitted, seed=steadiest_seed(X, chances, cells, self.seed))

    def check_size(self, n_groups: int) -> None:
        """Refuse more groups than the estimator would take, before anything is fitted."""
        if any(isinstance(part, FairClassifier) for part in deciders(self.estimator)):
            check_rates([n_groups] * len(mitigators.notion_of(self.estimator).statistics))

    def predict(self, X: Any, groups: Callable[[], Any]) -> Any:
        """Return the decisions, asking for the rows' groups only if they are needed.

        fairlearn's mitigators draw their decisions. With a fixed seed, every first row of a batch
        would get the same draw, so each row's is derived from the values that reach them.
        """
        params = {"sensitive_features": groups()} if self.needs_groups else {}
        if self._draws:
            X, final = last_input(self.estimator, X), last_step(self.estimator)[1]
            chances = mitigators.chances(final, X, params.get("sensitive_features"))
            decisions = chances > row_draws(X, self.seed)
        else:
            with config_context(enable_metadata_routing=False):
                decisions = self.estimator.predict(X, **params)
        return decisions if self.labels is None else self.labels[np.ravel(decisions).astype(int)]

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities of the labels in sorted order."""
        proba = np.asarray(self.estimator.predict_proba(X))
        return proba if self.labels is None else proba[:, np.argsort(self.labels)]

    @property
    def _draws(self) -> bool:
        return isinstance(last_step(self.estimator)[1], mitigators.DRAW_DECISIONS)


def prepare(estimator: Any, keep: str, classes: Any, pos_label: Any, seed: int) -> Handover:
    """Return an unfitted copy of the estimator that suits the variant and the labels, or refuse."""
    estimator = seeded_clone(estimator, seed)
    final, labels = last_step(estimator)[1], None
    _suit(final, keep)
    pos_label = _share_pos_label(estimator, pos_label)
    takes_0_and_1 = isinstance(final, mitigators.TAKE_0_AND_1) and len(classes) == 2
    required = takes_0_and_1 and not mitigators.is_symmetric(final)
    positive = find_positive(classes.tolist(), pos_label, required=required)
    if takes_0_and_1:
        labels = classes[::-1] if positive == 0 else classes
    return Handover(estimator, pos_label, labels, bool(groups_argument(final, "predict")), seed)


def select(rows: Ints, n_rows: int, params: Mapping[str, Any]) -> dict[str, Any]:
    """Cut each argument that has an entry for every row down to `rows`."""

    def is_aligned(value: Any) -> bool:
        length = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        return tuple(length[:1]) == (n_rows,)

    return {name: take_rows(v, rows) if is_aligned(v) else v for name, v in params.items()}


def _suit(final: Any, keep: str) -> None:
    """Make the final estimator take what the variant hands on, or refuse it."""
    name = type(final).__name__
    if getattr(final, "confidence_level", None) is not None:
        raise ValueError(
            "confidence_level would certify the gap on guessed groups, not on the true ones. Fit "
            "FairClassifier on its own, with the recorded groups, or leave confidence_level out."
        )
    if keep == "uncertain" and takes_groups(final):
        argument = groups_argument(final, "fit")
        is_constrained = hasattr(final, "constraints") and getattr(final, "fairness_weight", True)
        if is_constrained or argument is None or argument.default is argument.empty:
            raise ValueError(
                f"keep='uncertain' hands on no groups, which {name} needs. Pass a plain learner "
                "as estimator, or keep='certain'."
            )
    if isinstance(final, mitigators.REDUCTIONS) and (soft := mitigators.as_soft(final.constraints)):
        final.constraints = soft  # fairlearn's own would be saved with the rows and their groups
    elif keep == "weighted":
        raise ValueError(
            f"keep='weighted' weights a parity constraint, and {name} takes no such weights. "
            "Pass ExponentiatedGradient or GridSearch with one as estimator."
        )


def _share_pos_label(estimator: Any, pos_label: Any) -> Any:
    """Give every `pos_label` within the estimator the one that is named, and return that."""
    own = {k: v for k, v in estimator.get_params().items() if k.split("__")[-1] == "pos_label"}
    named = {pos_label, *own.values()} - {None}
    if len(named) > 1:
        raise ValueError(f"pos_label is {pos_label!r}, but estimator has {own}. Set only one.")
    pos_label = next(iter(named), None)
    estimator.set_params(**dict.fromkeys(own, pos_label))
    return pos_label
