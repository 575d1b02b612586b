"""Set a fair model beside the plain one: in a table, and in a warning where little is left."""

import warnings
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from fairlearn_partial._statistics import NOTIONS, STATISTICS, Notion
from fairlearn_partial._types import Floats
from fairlearn_partial.inference.intervals import GroupEstimates
from fairlearn_partial.mitigation.assessment import Assessor, Measured
from fairlearn_partial.mitigation.blending import Answer
from fairlearn_partial.mitigation.goal import REGRESSION_NOTIONS
from fairlearn_partial.mitigation.solver import Solver
from fairlearn_partial.mitigation.task import RegressionTask

OTHER_METHOD = ' Or try method="postprocess", which is not held to what the learner can express.'
_OVERALL = {
    "selection_rate": "selection_rate",
    "recall": "true_positive_rate",
    "precision": "precision",
}
_LEAST_LEAD = 0.2  # over a constant, as a share of the plain learner's


@dataclass(frozen=True)
class Summary:
    """Figures before and after, each with the ends of its interval.

    Attributes
    ----------
    names : list of (hashable, hashable)
        Whom each figure is about, and what it is.
    figures : ndarray of shape (n_figures, 2, 3)
        Before and after, the value and its two ends.
    """

    names: list[tuple[Hashable, Hashable]]
    figures: Floats

    @classmethod
    def of(cls, assessor: Assessor, answer: Answer, measured: Measured) -> Summary:
        """Return the figures of the plain fit and of an answer."""
        figures = _regression_figures if isinstance(assessor.task, RegressionTask) else _figures
        before, after = (dict(figures(assessor, m)) for m in (assessor.baseline, measured))
        if len(measured.margins) == 1 and answer.parts != [assessor.solver.plain]:
            side = assessor.task.side
            (old, was_sure), (new, is_sure) = map(
                assessor.effects, [assessor.solver.unconstrained(), answer]
            )
            for j in np.flatnonzero(was_sure & is_sure & (old * new < 0)):
                name = "effect changed sign", assessor.probe.names[j]
                before[name], after[name] = _exact(side * old[j]), _exact(side * new[j])
        return cls(list(before), np.array([[before[name], after[name]] for name in before]))

    def table(self) -> pd.DataFrame:
        """Return a row for each figure."""
        return pd.DataFrame(
            np.c_[self.figures[:, :, 0], self.figures[:, :, 1:].reshape(-1, 4)],
            pd.MultiIndex.from_tuples(self.names, names=["group", "figure"]),
            ["before", "after", "before_low", "before_high", "after_low", "after_high"],
        )


def _exact(value: float) -> tuple[float, float, float]:
    return value, np.nan, np.nan


def _figures(assessor: Assessor, measured: Measured) -> Iterator[tuple[tuple, tuple]]:
    """Yield each figure's name, and its value with its ends."""
    task, decisions, n_classes = assessor.task, measured.decisions, len(assessor.task.classes)
    positives = task.positive_last.tolist()[n_classes == 2 :]
    suffix = {c: f" of {task.classes.tolist()[c]!r}" * (not task.is_sided) for c in positives}
    yield ("overall", "accuracy"), _exact(task.score(decisions))
    for c in positives:
        for name, of_core in _OVERALL.items():
            terms = STATISTICS[of_core].terms(task.y, decisions, c)
            weights = (
                task.weights if name == "selection_rate" else task.label_weights
            ) * terms.counted
            value = weights @ terms.values / weights.sum() if weights.any() else np.nan
            yield ("overall", name + suffix[c]), _exact(value)
    if n_classes == 2:
        auc, weights = np.nan, task.label_weights
        if np.ptp(task.y[weights > 0]):  # A frozen model may be given one class only.
            auc = roc_auc_score(task.y, measured.margins[0], sample_weight=weights)
        yield ("overall", "roc_auc"), _exact(auc)

    statistics = dict.fromkeys(
        [STATISTICS["selection_rate"], *assessor.solver.goal.notion.statistics]
    )
    rates = {}
    for statistic in statistics:
        tables = task.comparisons(Notion((statistic,)), 0 * task.y)
        for c, (table, rows) in zip(positives, tables, strict=False):
            name = statistic.name + suffix[c] * (statistic.event == "selected")
            rates[name] = assessor.rates(table, rows, measured.cuts[0])
    if len(measured.cuts) > 1:
        [(table, rows)] = task.comparisons(NOTIONS["demographic_parity"], 0 * task.y)
        cuts = dict(zip(assessor.solver.goal.selection_rates, measured.cuts, strict=True))
        for rate, cut in reversed(cuts.items()):
            gap = assessor.disparity([cut])[0]
            yield ("overall", f"gap at {rate:g}"), (gap.value, gap.low, gap.high)
            rates[f"selection_rate at {rate:g}"] = assessor.rates(table, rows, cut)
    yield from _by_group(assessor, measured, rates)


def _regression_figures(assessor: Assessor, measured: Measured) -> Iterator[tuple[tuple, tuple]]:
    task, predictions, means = assessor.task, measured.decisions, {}
    error = np.average((task.labels - predictions) ** 2, weights=task.label_weights)
    yield ("overall", "r2"), _exact(task.score(predictions))
    yield ("overall", "root_mean_squared_error"), _exact(np.sqrt(error))
    for notion in REGRESSION_NOTIONS.values():
        name, [(table, rows)] = notion.statistics[0].name, task.comparisons(notion, 0 * task.y)
        mean = np.average(task.values(table, predictions), weights=task.weights * rows)
        yield ("overall", name), _exact(float(mean))
        means[name] = assessor.rates(table, rows, measured.cuts[0])
    yield from _by_group(assessor, measured, means)


def _by_group(
    assessor: Assessor, measured: Measured, rates: dict[str, GroupEstimates]
) -> Iterator[tuple[tuple, tuple]]:
    """Yield the gap and the ratio, and then each group's rates."""
    for name, estimate in ("gap", measured.gap), ("ratio", measured.ratio):
        yield ("overall", name), (estimate.value, estimate.low, estimate.high)
    for k, group in enumerate(assessor.estimator.groups):
        for name, by_group in rates.items():
            estimate = by_group.of(k, assessor.level)
            yield (group, name), (estimate.value, estimate.low, estimate.high)


def warn_if_degenerate(assessor: Assessor, answer: Answer, method: str) -> None:
    """Warn if the bounds leave little more than a constant, or halve the share of a decision."""
    assert isinstance(assessor.solver, Solver)
    task, costs, n_classes = assessor.task, assessor.solver.costs, len(assessor.task.classes)
    both = assessor.baseline.decisions, assessor.decisions(answer)
    weights = task.weights / task.weights.sum()
    before, after = (np.bincount(decisions, weights, n_classes) for decisions in both)
    weights = task.label_weights / task.label_weights.sum()
    by_constant = np.bincount(task.y, weights, n_classes) @ costs
    is_held = assessor.solver.goal.selection_rate is not None
    blind = by_constant @ after if is_held else by_constant.min()
    old, new = (blind - weights @ costs[task.y, decisions] for decisions in both)

    findings = []
    if np.count_nonzero(after) == 1:
        findings.append("gives every row the same decision")
    elif new < _LEAST_LEAD * old > 0:
        rival = "choosing at random" if is_held else "a constant"
        findings.append(
            f"is hardly better than {rival}: it keeps {max(new / old, 0):.0%} of the plain "
            "learner's lead"
        )
    findings += [
        f"gives the class {task.classes.tolist()[c]!r} to {after[c]:.1%} of the rows, where the "
        f"plain learner gives it to {before[c]:.1%}"
        for c in np.flatnonzero((after < before / 2) & (not is_held))
    ]
    if findings:
        old, new = map(task.score, both)
        warnings.warn(
            f"The best model within the bounds {', and '.join(findings)}. Its accuracy is "
            f"{new:.3f}, against {old:.3f}. Loosen the bounds"
            + (", or set selection_rate or costs." if n_classes == 2 and not is_held else ".")
            + (method == "reduction") * OTHER_METHOD,
            stacklevel=3,
        )


def warn_if_flat(before: float, after: float) -> None:
    """Warn if the bounds leave a regressor little of the plain learner's R^2."""
    if after < _LEAST_LEAD * before > 0:
        warnings.warn(
            f"The best model within the bounds is hardly better than a constant: its R^2 is "
            f"{after:.3f}, against {before:.3f}. Loosen the bounds, or give the learner features "
            "that go with the groups in other ways.",
            stacklevel=3,
        )
