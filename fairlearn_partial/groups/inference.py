"""Decide what each unknown row's group can be estimated from, or refuse."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from fairlearn_partial._inputs import Floats, Ints, Mask, preview
from fairlearn_partial.groups.chance import estimate_chance
from fairlearn_partial.groups.clues import MAX_CLASSES, as_clues, gather_clues
from fairlearn_partial.groups.copies import count_repeats, number_people
from fairlearn_partial.groups.matrices import one_hot, side_by_side
from fairlearn_partial.groups.model import N_FOLDS, GroupModel
from fairlearn_partial.groups.outside import Outside
from fairlearn_partial.groups.quality import held_out_quality
from fairlearn_partial.groups.recorded import Recorded
from fairlearn_partial.groups.unseen import open_levels

Guessing: TypeAlias = Literal["strict", "lenient", "shares"]

MIN_KNOWN = N_FOLDS
_MAX_ROWS_TO_MEASURE = 20_000
_GAIN_BEYOND_LUCK = 2  # in the log likelihood of all known rows


@dataclass(frozen=True)
class Inference:
    """Everything that bears on the groups; see `read_membership` for most of the fields.

    Attributes
    ----------
    scores : ndarray of shape (n_rows, n_scores) or None
        Numbers that will be averaged by group, on which the group model is conditioned too.
    promised : ndarray of shape (n_rows,) or None
        Each row's chance of being known, by the user's word.
    guessing : {"strict", "lenient", "shares"}
        "strict" refuses groups and labels with too few known rows; the others leave it to the
        caller to report them. "shares" fits no model, and gives every row the groups' shares among
        the known rows of its stratum. "lenient" takes those too unless the model does better.
    """

    X: Any
    y: pd.Series | None
    weights: Floats
    strata: Ints | None
    recorded: Recorded
    outside: Outside | None
    group_model: Any
    rng: np.random.Generator
    n_jobs: int | None
    scores: Floats | None = None
    promised: Floats | None = None
    guessing: Guessing = "strict"

    def proba(self, counted: Mask | None) -> tuple[Floats, dict[str, float] | None]:
        """Return probabilities, before known rows overrule them, and their held-out quality."""
        pending = self.recorded.group < 0
        proba: Floats = np.broadcast_to(0.0, (len(pending), len(self.recorded.cells)))
        quality = None

        if self.outside is not None:
            proba, given = self.outside.mean, self.outside.given
            if (pending & given).any() and self._can_recalibrate(self.outside):
                proba, quality = self._learn(self._teachers & given, [np.log(proba + 1e-4)])
            pending &= ~given
        if not pending.any():
            return proba, quality

        if self._has_enough_known or self.outside is None or self.outside.given.sum() < 2:
            filled, own_quality = self._from_known(
                pending if counted is None else pending & counted
            )
            quality = quality or own_quality
        else:
            rows = np.flatnonzero(self.outside.given)
            filled = self._model.predict(rows, proba[rows], [])
        if self.outside is None:
            return filled, quality
        return np.where(self.outside.given[:, None], proba, filled), quality

    def testable(self) -> "Inference":
        """Return an inference whose errors on the known rows speak for the other rows.

        Outside probabilities are set aside if too few known rows have any, or if they were
        learnt from those rows.
        """
        outside, pending = self.outside, self.recorded.group < 0
        if outside is None or not self._teachers.any() or not pending.any():
            return self
        if (pending & outside.given).any() and self._can_recalibrate(outside):
            return self
        return replace(self, outside=None, guessing="lenient")

    def chance(self) -> Floats:
        """Return each row's chance of being known."""
        known = self.recorded.group >= 0
        if known.all() or not known.any():
            return known.astype(float)
        if self.guessing == "shares" and self.promised is None:
            return np.full(len(known), known.mean())
        clues = replace(self._model.clues, X=None)
        if self.outside is not None:
            proba = self.outside.mean
            extra = as_clues(np.column_stack([proba, proba.max(axis=1)]))
            features = side_by_side([extra.astype(clues.features.dtype), clues.features])
            clues = replace(clues, features=features)
        model = replace(self._model, clues=clues, classifier=None)
        return estimate_chance(model, known, self.promised)

    def repeats(self) -> Ints | None:
        """Return how many rows each row's person has, if some known rows are copies."""
        known = self.recorded.group >= 0
        if known.all() or not known.any() or self.guessing == "shares":
            return None
        repeats = count_repeats(self._model.people)
        return repeats if repeats.max() > 1 else None

    def spread(self) -> Floats | None:
        """Return an ensemble's probabilities: the user's, or one fitted on the known rows."""
        if self.outside is not None and self.outside.members.shape[1] > 1:
            return self.outside.members
        if not self._has_enough_known or (self.recorded.group >= 0).all():
            return None
        return self._model.spread(*self._examples(self._teachers))

    @cached_property
    def _model(self) -> GroupModel:
        clues = gather_clues(
            self.X, self.y, self.strata, self.scores, self.weights, self.recorded, self.group_model
        )
        people = number_people(clues.features, self.y, self.recorded.group, self.promised)
        return GroupModel(clues, people, self.group_model, self.rng, self.n_jobs)

    @cached_property
    def _teachers(self) -> Mask:
        return (self.recorded.group >= 0) & (self.weights > 0)

    @property
    def _strata(self) -> Ints:
        return np.zeros(len(self.weights), int) if self.strata is None else self.strata

    @property
    def _has_enough_known(self) -> bool:
        counts = self._count(self._teachers)
        return len(counts) > 1 and counts.min() >= MIN_KNOWN

    def _count(self, known: Mask) -> Ints:
        return np.bincount(self.recorded.group[known], minlength=len(self.recorded.cells))

    def _examples(self, known: Mask) -> tuple[Ints, Floats]:
        return np.flatnonzero(known), np.eye(len(self.recorded.cells))[self.recorded.group[known]]

    def _from_known(self, needed: Mask) -> tuple[Floats, dict[str, float] | None]:
        counts, strict = self._count(self._teachers), self.guessing == "strict"
        if strict or len(counts) < 2 or not counts.any():
            self._check_known()
        if strict:
            self._check_intersections()
            self._check_labels_covered(needed)
        if self.guessing != "shares" and (counts >= MIN_KNOWN).sum() >= 2:
            return self._learn(self._teachers, self._column_hints())
        return self._shares(self._teachers)[0][self._strata], None

    def _shares(self, known: Mask) -> tuple[Floats, float]:
        """Return the groups' shares in each stratum, and their leave-one-out log loss."""
        strata, (rows, targets) = self._strata, self._examples(known)
        weights = self.weights[known] / self.weights[known].mean()
        counts = one_hot(strata[rows], strata.max() + 1).T @ (weights[:, None] * targets)
        overall = counts.sum(axis=0) + 0.5
        counts += overall / overall.sum()  # one more row, which may be of any group
        totals = counts.sum(axis=1)
        own = counts[strata[rows], self.recorded.group[rows]]
        log_loss = -np.log((own - weights) / (totals[strata[rows]] - weights)).mean()
        return counts / totals[:, None], log_loss

    def _learn(self, known: Mask, hints: list[Floats]) -> tuple[Floats, dict[str, float] | None]:
        proba = self._predict(known, self.recorded.group, len(self.recorded.cells), hints)
        quality = held_out_quality(proba[known], self.recorded.group[known])
        if self.guessing != "strict":
            shares, log_loss = self._shares(known)
            if log_loss < quality["log_loss"] + _GAIN_BEYOND_LUCK / known.sum():
                return shares[self._strata], None
        return proba, quality

    def _predict(self, known: Mask, codes: Ints, n_codes: int, hints: list[Floats]) -> Floats:
        """Return held-out probabilities of the codes.

        An audit corrects the model with every known row, so a sample of each large group will do
        to fit it on.
        """
        rows = np.flatnonzero(known)
        if self.guessing == "strict" or len(rows) <= _MAX_ROWS_TO_MEASURE:
            return self._model.predict(rows, np.eye(n_codes)[codes[rows]], hints)
        counts = np.bincount(codes[rows], minlength=n_codes)
        kept = np.minimum(_MAX_ROWS_TO_MEASURE / n_codes / np.maximum(counts, 1), 1)
        rows = rows[self.rng.random(len(rows)) < kept[codes[rows]]]
        shifted = [hint + np.log(kept) for hint in hints]
        proba = self._model.predict(rows, np.eye(n_codes)[codes[rows]], shifted)
        proba /= kept
        proba /= proba.sum(axis=1, keepdims=True)
        return proba

    def _can_recalibrate(self, outside: Outside) -> bool:
        known = self._teachers & outside.given
        has_enough = (self._count(known) >= MIN_KNOWN).sum() >= 2
        return has_enough and not outside.remembers(known, self.recorded.group)

    def _column_hints(self) -> list[Floats]:
        """Model each column that is known more often than all columns together."""
        hints = []
        for codes, cell in zip(self.recorded.codes.T, self.recorded.cells.T, strict=True):
            shown = (codes >= 0) & (self.weights > 0)
            if (codes < 0).any() and shown.sum() > 1.1 * self._teachers.sum():
                proba = self._predict(shown, codes, cell.max() + 1, [])
                hints.append(np.log(proba[:, cell] + 1e-4))
        return hints

    def _check_known(self) -> None:
        recorded, counts = self.recorded, self._count(self._teachers)
        remedy = f"Record at least {MIN_KNOWN} rows of each group, or pass group_proba."
        if (self.weights[recorded.group >= 0] == 0).any():
            remedy += " Rows whose sample_weight is zero do not count."
        if not counts.any():
            where = "no known row" if len(recorded.levels) == 1 else "no row known in every column"
            also = "" if self.outside is None else ", and group_proba is as good as empty"
            raise ValueError(f"sensitive_features has {where}{also}. {remedy}")
        if len(counts) == 1:
            raise ValueError(
                f"sensitive_features has known rows for one group only, {recorded.names[0]!r}. "
                + remedy
            )
        scarce = {
            name: n
            for name, n in zip(recorded.names, counts.tolist(), strict=True)
            if n < MIN_KNOWN
        }
        for levels, cell in zip(recorded.levels, recorded.cells.T, strict=True):
            scarce |= {level: 0 for code, level in enumerate(levels) if code not in cell}
        if scarce:
            listed = preview([{name: n} for name, n in scarce.items()]).replace("}, {", ", ")
            raise ValueError(
                f"sensitive_features has too few known rows to estimate some groups: {listed}. "
                f"Merge small groups. {remedy}"
            )

    def _check_intersections(self) -> None:
        """Refuse to rule out an intersection for partly known rows on the word of a few others."""
        for column, code, n_known in open_levels(self.recorded, self._teachers):
            raise ValueError(
                f"sensitive_features has too few known rows ({n_known}) of "
                f"{self.recorded.levels[column][code]!r} to tell whether its missing intersections "
                "are empty. Merge small groups, record more rows, or pass group_proba."
            )

    def _check_labels_covered(self, needed: Mask) -> None:
        """Refuse to guess for a label that plainly never has its group recorded."""
        if self.y is None or self.y.nunique() > MAX_CLASSES:
            return
        codes, labels = pd.factorize(self.y)
        known = np.bincount(codes, weights=self._teachers)
        expected = np.bincount(codes, weights=needed & (self.weights > 0)) * self._teachers.mean()
        if (unseen := (known == 0) & (expected >= 8)).any():
            raise ValueError(
                f"sensitive_features has no known row where y is {preview(labels[unseen].tolist())}"
                ", so the groups of those rows cannot be estimated. Record some of them, or pass "
                "group_proba."
            )
