"""The true gap in a network's decisions.

A network leans towards the known rows that steered it, and memorises the rows that it was trained
on. So its gap is measured on rows that neither it nor its group model has learnt from.
"""

from dataclasses import replace

import numpy as np

from fairlearn_partial._statistics import Notion, Terms, gap, group_means
from fairlearn_partial._types import Ints
from fairlearn_partial.inference.intervals import Estimate, estimate_gap
from fairlearn_partial.inference.means import GroupMeanEstimator
from fairlearn_partial.inference.shrinkage import expected_disparity

_LEVEL = 0.95
_IN_SAMPLE = "no rows were held out, so this is the gap that training saw"


def decision_gap(
    estimator: GroupMeanEstimator,
    notion: Notion,
    y: Ints,
    decisions: Ints,
    n_classes: int,
    positive: int,
    *,
    is_held_out: bool,
) -> Estimate:
    """Return the gap among the estimator's rows, with an interval if they were held out."""
    comparisons = notion.comparisons(y, np.zeros_like(y), n_classes, positive)
    terms = [Terms(values[y, decisions], rows) for values, rows in comparisons]
    cells, known = y * n_classes + decisions, estimator.known
    rates = [estimator.estimate(t, cells) for t in terms]
    found = estimate_gap(rates, _LEVEL)
    if n_classes > 2:  # Each row takes part in a comparison for every class.
        found = replace(found, n_known=int(known.sum()), n_unknown=int((~known).sum()))
    if not estimator.has_known:
        return found

    modelled = [
        group_means(t.values, estimator.weights * t.counted, estimator.proba) for t in terms
    ]
    if is_held_out and not found.reason:
        expected = expected_disparity(rates, modelled, None)[0]
        return replace(found, value=float(np.clip(expected, found.low, found.high)))
    value = float(gap(np.array(modelled), present=~np.isnan(modelled)).max())
    reason = found.reason if is_held_out else _IN_SAMPLE
    return replace(found, value=value, low=np.nan, high=np.nan, reason=reason)
