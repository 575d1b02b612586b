"""Which gap is meant, and how large it is."""

from dataclasses import replace
from typing import Any

import numpy as np

from fairlearn_partial._inputs import Floats, Ints, read_pos_label
from fairlearn_partial.notions import GroupRates, Notion


def with_positive(notion: Notion, classes: Any, pos_label: Any) -> Notion:
    """Return the notion that has the same gap when the later of two classes is taken as positive.

    The true positive rate of one class is 1 minus the false positive rate of the other.
    """
    if len(classes) > 2 and pos_label is not None:
        raise ValueError(f"pos_label needs two classes, and y has {len(classes)}. Leave it unset.")
    if len(classes) > 2 or (notion.is_symmetric and pos_label is None):
        return notion
    if read_pos_label(classes.tolist(), pos_label) == classes[1] or notion.is_symmetric:
        return notion
    return replace(notion, labels=tuple(1 - label for label in notion.labels or ()))


def largest_gap(
    notion: Notion, y: Ints, decisions: Ints, proba: Floats, weights: Floats, strata: Ints
) -> float:
    """Return the worst of the notion's gaps in any stratum, among the groups that it holds."""
    predicted, counted = notion.comparisons(int(y.max()) + 1)
    gaps = []
    for j, counts in enumerate(counted.T):
        values = decisions == (y if predicted is None else predicted[j])
        rates = GroupRates(proba, weights, np.where(counts[y], strata, -1), strata.max() + 1)
        means = rates.means(1.0 * values)
        gaps.append(np.fmax.reduce(means, axis=1) - np.fmin.reduce(means, axis=1))
    return float(np.nanmax(gaps))
