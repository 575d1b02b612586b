"""Stacking: a softmax regression weighs and calibrates the base learners' out-of-fold logits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from fairlearn_partial._clusters import effective_weights
from fairlearn_partial._matrices import batches
from fairlearn_partial._parallel import run_all
from fairlearn_partial._parameters import draw_seed
from fairlearn_partial._rows import sort_keys
from fairlearn_partial._split import make_folds
from fairlearn_partial._types import Floats, Ints, Mask
from fairlearn_partial.groups.design import DesignMatrix
from fairlearn_partial.groups.jackknife import Jackknife
from fairlearn_partial.groups.learners import BaseLearner, base_learners
from fairlearn_partial.groups.softmax import Softmax, fit_softmax
from fairlearn_partial.groups.table import GroupTable

N_FOLDS = 5
_MAX_ROWS_PER_GROUP = 10_000


@dataclass(frozen=True)
class Stack:
    """Fitted base learners, and the stacker on top of them."""

    learners: list[BaseLearner]
    stacker: Softmax

    def predict_proba(self, design: DesignMatrix) -> Floats:
        """Return the probabilities, of shape (n_rows, n_groups)."""
        n_rows, n_groups = design.features.shape[0], len(self.stacker.intercept)
        return self.fill(np.empty((n_rows, n_groups)), design, np.arange(n_rows))

    def fill(self, proba: Floats, design: DesignMatrix, rows: Ints) -> Floats:
        """Write the probabilities of some rows into `proba`, a batch at a time."""
        for batch in batches(len(rows)):
            part = design.take(rows[batch])
            logits = self.stacker.logits(part.context, _base_logits(self.learners, part))
            proba[rows[batch]] = softmax(logits, axis=1)
        return proba


@dataclass(frozen=True)
class CrossFit:
    """How stacks are fitted.

    Attributes
    ----------
    classifier : classifier or None
        Takes the place of the default learners.
    n_folds : int
        The number of folds.
    rng : Generator
        Draws the folds and seeds the learners.
    n_jobs : int or None
        The number of learners fitted at a time.
    max_rows : float
        Past this many rows, `fit_codes` takes a sample of each large group.
    jackknife : Jackknife or None
        Is given each fold's probabilities.
    """

    classifier: Any
    n_folds: int
    rng: np.random.Generator
    n_jobs: int | None
    max_rows: float = np.inf
    jackknife: Jackknife | None = None

    def serving(self, rows: Mask | None) -> CrossFit:
        """Return the settings for a stack whose probabilities only some rows get, or none."""
        if rows is None or self.jackknife is None:
            return replace(self, jackknife=None)
        return replace(self, jackknife=self.jackknife.among(rows))

    def fit_codes(
        self, table: GroupTable, design: DesignMatrix, known: Mask, codes: Ints, n_codes: int
    ) -> tuple[Stack, Floats]:
        """Return what `fit` does, where the targets are the codes of the `known` rows."""
        rows = np.flatnonzero(known)
        if len(rows) <= self.max_rows:
            return self.fit(table, design, rows, np.eye(n_codes)[codes[rows]])
        counts = np.bincount(codes[rows], minlength=n_codes)
        kept = np.minimum(self.max_rows / n_codes / np.maximum(counts, 1), 1)
        rows = rows[self.rng.random(len(rows)) < kept[codes[rows]]]
        design = replace(design, offsets=[offset + np.log(kept) for offset in design.offsets])
        stack, proba = self.fit(table, design, rows, np.eye(n_codes)[codes[rows]])
        proba /= kept  # Bayes' rule undoes the sampling.
        proba /= proba.sum(axis=1, keepdims=True)
        return stack, proba

    def fit(
        self, table: GroupTable, design: DesignMatrix, rows: Ints, targets: Floats
    ) -> tuple[Stack, Floats]:
        """Return the stack for `targets` in `rows`, and out-of-fold probabilities for every row.

        Rows outside the folds get the stack that was fitted on all folds, not the mean of the
        folds' stacks. That mean is less noisy than what the stacker was calibrated on, so it would
        come out underconfident.
        """
        order = canonical_order(design.take(rows), targets, table.data.weights[rows], self.rng)
        rows, targets = rows[order], targets[order]
        group, units = targets.argmax(axis=1), table.units
        fold = make_folds(group, units[rows], self.n_folds, self.rng)
        if not fold.any():
            raise ValueError("The group model has one person to learn from. Pass more groups.")
        tests = [fold == number for number in range(fold.max() + 1)]

        # Past this many rows the default learners gain little. The stacker sees all rows, and its
        # intercept undoes the change in the groups' shares.
        rank = pd.Series(group).groupby(group).cumcount().to_numpy()
        used = (rank < _MAX_ROWS_PER_GROUP) | (self.classifier is not None) | design.marginal
        trains = [used & ~test for test in tests] + [used]
        *by_fold, final = self._fit_learners(design, rows, targets, trains)
        base = np.empty((len(final) + len(design.offsets), *targets.shape))
        for test, learners in zip(tests, by_fold, strict=True):
            base[:, test] = _base_logits(learners, design.take(rows[test]))

        # Any other row of a unit that is in a fold is predicted by that fold's stack too.
        fold_of_unit = np.full(units.max() + 1, -1)
        fold_of_unit[units[rows]] = fold
        others = np.delete(np.arange(len(units)), rows)
        fold_of_others = fold_of_unit[units[others]]

        proba = np.empty((len(units), targets.shape[1]))
        for number, (test, learners) in enumerate(zip(tests, by_fold, strict=True)):
            stacker = _fit_stacker(table, design, rows[~test], base[:, ~test], targets[~test])
            proba[rows[test]] = softmax(
                stacker.logits(design.context[rows[test]], base[:, test]), axis=1
            )
            stack = Stack(learners, stacker)
            stack.fill(proba, design, others[fold_of_others == number])
            if self.jackknife is not None and len(sample := self.jackknife.rows):
                of_sample = stack.predict_proba(design.take(sample))
                self.jackknife.folds.append((rows[test], sample, of_sample))
        stack = Stack(final, _fit_stacker(table, design, rows, base, targets))
        return stack, stack.fill(proba, design, others[fold_of_others < 0])

    def _fit_learners(
        self, design: DesignMatrix, rows: Ints, targets: Floats, trains: list[Mask]
    ) -> list[list[BaseLearner]]:
        """Return the base learners, fitted on each of several choices among the rows."""
        learners = base_learners(self.classifier)
        inputs = ((design.take(rows[t]), targets[t], draw_seed(self.rng)) for t in trains)
        fitted = run_all(
            (partial(fit, *given) for given in inputs for fit in learners), self.n_jobs
        )
        return [list(islice(fitted, len(learners))) for _ in trains]


def _fit_stacker(
    table: GroupTable, design: DesignMatrix, rows: Ints, base: Floats, targets: Floats
) -> Softmax:
    """Weigh the base logits, and refit the context. The weights sum to the effective sample size.

    The prior takes the offsets as they are, or without any, the mean of the learners.
    """
    n_offsets, n_learners = len(design.offsets), len(base) - len(design.offsets)
    mean = [0 if n_offsets else 1 / n_learners] * n_learners + [1.0] * n_offsets
    weights = effective_weights(table.data.weights[rows], targets, table.data.clusters[rows])
    context, sd = design.context[rows], 0.3 if n_offsets else 1.0
    return fit_softmax(
        context, design.context_sd, targets, weights, base, mean, sd, marginal=design.marginal
    )


def canonical_order(
    design: DesignMatrix, targets: Floats, weights: Floats, rng: np.random.Generator
) -> Ints:
    """Return a random order of the rows that depends on neither their order nor the groups' names.

    The rows are sorted by what they hold, and then shuffled.
    """
    keys = sort_keys(design.columns) + weights + targets.max(axis=1)
    keys += sum(offset.max(axis=1) for offset in design.offsets)
    group = targets.argmax(axis=1)
    group_keys = np.bincount(group, keys + np.pi)  # never zero, so that sizes tell groups apart
    return rng.permutation(np.lexsort([keys, group_keys[group]]))


def _base_logits(learners: Sequence[BaseLearner], design: DesignMatrix) -> list[Floats]:
    return [*(learner.logits(design) for learner in learners), *design.offsets]
