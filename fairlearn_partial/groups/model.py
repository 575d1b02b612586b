"""The group model: cross-fit some learners, then pool and calibrate them on held-out rows."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import softmax

from fairlearn_partial._inputs import Floats, Ints
from fairlearn_partial.groups.bagging import BaggedGroupClassifier
from fairlearn_partial.groups.clues import Clues
from fairlearn_partial.groups.learners import DEFAULT_LEARNERS, Lesson, custom, fit_and_predict
from fairlearn_partial.groups.softmax import fit_softmax

N_FOLDS = 5
_MAX_ROWS_PER_GROUP = 10_000


@dataclass(frozen=True)
class GroupModel:
    """Estimates groups for all rows from the groups of some.

    Attributes
    ----------
    clues : Clues
        The inputs.
    classifier : classifier or None
        Takes the place of the default learners.
    rng : Generator
        Draws the folds and seeds the learners.
    n_jobs : int or None
        The number of learners fitted at a time.
    """

    clues: Clues
    classifier: Any
    rng: np.random.Generator
    n_jobs: int | None

    def predict(self, rows: Ints, targets: Floats, hints: list[Floats]) -> Floats:
        """Return group probabilities for every row; no row's own target goes into its figure."""
        rows, targets, rank = self._shuffle(rows, targets)
        fold = np.arange(len(rows)) % N_FOLDS
        # Past this many rows the default learners gain little. The pool below sees all rows, and
        # its intercept undoes the change in the groups' shares.
        taught = (rank < _MAX_ROWS_PER_GROUP) | (self.classifier is not None)
        stacked = np.reshape(hints, (len(hints), len(self.clues.weights), targets.shape[1]))
        lessons = [
            self._lesson(stacked, rows[train], targets[train])
            for train in (taught & (fold != f) for f in range(N_FOLDS))
        ]
        opinions = np.concatenate([self._cross_fit(lessons, rows, fold), stacked])

        context, weights = self.clues.context, self.clues.weights
        logits = np.zeros(opinions.shape[1:])
        for f in range(N_FOLDS):
            train = rows[fold != f]
            pool = fit_softmax(
                context[train],
                opinions[:, train],
                targets[fold != f],
                weights[train] / weights[train].mean(),
                self.clues.context_sd,
                trust=1 / len(opinions),
            )
            _add_fold(logits, pool(context, opinions), rows, fold == f)
        return softmax(logits, axis=1)

    def spread(self, rows: Ints, targets: Floats) -> Floats:
        """Return the probabilities of an ensemble's members, of shape (n, M, K)."""
        ensemble = self.classifier
        if not hasattr(ensemble, "predict_member_proba"):
            ensemble = BaggedGroupClassifier(self.classifier, n_jobs=self.n_jobs)
        rows, targets, _ = self._shuffle(rows, targets)
        no_hints = np.empty((0, len(self.clues.weights), targets.shape[1]))
        lesson = self._lesson(no_hints, rows, targets)
        return fit_and_predict(ensemble, lambda model, X: model.predict_member_proba(X), lesson)

    def _cross_fit(self, lessons: list[Lesson], rows: Ints, fold: Ints) -> Floats:
        """Return each learner's logits for every row."""
        learners = (
            DEFAULT_LEARNERS if self.classifier is None else [partial(custom, self.classifier)]
        )
        jobs = list(product(range(len(learners)), range(N_FOLDS)))
        results = Parallel(self.n_jobs, return_as="generator")(
            delayed(learners[j])(lessons[f]) for j, f in jobs
        )
        opinions = np.zeros((len(learners), *lessons[0].hints.shape[1:]))
        for (j, f), logits in zip(jobs, results, strict=True):
            _add_fold(opinions[j], logits, rows, fold == f)
        return opinions

    def _lesson(self, hints: Floats, rows: Ints, targets: Floats) -> Lesson:
        return Lesson(self.clues, hints, rows, targets, int(self.rng.integers(2**31 - 1)))

    def _shuffle(self, rows: Ints, targets: Floats) -> tuple[Ints, Floats, Ints]:
        """Order rows by group, at random within each, and number them within each.

        The order follows from what a row holds, not from where it stands or what its group is
        called, so neither changes the folds.
        """
        columns = self.clues.columns
        key = np.sin(1e3 * (columns[rows] @ self.rng.normal(size=columns.shape[1])))
        order = np.argsort(key, kind="stable")
        group = pd.factorize(targets[order].argmax(axis=1))[0]
        order, group = order[np.argsort(group, kind="stable")], np.sort(group)
        return rows[order], targets[order], np.arange(len(rows)) - np.searchsorted(group, group)


def _add_fold(total: Floats, logits: Floats, rows: Ints, held_out: Any) -> None:
    """Add one fold: a row in `rows` gets the fold that held it out, any other the folds' mean."""
    share = np.full(len(total), 1 / N_FOLDS)
    share[rows] = held_out
    total += share[:, None] * logits
