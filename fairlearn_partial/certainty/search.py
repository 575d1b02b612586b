"""Choose a threshold by what it does to the whole population."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from fairlearn_partial._inputs import Floats, Ints, Mask, read_weights
from fairlearn_partial._parallel import run_all
from fairlearn_partial._sampling import draw_groups, split_within
from fairlearn_partial.certainty import handover
from fairlearn_partial.certainty.opinion import Opinion
from fairlearn_partial.groups.classifiers import take_rows
from fairlearn_partial.notions import GroupRates, Notion

_GAP_TOLERANCE = 0.005
_SHARES_KEPT = 1.0, 0.8, 0.6, 0.4, 0.2
_MIN_CELL_ROWS = 10


@dataclass(frozen=True)
class Trial:
    """An estimator, and all that it may be trained on.

    Attributes
    ----------
    estimator : estimator
        Unfitted.
    X, y : array-like
        The rows.
    params : dict
        The arguments of `fit` for all rows, with the inferred groups.
    """

    estimator: Any
    X: Any
    y: Any
    params: dict[str, Any]

    @property
    def weights(self) -> Floats:
        """The weight of each row."""
        return read_weights(self.params.get("sample_weight"), len(self.y))

    def fit(self, rows: Ints) -> Any:
        """Return a copy of the estimator, fitted on some rows."""
        params = handover.select(rows, len(self.y), self.params)
        return handover.fit(clone(self.estimator), take_rows(self.X, rows), self.y[rows], params)

    def predict(self, train: Ints, test: Ints, guessed: Any, seed: int) -> Any:
        """Fit on some rows, and return the decisions for others, whose groups are `guessed`."""
        return handover.ask(
            self.fit(train), "predict", take_rows(self.X, test), lambda: guessed, seed
        )


def search(
    trial: Trial,
    opinion: Opinion,
    keep: str,
    notion: Notion,
    proba: Floats,
    seed: int,
    n_jobs: int | None,
) -> tuple[pd.DataFrame, Trial]:
    """Return each choice's accuracy and gap on all rows, and the trial of the best choice.

    The kept rows of each half train the model that predicts the whole other half. `proba` holds
    the calibrated group probabilities, by which the gap is judged.
    """
    rng, weights = np.random.default_rng(seed), trial.weights
    classes, y = np.unique(trial.y, return_inverse=True)
    cells = opinion.likeliest * len(classes) + y
    halves = split_within(np.arange(len(y)), cells, 0.5, rng)

    choices = [(trial, *support) for support in _supports(opinion, keep, cells)]
    if keep == "certain" and handover.takes_groups(trial.estimator) and not opinion.known.all():
        # Likeliest groups can leave most of a gap at every threshold. Drawn ones are unbiased.
        drawn = np.array(opinion.recorded.names)[draw_groups(proba, rng)]
        redrawn = replace(trial, params=trial.params | {"sensitive_features": drawn})
        choices.append((redrawn, *choices[0][1:]))
    jobs = (
        partial(choice.predict, train[kept[train]], test, opinion.guessed[test], seed)
        for choice, _, kept in choices
        for train, test in (halves, halves[::-1])
    )
    answers, rows = run_all(jobs, n_jobs), []
    for choice, threshold, kept in choices:
        decisions = np.empty_like(y)
        for test in halves[::-1]:
            decisions[test] = np.searchsorted(classes, np.ravel(next(answers)))
        accuracy = np.average(decisions == y, weights=weights)
        gap = largest_gap(notion, y, decisions, proba, weights)
        rows.append((threshold, choice is not trial, kept.mean(), accuracy, gap))

    table = pd.DataFrame(rows, columns=["threshold", "drawn", "share_kept", "accuracy", "gap"])
    best = table["accuracy"][table["gap"] <= table["gap"].min() + _GAP_TOLERANCE].idxmax()
    return table.assign(chosen=table.index == best), choices[best][0]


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


def largest_gap(notion: Notion, y: Ints, decisions: Ints, proba: Floats, weights: Floats) -> float:
    """Return the worst of the notion's gaps, among the groups that have rows in each."""
    predicted, counted = notion.comparisons(int(y.max()) + 1)
    gaps = []
    for j, counts in enumerate(counted.T):
        values = decisions == (y if predicted is None else predicted[j])
        means = GroupRates(proba, weights, counts[y] - 1, 1).means(1.0 * values)
        gaps.append(np.nanmax(means) - np.nanmin(means))
    return float(max(gaps))
