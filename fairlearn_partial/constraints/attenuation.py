"""How much of a true gap shows in rates that are weighted by unchecked probabilities."""

import warnings
from typing import Any

import numpy as np

from fairlearn_partial._inputs import Floats, Ints
from fairlearn_partial.groups.classifiers import take_rows
from fairlearn_partial.groups.features import FeatureEncoder
from fairlearn_partial.groups.matrices import side_by_side
from fairlearn_partial.groups.membership import Membership
from fairlearn_partial.groups.softmax import fit_softmax, softmax

TOO_ALIKE = (
    "group_proba does not vary enough between rows to tell the groups apart, so no gap can be "
    "estimated. Pass better probabilities, or some known rows."
)
_LEAST_SHARE = 0.01
_MAX_ROWS = 4000
_MIN_ROWS = 40


def visible_share(proba: Floats, weights: Floats, events: Ints, n_events: int) -> Floats:
    """Return, for each event and group, the share of its distance from the overall rate that shows.

    This is for probabilities that tell of a row's features only through its group. With two groups
    it is their variance as a share of that of the groups themselves. With more, only the variance
    that the other groups' probabilities do not explain counts.
    """
    visible = np.ones((n_events, proba.shape[1]))
    for event in range(n_events):
        rows = events == event
        moments = proba[rows].T * weights[rows] @ proba[rows]
        mass = moments.sum(axis=0)
        present = np.flatnonzero(mass > 0)
        if len(present) > 1:
            root, share = np.sqrt(mass[present]), mass[present] / mass.sum()
            scaled = moments[np.ix_(present, present)] / np.outer(root, root)
            inflation = np.linalg.inv(scaled + 1e-13 * np.eye(len(present))).diagonal()
            visible[event, present] = (1 - share) / np.maximum(inflation - share, 1e-12)
    return visible.round(9).clip(0, 1)


def overall_visible_share(membership: Membership, weights: Floats, X: Any, y: Ints) -> float:
    """Return about what share of any true gap shows, as one number.

    Probabilities that follow from X and y show all of it, and so do those fitted on known rows.
    Others show as much as they explain of the groups. X and y cannot explain more of them in turn,
    so the larger of the two shares serves for both kinds.
    """
    if not membership.is_on_trust:
        return 1.0
    by_groups = _share_of_variance(membership.proba, weights)
    if by_groups <= _LEAST_SHARE:
        raise ValueError(TOO_ALIKE)
    return max(by_groups, compare_sources(membership.proba, X, y)[0])


def compare_sources(proba: Floats, X: Any, y: Ints) -> tuple[float, bool]:
    """Return how much of the probabilities X and y explain, and whether they follow from those.

    Through the groups alone, X and y cannot explain more than the groups do. Far more, and the
    probabilities were computed from X. In between, they may share only some columns with it. A
    model can then use those to cancel the estimated gap, so this warns.
    """
    rows = np.flatnonzero(proba.max(axis=1) < 1)
    if len(rows) < _MIN_ROWS or X is None:
        return 0.0, False
    rows = rows[np.argsort(proba[rows].max(axis=1), kind="stable")][:: 1 + len(rows) // _MAX_ROWS]
    explained = _explained(proba, X, y, rows)
    by_groups = _share_of_variance(proba[rows], np.ones(len(rows)))
    follow = explained > (1 + by_groups) / 2
    if explained > by_groups + 4 / len(rows) ** 0.5 and not follow:
        warnings.warn(
            "X holds part of what group_proba was computed from, such as the address. Unless the "
            "probabilities account for all of X, a model can close the estimated gap and keep the "
            "true one. Record the group of some rows, or leave those columns out.",
            stacklevel=2,
        )
    return explained, follow


def _share_of_variance(proba: Floats, weights: Floats) -> float:
    """Return the probabilities' variance as a share of that of the groups."""
    weights = weights / weights.sum()
    alike = ((weights @ proba) ** 2).sum()
    return float((np.einsum("n,nk,nk", weights, proba, proba) - alike) / max(1 - alike, 1e-12))


def _explained(proba: Floats, X: Any, y: Ints, rows: Ints) -> float:
    """Return the share of the probabilities' variance that a linear model explains on new rows."""
    try:
        features = FeatureEncoder().fit_transform(take_rows(X, rows))
    except (TypeError, ValueError):  # X may be anything that the user's learner reads
        return 0.0
    proba, test = proba[rows], np.arange(len(rows)) % 4 == 0
    labels = np.eye(y.max() + 1, dtype=features.dtype)[y[rows], 1:]
    features = side_by_side([features, labels])
    predict = fit_softmax(features[~test], np.full(features.shape[1] + 1, 3.0), proba[~test])
    missed = ((softmax(predict(features[test], [])) - proba[test]) ** 2).mean(axis=0).sum()
    return float(1 - missed / max(proba.var(axis=0).sum(), 1e-12))
