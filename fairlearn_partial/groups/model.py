"""The group model: cross-fit some learners, then pool and calibrate them on held-out rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._inputs import Floats, Ints, Mask
from fairlearn_partial._parallel import run_all
from fairlearn_partial.groups.bagging import BaggedGroupClassifier
from fairlearn_partial.groups.clues import Clues
from fairlearn_partial.groups.learners import (
    DEFAULT_LEARNERS,
    Learner,
    Opinion,
    custom,
    fit_classifier,
)
from fairlearn_partial.groups.matrices import Matrix, batches
from fairlearn_partial.groups.softmax import Opinions, fit_softmax, softmax

N_FOLDS = 5
_MAX_ROWS_PER_GROUP = 10_000


@dataclass(frozen=True)
class GroupModel:
    """Estimates groups for all rows from the groups of some.

    Attributes
    ----------
    clues : Clues
        The inputs.
    people : ndarray of shape (n_rows,)
        Numbers the people. Copies of a row stay in one fold, or a learner would recognise them.
    classifier : classifier or None
        Takes the place of the default learners.
    rng : Generator
        Draws the folds and seeds the learners.
    n_jobs : int or None
        The number of learners fitted at a time.
    """

    clues: Clues
    people: Ints
    classifier: Any
    rng: np.random.Generator
    n_jobs: int | None

    def predict(self, rows: Ints, targets: Floats, hints: list[Floats]) -> Floats:
        """Return group probabilities for every row: held out in `rows`, from all of them elsewhere.

        The other rows do not get the mean of the folds' models. That mean is less noisy than the
        models which the pool was calibrated on, so it would come out underconfident.
        """
        clues = replace(self.clues, hints=hints)
        rows, targets, rank = self._shuffle(clues, rows, targets)
        fold = pd.factorize(self.people[rows])[0] % N_FOLDS
        others = np.delete(np.arange(len(clues.weights)), rows)
        held_out = [fold == f for f in np.unique(fold)]

        # Past this many rows the default learners gain little. The pool sees all rows, and its
        # intercept undoes the change in the groups' shares.
        taught = (rank < _MAX_ROWS_PER_GROUP) | (self.classifier is not None)
        lessons = [taught & ~out for out in held_out] + [taught] * bool(len(others))
        fitted = run_all(self._jobs(clues, rows, targets, lessons), self.n_jobs)
        n_learners = len(self._learners)
        opinions = np.empty((n_learners + len(hints), *targets.shape))
        for out in held_out:
            opinions[:, out] = _ask(islice(fitted, n_learners), clues.take(rows[out]))
        panel = list(fitted)

        proba = np.empty((len(clues.weights), targets.shape[1]))
        for out in held_out:
            pool = _fit_pool(clues, rows[~out], opinions[:, ~out], targets[~out])
            proba[rows[out]] = softmax(pool(clues.context[rows[out]], opinions[:, out]))
        if len(others):
            pool = _fit_pool(clues, rows, opinions, targets)
            for batch in batches(len(others)):
                asked = clues.take(others[batch])
                proba[others[batch]] = softmax(pool(asked.context, _ask(panel, asked)))
        return proba

    def spread(self, rows: Ints, targets: Floats) -> Floats:
        """Return the probabilities of an ensemble's members, of shape (n, M, K)."""
        ensemble, clues = self.classifier, self.clues
        if not hasattr(ensemble, "predict_member_proba"):
            ensemble = BaggedGroupClassifier(self.classifier, n_jobs=self.n_jobs, random_state=None)
        rows, targets, _ = self._shuffle(clues, rows, targets)
        predict = fit_classifier(ensemble, _member_proba, clues.take(rows), targets, self._seed())
        return np.concatenate([predict(clues.take(rows)) for rows in batches(len(clues.weights))])

    @property
    def _learners(self) -> list[Learner]:
        return DEFAULT_LEARNERS if self.classifier is None else [partial(custom, self.classifier)]

    def _jobs(
        self, clues: Clues, rows: Ints, targets: Floats, lessons: list[Mask]
    ) -> Iterator[Callable[[], Opinion]]:
        """Yield, for each choice among the rows, a job for each learner."""
        for chosen in lessons:
            given = clues.take(rows[chosen]), targets[chosen], self._seed()
            yield from (partial(learner, *given) for learner in self._learners)

    def _seed(self) -> int:
        return int(self.rng.integers(2**31 - 1))

    def _shuffle(self, clues: Clues, rows: Ints, targets: Floats) -> tuple[Ints, Floats, Ints]:
        """Order rows by group, at random within each, and number them within each.

        Rows are first sorted by what they hold, so that neither their position nor their group's
        name changes the folds. The shuffle after that must be a true one: identical rows dealt
        evenly over the folds would make each fold a copy of the others.
        """
        taught = clues.take(rows)
        mix = self.rng.normal(size=taught.columns.shape[1] + 1)
        content = (
            np.concatenate([taught.columns[b] @ mix[:-1] for b in batches(len(rows))]) + mix[-1]
        )
        content += taught.weights + targets.max(axis=1) + sum(h.max(axis=1) for h in taught.hints)
        group = targets.argmax(axis=1)
        group = np.argsort(np.argsort(np.bincount(group, weights=content)))[group]
        order = np.lexsort([content, group])
        group = group[order]
        order = order[np.lexsort([self.rng.random(len(rows)), group])]
        return rows[order], targets[order], np.arange(len(rows)) - np.searchsorted(group, group)


def _ask(panel: Iterable[Opinion], clues: Clues) -> list[Floats]:
    """Return each learner's logits, then the hints."""
    return [*(opinion(clues) for opinion in panel), *clues.hints]


def _fit_pool(
    clues: Clues, rows: Ints, opinions: Floats, targets: Floats
) -> Callable[[Matrix, Opinions], Floats]:
    """Weigh the opinions, and refit the context."""
    # Until the known rows say otherwise, trust the hints alone, or the learners equally.
    n_hints, n_learners = len(clues.hints), len(opinions) - len(clues.hints)
    trust = [0 if n_hints else 1 / n_learners] * n_learners + [1.0] * n_hints
    weights, trust_sd = clues.weights[rows] / clues.weights[rows].mean(), 0.3 if n_hints else 1.0
    return fit_softmax(
        clues.context[rows], clues.context_sd, targets, weights, opinions, trust, trust_sd
    )


def _member_proba(ensemble: Any, X: Any) -> Floats:
    return ensemble.predict_member_proba(X)
