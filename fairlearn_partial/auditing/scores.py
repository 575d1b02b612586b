"""Questions about a score: the ratio at each cut-off, and the outcomes in each band."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairlearn_partial._inputs import read_numbers
from fairlearn_partial._parameters import check_count
from fairlearn_partial._statistics import Ranking, Terms, group_means
from fairlearn_partial._types import Floats
from fairlearn_partial.auditing.outcomes import cross
from fairlearn_partial.auditing.tables import tabulate

if TYPE_CHECKING:
    from fairlearn_partial.auditing.report import AuditReport


def ratios_by_cutoff(report: AuditReport, cutoffs: Any) -> pd.DataFrame:
    """Return each group's ratio of selection rates, if the rows from a cut-off up are selected."""
    terms = report._outcomes.terms
    if (score := terms.get("mean_score", terms.get("mean_prediction"))) is None:
        raise ValueError("The audit has no score. Pass y_score.")
    rows, weights = report._measurer.rows, report._estimator.weights
    figures, shares = {}, []
    for cutoff in _read_cuts(cutoffs, score.values[rows], "cutoffs").tolist():
        selected = score.values >= cutoff
        cells = cross(report._outcomes.strata, 1 * selected)
        rates = report._measurer.measure(Terms(1.0 * selected, rows), cells).rates
        for group in report._others(report.reference_group):
            figures[cutoff, group] = rates.ratio(*report._pair(group), report.confidence_level)
            shares.append(np.average(selected, weights=weights * rows))
    return tabulate(figures, "cutoff", "group").assign(selected=shares)


def outcomes_by_band(report: AuditReport, bands: Any) -> pd.DataFrame:
    """Return each group's share of positive labels, and its mean score, in bands of the score."""
    if not isinstance(score := report._outcomes.terms.get("roc_auc"), Ranking):
        raise ValueError("Score bands need classes in y_true, and a score. Pass y_score.")
    report, estimator = report.unadjusted(), report._estimator
    rows = score.counted & report._measurer.rows
    edges = np.r_[-np.inf, _read_cuts(bands, score.values[rows], "bands"), np.inf]
    band = np.searchsorted(edges, score.values, side="right") - 1
    figures, scores = {}, list[float]()
    for b in np.unique(band[rows]):
        inside, name = rows & (band == b), pd.Interval(edges[b], edges[b + 1], "left")
        rates = report._measure(Terms(1.0 * score.positive, inside)).rates
        means = group_means(score.values, estimator.weights * inside, estimator.proba)
        scores += np.where(np.isnan(rates.span[0]), np.nan, means).tolist()
        for k, group in enumerate(report.groups):
            figures[name, group] = rates.of(k, report.confidence_level)
    return tabulate(figures, "band", "group").assign(mean_score=scores)


def _read_cuts(cuts: Any, scores: Floats, name: str) -> Floats:
    """Return the cuts that are listed, or those that divide the scores into equally many."""
    if np.ndim(cuts):
        return np.unique(read_numbers(cuts, len(cuts), name))
    levels = np.linspace(0, 1, check_count(cuts, name) + 1)[1:-1]
    found = np.unique(np.quantile(scores, levels, method="higher"))
    return found[found > scores.min()]
