"""Which gap is meant, how large it is, and how much of it the probabilities show."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge

from fairlearn_partial._inputs import Floats, Ints, read_pos_label
from fairlearn_partial.groups.classifiers import take_rows
from fairlearn_partial.groups.features import FeatureEncoder, one_hot, side_by_side
from fairlearn_partial.groups.membership import Membership
from fairlearn_partial.notions import GroupRates, Notion

_LEAST_SHARE_SHOWN = 0.01
_ROWS_TO_REGRESS = 5000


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


def share_shown(membership: Membership, weights: Floats, table: Any, y: Ints) -> float:
    """Return about what share of a true gap weighting by the probabilities shows.

    Those that follow from X and y show all of it, and so do those fitted on known rows. Those from
    outside X show as much as they explain of the variance of the groups. X and y cannot explain a
    larger share of theirs in turn, so the larger of the two shares serves for both kinds.
    `table` is X, or None if X is no table.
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
    return max(float(explained / (1 - alike)), 0 if table is None else _explained(table, y, proba))


def _explained(X: Any, y: Ints, proba: Floats) -> float:
    """Return the share of the probabilities' variance that a linear model explains on new rows."""
    rows = np.random.default_rng(0).permutation(len(y))[: 2 * _ROWS_TO_REGRESS]
    encoded = FeatureEncoder().fit_transform(take_rows(X, rows))
    features, half = side_by_side([encoded, one_hot(y[rows], y.max() + 1)]), len(rows) // 2
    model = Ridge().fit(features[:half], proba[rows[:half]])
    errors = model.predict(features[half:]) - proba[rows[half:]]
    return float(1 - (errors**2).mean(axis=0).sum() / proba.var(axis=0).sum())
