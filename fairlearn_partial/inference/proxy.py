"""What group probabilities say of a gap when no known row can check them.

Weighting rows by probabilities that bear on the outcome only through the group attenuates a gap
(Chen, Kallus, Mao, Svacha and Udell, 2019). Regressing the outcome on them undoes that. Both the
linear estimate and the attenuation factor come from that one regression.

Every trainer follows one rule: where `Membership.is_attenuated`, the bound is put on the linear
estimate. `FairClassifier` takes its shares, and the others divide by its factor.
"""

import numpy as np

from fairlearn_partial._types import Floats, Ints, Mask
from fairlearn_partial.groups.membership import Membership

UNINFORMATIVE = (
    "group_proba does not vary enough between rows to tell the groups apart, so no gap can be "
    "estimated. Pass better probabilities, or some known rows."
)
_LEAST_FACTOR = 0.01
_MIN_EFFECTIVE_ROWS = 20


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


def is_informative(proba: Floats) -> Mask:
    """Return whether n var(p) >= p (1 - p) in each group.

    Probabilities that vary less say less than one known row would. They would give every group the
    overall mean, and so a gap of zero.
    """
    share = proba.mean(axis=0)
    return len(proba) * proba.var(axis=0) >= share * (1 - share)


def overall_attenuation(membership: Membership, weights: Floats) -> float:
    """Return about what share of a true gap shows in weighted rates, as one number."""
    factor = _overall_factor(membership.proba, weights) if membership.is_attenuated else 1.0
    if factor <= _LEAST_FACTOR:
        raise ValueError(UNINFORMATIVE)
    return factor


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
