"""Fit the user's learner, and score the training rows as it would score new ones."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter
from tqdm.auto import tqdm

from fairlearn_partial._inputs import Floats, Ints
from fairlearn_partial._parallel import run_all
from fairlearn_partial.groups.classifiers import seeded_clone, take_rows
from fairlearn_partial.mitigation.anatomy import chain, needs_codes, split_pipeline
from fairlearn_partial.mitigation.class_weights import drop_class_weights
from fairlearn_partial.mitigation.frozen import check_unseen, without_early_stopping
from fairlearn_partial.mitigation.rule import constant_error, log_odds, squared_errors, transform
from fairlearn_partial.mitigation.task import Task

N_FOLDS = 3
_PROBE_ROWS = 3_000
_MIN_ROWS_TO_PROBE = 12_000
_ROWS_PER_COEF = 20
_NEGLIGIBLE = 0.05  # as a share of the squared error


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted learner, and its `log_odds` for the training rows; if `partial`, it missed a few."""

    model: Any
    scores: Floats
    partial: bool


@dataclass
class Learner:
    """The part of the user's estimator that learns from y, with the features that reach it.

    `n_folds` is 0 where a fit's own training rows serve to score it, and None while each fit has to
    show that they do. On new rows it may then lose a share of `optimism` of its lead over a
    constant, in squared error.
    """

    steps: list[Any]
    model: Any
    X: Any
    classes: Any
    originals: Ints
    n_folds: int | None
    optimism: float
    rng: np.random.Generator
    n_jobs: int | None
    progress: tqdm
    frozen: bool
    n_fits: int = field(default=0, init=False)
    _fold: Ints | None = field(default=None, init=False)

    @classmethod
    def of(cls, estimator: Any, task: Task, rng: np.random.Generator, **rest: Any) -> "Learner":
        """Fit a Pipeline's first transformers, once for all fits of the rest."""
        frozen, X = isinstance(estimator, FrozenEstimator), task.X
        seed = int(rng.integers(2**31 - 1))
        model = estimator.estimator if frozen else seeded_clone(estimator, seed)
        classes = np.arange(len(task.classes)) if needs_codes(model) else task.classes
        steps, model = split_pipeline(model, cross_fits=not (frozen or task.has_copies))
        if frozen:
            X = transform(steps, X)
        elif steps:
            X = chain(steps).fit_transform(X, classes[task.y])
        return cls(steps, model, X, classes, task.originals, rng=rng, frozen=frozen, **rest)

    def fit(self, labels: Ints, weights: Floats, *, probing: bool = True) -> Fit:
        """Fit the learner, and score the rows with its folds if it overfits.

        With many rows and `probing`, a few are held back to show at no cost that it does not.
        """
        if self.frozen:
            scores = log_odds(self.model, self.X)
            if self.n_folds != 0 and not _is_small_and_linear(self.model, len(labels)):
                check_unseen(self.model, scores, labels, partial(self._fit_copy, labels, weights))
            return Fit(self.model, scores, partial=False)
        order = self._shuffle(labels, weights)
        probing &= self.n_folds is None and len(order) >= _MIN_ROWS_TO_PROBE
        probe, rest = self._hold_back(order, _PROBE_ROWS * probing)
        [model] = self._fit_without([probe], labels, weights)
        fit = Fit(model, log_odds(model, self.X), partial=probing)
        if self.n_folds is None and _is_small_and_linear(model, len(rest)):
            self.n_folds = 0
        if self.n_folds == 0:
            return fit

        def error(scores: Floats, rows: Ints) -> float:
            errors = squared_errors(scores[:, rows], labels[rows])
            return float(errors @ weights[rows] / max(weights[rows].sum(), 1e-12))

        of_constant = constant_error(labels, weights)
        seen = error(fit.scores, rest)
        tolerated, noise = self.optimism * (of_constant - seen), _NEGLIGIBLE * seen
        if probing and error(fit.scores, probe) <= seen + max(tolerated, noise):
            return fit
        held_out = self._cross_fit(fit.scores, labels, weights, self.n_folds or N_FOLDS)
        # Now that the folds are paid for, only a learner that hardly overfits does better without:
        # the folds of a small tree can be quite unlike it.
        if self.n_folds is None and error(held_out, order) <= seen + max(0.75 * tolerated, noise):
            return fit
        self.n_folds = self.n_folds or N_FOLDS
        return replace(fit, scores=held_out)

    def _fit_copy(self, labels: Ints, weights: Floats) -> tuple[Floats, Ints]:
        """Return the scores of a fit without a fifth of the rows, and those rows."""
        held_out = self._hold_back(self._shuffle(labels, weights), len(labels) // 5)[0]
        [model] = self._fit_without([held_out], labels, weights)
        return log_odds(model, self.X), held_out

    def _cross_fit(self, scores: Floats, labels: Ints, weights: Floats, n_folds: int) -> Floats:
        """Return `scores`, with each row's replaced by that of a fit that did not see it."""
        rows, scores = self._shuffle(labels, weights), scores.copy()
        # All fits share their folds, so that their errors go together as they will on new rows.
        if self._fold is None:
            by_label = rows[np.argsort(labels[rows], kind="stable")]
            self._fold = np.zeros(len(labels), int)
            self._fold[by_label] = np.arange(len(rows)) % n_folds
            self._fold = self._fold[self.originals]
        folds = [rows[self._fold[rows] == f] for f in np.unique(self._fold[rows])]
        for fold, model in zip(folds, self._fit_without(folds, labels, weights), strict=True):
            scores[:, fold] = log_odds(model, take_rows(self.X, fold))
        return scores

    def _shuffle(self, labels: Ints, weights: Floats) -> Ints:
        """Return the rows that may be held out: all that count, but for one of each class."""
        order = self.rng.permutation(np.flatnonzero(weights > 0))
        kept = order[np.unique(labels[order], return_index=True)[1]]
        return order[~np.isin(self.originals[order], self.originals[kept])]

    def _hold_back(self, order: Ints, n_rows: int) -> tuple[Ints, Ints]:
        """Return about the first `n_rows` with their copies, and the rest."""
        first = order[:n_rows]
        is_held = np.isin(self.originals[order], first[self.originals[first] == first])
        return order[is_held], order[~is_held]

    def _fit_without(self, held_out: list[Ints], labels: Ints, weights: Floats) -> Any:
        """Yield one fit for each set of rows left out."""
        model = without_early_stopping(self.model) if self.frozen else self.model
        fit = partial(_fit, model, self.X, self.classes[labels], weights)
        jobs = (partial(fit, rows, int(self.rng.integers(2**31 - 1))) for rows in held_out)
        for model in run_all(jobs, self.n_jobs if len(held_out) > 1 else 1):
            self.n_fits += 1
            self.progress.update()
            yield model


def _is_small_and_linear(model: Any, n_rows: int) -> bool:
    """Return whether a model has too few coefficients to overfit that many rows."""
    return hasattr(model, "coef_") and np.size(model.coef_) * _ROWS_PER_COEF <= n_rows


def _fit(model: Any, X: Any, labels: Any, weights: Floats, held_out: Ints, seed: int) -> Any:
    """Fit a copy of a classifier. One that takes no weights gets rows in proportion to them."""
    rows, params = np.delete(np.arange(len(labels)), held_out), {}
    model = seeded_clone(model, seed)
    drop_class_weights(model)  # they are in `weights`
    if np.ptp(weights) > 1e-9:
        weights = weights[rows] / weights[rows].mean()
        prefix, last = "", model
        while type(last) is Pipeline:
            prefix, last = f"{prefix}{last.steps[-1][0]}__", last[-1]
        if has_fit_parameter(last, "sample_weight"):
            params[f"{prefix}sample_weight"] = weights
        else:
            start = np.random.default_rng(seed).random()
            copies = np.diff(np.floor(start + np.r_[0, weights.cumsum()])).astype(int)
            one_of_each = np.unique(labels[rows], return_index=True)[1]
            copies[one_of_each] = np.maximum(copies[one_of_each], 1)
            rows = rows.repeat(copies)
    if not np.array_equal(rows, np.arange(len(labels))):
        X = take_rows(X, rows)
    with config_context(enable_metadata_routing=False):  # the weights are ours, not the user's
        return model.fit(X, labels[rows], **params)
