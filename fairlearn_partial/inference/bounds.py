"""The lowest and highest group rates that the data allow."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from fairlearn_partial._statistics import Terms
from fairlearn_partial._types import Floats, Ints, Mask

if TYPE_CHECKING:
    from fairlearn_partial.inference.means import GroupMeanEstimator

_MAX_STEPS = 50


def worst_case(estimator: GroupMeanEstimator, terms: Terms) -> Floats:
    """Return the ends if an unknown row may be in any group that its recorded columns allow."""
    allowed, weights = estimator.allowed, estimator.weights
    certain = allowed & (allowed.sum(axis=1) == 1)[:, None]
    return _between(1.0 * certain, 1.0 * allowed, weights, terms)


def tilted(estimator: GroupMeanEstimator, terms: Terms, strength: float) -> Floats:
    """Return the ends if each unknown row's odds of a group are off by up to a factor."""
    p = estimator.proba
    least, most = (factor * p / (factor * p + (1 - p)) for factor in (1 / strength, strength))
    return _between(least, most, estimator.weights, terms)


def sharp(estimator: GroupMeanEstimator, terms: Terms) -> Floats:
    """Return the ends if the probabilities are calibrated and nothing else is known.

    Among rows with about the same probability of a group, its share is then fixed, but its members
    may be any of them. These are the Fréchet bounds of Kallus, Mao and Zhou.
    """
    n_rows, ends = len(terms.values), []
    level, distinct = pd.factorize(np.where(terms.counted, terms.values, np.inf))
    for proba in estimator.proba.T:
        band = ((rankdata(proba, method="min") - 1) / np.sqrt(n_rows)).astype(int)
        # Rows that share a band and a value are interchangeable, so they are taken together.
        lot, keys = pd.factorize(band * len(distinct) + level)
        weights, values = np.bincount(lot, estimator.weights), distinct[keys % len(distinct)]
        places = np.bincount(band, estimator.weights * proba)
        allot = partial(_fill_bands, keys // len(distinct), 1.0 * weights, 1.0 * places)
        ends.append(_extremes(np.nan_to_num(values, posinf=0), np.isfinite(values), allot))
    return np.transpose(ends)


def _between(least: Floats, most: Floats, weights: Floats, terms: Terms) -> Floats:
    rows = terms.counted
    values, counted = terms.values[rows], rows[rows]
    ends = [
        _extremes(values, counted, partial(_pick, low * weights[rows], high * weights[rows]))
        for low, high in zip(least[rows].T, most[rows].T, strict=True)
    ]
    return np.transpose(ends)


def _pick(least: Floats, most: Floats, gain: Floats) -> Floats:
    return np.where(gain > 0, most, least)


def _fill_bands(band: Ints, weights: Floats, places: Floats, gain: Floats) -> Floats:
    """Give each band's places to those of its rows that gain most."""
    order = np.lexsort([-gain, band])
    totals = np.bincount(band, weights)
    ahead = weights[order].cumsum() - weights[order] - (totals.cumsum() - totals)[band[order]]
    taken = np.empty(len(band))
    taken[order] = (places[band[order]] - ahead).clip(0, weights[order])
    return taken


def _extremes(values: Floats, counted: Mask, allot: Callable[[Floats], Floats]) -> list[float]:
    """Return the lowest and highest mean, by Dinkelbach's iteration.

    `allot` returns the feasible weights with the largest summed gain. Giving rows a gain of their
    distance beyond the best mean so far yields a better mean, until there is none.
    """
    ends = []
    for sign in (-1, 1):
        signed, best = sign * values, np.nan
        start = signed.min(initial=0) - 1
        for _ in range(_MAX_STEPS):
            weights = counted * allot(counted * (signed - np.fmax(best, start)))
            if weights.sum() < 1e-9 or (mean := weights @ signed / weights.sum()) <= best + 1e-12:
                break
            best = mean
        ends.append(sign * best + 0.0)
    return ends
