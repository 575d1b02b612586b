"""Decide what each unknown row's group can be estimated from, or refuse."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._inputs import Floats, Ints, Mask, preview
from fairlearn_partial.groups.chance import estimate_chance
from fairlearn_partial.groups.clues import MAX_CLASSES, gather_clues
from fairlearn_partial.groups.model import N_FOLDS, GroupModel
from fairlearn_partial.groups.outside import Outside
from fairlearn_partial.groups.quality import held_out_quality
from fairlearn_partial.groups.recorded import Recorded

MIN_KNOWN = N_FOLDS
_MIN_TO_RULE_OUT = 30


@dataclass(frozen=True)
class Inference:
    """Everything that bears on the groups; see `read_membership` for the fields."""

    X: Any
    y: pd.Series | None
    weights: Floats
    strata: Ints | None
    recorded: Recorded
    outside: Outside | None
    group_model: Any
    rng: np.random.Generator
    n_jobs: int | None

    def proba(self, counted: Mask | None) -> tuple[Floats, dict[str, float] | None]:
        """Return probabilities, before known rows overrule them, and their held-out quality."""
        pending = self.recorded.group < 0
        proba: Floats = np.zeros((len(pending), len(self.recorded.cells)))
        quality = None

        if self.outside is not None:
            proba, given = self.outside.mean, self.outside.given
            if (pending & given).any() and self._can_recalibrate(self.outside):
                proba, quality = self._learn(self._teachers & given, [np.log(proba + 1e-4)])
            pending &= ~given
        if not pending.any():
            return proba, quality

        if self._has_enough_known or self.outside is None or self.outside.given.sum() < 2:
            self._check_known()
            self._check_intersections()
            self._check_labels_covered(pending if counted is None else pending & counted)
            filled, own_quality = self._learn(self._teachers, self._column_hints())
            quality = quality or own_quality
        else:
            rows = np.flatnonzero(self.outside.given)
            filled = self._model.predict(rows, proba[rows], [])
        if self.outside is None:
            return filled, quality
        return np.where(self.outside.given[:, None], proba, filled), quality

    def chance(self, promised: Floats | None) -> Floats:
        """Return each row's chance of being known."""
        known = self.recorded.group >= 0
        if known.all() or not known.any():
            return known.astype(float)
        return estimate_chance(replace(self._model, classifier=None), known, promised)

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
            self.X, self.y, self.strata, self.weights, self.recorded, self.group_model
        )
        return GroupModel(clues, self.group_model, self.rng, self.n_jobs)

    @cached_property
    def _teachers(self) -> Mask:
        return (self.recorded.group >= 0) & (self.weights > 0)

    @property
    def _has_enough_known(self) -> bool:
        counts = self._count(self._teachers)
        return len(counts) > 1 and counts.min() >= MIN_KNOWN

    def _count(self, known: Mask) -> Ints:
        return np.bincount(self.recorded.group[known], minlength=len(self.recorded.cells))

    def _examples(self, known: Mask) -> tuple[Ints, Floats]:
        return np.flatnonzero(known), np.eye(len(self.recorded.cells))[self.recorded.group[known]]

    def _learn(self, known: Mask, hints: list[Floats]) -> tuple[Floats, dict[str, float]]:
        proba = self._model.predict(*self._examples(known), hints)
        return proba, held_out_quality(proba[known], self.recorded.group[known])

    def _can_recalibrate(self, outside: Outside) -> bool:
        known = self._teachers & outside.given
        # Where known rows were already set to their group, they cannot check the others.
        copied = (outside.mean[known, self.recorded.group[known]] > 1 - 1e-9).all()
        return not copied and (self._count(known) >= MIN_KNOWN).sum() >= 2

    def _column_hints(self) -> list[Floats]:
        """Model each column that is known more often than all columns together."""
        hints = []
        for codes, cell in zip(self.recorded.codes.T, self.recorded.cells.T, strict=True):
            rows = np.flatnonzero((codes >= 0) & (self.weights > 0))
            if (codes < 0).any() and len(rows) > 1.1 * self._teachers.sum():
                proba = self._model.predict(rows, np.eye(cell.max() + 1)[codes[rows]], [])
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
        recorded = self.recorded
        n_possible = math.prod(map(len, recorded.levels))
        for codes, cell, levels in zip(
            recorded.codes.T, recorded.cells.T, recorded.levels, strict=True
        ):
            for code in np.unique(codes[(recorded.group < 0) & (codes >= 0)]):
                n_known = (codes[self._teachers] == code).sum()
                if (cell == code).sum() < n_possible // len(levels) and n_known < _MIN_TO_RULE_OUT:
                    raise ValueError(
                        f"sensitive_features has too few known rows ({n_known}) of "
                        f"{levels[code]!r} to tell whether its missing intersections are empty. "
                        "Merge small groups, record more rows, or pass group_proba."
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
