"""Standardise group rates to one mix of strata.

The rate is sum_s pi_s theta_sk, where pi_s is the stratum's share of everybody's weight W. Those
shares are estimates too, so a row of stratum s also moves each rate by w (theta_sk - theta_k) / W.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fairlearn_partial._parameters import preview
from fairlearn_partial._types import Floats
from fairlearn_partial.inference.influence import Influence, JointCovariance
from fairlearn_partial.inference.intervals import GroupEstimates
from fairlearn_partial.inference.means import GroupMeanEstimator


def standardise(
    estimator: GroupMeanEstimator, strata: Mapping[Hashable, GroupEstimates], totals: Floats
) -> GroupEstimates:
    """Return the mean of some strata's rates, which are weighted by their `totals` of weight.

    A group that lacks an estimate in any stratum has none.
    """
    parts, shares = list(strata.values()), totals / totals.sum()
    df = np.array([part.df for part in parts])
    rates = replace(
        parts[0],
        value=shares @ np.array([part.value for part in parts]),
        df=df.sum(axis=0) if estimator.clusters is None else df.max(axis=0),
        n_known=np.sum([part.n_known for part in parts], axis=0),
        n_unknown=sum(part.n_unknown for part in parts),
        reasons=name_strata(strata),
        influence=None,
    )
    if any(part.ends is not None for part in parts):
        rates = replace(rates, ends=np.tensordot(shares, [part.span for part in parts], 1))
    if np.isnan(rates.span).all():
        return rates

    influences = [part.influence for part in parts if part.influence is not None]
    if len(influences) == len(parts):
        offsets = np.nan_to_num([part.value - rates.value for part in parts]) / totals.sum()
        rates = replace(rates, influence=_joined(influences, shares, offsets, estimator.weights))
        assert rates.influence is not None
        covariance = JointCovariance.of([rates.influence]).matrix()
    else:
        covariance = _added(parts, shares, are_independent=estimator.clusters is None)
    is_proportion = all(part.row_variance is None for part in parts)
    size = rates.n_known + rates.n_unknown * (rates.ends is not None)
    proportions = (rates.value * size + 0.5) / (size + 1) if is_proportion else None
    found = rates.with_covariance(covariance, proportions)
    if slopes := [part.variance_slope for part in parts if part.variance_slope is not None]:
        cumulants = shares**3 @ (np.array([part.standard_errors for part in parts]) ** 2 * slopes)
        return replace(found, variance_slope=cumulants / (covariance.diagonal() + 1e-100))
    if rates.method == "bounds":  # which have a reason, and yet ends
        return replace(found, n_effective=parts[0].n_effective)
    return found


def name_strata(strata: Mapping[Hashable, GroupEstimates]) -> list[str]:
    """Return each group's reasons, with the strata that they concern unless that is all of them."""
    reasons = []
    for own in zip(*(part.reasons for part in strata.values()), strict=True):
        sentences = []
        for reason in dict.fromkeys(filter(None, own)):
            names = [name for name, other in zip(strata, own, strict=True) if other == reason]
            where = f" in the {'stratum' if len(names) == 1 else 'strata'} {preview(names)}"
            sentences.append(reason + where * (len(names) < len(own)))
        reasons.append("; ".join(sentences))
    return reasons


def _joined(
    parts: Sequence[Influence], shares: Floats, offsets: Floats, weights: Floats
) -> Influence:
    """Return the influence on a weighted sum of rates whose rows do not overlap."""
    rows = np.concatenate([part.rows for part in parts])
    order, first = rows.argsort(kind="stable"), parts[0]
    stratum = np.arange(len(parts)).repeat([len(part.rows) for part in parts])[order]

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(part, name) for part in parts]).take(order, axis=0)

    common = (first.population * weights[rows[order], None]) * offsets.take(stratum, axis=0)
    return Influence(
        rows[order],
        joined("psi") * shares[stratum, None] + common,
        joined("slopes") * shares[stratum, None],
        joined("proba"),
        joined("inflation"),
        None if first.clusters is None else joined("clusters"),
        first.population,
        shares**2 @ np.array([part.unseen for part in parts]),
        common,
    )


def _added(parts: Sequence[GroupEstimates], shares: Floats, *, are_independent: bool) -> Floats:
    """Return the covariance of a weighted sum, or if its terms may be related, an upper bound."""
    total = np.zeros_like(parts[0].correlation)
    for part, share in zip(parts, shares, strict=True):
        sd = np.nan_to_num(part.standard_errors)
        total += share ** (1 + are_independent) * part.correlation * np.outer(sd, sd)
    return total
