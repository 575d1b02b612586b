"""What group probabilities say of a gap when no known row can check them.

Weighting rows by probabilities that bear on the outcome only through the group attenuates a gap
(Chen, Kallus, Mao, Svacha and Udell, 2019). Regressing the outcome on them undoes that. Both the
linear estimate and the attenuation factor come from that one regression.
"""

import warnings
from typing import Any

import numpy as np
from scipy.special import softmax

from fairlearn_partial._encoding import FeatureEncoder
from fairlearn_partial._matrices import side_by_side
from fairlearn_partial._split import hold_out
from fairlearn_partial._tables import take_rows
from fairlearn_partial._types import Floats, Ints, Mask
from fairlearn_partial.groups.membership import Membership
from fairlearn_partial.groups.softmax import fit_softmax

UNINFORMATIVE = (
    "group_proba does not vary enough between rows to tell the groups apart, so no gap can be "
    "estimated. Pass better probabilities, or some known rows."
)
_LEAST_FACTOR = 0.01
_MIN_EFFECTIVE_ROWS = 20
_MAX_ROWS = 4000
_MIN_ROWS = 40


def linear_shares(proba: Floats, weights: Floats) -> Floats:
    """Return the signed shares P (P'WP)^-1 diag(P'w), whose group means are the linear estimate.

    They are NaN if the probabilities are collinear.
    """
    present, inverse, mass = _regress(proba, weights)
    shares = np.zeros_like(proba)
    is_collinear = inverse.diagonal() @ mass > 1e12
    shares[:, present] = np.nan if is_collinear else proba[:, present] @ inverse * mass
    return shares


def stable_linear_shares(proba: Floats, weights: Floats) -> Floats:
    """Return `linear_shares`, but for groups in which Kish's effective sample size is under 20.

    Such a group is regressed against all others together. If that is as noisy, and two other groups
    can be compared, it keeps its probabilities.
    """

    def is_noise(shares: Floats) -> Mask:
        return (weights @ shares) ** 2 < _MIN_EFFECTIVE_ROWS * (weights**2 @ shares**2)

    shares = linear_shares(proba, weights)
    for k in np.flatnonzero(is_noise(shares)):
        shares[:, k] = linear_shares(np.c_[proba[:, k], 1 - proba[:, k]], weights)[:, 0]
    noise = is_noise(shares)
    return np.where(noise, proba, shares) if (~noise).sum() >= 2 else shares


def attenuation_factors(proba: Floats, weights: Floats) -> Floats:
    """Return how much of each group's distance from the overall rate shows in its weighted rate.

    For two groups that is var(p) / (s (1 - s)), where s is the mean of p. With more, only the
    variance that the other groups' probabilities do not explain counts.
    """
    present, inverse, mass = _regress(proba, weights)
    factors = np.ones(proba.shape[1])
    if len(present) > 1:
        share = mass / mass.sum()
        factors[present] = (1 - share) / np.maximum(inverse.diagonal() * mass - share, 1e-12)
    return factors.round(9).clip(0, 1)


def is_attenuated(membership: Membership, X: Any, y: Ints) -> bool:
    """Return whether weighted rates show only a part of a gap.

    They show all of it if known rows have recalibrated the probabilities, or if those follow from X
    and y. Through the groups alone, X and y cannot explain a larger share R^2 of the probabilities
    than the groups' own share G. Past (1 + G) / 2, the probabilities were computed from X. In
    between, they may share only some columns with it. A model can then use those to cancel the
    estimated gap, so this warns.
    """
    proba = membership.proba
    rows = np.flatnonzero(proba.max(axis=1) < 1)
    if not membership.is_unvalidated or len(rows) < _MIN_ROWS or X is None:
        return membership.is_unvalidated
    rows = rows[np.argsort(proba[rows].max(axis=1), kind="stable")][:: 1 + len(rows) // _MAX_ROWS]
    explained = _r_squared(proba[rows], take_rows(X, rows), y[rows], membership.clusters[rows])
    by_groups = _overall_factor(proba[rows], np.ones(len(rows)))
    if by_groups + 4 / len(rows) ** 0.5 < explained <= (1 + by_groups) / 2:
        warnings.warn(
            "X holds part of what group_proba was computed from, such as the address. Unless the "
            "probabilities account for all of X, a model can close the estimated gap and keep the "
            "true one. Record the group of some rows, or leave those columns out.",
            stacklevel=2,
        )
    return explained <= (1 + by_groups) / 2


def overall_attenuation(membership: Membership, weights: Floats, X: Any, y: Ints) -> float:
    """Return about what share of a true gap shows in weighted rates, as one number."""
    factor = _overall_factor(membership.proba, weights) if membership.is_unvalidated else 1
    if factor <= _LEAST_FACTOR:
        raise ValueError(UNINFORMATIVE)
    return factor if is_attenuated(membership, X, y) else 1.0


def _overall_factor(proba: Floats, weights: Floats) -> float:
    """Return the mean of each group's factor against all others, weighted by s (1 - s)."""
    shares = weights @ proba / weights.sum()
    factors = [attenuation_factors(np.c_[p, 1 - p], weights)[0] for p in proba.T]
    return float(np.average(factors, weights=shares * (1 - shares) + 1e-12))


def _regress(proba: Floats, weights: Floats) -> tuple[Ints, Floats, Floats]:
    """Return the groups that have any weight, and for those (P'WP)^-1 and P'w."""
    moments = proba.T * weights @ proba
    present = np.flatnonzero(moments.sum(axis=0) > 0)
    mass = moments.sum(axis=0)[present]
    return present, np.linalg.inv(moments[np.ix_(present, present)] + 1e-13 * np.diag(mass)), mass


def _r_squared(proba: Floats, X: Any, y: Ints, clusters: Ints) -> float:
    """Return the share of the probabilities' variance that a linear model explains on new rows."""
    try:
        features = FeatureEncoder().fit_transform(X)
    except (TypeError, ValueError):  # X may be anything that the user's learner reads
        return 0.0
    rows = np.arange(len(y))
    train, test = hold_out(rows, 0 * rows, clusters, 0.25, np.random.default_rng(0))
    if not len(test):
        return 0.0
    features = side_by_side([features, np.eye(y.max() + 1, dtype=features.dtype)[y, 1:]])
    model = fit_softmax(features[train], np.full(features.shape[1] + 1, 3.0), proba[train])
    missed = ((softmax(model.logits(features[test]), axis=1) - proba[test]) ** 2).mean(axis=0).sum()
    return float(1 - missed / max(proba.var(axis=0).sum(), 1e-12))
