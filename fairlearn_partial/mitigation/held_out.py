"""A model's figures on the frontier's held-out rows, and their changes from the plain model's."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats
from sklearn.metrics import get_scorer, get_scorer_names

from fairlearn_partial._split import make_folds
from fairlearn_partial._statistics import STATISTICS, Ranking, Terms
from fairlearn_partial._tables import take_rows
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.inference.intervals import Estimate, GroupEstimates
from fairlearn_partial.inference.paired import Paired
from fairlearn_partial.mitigation.assessment import Assessor
from fairlearn_partial.mitigation.solver import Solver
from fairlearn_partial.mitigation.task import RegressionTask, Task

LOSSES = "cost", "bad_rate", "mean_squared_error"  # In every other score, greater is better.
_OWN_SCORES = "accuracy", "roc_auc", "bad_rate"
_OWN_REGRESSION_SCORES = "r2", "mean_squared_error"
_MAX_BATCHES, _ROWS_PER_BATCH = 20, 10  # of the rarest label


@dataclass(frozen=True)
class HeldOut:
    """What one model does on the held-out rows. Nothing here depends on the kind of model.

    Attributes
    ----------
    disparities : dict
        The "gap" and the "ratio".
    rates : list of GroupEstimates
        The sets of group rates that those run over, with their influence values.
    overall : dict
        Scores that are a mean over everybody, or an AUC, with their influence values.
    batched : dict
        Other scores: first on all rows, then on each of some batches of them.
    """

    disparities: dict[str, Estimate]
    rates: list[GroupEstimates]
    overall: dict[str, GroupEstimates]
    batched: dict[str, Floats] = field(default_factory=dict)

    def figures(self, level: float) -> dict[str, float]:
        """Return each figure, with the ends of its own interval."""
        estimates = {name: rate.of(0, level) for name, rate in self.overall.items()}
        scores = {name: float(scores[0]) for name, scores in self.batched.items()}
        return _columns(estimates | self.disparities) | scores

    def changes(
        self, plain: HeldOut, groups: list[int], reference: int | None, level: float
    ) -> dict[str, float]:
        """Return each figure's change from the plain model's, with the ends of its interval."""
        paired = Paired(self.rates, plain.rates, level)
        changes = {"gap": paired.gap(groups, reference)}
        changes["ratio"] = self.disparities["ratio"]  # which is blank if it has a reason
        if not changes["ratio"].reason:
            changes["ratio"] = paired.min_ratio(groups, reference)
        for name, rate in self.overall.items():
            changes[name] = Paired([rate], [plain.overall[name]], level).rate(0)
        for name, scores in self.batched.items():
            change, *batches = scores - plain.batched[name]
            quantile = stats.t.isf((1 - level) / 2, len(batches) - 1)
            margin = quantile * np.std(batches, ddof=1) / np.sqrt(len(batches))
            changes[name] = Estimate(change, change - margin, change + margin, 0, 0)
        return _columns({f"{name}_change": change for name, change in changes.items()})


@dataclass(frozen=True)
class Scoring:
    """The name of the score that models are ranked by, and its scorer if it is scikit-learn's."""

    name: str | None
    scorer: Callable[..., float] | None = None

    def in_batches(self, model: Any, X: Any, y: Any, weights: Floats, batches: Ints) -> Floats:
        """Return the score of all rows that have weight, and then that of each batch of them."""
        assert self.scorer is not None
        scores, counted = [], weights > 0
        for chosen in [True, *(batches == batch for batch in np.unique(batches[counted]))]:
            rows = np.flatnonzero(counted & chosen)
            weighting = {"sample_weight": weights[rows]} if np.ptp(weights[counted]) else {}
            scores.append(self.scorer(model, take_rows(X, rows), y[rows], **weighting))
        return np.array(scores, dtype=float)


def read_scoring(scoring: Any, task: Task) -> Scoring:
    """Return what the `scoring` parameter names, unless a task does not have that score."""
    if callable(scoring):
        return Scoring("score", scoring)
    is_regression = isinstance(task, RegressionTask)
    if scoring is None:
        return Scoring("r2" if is_regression else None)
    own = _OWN_REGRESSION_SCORES if is_regression else _OWN_SCORES
    others = set(get_scorer_names()) - set(_OWN_SCORES)
    if not isinstance(scoring, str) or scoring not in {*own, *others}:
        raise ValueError(
            f"scoring is {scoring!r}. Pass {', '.join(map(repr, own))}, the name of another "
            "scikit-learn scorer, or a function of the model, X and y."
        )
    if scoring in ("roc_auc", "bad_rate") and len(task.classes) > 2:
        raise ValueError(f"scoring={scoring!r} needs two classes. Pass another score.")
    if scoring == "bad_rate" and not task.is_sided:
        raise ValueError("The bad rate depends on which class is selected. Pass pos_label.")
    return Scoring(scoring, None if scoring in own else get_scorer(scoring))


def measure_held_out(
    assessor: Assessor, margins: Floats, scoring: Scoring, model: Any = None
) -> HeldOut:
    """Return the figures of a model with these margins. Only a scorer needs the `model`."""
    task, estimator, decisions = assessor.task, assessor.estimator, assessor.task.decide(margins)
    rates = [
        estimator.estimate(
            Terms(task.values(table, decisions), rows), task.cells(decisions, rows), influence=True
        )
        for table, rows in assessor.solver.goal.comparisons(task)
    ]
    everybody, cells = estimator.pooled(), task.cells(decisions, task.labelled)
    overall = {
        name: everybody.estimate(terms, cells, influence=True)
        for name, terms in _overall_terms(assessor, margins, scoring.name).items()
    }
    batched = {}
    if scoring.name is not None and scoring.scorer is not None and model is not None:
        n_rarest = np.bincount(task.y[task.labelled]).min()
        n_batches = int(np.clip(n_rarest // _ROWS_PER_BATCH, 2, _MAX_BATCHES))
        batches = make_folds(task.y, task.units, n_batches, np.random.default_rng(0))
        rows = task.X, task.labels, task.label_weights
        batched[scoring.name] = scoring.in_batches(model, *rows, batches)
    disparities = dict(zip(["gap", "ratio"], assessor.disparity([(decisions, None)]), strict=True))
    return HeldOut(disparities, rates, overall, batched)


def _overall_terms(assessor: Assessor, margins: Floats, wanted: str | None) -> dict[str, Terms]:
    task, solver, decisions = assessor.task, assessor.solver, assessor.task.decide(margins)
    merits = Terms(task.merits(decisions), task.labelled)
    if not isinstance(solver, Solver):
        errors = Terms((task.labels - decisions) ** 2, task.labelled)
        return {"r2": merits, "mean_squared_error": errors}
    terms = {"accuracy": merits}
    if np.ptp(solver.costs.max(axis=1)) > 0:
        terms["cost"] = Terms(solver.costs[task.y, decisions], task.labelled)
    if task.is_sided:
        good = STATISTICS["precision"].terms(task.y, decisions, task.positive_last[-1])
        terms["bad_rate"] = Terms(1 - good.values, good.counted & task.labelled)
    if wanted == "roc_auc":
        terms["roc_auc"] = Ranking(margins[0], task.labelled, task.y == 1)
    return terms


def _columns(estimates: dict[str, Estimate]) -> dict[str, float]:
    ends = {"": "value", "_low": "low", "_high": "high"}
    return {
        name + suffix: getattr(estimate, end)
        for name, estimate in estimates.items()
        for suffix, end in ends.items()
    }
