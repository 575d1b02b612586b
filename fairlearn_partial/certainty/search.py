"""Choose a threshold by what it does to the whole population."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from fairlearn_partial._inputs import Floats, Ints, Mask
from fairlearn_partial._parallel import run_all
from fairlearn_partial._sampling import split_within
from fairlearn_partial.certainty import handover
from fairlearn_partial.certainty.opinion import Opinion
from fairlearn_partial.groups.classifiers import take_rows
from fairlearn_partial.notions import GroupRates, Notion

SHARES_KEPT = 1.0, 0.8, 0.6, 0.4, 0.2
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

    def fit(self, rows: Ints) -> Any:
        """Return a copy of the estimator, fitted on some rows."""
        params = handover.select(rows, len(self.y), self.params)
        return handover.fit(clone(self.estimator), take_rows(self.X, rows), self.y[rows], params)

    def predict(self, train: Ints, test: Ints, guessed: Any, seed: int) -> Any:
        """Fit on some rows, and return the decisions for others, whose groups are `guessed`."""
        return handover.ask(
            self.fit(train), "predict", take_rows(self.X, test), lambda: guessed, seed
        )


def try_thresholds(
    trial: Trial,
    opinion: Opinion,
    keep: str,
    notion: Notion,
    proba: Floats,
    weights: Floats,
    seed: int,
    n_jobs: int | None,
) -> pd.DataFrame:
    """Return each threshold's accuracy and gap on all rows, under the calibrated `proba`.

    The kept rows of each half train the model that predicts the whole other half.
    """
    classes, y = np.unique(trial.y, return_inverse=True)
    cells = opinion.likeliest * len(classes) + y
    halves = split_within(np.arange(len(y)), cells, 0.5, np.random.default_rng(seed))

    supports: dict[float, Mask] = {}
    enough = np.minimum(np.bincount(cells), _MIN_CELL_ROWS)
    for share in SHARES_KEPT:
        kept = opinion.support(keep, threshold := opinion.quantile(keep, share))
        is_new = not any((kept == other).all() for other in supports.values())
        if share == 1 or (is_new and (np.bincount(cells, weights=kept) >= enough).all()):
            supports[threshold] = kept

    jobs = (
        partial(trial.predict, train[kept[train]], test, opinion.guessed[test], seed)
        for kept in supports.values()
        for train, test in (halves, halves[::-1])
    )
    answers, table = run_all(jobs, n_jobs), []
    for threshold, kept in supports.items():
        decisions = np.empty_like(y)
        for test in halves[::-1]:
            decisions[test] = np.searchsorted(classes, np.ravel(next(answers)))
        accuracy = np.average(decisions == y, weights=weights)
        gap = largest_gap(notion, y, decisions, proba, weights)
        table.append((threshold, kept.mean(), accuracy, gap))
    return pd.DataFrame(table, columns=["threshold", "share_kept", "accuracy", "gap"])


def largest_gap(notion: Notion, y: Ints, decisions: Ints, proba: Floats, weights: Floats) -> float:
    """Return the worst of the notion's gaps, among the groups that have rows in each."""
    predicted, counted = notion.comparisons(int(y.max()) + 1)
    gaps = []
    for j, counts in enumerate(counted.T):
        values = decisions == (y if predicted is None else predicted[j])
        means = GroupRates(proba, weights, counts[y] - 1, 1).means(1.0 * values)
        gaps.append(np.nanmax(means) - np.nanmin(means))
    return float(max(gaps))


def best_threshold(table: pd.DataFrame, tolerance: float) -> float:
    """Return the most accurate threshold among those whose gap is near the smallest."""
    fair = table[table["gap"] <= table["gap"].min() + tolerance]
    return float(fair.loc[fair["accuracy"].idxmax(), "threshold"])
