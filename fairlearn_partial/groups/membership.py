"""The one reader that turns every way of giving groups into one representation."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from fairlearn_partial._inputs import (
    Floats,
    Ints,
    Mask,
    Seed,
    count_rows,
    make_rng,
    read_column,
    read_numbers,
    read_weights,
)
from fairlearn_partial.groups.classifiers import check_classifier, class_proba
from fairlearn_partial.groups.inference import Guessing, Inference
from fairlearn_partial.groups.outside import Outside, align, read_outside
from fairlearn_partial.groups.recorded import Recorded, read_recorded
from fairlearn_partial.groups.unseen import find_unseen, with_open_intersections


@dataclass(frozen=True)
class Membership:
    """Who belongs to which group, and how surely.

    Attributes
    ----------
    groups : list
        The names of the groups.
    proba : ndarray of shape (n_rows, n_groups)
        Rows sum to one, and known rows are one-hot.
    members : ndarray of shape (n_rows, n_members, n_groups)
        The same for each member of an ensemble; without one, `proba` is the only member.
    known : ndarray of shape (n_rows,)
        Whether each row's group was recorded, in every column.
    quality : dict or None
        The group model's held-out quality, if one was fitted on known rows.
    allowed : ndarray of shape (n_rows, n_groups)
        Whether each group fits what is recorded of each row.
    held_out : ndarray of shape (n_rows, n_groups) or None
        Probabilities that the known rows can test: each has what it would have been given, had it
        been unknown. Other rows' are `proba`, unless those are outside ones beyond such a test.
    chance : ndarray of shape (n_rows,) or None
        Each row's chance of being known. It, `held_out` and `repeats` are there for measuring.
    repeats : ndarray of shape (n_rows,) or None
        How many rows each row's person has, if oversampling has copied known rows.
    set_aside : bool
        Whether outside probabilities were left out of `held_out`; see `Inference.testable`.
    unseen : Recorded or None
        The rows, with as their groups those that the columns' types declare but no row shows.
    """

    groups: list[Hashable]
    proba: Floats
    members: Floats
    known: Mask
    quality: dict[str, float] | None
    allowed: Mask
    held_out: Floats | None = None
    chance: Floats | None = None
    repeats: Ints | None = None
    set_aside: bool = False
    unseen: Recorded | None = None

    def with_unseen(self) -> "Membership":
        """Add the unseen groups, which unknown rows may be in but are given no share of."""
        if self.unseen is None or self.held_out is None:
            return self
        more = (0, 0), (0, len(self.unseen.cells))
        proba = np.pad(self.proba, more)
        return replace(
            self,
            groups=self.groups + self.unseen.names,
            proba=proba,
            members=proba[:, None],
            allowed=np.hstack([self.allowed, self.unseen.allowed()]),
            held_out=np.pad(self.held_out, more),
        )

    @property
    def is_on_trust(self) -> bool:
        """Whether outside probabilities are used as given, with too few known rows to mend them."""
        return self.quality is None and not self.known.all()


def read_membership(
    X: Any,
    y: Any,
    *,
    sensitive_features: Any,
    group_proba: Any,
    group_model: Any,
    missing_values: Any,
    sample_weight: Any,
    random_state: Seed,
    n_jobs: int | None,
    strata: Ints | None = None,
    counted: Mask | None = None,
    ensemble: bool = False,
    measuring: bool = False,
    known_proba: Any = None,
    scores: Floats | None = None,
    guessing: Guessing = "strict",
) -> Membership:
    """Read the groups, and estimate those that are not known.

    Most arguments are those of `estimate_group_proba`. `strata` numbers the sets of rows within
    which groups will be compared, `counted` marks the rows that will be compared at all, and
    `ensemble` asks for members. `measuring` asks for what an interval needs, including each row's
    chance of being known, which `known_proba` may bring. For `scores` and `guessing`, see
    `Inference`.
    """
    n_rows = count_rows(X)
    y = None if y is None else read_column(y, n_rows, "y")
    weights = read_weights(sample_weight, n_rows)
    promised = None if known_proba is None else _read_chances(known_proba, n_rows)
    if group_model is not None:
        check_classifier(group_model, "group_model")
    outside = None if group_proba is None else read_outside(group_proba, n_rows)
    if isinstance(group_model, FrozenEstimator):
        if outside is not None:
            raise ValueError(
                "A frozen group_model and group_proba both bring probabilities. Pass one of them."
            )
        outside, group_model = _ask(group_model, X, n_rows), None
    recorded = read_groups(sensitive_features, outside, n_rows, missing_values)

    if outside is None and guessing != "strict":
        recorded = with_open_intersections(recorded, weights)

    rng = make_rng(random_state)
    inference = Inference(
        X,
        y,
        weights,
        strata,
        recorded,
        outside,
        group_model,
        rng,
        n_jobs,
        scores,
        promised,
        guessing,
    )
    testable = inference.testable() if measuring else inference
    if guessing != "strict":
        inference = testable
    proba, quality = inference.proba(counted)
    spread = inference.spread() if ensemble else None

    allowed, known = recorded.allowed(), recorded.group >= 0
    filled = _restrict(proba, allowed)
    members = filled[:, None]
    if spread is not None:
        # Each member departs from the calibrated probabilities as it did from the members' mean.
        members = proba[:, None] * (spread + 1e-15) / (spread.mean(axis=1, keepdims=True) + 1e-15)
        members = _restrict(members, allowed[:, None])
    membership = Membership(recorded.names, filled, members, known, quality, allowed)
    if not measuring:
        return membership
    if testable is not inference:
        proba, _ = testable.proba(counted)
        filled = _restrict(proba, allowed)
    proba = proba[known]  # lets go of the rest
    held_out, chance = _as_if_unknown(proba, filled, testable.chance(), recorded, allowed)
    return replace(
        membership,
        held_out=held_out,
        chance=chance,
        repeats=testable.repeats(),
        set_aside=testable.outside is not outside,
        unseen=find_unseen(recorded, sensitive_features, missing_values)
        if outside is None
        else None,
    )


def _ask(fitted: Any, X: Any, n_rows: int) -> Outside:
    """Return a fitted model's probabilities, as if the user had brought them."""
    is_ensemble = hasattr(fitted, "predict_member_proba")
    proba = fitted.predict_member_proba(X) if is_ensemble else class_proba(fitted, X)
    return replace(read_outside(proba, n_rows), columns=np.asarray(fitted.classes_).tolist())


def read_groups(
    sensitive_features: Any, outside: Outside | None, n_rows: int, missing_values: Any
) -> Recorded:
    """Settle what the groups are, and which rows are known."""
    if sensitive_features is not None:
        recorded = read_recorded(sensitive_features, n_rows, "sensitive_features", missing_values)
        if outside is None:
            return recorded
        if any(recorded.levels):
            return align(recorded, outside)
    if outside is None:
        raise ValueError(
            "No groups were given. Pass sensitive_features, with NaN where unknown, or "
            "group_proba to fit. fairlearn's mitigators receive neither while scikit-learn's "
            "metadata routing is on, so leave it off for them."
        )
    unknown, names = np.full(n_rows, -1), outside.names
    return Recorded(unknown[:, None], [names], np.arange(len(names))[:, None], unknown)


def _read_chances(known_proba: Any, n_rows: int) -> Floats:
    chances = read_numbers(known_proba, n_rows, "known_proba")
    if chances.min() <= 0 or chances.max() > 1:
        raise ValueError(
            f"known_proba ranges from {chances.min():g} to {chances.max():g}. Pass each row's "
            "chance of being known, above 0 and at most 1. Nothing can be said about rows that "
            "had no chance, so drop them."
        )
    return chances


def _as_if_unknown(
    proba: Floats, filled: Floats, chance: Floats, recorded: Recorded, allowed: Mask
) -> tuple[Floats, Floats]:
    """Return `held_out` and `chance`, with known rows' columns hidden as other rows' are.

    `proba` is for the known rows. Each stands only for incomplete rows whose recorded columns agree
    with its own. If few people of one race give their sex, those who do must stand for many.
    """
    known = recorded.group >= 0
    if known.all() or not known.any():
        return filled, chance
    group, odds, shown = recorded.group[known], 1 / chance - 1, recorded.codes >= 0
    supply = np.bincount(group, odds[known] + 1e-12, len(recorded.cells))
    guessed, need = np.zeros((len(group), len(supply))), np.zeros(len(supply))
    for pattern in pd.DataFrame(shown[~known]).drop_duplicates().to_numpy():
        alike = replace(recorded, codes=np.where(pattern, recorded.cells, -1)).allowed()
        demand = allowed[(shown == pattern).all(axis=1)].sum(axis=0) / (~known).sum() + 1e-12
        factor = demand * supply.sum() / np.where(alike @ supply > 0, alike @ supply, supply.mean())
        guessed += factor[group, None] * _restrict(proba, alike[group])
        need += factor
    held_out = filled.copy()
    held_out[known] = guessed / need[group, None]
    return held_out, chance if shown.shape[1] == 1 else 1 / (1 + odds * (filled @ need))


def _restrict(proba: Floats, allowed: Mask) -> Floats:
    """Condition probabilities on what is recorded, which wins where the two conflict."""
    proba = proba * allowed
    np.copyto(proba, allowed, where=np.einsum("...k->...", proba)[..., None] == 0)
    proba /= np.einsum("...k->...", proba)[..., None]
    return proba
