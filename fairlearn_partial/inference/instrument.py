"""Group rates from likelihoods, such as those of names, without the help of any known row.

The name is an instrument: it bears on the outcome only through the group. Within each cell of label
and decision, the unknown rows' prior f is tilted by exp(z'b), where z holds a constant and any
continuous value, and b is fitted by marginal likelihood. The posterior m, which is f L normalised,
gives the rates. With S(p) = diag(p) - p p', row i has the score s_i = w_i z_i (x) (m_i - f_i), and

    psi_ik = w_i (v_i - theta_k) m_ik + G_k H^-1 s_i,

where H = sum_i w_i z_i z_i' (x) (S(f_i) - S(m_i)) is the information in b, and G_k is the
derivative of sum_i w_i (v_i - theta_k) m_ik by b. A known row keeps its group.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from fairlearn_partial._matrices import normalised
from fairlearn_partial._types import Floats, Ints, Mask
from fairlearn_partial.groups.design import as_features
from fairlearn_partial.groups.softmax import fit_softmax

_TILT_SD = 1.5


@dataclass(frozen=True)
class _Cell:
    """Some unknown rows, with their z, and their prior and posterior after the tilt."""

    rows: Ints
    z: Floats
    prior: Floats
    posterior: Floats


@dataclass(frozen=True)
class Instrument:
    """The estimator on the rows that count in one statistic.

    `continuous` holds their values unless the cells fix those. `GroupMeanEstimator` documents the
    other fields.
    """

    prior: Floats
    likelihood: Floats
    allowed: Mask
    known: Mask
    weights: Floats
    cells: Ints
    continuous: Floats | None

    def shares(self) -> Floats:
        """Return the shares m."""
        shares = 1.0 * self.allowed
        for cell in self._cells:
            shares[cell.rows] = cell.posterior
        return shares

    def corrections(self, deviations: Floats) -> tuple[Floats, Floats]:
        """Return each row's G H^-1 s, and the covariance that the prior of b leaves beyond those.

        `deviations` are v - theta. Where names say little, the second keeps the range wide.
        """
        n_groups = deviations.shape[1]
        corrections, rest = np.zeros(deviations.shape), np.zeros((n_groups, n_groups))
        for cell in self._cells:
            w, z, f, m = self.weights[cell.rows], cell.z.T, cell.prior, cell.posterior
            hessian = np.block(
                [[_spread(f, w * a * b) - _spread(m, w * a * b) for b in z] for a in z]
            )
            variances, axes = np.linalg.eigh(hessian)
            inverse = axes / (variances.clip(0) + _TILT_SD**-2) @ axes.T
            moved = w[:, None] * deviations[cell.rows] * m
            slopes = np.hstack([np.diag(a @ moved) - (moved.T * a) @ m for a in z]) @ inverse
            corrections[cell.rows] = np.hstack([(w * a)[:, None] * (m - f) for a in z]) @ slopes.T
            rest += slopes @ slopes.T / _TILT_SD**2
        return corrections, rest

    @cached_property
    def _cells(self) -> list[_Cell]:
        unknown = np.flatnonzero(~self.known)
        return [
            self._fit(unknown[self.cells[unknown] == c]) for c in np.unique(self.cells[unknown])
        ]

    def _fit(self, rows: Ints) -> _Cell:
        features = np.empty((len(rows), 0))
        if self.continuous is not None:
            features = as_features(self.continuous[rows, None]).astype(float)
        logs, evidence = np.log(self.prior[rows]), self.likelihood[rows] * self.allowed[rows]
        sd, weights = np.full(features.shape[1] + 1, _TILT_SD), self.weights[rows]
        tilt = fit_softmax(features, sd, evidence, weights, [logs], [1], 1e-6, marginal=True)
        prior = softmax(tilt.logits(features, [logs]), axis=1)
        return _Cell(rows, np.c_[features, np.ones(len(rows))], prior, normalised(prior * evidence))


def _spread(proba: Floats, weights: Floats) -> Floats:
    """Return the weighted sum of S(p)."""
    return np.diag(weights @ proba) - (proba.T * weights) @ proba
