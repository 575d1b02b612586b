"""Which gap is meant, how large it is, and how much of it the probabilities show."""

from dataclasses import replace
from typing import Any

import numpy as np

from fairlearn_partial._inputs import Floats, Ints, read_pos_label
from fairlearn_partial.groups.membership import Membership
from fairlearn_partial.notions import GroupRates, Notion

_LEAST_SHARE_SHOWN = 0.01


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


def largest_gap(notion: Notion, y: Ints, decisions: Ints, proba: Floats, weights: Floats) -> float:
    """Return the worst of the notion's gaps, among the groups that have rows in each."""
    predicted, counted = notion.comparisons(int(y.max()) + 1)
    gaps = []
    for j, counts in enumerate(counted.T):
        values = decisions == (y if predicted is None else predicted[j])
        means = GroupRates(proba, weights, counts[y] - 1, 1).means(1.0 * values)
        gaps.append(np.nanmax(means) - np.nanmin(means))
    return float(max(gaps))


def share_shown(membership: Membership, weights: Floats) -> float:
    """Return the share of a true gap that weighting by the probabilities is sure to show.

    Those that were fitted on known rows follow X, and show all of it. Others may come from outside
    X, and then show only as much as they explain of the variance of the groups.
    """
    if membership.quality is not None or membership.known.all():
        return 1.0
    proba, weights = membership.proba, weights / weights.sum()
    alike = ((weights @ proba) ** 2).sum()
    explained = np.einsum("n,nk,nk", weights, proba, proba) - alike
    if explained <= _LEAST_SHARE_SHOWN * (1 - alike):
        raise ValueError(
            "group_proba does not vary enough between rows to tell the groups apart, so no gap "
            "can be estimated. Pass better probabilities, or some known rows."
        )
    return float(explained / (1 - alike))
