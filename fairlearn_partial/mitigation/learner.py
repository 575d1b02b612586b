"""Fit the user's learner, and score the training rows as it would score new ones."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import has_fit_parameter
from tqdm.auto import tqdm

from fairlearn_partial._clusters import is_clustered
from fairlearn_partial._estimator_utils import last_step, seeded_clone
from fairlearn_partial._parallel import run_all
from fairlearn_partial._parameters import draw_seed
from fairlearn_partial._split import hold_out, make_folds
from fairlearn_partial._tables import take_rows
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.mitigation.anatomy import chain, needs_codes, split_pipeline
from fairlearn_partial.mitigation.class_weights import drop_class_weights
from fairlearn_partial.mitigation.frozen import check_unseen, without_early_stopping
from fairlearn_partial.mitigation.rule import constant_error, log_odds, squared_errors, transform
from fairlearn_partial.mitigation.task import Task

N_LEARNER_FOLDS = 3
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
    units: Ints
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
        seed = draw_seed(rng)
        model = estimator.estimator if frozen else seeded_clone(estimator, seed)
        classes = np.arange(len(task.classes)) if needs_codes(model) else task.classes
        steps, model = split_pipeline(model, cross_fits=not (frozen or is_clustered(task.units)))
        if frozen:
            X = transform(steps, X)
        elif steps:
            X = chain(steps).fit_transform(X, classes[task.y])
        return cls(steps, model, X, classes, task.units, rng=rng, frozen=frozen, **rest)

    def fit(self, labels: Ints, weights: Floats, *, probing: bool = True) -> Fit:
        """Fit the learner, and score the rows with its folds if it overfits.

        With many rows and `probing`, a few are held back to show at no cost that it does not.
        """
        if self.frozen:
            scores = log_odds(self.model, self.X)
            if self.n_folds != 0 and not _is_small_and_linear(self.model, self.units):
                check_unseen(self.model, scores, labels, partial(self._fit_copy, labels, weights))
            return Fit(self.model, scores, partial=False)
        rows = np.flatnonzero(weights > 0)
        probing &= self.n_folds is None and len(rows) >= _MIN_ROWS_TO_PROBE
        share = _PROBE_ROWS / len(rows) if probing else 0
        rest, probe = hold_out(rows, labels, self.units, share, self.rng)
        probing = len(probe) > 0
        [model] = self._fit_without([probe], labels, weights)
        fit = Fit(model, log_odds(model, self.X), partial=probing)
        if self.n_folds is None and _is_small_and_linear(model, self.units[rest]):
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
        held_out = self._cross_fit(fit.scores, labels, weights, self.n_folds or N_LEARNER_FOLDS)
        # Now that the folds are paid for, only a learner that hardly overfits does better without:
        # the folds of a small tree can be quite unlike it.
        if self.n_folds is None and error(held_out, rows) <= seen + max(0.75 * tolerated, noise):
            return fit
        self.n_folds = self.n_folds or N_LEARNER_FOLDS
        return replace(fit, scores=held_out)

    def _fit_copy(self, labels: Ints, weights: Floats) -> tuple[Floats, Ints]:
        """Return the scores of a fit without a fifth of the rows, and those rows."""
        held_out = hold_out(np.flatnonzero(weights > 0), labels, self.units, 0.2, self.rng)[1]
        [model] = self._fit_without([held_out], labels, weights)
        return log_odds(model, self.X), held_out

    def _cross_fit(self, scores: Floats, labels: Ints, weights: Floats, n_folds: int) -> Floats:
        """Return `scores`, with each row's replaced by that of a fit that did not see it."""
        rows, scores = np.flatnonzero(weights > 0), scores.copy()
        # All fits share their folds, so that their errors go together as they will on new rows.
        if self._fold is None:
            self._fold = make_folds(labels, self.units, n_folds, self.rng)
        folds = [rows[self._fold[rows] == f] for f in np.unique(self._fold[rows])]
        for fold, model in zip(folds, self._fit_without(folds, labels, weights), strict=True):
            scores[:, fold] = log_odds(model, take_rows(self.X, fold))
        return scores

    def _fit_without(self, held_out: list[Ints], labels: Ints, weights: Floats) -> Any:
        """Yield one fit for each set of rows left out."""
        model = without_early_stopping(self.model) if self.frozen else self.model
        fit = partial(_fit, model, self.X, self.classes[labels], weights)
        jobs = (partial(fit, rows, draw_seed(self.rng)) for rows in held_out)
        for model in run_all(jobs, self.n_jobs if len(held_out) > 1 else 1):
            self.n_fits += 1
            self.progress.update()
            yield model


def _is_small_and_linear(model: Any, units: Ints) -> bool:
    """Return whether a model has too few coefficients to overfit the rows of these units."""
    return hasattr(model, "coef_") and np.size(model.coef_) * _ROWS_PER_COEF <= len(
        pd.unique(units)
    )


def _fit(model: Any, X: Any, labels: Any, weights: Floats, held_out: Ints, seed: int) -> Any:
    """Fit a copy of a classifier. One that takes no weights gets rows in proportion to them.

    A class that would be held out as a whole keeps one row.
    """
    rows, params = np.delete(np.arange(len(labels)), held_out), {}
    if len(absent := np.setdiff1d(pd.unique(labels[held_out]), pd.unique(labels[rows]))):
        rows = np.r_[rows, [np.argmax(weights * (labels == label)) for label in absent]]
    model = seeded_clone(model, seed)
    drop_class_weights(model)  # they are in `weights`
    if np.ptp(weights) > 1e-9:
        weights = weights[rows] / weights[rows].mean()
        prefix, last = last_step(model, subclasses=False)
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
