"""Choose whose group to ask for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from fairlearn_partial._inputs import Floats, Ints, Seed, check_count, make_rng
from fairlearn_partial.auditing.evidence import Evidence
from fairlearn_partial.auditing.metrics import Metric, find_metrics
from fairlearn_partial.auditing.reading import gather_evidence, read_level, read_rows
from fairlearn_partial.groups.matrices import batches
from fairlearn_partial.groups.recorded import read_recorded

_DOUBT = 0.02  # how often even a confident group model is taken to be wrong
_N_REHEARSALS = 8


@dataclass(frozen=True)
class _Design:
    """Gives every row a chance of being asked, for any budget."""

    evidence: Evidence
    metrics: list[Metric]
    cells: Ints

    @cached_property
    def influence(self) -> Floats:
        """The standard deviation that each row's group adds to the differences between groups."""
        evidence, variance = self.evidence, np.zeros(len(self.cells))
        shares, n_groups = evidence.proba.mean(axis=0), len(evidence.groups)

        def hedged(rows: slice) -> Floats:
            return (1 - _DOUBT) * evidence.held_out[rows] + _DOUBT * shares

        for metric in self.metrics:
            weights = evidence.weights * metric.counted
            factors = np.array([weights * metric.values, weights])
            total, mass = np.sum([factors[:, b] @ hedged(b) for b in batches(len(weights))], axis=0)
            for rows in batches(len(weights)):
                proba = hedged(rows)
                lever = (metric.values[rows, None] * mass - total) / (mass**2 + 1e-100)
                lever *= weights[rows, None]
                mean, square = lever * proba, lever**2 * proba
                variance[rows] += n_groups * (square - mean**2).sum(axis=1)
                variance[rows] -= square.sum(axis=1) - mean.sum(axis=1) ** 2
        sd = np.sqrt(variance.clip(0))
        return sd / max(sd.max(), 1e-100) + 1e-9

    def draw(self, budget: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Return the rows to ask, and every row's chance of being known afterwards.

        That chance is in proportion to influence, wherever it would not fall below what it is
        already. Nor does it fall below a third of an even spread of the budget, which keeps other
        metrics within reach.
        """
        before, unknown = self.evidence.chance, np.flatnonzero(~self.evidence.known)
        if budget >= len(unknown):
            return unknown, np.ones(len(before))
        if budget == 0:
            return unknown[:0], before
        least = budget / len(unknown) / 3

        def asked(log_scale: float) -> Floats:
            wanted = np.maximum(np.exp(log_scale) * self.influence, least)
            return ((wanted - before) / np.maximum(1 - before, 1e-9)).clip(0, 1)

        chance = asked(brentq(lambda s: asked(s)[unknown].sum() - budget, -40, 40))
        # Equal steps along the shuffled rows' summed chances hit exactly `budget` of them.
        order = rng.permutation(unknown)
        hit = np.searchsorted(chance[order].cumsum()[:-1], rng.random() + np.arange(budget))
        return np.sort(order[hit]), np.minimum(before + (1 - before) * chance, 1)

    def rehearse(self, budget: int, tail: float, rng: np.random.Generator) -> float:
        """Return the width of the widest difference, with answers drawn from the probabilities."""
        rows, chance = self.draw(budget, rng)
        proba, known = self.evidence.proba.copy(), self.evidence.known.copy()
        proba[rows], known[rows] = rng.multinomial(1, proba[rows]), True
        after = replace(self.evidence, proba=proba, known=known, chance=chance)
        rates = [
            after.rates(m.values, m.counted, self.cells, share=m.is_share) for m in self.metrics
        ]
        lowest = [part.lowest_differences(tail) for part in rates]
        widths = [-(low + low.T)[~np.eye(len(low), dtype=bool)] for low in lowest]
        return float(np.nan_to_num(widths, nan=np.inf).max(initial=0))


class AnnotationPlan:
    """Whose group to ask for, as `plan_annotation` returns it.

    Attributes
    ----------
    rows : ndarray
        The positions of the rows to ask, in ascending order. If only some of them will be asked,
        pick those at random.
    known_proba : ndarray of shape (n_rows,)
        Each row's chance of being known once they have answered. Pass it to `audit`.

    Examples
    --------
    >>> import fairlearn_partial as fp
    >>> data = fp.datasets.make_grouped(2000, random_state=0)
    >>> groups = fp.datasets.hide_groups(data.sensitive_features, 0.05, random_state=0)
    >>> plan = fp.plan_annotation(data.y, data.X[:, 0] > 0, sensitive_features=groups, budget=100)
    >>> plan.forecast([0, 100, 400]).is_monotonic_decreasing
    True
    """

    def __init__(
        self, design: _Design, budget: int, confidence_level: float, rng: np.random.Generator
    ) -> None:
        self.rows, self.known_proba = design.draw(budget, rng)
        self._design, self._tail = design, (1 - confidence_level) / 2
        self._seed = int(rng.integers(2**31))

    @cached_property
    def width(self) -> float:
        """The forecast for this plan's own budget."""
        return float(self.forecast([len(self.rows)]).iloc[0])

    def forecast(self, budgets: int | Sequence[int]) -> pd.Series:
        """Forecast the width of the widest interval for a difference between two groups.

        The forecast is the median of a few simulated rounds of asking. It does not foresee that the
        answers will improve the group model, so it errs on the wide side.

        Parameters
        ----------
        budgets : int or list of int
            Numbers of rows to ask, in place of this plan's. Zero gives the present width.

        Returns
        -------
        Series
            The width for each budget. It is infinite where a group would still have no estimate.
        """
        widths = {}
        for budget in np.atleast_1d(budgets).tolist():
            rng, count = make_rng(self._seed), budget and check_count(budget, "budget")
            rounds = [self._design.rehearse(count, self._tail, rng) for _ in range(_N_REHEARSALS)]
            widths[budget] = np.median(rounds)
        return pd.Series(widths, name="width").rename_axis("budget")

    def __repr__(self) -> str:
        return f"Ask {len(self.rows):,} rows, for an interval about {self.width:.3f} wide."


def plan_annotation(
    y_true: Any,
    y_pred: Any,
    *,
    budget: int,
    metric: str = "selection_rate",
    sensitive_features: Any = None,
    group_proba: Any = None,
    X: Any = None,
    y_score: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    known_proba: Any = None,
    group_model: Any = None,
    missing_values: Any = None,
    confidence_level: float = 0.95,
    n_jobs: int | None = None,
    random_state: Seed = 0,
) -> AnnotationPlan:
    """Choose the unknown rows whose groups would sharpen an audit most.

    Rows are drawn at random, with chances that follow their influence on the metric: how unsure
    their group is, and how far they would move its rate.

    Parameters
    ----------
    y_true, y_pred
        As in `audit`.
    budget : int
        The number of rows to ask. If there are fewer unknown rows, all of them are asked.
    metric : str, default="selection_rate"
        The metric or notion whose differences between groups matter.
    sensitive_features, group_proba
        As in `audit`. With no groups at all, the plan is for two groups of equal size.
    known_proba : array-like of shape (n_rows,), default=None
        The chances with which the known rows came to be known, such as an earlier plan's.
    X, y_score, pos_label, sample_weight, group_model, missing_values, confidence_level, n_jobs
        As in `audit`.
    random_state : int, Generator, RandomState or None, default=0
        Draws the rows and seeds the group model.

    Returns
    -------
    AnnotationPlan

    Examples
    --------
    >>> import fairlearn_partial as fp
    >>> data = fp.datasets.make_grouped(2000, random_state=0)
    >>> y_pred = data.X[:, 0] > 0
    >>> groups = fp.datasets.hide_groups(data.sensitive_features, 0.05, random_state=0)
    >>> plan = fp.plan_annotation(
    ...     data.y, y_pred, sensitive_features=groups, budget=200, metric="true_positive_rate"
    ... )
    >>> groups.iloc[plan.rows] = data.sensitive_features[plan.rows]  # the answers
    >>> report = fp.audit(data.y, y_pred, sensitive_features=groups, known_proba=plan.known_proba)
    >>> report.gap("true_positive_rate").low > 0
    True
    """
    budget, level = check_count(budget, "budget"), read_level(confidence_level)
    groups = {
        "sensitive_features": sensitive_features,
        "group_proba": group_proba,
        "sample_weight": sample_weight,
        "known_proba": known_proba,
        "group_model": group_model,
        "missing_values": missing_values,
        "n_jobs": n_jobs,
    }
    outcomes = read_rows(y_true, y_pred, y_score, pos_label, X, groups)
    n_rows, rng = len(outcomes.cells), make_rng(random_state)
    metrics = [outcomes.metrics[name] for name in find_metrics(metric, outcomes.metrics)]
    if group_proba is None and _is_blank(sensitive_features, n_rows, missing_values):
        groups |= {
            "sensitive_features": None,
            "group_proba": np.full(n_rows, 0.5),
            "group_model": None,
        }
    _, evidence = gather_evidence(outcomes, X, random_state=rng, **groups)
    return AnnotationPlan(_Design(evidence, metrics, outcomes.cells), budget, level, rng)


def _is_blank(groups: Any, n_rows: int, missing_values: Any) -> bool:
    if groups is None:
        return True
    return not any(read_recorded(groups, n_rows, "sensitive_features", missing_values).levels)
