"""Choose a threshold by what it does to the whole population."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._inputs import read_clusters, read_weights
from fairlearn_partial._parallel import run_all
from fairlearn_partial._split import hold_out
from fairlearn_partial._statistics import Notion, gap, group_means
from fairlearn_partial._tables import take_rows
from fairlearn_partial._types import Floats, Ints, Mask
from fairlearn_partial.certainty.ensemble import ask
from fairlearn_partial.certainty.handover import Handover, select
from fairlearn_partial.certainty.mitigators import takes_groups
from fairlearn_partial.certainty.uncertainty import GroupUncertainty
from fairlearn_partial.groups.learners import draw_groups
from fairlearn_partial.groups.membership import Membership
from fairlearn_partial.groups.sensitive import read_strata
from fairlearn_partial.groups.uncalibrated import UncalibratedModel
from fairlearn_partial.inference.proxy import overall_attenuation

_GAP_TOLERANCE = 0.005
_SMALL_GAP = 0.01  # or a model that is nearly constant would win on a gap of nothing
_SHARES_KEPT = 1.0, 0.8, 0.6, 0.4, 0.2
_MIN_CELL_ROWS = 10


@dataclass(frozen=True)
class Trial:
    """An estimator, and all that it may be trained on.

    Attributes
    ----------
    handover : Handover
        The estimator, unfitted.
    X, y : array-like
        The rows.
    params : dict
        The arguments of `fit` for all rows, with the inferred groups.
    """

    handover: Handover
    X: Any
    y: Any
    params: dict[str, Any]

    @cached_property
    def weights(self) -> Floats:
        """The weight of each row."""
        return read_weights(self.params.get("sample_weight"), len(self.y))

    @cached_property
    def strata(self) -> Ints:
        """Numbers the sets of rows within which groups are compared."""
        return read_strata(self.params.get("control_features"), len(self.y))[0]

    @cached_property
    def clusters(self) -> Ints:
        """Each row's cluster."""
        return read_clusters(self.params.get("clusters"), len(self.y))

    def fit(self, rows: Ints) -> Handover:
        """Return a copy of the estimator, fitted on some rows."""
        if len(rows) == len(self.y):
            return self.handover.fit(self.X, self.y, self.params)
        params = select(rows, len(self.y), self.params)
        return self.handover.fit(take_rows(self.X, rows), self.y[rows], params)

    def predict(self, train: Ints, test: Ints, guessed: Any) -> Any:
        """Fit on some rows, and return the decisions for others, whose groups are `guessed`."""
        return self.fit(train).predict(take_rows(self.X, test), lambda: guessed)


def search(
    trial: Trial,
    assessed: GroupUncertainty,
    membership: Membership,
    keep: str,
    notion: Notion,
    positive: int,
    refit: Callable[[Ints], UncalibratedModel] | None,
    n_jobs: int | None,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return each choice's accuracy and gap on all rows, and the best choice's `params`.

    The kept rows of each half train the model that predicts the whole other half. The gap is
    judged by `membership`. `refit` fits the ensemble again without some rows, if one was fitted.
    """
    rng, weights = np.random.default_rng(trial.handover.seed), trial.weights
    classes, y = np.unique(trial.y, return_inverse=True)
    shown = overall_attenuation(membership, weights, trial.X, y)
    cells = assessed.likeliest * len(classes) + y
    first, second = hold_out(
        np.arange(len(y)), 2 * cells + assessed.known, trial.clusters, 0.5, rng
    )
    folds = (first, second), (second, first)

    guessed = assessed.proba.argmax(axis=1)
    if refit is not None and trial.handover.needs_groups:
        # The ensemble may have memorised the known rows, whose guesses would then be too good.
        for _, test in folds:
            unseen = test[assessed.known[test]]
            ensemble = refit(test)
            likeliest = ask(ensemble, take_rows(trial.X, unseen), mutual=False)[0].argmax(axis=1)
            guessed[unseen] = ensemble.classifier.classes_[likeliest]

    choices = [(trial, *support) for support in _supports(assessed, keep, cells)]
    if keep == "certain" and takes_groups(trial.handover.estimator) and not assessed.known.all():
        # Likeliest groups can leave most of a gap at every threshold. Drawn ones are unbiased.
        drawn = assessed.names[draw_groups(membership.proba, rng.random(len(y)))]
        redrawn = replace(trial, params=trial.params | {"sensitive_features": drawn})
        choices.append((redrawn, *choices[0][1:]))
        if len(y) - np.bincount(assessed.likeliest).max() < _MIN_CELL_ROWS:
            del choices[:-1]  # a half might be left with one group
    jobs = (
        partial(choice.predict, train[kept[train]], test, assessed.names[guessed[test]])
        for choice, _, kept in choices
        for train, test in folds
    )
    answers, rows = run_all(jobs, n_jobs), []
    for choice, threshold, kept in choices:
        decisions = np.empty_like(y)
        for _, test in folds:
            decisions[test] = np.searchsorted(classes, np.ravel(next(answers)))
        accuracy = np.average(decisions == y, weights=weights)
        rates = np.array(
            [
                group_means(values[y, decisions], weights * counted, membership.proba)
                for values, counted in notion.comparisons(y, trial.strata, len(classes), positive)
            ]
        )
        worst = gap(rates, present=~np.isnan(rates)).max()
        rows.append((threshold, choice is not trial, kept.mean(), accuracy, min(worst / shown, 1)))

    table = pd.DataFrame(rows, columns=["threshold", "drawn", "share_kept", "accuracy", "gap"])
    best = choose(table)
    return table.assign(chosen=table.index == best), choices[best][0].params


def choose(table: pd.DataFrame) -> int:
    """Return the most accurate row among those whose gap is nearly the smallest."""
    gaps = table["gap"].clip(lower=_SMALL_GAP)
    return table["accuracy"][gaps <= gaps.min() + _GAP_TOLERANCE].idxmax()


def _supports(assessed: GroupUncertainty, keep: str, cells: Ints) -> list[tuple[float, Mask]]:
    """Return the thresholds to try with the rows that each keeps, beginning with the most."""
    supports: list[tuple[float, Mask]] = []
    enough = np.minimum(np.bincount(cells), _MIN_CELL_ROWS)
    for share in _SHARES_KEPT:
        kept = assessed.support(keep, threshold := assessed.quantile(keep, share))
        is_new = not any((kept == other).all() for _, other in supports)
        if share == 1 or (is_new and (np.bincount(cells, weights=kept) >= enough).all()):
            supports.append((threshold, kept))
    return supports
