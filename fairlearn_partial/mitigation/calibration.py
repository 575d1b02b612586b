"""Relate scores to the labels: as log odds, as the costs that a cut-off implies, and as a risk."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit

from fairlearn_partial._tables import spread_evenly
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.groups.softmax import fit_softmax

_FITTED_ROWS = 100_000
_STANDARD_ERRORS = 3


def calibrate(margins: Floats, y: Ints, weights: Floats) -> tuple[float, Floats]:
    """Return Platt's slope and intercepts, which turn margins into log odds."""
    rows = np.flatnonzero(weights)
    rows = rows[spread_evenly(len(rows), _FITTED_ROWS)] if len(rows) else np.arange(1)
    margins, y, weights = margins[:, rows], y[rows], weights[rows]
    scale = margins.std() + 1e-9
    logits, targets = np.c_[np.zeros(len(y)), margins.T / scale], np.eye(len(margins) + 1)[y]
    model = fit_softmax(
        np.empty((len(y), 0)), np.array([10.0]), targets, weights, [logits], [1], 10
    )
    return model.base_weights[0] / scale, model.intercept[1:] - model.intercept[0]


def implied_costs(margins: Floats, slope: float, y: Ints, weights: Floats) -> Floats:
    """Return the costs of missing each class, under which cutting the margins at 0 is best.

    If a share q of the rows at the cut-off are positive, a false negative costs (1 - q) / q times
    as much as a false positive. q comes from a logistic regression that is local to the cut-off,
    by a Gaussian kernel of width 1 in log odds. The non-negative garrote (Breiman, 1995) then
    shrinks each log cost, so that equal costs stay equal where the rows cannot tell otherwise.
    """
    second, first = np.sort(np.vstack([np.zeros(len(y)), margins]), axis=0)[-2:]
    weights = weights * np.exp(-((slope * (first - second)) ** 2) / 2)
    log_costs = -calibrate(margins, y, weights)[1]
    totals, squares = (np.bincount(y, w, len(margins) + 1) + 1e-12 for w in (weights, weights**2))
    variances = np.maximum(squares / totals, 1) / totals
    noise = _STANDARD_ERRORS**2 * (variances[1:] + variances[0])
    return np.exp(np.r_[0, log_costs * (1 - noise / np.maximum(log_costs**2, noise))])


@dataclass(frozen=True)
class RiskCurve:
    """The chance of the positive class, as a monotone function of a score.

    It is centred isotonic regression (Oron and Flournoy, 2017): rows are binned by score, bins are
    pooled until their rates rise, and the log odds are interpolated between the pools' mean scores.
    """

    scores: Floats
    log_odds: Floats

    @classmethod
    def fit(cls, scores: Floats, y: Ints, weights: Floats, positive: int) -> RiskCurve:
        """Return the curve for one of two classes. The scores rise with the second."""
        scores, y, weights = scores[weights > 0], y[weights > 0], weights[weights > 0]
        n_bins = 1 + int(np.sqrt(len(scores)) / 3)
        edges = np.sort(scores)[np.arange(1, n_bins) * len(scores) // n_bins]
        bins = np.searchsorted(edges, scores)
        sums = np.array([np.bincount(bins, weights * v) for v in (1, scores, y)])
        sums = sums[:, sums[0] > 0]
        pools = isotonic_regression(sums[2] / sums[0], weights=sums[0]).blocks[:-1]
        total, score, ones = np.add.reduceat(sums, pools, axis=1)
        return cls(score / total, (2 * positive - 1) * logit(np.sort((ones + 0.5) / (total + 1))))

    def __call__(self, scores: Floats) -> Floats:
        """Return the risk at some scores."""
        return expit(np.interp(scores, self.scores, self.log_odds))
