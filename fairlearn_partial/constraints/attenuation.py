"""How much of a true gap shows in rates that are weighted by unchecked probabilities."""

from typing import Any

import numpy as np

from fairlearn_partial._inputs import Floats, Ints
from fairlearn_partial.groups.classifiers import take_rows
from fairlearn_partial.groups.features import FeatureEncoder
from fairlearn_partial.groups.matrices import side_by_side
from fairlearn_partial.groups.softmax import fit_softmax, softmax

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


def follow_features(proba: Floats, X: Any, y: Ints) -> bool:
    """Return whether X and y explain more of the probabilities than the groups themselves could.

    Such probabilities were computed from X, and nothing hides in them.
    """
    rows = np.flatnonzero(proba.max(axis=1) < 1)
    if len(rows) < _MIN_ROWS:
        return False
    rows = rows[np.argsort(proba[rows].max(axis=1), kind="stable")][:: 1 + len(rows) // _MAX_ROWS]
    try:
        features = FeatureEncoder().fit_transform(take_rows(X, rows))
    except (TypeError, ValueError):  # X may be anything that the user's learner reads
        return False
    proba, test = proba[rows], np.arange(len(rows)) % 4 == 0
    features = side_by_side([features, y[rows, None].astype(features.dtype)])
    predict = fit_softmax(features[~test], np.full(features.shape[1] + 1, 3.0), proba[~test])
    missed = ((softmax(predict(features[test], [])) - proba[test]) ** 2).mean(axis=0).sum()
    variance, share = proba.var(axis=0).sum(), proba.mean(axis=0)
    by_groups = variance / (share @ (1 - share))
    return bool(missed < variance * (1 - by_groups) / 2)
