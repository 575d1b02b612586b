"""The true gap to expect of a network's decisions."""

from dataclasses import replace

import numpy as np

from fairlearn_partial._statistics import Notion, Terms, gap, group_means
from fairlearn_partial._types import Ints
from fairlearn_partial.inference.intervals import Estimate, estimate_gap
from fairlearn_partial.inference.means import GroupMeanEstimator
from fairlearn_partial.inference.shrinkage import expected_disparity

_LEVEL = 0.95


def expected_gap(
    estimator: GroupMeanEstimator,
    notion: Notion,
    y: Ints,
    decisions: Ints,
    n_classes: int,
    positive: int,
) -> Estimate:
    """Return the gap among the estimator's rows, with its interval.

    Beside AIPW's interval, the value is the posterior mean. Where some group has no known row that
    counts, it is the group model's.
    """
    comparisons = notion.comparisons(y, np.zeros_like(y), n_classes, positive)
    terms = [Terms(values[y, decisions], rows) for values, rows in comparisons if rows.any()]
    rates = [estimator.estimate(part, y * n_classes + decisions) for part in terms]
    found, known = estimate_gap(rates, _LEVEL), estimator.known
    if n_classes > 2:  # Each row takes part in a comparison for every class.
        found = replace(found, n_known=int(known.sum()), n_unknown=int((~known).sum()))
    if estimator.methods[0] == "range" and not np.isnan(found.value):
        return found
    weights, proba = estimator.weights, estimator.proba
    modelled = [group_means(part.values, weights * part.counted, proba) for part in terms]
    if found.reason:
        value = gap(np.array(modelled), present=~np.isnan(modelled)).max()
    else:
        value = np.clip(expected_disparity(rates, modelled, None)[0], found.low, found.high)
    return replace(found, value=float(value))
