"""The group model: cross-fit some learners, then pool and calibrate them on held-out rows."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.special import softmax

from fairlearn_partial._inputs import Floats, Ints
from fairlearn_partial._parallel import run_all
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
        """Return group probabilities for every row: held out in `rows`, from all of them elsewhere.

        The other rows do not get the mean of the folds' models. That mean is less noisy than the
        models which the pool was calibrated on, so it would come out underconfident.
        """
        context, weights = self.clues.context, self.clues.weights
        rows, targets, rank = self._shuffle(rows, targets, hints)
        fold = np.full(len(weights), N_FOLDS)
        fold[rows] = np.arange(len(rows)) % N_FOLDS
        splits = [(fold[rows] != f, np.flatnonzero(fold == f)) for f in np.unique(fold)]

        # Past this many rows the default learners gain little. The pool sees all rows, and its
        # intercept undoes the change in the groups' shares.
        taught = (rank < _MAX_ROWS_PER_GROUP) | (self.classifier is not None)
        stacked = np.reshape(hints, (len(hints), len(weights), targets.shape[1]))
        lessons = [
            self._lesson(stacked, rows[train & taught], targets[train & taught], asked)
            for train, asked in splits
        ]
        opinions = self._opinions(lessons, stacked)

        # Until the known rows say otherwise, trust the hints alone, or the learners equally.
        n_learners = len(opinions) - len(hints)
        trust = np.r_[np.full(n_learners, 0 if hints else 1 / n_learners), np.ones(len(hints))]
        sd, trust_sd = self.clues.context_sd(hinted=bool(hints)), 0.3 if hints else 1.0
        proba = np.empty(opinions.shape[1:])
        for train, asked in splits:
            seen = rows[train]
            scaled = weights[seen] / weights[seen].mean()
            pool = fit_softmax(
                context[seen], sd, opinions[:, seen], trust, targets[train], scaled, trust_sd
            )
            proba[asked] = softmax(pool(context[asked], opinions[:, asked]), axis=1)
        return proba

    def spread(self, rows: Ints, targets: Floats) -> Floats:
        """Return the probabilities of an ensemble's members, of shape (n, M, K)."""
        ensemble = self.classifier
        if not hasattr(ensemble, "predict_member_proba"):
            ensemble = BaggedGroupClassifier(self.classifier, n_jobs=self.n_jobs)
        rows, targets, _ = self._shuffle(rows, targets, [])
        everyone = np.arange(len(self.clues.weights))
        lesson = self._lesson(
            np.empty((0, len(everyone), targets.shape[1])), rows, targets, everyone
        )
        return fit_and_predict(ensemble, lambda model, X: model.predict_member_proba(X), lesson)

    def _opinions(self, lessons: list[Lesson], hints: Floats) -> Floats:
        """Return each learner's logits for every row, then the hints."""
        learners = (
            DEFAULT_LEARNERS if self.classifier is None else [partial(custom, self.classifier)]
        )
        jobs = list(product(range(len(learners)), lessons))
        results = run_all((partial(learners[j], lesson) for j, lesson in jobs), self.n_jobs)
        opinions = np.empty((len(learners) + len(hints), *hints.shape[1:]))
        opinions[len(learners) :] = hints
        for (j, lesson), logits in zip(jobs, results, strict=True):
            opinions[j, lesson.asked] = logits
        return opinions

    def _lesson(self, hints: Floats, rows: Ints, targets: Floats, asked: Ints) -> Lesson:
        return Lesson(self.clues, hints, rows, targets, asked, int(self.rng.integers(2**31 - 1)))

    def _shuffle(
        self, rows: Ints, targets: Floats, hints: list[Floats]
    ) -> tuple[Ints, Floats, Ints]:
        """Order rows by group, at random within each, and number them within each.

        Rows are first sorted by what they hold, so that neither their position nor their group's
        name changes the folds. The shuffle after that must be a true one: identical rows dealt
        evenly over the folds would make each fold a copy of the others.
        """
        columns = self.clues.columns
        content = columns[rows] @ self.rng.normal(size=columns.shape[1]) + self.clues.weights[rows]
        content += targets.max(axis=1) + sum(hint[rows].max(axis=1) for hint in hints)
        group = targets.argmax(axis=1)
        group = np.argsort(np.argsort(np.bincount(group, weights=content)))[group]
        order = np.lexsort([content, group])
        group = group[order]
        order = order[np.lexsort([self.rng.random(len(rows)), group])]
        return rows[order], targets[order], np.arange(len(rows)) - np.searchsorted(group, group)
