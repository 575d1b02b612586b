"""Choose a threshold by what it does to the whole population."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._inputs import Floats, Ints, Mask, read_weights
from fairlearn_partial._parallel import run_all
from fairlearn_partial._sampling import draw_groups, split_within
from fairlearn_partial.certainty.ensemble import Ensemble
from fairlearn_partial.certainty.gaps import largest_gap
from fairlearn_partial.certainty.handover import Handover, select
from fairlearn_partial.certainty.mitigators import takes_groups
from fairlearn_partial.certainty.opinion import Opinion
from fairlearn_partial.constraints.attenuation import overall_visible_share
from fairlearn_partial.constraints.parity import read_strata
from fairlearn_partial.groups.classifiers import take_rows
from fairlearn_partial.groups.membership import Membership
from fairlearn_partial.notions import Notion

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
        if (controls := self.params.get("control_features")) is None:
            return np.zeros(len(self.y), int)
        return read_strata(controls, len(self.y))[0]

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
    opinion: Opinion,
    membership: Membership,
    keep: str,
    notion: Notion,
    teach: Callable[[Ints], Ensemble] | None,
    n_jobs: int | None,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return each choice's accuracy and gap on all rows, and the best choice's `params`.

    The kept rows of each half train the model that predicts the whole other half. The gap is
    judged by `membership`. `teach` fits a new ensemble on some rows' groups, if one was fitted.
    """
    rng, weights = np.random.default_rng(trial.handover.seed), trial.weights
    classes, y = np.unique(trial.y, return_inverse=True)
    shown = overall_visible_share(membership, weights, trial.X, y)
    cells = opinion.likeliest * len(classes) + y
    first, second = split_within(np.arange(len(y)), 2 * cells + opinion.known, 0.5, rng)
    folds = (first, second), (second, first)

    guessed = opinion.proba.argmax(axis=1)
    if teach is not None and trial.handover.needs_groups:
        # The ensemble may have memorised the known rows, whose guesses would then be too good.
        for _, test in folds:
            unseen = test[opinion.known[test]]
            ensemble = teach(np.where(np.isin(np.arange(len(y)), test), -1, opinion.recorded.group))
            guessed[unseen] = ensemble.likeliest(take_rows(trial.X, unseen))

    choices = [(trial, *support) for support in _supports(opinion, keep, cells)]
    if keep == "certain" and takes_groups(trial.handover.estimator) and not opinion.known.all():
        # Likeliest groups can leave most of a gap at every threshold. Drawn ones are unbiased.
        drawn = opinion.names[draw_groups(membership.proba, rng)]
        redrawn = replace(trial, params=trial.params | {"sensitive_features": drawn})
        choices.append((redrawn, *choices[0][1:]))
        if len(y) - np.bincount(opinion.likeliest).max() < _MIN_CELL_ROWS:
            del choices[:-1]  # a half might be left with one group
    jobs = (
        partial(choice.predict, train[kept[train]], test, opinion.names[guessed[test]])
        for choice, _, kept in choices
        for train, test in folds
    )
    answers, rows = run_all(jobs, n_jobs), []
    for choice, threshold, kept in choices:
        decisions = np.empty_like(y)
        for _, test in folds:
            decisions[test] = np.searchsorted(classes, np.ravel(next(answers)))
        accuracy = np.average(decisions == y, weights=weights)
        gap = largest_gap(notion, y, decisions, membership.proba, weights, trial.strata)
        rows.append((threshold, choice is not trial, kept.mean(), accuracy, min(gap / shown, 1)))

    table = pd.DataFrame(rows, columns=["threshold", "drawn", "share_kept", "accuracy", "gap"])
    best = choose(table)
    return table.assign(chosen=table.index == best), choices[best][0].params


def choose(table: pd.DataFrame) -> int:
    """Return the most accurate row among those whose gap is nearly the smallest."""
    gaps = table["gap"].clip(lower=_SMALL_GAP)
    return table["accuracy"][gaps <= gaps.min() + _GAP_TOLERANCE].idxmax()


def _supports(opinion: Opinion, keep: str, cells: Ints) -> list[tuple[float, Mask]]:
    """Return the thresholds to try with the rows that each keeps, beginning with the most."""
    supports: list[tuple[float, Mask]] = []
    enough = np.minimum(np.bincount(cells), _MIN_CELL_ROWS)
    for share in _SHARES_KEPT:
        kept = opinion.support(keep, threshold := opinion.quantile(keep, share))
        is_new = not any((kept == other).all() for _, other in supports)
        if share == 1 or (is_new and (np.bincount(cells, weights=kept) >= enough).all()):
            supports.append((threshold, kept))
    return supports
