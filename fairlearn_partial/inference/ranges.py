"""Ranges for group rates that no known row vouches for.

A range spans the estimates that the evidence allows, and their sampling error. It is no confidence
interval, since it rests on an assumption that the data cannot test.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fairlearn_partial._clusters import cluster_sums
from fairlearn_partial._statistics import Terms, group_means
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.inference import bounds
from fairlearn_partial.inference.instrument import Instrument
from fairlearn_partial.inference.intervals import GroupEstimates
from fairlearn_partial.inference.proxy import is_informative, stable_linear_shares

if TYPE_CHECKING:
    from fairlearn_partial.inference.means import GroupMeanEstimator

UNINFORMATIVE = "the probabilities do not tell the groups apart"
# Within a group, real names are correlated with outcomes by about this much. That biases a rate by
# as many standard deviations of one row's correction, however many rows there are.
NAME_CORRELATION = 0.02
# Local names also differ from a table's, which mixes the groups. That moves a rate by about this
# share of the spread between their rates.
NAME_MIXING = 0.15


def from_likelihood(
    estimator: GroupMeanEstimator, terms: Terms, cells: Ints, blank: GroupEstimates
) -> GroupEstimates:
    """Return the rates by `Instrument`, with an allowance for names that bear on the outcome."""
    assert estimator.prior is not None
    assert estimator.likelihood is not None
    values, weights = terms.values, estimator.weights
    means = np.bincount(cells, values) / np.maximum(np.bincount(cells), 1)
    arrays = estimator.prior, estimator.likelihood, estimator.allowed, estimator.known
    instrument = Instrument(
        *arrays, weights, cells, None if np.allclose(means[cells], values) else values
    )
    shares = instrument.shares()
    value = group_means(values, weights, shares)
    deviations, mass = values[:, None] - _smoothed(value, terms), weights @ shares + 1e-100
    corrections, rest = instrument.corrections(deviations)
    n_unknown = (~estimator.known).sum()
    allowance = NAME_CORRELATION * np.sqrt(n_unknown * (corrections**2).sum(axis=0)) / mass
    allowance += NAME_MIXING * np.sqrt(np.cov(np.nan_to_num(value), aweights=mass, ddof=0))
    influence = (weights[:, None] * deviations * shares + corrections) / mass
    covariance = _covariance(influence, estimator.clusters) + rest / np.outer(mass, mass)
    ends = np.array([value - allowance, value + allowance])
    return _as_range(blank, "likelihood", terms, value, ends, covariance)


def from_probabilities(
    estimator: GroupMeanEstimator, terms: Terms, blank: GroupEstimates
) -> GroupEstimates:
    """Return the linear estimate, within ends that also hold the sharp bounds.

    Probabilities that account for X and y give the weighted estimate instead, and ends that reach
    from that to the linear one.
    """
    values, weights, proba = terms.values, estimator.weights, estimator.proba
    shares = np.nan_to_num(stable_linear_shares(proba, weights))
    weighted, linear = (group_means(values, weights, m) for m in (proba, shares))
    if estimator.is_from_features:
        name, value, shares, ends = "weighted", weighted, proba, [weighted, linear]
        residuals = values[:, None] - _smoothed(value, terms)
    else:
        name, value, ends = "linear", linear, [linear, *bounds.sharp(estimator, terms)]
        residuals = (values - proba @ _smoothed(value, terms))[:, None]
    influence = weights[:, None] * residuals * shares / (weights @ shares + 1e-100)
    covariance = _covariance(influence, estimator.clusters)
    hull = np.array([np.fmin.reduce(ends), np.fmax.reduce(ends)])
    rates = _as_range(blank, name, terms, value, hull, covariance)
    return rates.without(~is_informative(proba) | np.isnan(value), UNINFORMATIVE)


def _smoothed(rates: Floats, terms: Terms) -> Floats:
    """Keep proportions off 0 and 1, where the rows would seem to show no spread."""
    rates, n_rows = np.nan_to_num(rates), len(terms.values)
    return (rates.clip(0, 1) * n_rows + 0.5) / (n_rows + 1) if terms.is_proportion else rates


def _covariance(influence: Floats, clusters: Ints | None) -> Floats:
    totals = influence if clusters is None else cluster_sums(influence, clusters)
    return totals.T @ totals


def _as_range(
    blank: GroupEstimates, name: str, terms: Terms, value: Floats, ends: Floats, covariance: Floats
) -> GroupEstimates:
    """Return estimates whose limits reach outwards from the ends, within what a mean can be."""
    sd, limits = np.sqrt(covariance.diagonal()) + 1e-100, (terms.values.min(), terms.values.max())
    theta, n_rows = _smoothed(value, terms), len(terms.values)
    n_effective = np.minimum(theta * (1 - theta) / sd**2, n_rows)
    return replace(
        blank,
        value=value.clip(*limits),
        ends=ends.clip(*limits),
        n_effective=n_effective if terms.is_proportion else np.ones(len(sd)),
        row_variance=None if terms.is_proportion else sd**2,
        df=np.full(len(sd), np.inf),
        correlation=(covariance / sd / sd[:, None]).clip(-1, 1),
        reasons=[""] * len(sd),
        method=f"{name} range",
    )
