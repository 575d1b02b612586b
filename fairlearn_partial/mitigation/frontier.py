"""The search for a less discriminatory model: accuracy against the gap, on held-out rows."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._format import Versioned
from fairlearn_partial._parameters import check_count, check_number
from fairlearn_partial._plotting import axes
from fairlearn_partial._types import Ints
from fairlearn_partial.inference.intervals import Estimate
from fairlearn_partial.mitigation.assessment import Assessor
from fairlearn_partial.mitigation.classifier import FairClassifier
from fairlearn_partial.mitigation.settings import read_goal, read_task
from fairlearn_partial.mitigation.training import train

_TIGHTEST_GAP = 0.005
_CUTOFF_RATES = np.r_[0.01, 0.025, np.linspace(0.05, 0.95, 19), 0.975, 0.99]


@dataclass(frozen=True, repr=False)
class Frontier(Versioned):
    """What `fairness_frontier` found.

    Attributes
    ----------
    table : DataFrame
        A row for each model, the strictest first: the `max_gap` asked of it, then its held-out
        `accuracy` and `gap`, each with the ends of its interval, and its `selection_rate`, which
        is NaN with no plain or named positive class. Where errors differ in cost, also its `cost`.
    cutoffs : DataFrame
        The same figures for the plain learner at a range of cut-offs. Empty with several classes.
    models : list of FairClassifier
        The fitted model of each row of `table`.

    Examples
    --------
    >>> import fairlearn_partial as fp
    >>> from sklearn.linear_model import LogisticRegression
    >>> data = fp.datasets.make_grouped(2000, random_state=0)
    >>> groups = data.sensitive_features
    >>> model = LogisticRegression()
    >>> found = fp.fairness_frontier(model, data.X, data.y, sensitive_features=groups)
    >>> found.models[0].max_gap
    0.005
    """

    table: pd.DataFrame
    cutoffs: pd.DataFrame
    models: list[FairClassifier]

    def best(self, max_gap: float) -> FairClassifier:
        """Return the best model whose held-out gap is estimated at `max_gap` or less.

        That is the most accurate or, where errors differ in cost, the cheapest.
        """
        if self.table["gap"].isna().all():
            raise ValueError(
                f"No gap can be estimated: among the held-out rows, {self.models[0].gap_.reason}. "
                "Record more known rows, or merge small groups."
            )
        within = self.table[self.table["gap"] <= check_number(max_gap, "max_gap")]
        if within.empty:
            raise ValueError(
                f"No model has an estimated gap of at most {max_gap:g}; the smallest is "
                f"{self.table['gap'].min():.3f}. Pass a larger max_gap, or take one of `models`."
            )
        return self.models[within.get("cost", -within["accuracy"]).idxmin()]

    def plot(self, ax: Any = None) -> Any:
        """Draw accuracy against the gap, with intervals, and return the axes."""
        ax = axes(ax)
        points, cutoffs = self.table, self.cutoffs
        if len(cutoffs):
            # Leave out those that are worse than a near constant, or beaten on both counts.
            floor = cutoffs["accuracy"].iloc[[0, -1]].max()
            cutoffs = cutoffs[cutoffs["accuracy"] >= floor].sort_values("gap")
            cutoffs = cutoffs[cutoffs["accuracy"] == cutoffs["accuracy"].cummax()]
            ax.plot(cutoffs["gap"], cutoffs["accuracy"], ".--", c="0.5", label="Moving the cut-off")
        ax.hlines(points["accuracy"], points["gap_low"], points["gap_high"], "C0", alpha=0.3)
        ax.vlines(points["gap"], points["accuracy_low"], points["accuracy_high"], "C0", alpha=0.3)
        ax.plot(points["gap"], points["accuracy"], "o-", c="C0", ms=4, label="FairClassifier")
        ax.set(xlabel="Gap between the true groups", ylabel="Accuracy", xlim=(0, None))
        ax.legend(loc="lower right")
        return ax

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3f}".format)

    def _repr_html_(self) -> str:
        return self.table.to_html(float_format="{:.3f}".format)


def fairness_frontier(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sensitive_features: Any = None,
    group_proba: Any = None,
    group_likelihood: Any = None,
    control_features: Any = None,
    clusters: Any = None,
    sample_weight: Any = None,
    constraints: Any = "demographic_parity",
    n_points: int = 20,
    selection_rate: float | None = None,
    test_size: float = 0.3,
    confidence_level: float = 0.95,
    fit_params: Mapping[str, Any] | None = None,
    **parameters: Any,
) -> Frontier:
    """Find the most accurate model at each of a range of gaps, and measure all on held-out rows.

    The models share the fits of one `FairClassifier`, and run from a gap of 0.005 to that of the
    plain learner.

    Parameters
    ----------
    estimator, constraints : object
        As in `FairClassifier`.
    X, y, sensitive_features, group_proba, group_likelihood : array-like
        As in `FairClassifier.fit`.
    control_features, clusters, sample_weight : array-like
        As in `FairClassifier.fit`.
    n_points : int, default=20
        The number of models.
    selection_rate : float, default=None
        Makes every model give this share of the rows the positive class.
    test_size : float, default=0.3
        The share of rows, or of clusters, that is held out. They steer no model.
    confidence_level : float, default=0.95
        The level of each interval on its own. No model is certified.
    fit_params : dict, default=None
        Further arguments of the learner's `fit`, such as `eval_set`.
    **parameters
        Other parameters of `FairClassifier`, such as `method`, `costs` and `random_state`.

    Returns
    -------
    Frontier

    Examples
    --------
    >>> import fairlearn_partial as fp
    >>> from sklearn.linear_model import LogisticRegression
    >>> data = fp.datasets.make_grouped(5000, random_state=0)
    >>> groups = fp.datasets.hide_groups(data.sensitive_features, 0.2, random_state=0)
    >>> model = LogisticRegression()
    >>> found = fp.fairness_frontier(model, data.X, data.y, sensitive_features=groups)
    >>> found.table.shape
    (20, 8)
    >>> found.best(max_gap=0.1).predict(data.X).shape
    (5000,)
    """
    n_points = check_count(n_points, "n_points")
    test_size = check_number(test_size, "test_size", 0.01, 0.9)
    level = check_number(confidence_level, "confidence_level", 0.01, 0.9999)
    if "max_gap" in parameters:
        raise ValueError("The frontier tries a range of max_gap. Pass n_points instead.")
    template = FairClassifier(
        estimator, constraints, max_gap=_TIGHTEST_GAP, selection_rate=selection_rate, **parameters
    )
    goal = read_goal(template)
    task = read_task(
        template,
        goal,
        X,
        y,
        sensitive_features=sensitive_features,
        group_proba=group_proba,
        group_likelihood=group_likelihood,
        control_features=control_features,
        clusters=clusters,
        sample_weight=sample_weight,
        fit_params=dict(fit_params or {}),
    )
    assessor, _ = train(template, task, goal, test_size, level)
    solver = assessor.solver

    gaps = np.linspace(_TIGHTEST_GAP, max(solver.plain_gap(), _TIGHTEST_GAP), n_points).tolist()
    answers = solver.path([replace(goal, max_gap=gap) for gap in gaps])
    rows, models = [], []
    for gap, answer in zip(gaps, answers, strict=True):
        if answer.met or gap == gaps[-1]:
            model = copy(template).set_params(max_gap=gap)._adopt(assessor, answer)
            models.append(model)
            rows.append(
                {"max_gap": gap} | _figures(assessor, assessor.decisions(answer), model.gap_)
            )

    cutoffs = []
    if len(task.classes) == 2:
        scores = assessor.scores(solver.plain)
        for cut in solver.cutoffs(_CUTOFF_RATES):
            decisions = 1 * (scores[0] > cut)
            cutoffs.append(_figures(assessor, decisions, assessor.disparity(decisions)[0]))
    return Frontier(pd.DataFrame(rows), pd.DataFrame(cutoffs, columns=list(rows[0])[1:]), models)


def _figures(assessor: Assessor, decisions: Ints, gap: Estimate) -> dict[str, float]:
    task, figures = assessor.task, dict[str, float]()
    for name, estimate in ("accuracy", assessor.accuracy(decisions)), ("gap", gap):
        figures |= {
            name: estimate.value,
            f"{name}_low": estimate.low,
            f"{name}_high": estimate.high,
        }
    selected = np.average(decisions == task.positive_last[-1], weights=task.weights)
    if np.ptp((table := assessor.solver.costs).max(axis=1)) > 0:
        figures["cost"] = float(np.average(table[task.y, decisions], weights=task.label_weights))
    return figures | {"selection_rate": selected if task.is_sided else np.nan}
