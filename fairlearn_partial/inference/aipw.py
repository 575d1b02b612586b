"""Augmented inverse probability weighting (AIPW) of group rates, with influence values.

Row i has the out-of-fold probabilities p_i, the propensity pi_i of being known, and so the odds
o_i = 1 / pi_i - 1 of being unknown. With A_i its one-hot group, its share in the groups is

    m_i = A_i + o_i (A_i - p_i)  if it is known,   and   m_i = p_i  if it is not.

A group's rate theta_k is the ratio of means with those shares. It is consistent if either p or pi
is right (Robins, Rotnitzky and Zhao, 1994). Its error is about sum_i psi_ik / sum_i w_i m_ik, with
the influence values psi_ik = w_i (v_i - theta_k) m_ik.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fairlearn_partial._clusters import cluster_sums, count_draws
from fairlearn_partial._matrices import batches
from fairlearn_partial._types import Floats, Ints, Mask
from fairlearn_partial.inference.influence import Influence

_TINY = 1e-100
_PSEUDO_ROWS = 4


@dataclass(frozen=True)
class AIPW:
    """The AIPW estimator on the rows that count in one statistic.

    `cells` numbers their combinations of label and decision. `GroupMeanEstimator` documents the
    other fields.
    """

    proba: Floats
    out_of_fold: Floats
    known: Mask
    propensity: Floats
    weights: Floats
    clusters: Ints | None
    cells: Ints
    population: bool

    def shares(self) -> Floats:
        """Return the shares m.

        The corrections o (A - p) of a cell are scaled down, if they would take more of a group from
        its unknown rows than those hold. That keeps every rate within the range of its values.
        """
        if self.known.all():
            return self.proba
        correction = (self.proba - self.out_of_fold) * (self._odds * self.known)[:, None]
        held = self._sums(self.weights * ~self.known, self.proba)
        taken = -self._sums(self.weights, correction)
        if (taken > held).any():
            scale = np.where(taken > held, held / np.maximum(taken, _TINY), 1)
            correction *= scale.take(self.cells, axis=0)
        correction += self.proba
        return correction

    def influence(self, deviations: Floats, rows: slice) -> Floats:
        """Return the influence values psi of some rows, given their `deviations` v - theta.

        For the rates of these very rows, only the draw of the known ones is random. The shares m
        are then replaced by sqrt(o (1 + o)) (A - p), which is zero for an unknown row.
        """
        odds = (self._odds[rows] * self.known[rows])[:, None]
        residual = self.proba[rows] - self.out_of_fold[rows]
        if self.population:
            shares = self.proba[rows] + odds * residual
        else:
            shares = np.sqrt(odds * (1 + odds)) * residual
        return self.weights[rows, None] * deviations * shares

    def linearise(self, rows: Ints, slopes: Floats, unseen: Floats) -> Influence:
        """Return the influence of these `rows` of a table, which have these `slopes` by w m."""
        return Influence(
            rows,
            self.influence(slopes, slice(None)),
            self.weights[:, None] * slopes,
            self.proba,
            np.where(self.known, 0, np.sqrt(1 + self._odds)),
            self.clusters,
            self.population,
            unseen * self.population,
        )

    def covariance(self, values: Floats, theta: Floats) -> tuple[Floats, Floats]:
        """Return the covariance of the sums of psi, and each group's sum of w (v - theta)^2 m.

        A variance is the larger of the sandwich estimate sum_i psi_ik^2, and of what the group
        model expects it to be: the sampling variance with all groups known, plus the
        `_imputation_covariance`. The first is too small whenever a few known rows happen to hold
        none of the rare, large errors, and the second is too small for an overconfident model.
        """
        w, n_groups, is_partial = self.weights, len(theta), not self.known.all()
        factors = w * np.array([np.ones(len(w)), w, self._kish_weights()])
        squares = np.zeros((3, n_groups))
        covariance: Floats = np.zeros((n_groups, n_groups))
        sandwich, influences = np.zeros(n_groups), []
        for rows in batches(len(w)):
            deviations = values[rows, None] - theta + 1e-12
            squares += factors[:, rows] @ (deviations**2 * self.proba[rows])
            if is_partial:
                covariance += self._imputation_covariance(deviations, rows)
            elif self.clusters is None:
                continue  # The sandwich estimate is then the sampling variance.
            psi = self.influence(deviations, rows)
            sandwich += np.einsum("nk,nk->k", psi, psi)
            influences += [psi] if self.clusters is not None else []

        sampling = squares[1:].max(axis=0) * self.population
        imputation = np.maximum(covariance.diagonal(), 0) + _TINY
        variance = np.maximum(sandwich, sampling + imputation)
        # What the sandwich adds is put down to imputation, and keeps its correlations.
        scale = np.sqrt(np.maximum(variance - sampling, imputation) / imputation)
        covariance *= np.outer(scale, scale)
        np.fill_diagonal(covariance, variance)
        if self.clusters is not None:
            covariance = _with_clusters(covariance, np.concatenate(influences), self.clusters)
        return covariance, squares[0]

    @cached_property
    def _odds(self) -> Floats:
        """The odds o, calibrated so that in each cell the known rows' w o sum to the unknown w.

        That takes care of propensities that depend on the label or the decision. A cell with no
        known row is as uncertain as if it had one.
        """
        odds = 1 / self.propensity - 1
        total = self._sum(self.weights * self.known * odds)
        scale = self._sum(self.weights * ~self.known) / (total + _TINY)
        if_none = self._count(~self.known)
        return np.where(total[self.cells] > 0, odds * scale[self.cells], if_none[self.cells])

    def _kish_weights(self) -> Floats:
        """Return the mean weight in each row's cell, times Kish's design effect within all cells.

        The sampling variance is also taken with these, and the larger one counts. A rare cell often
        holds none of the heavy rows, and its own weights then promise too much.
        """
        w = self.weights
        if np.ptp(w) == 0:
            return w
        mean = (self._sum(w) / np.maximum(self._sum(w > 0), 1))[self.cells]
        return mean * (w @ w) / (mean @ mean)

    def _imputation_covariance(self, deviations: Floats, rows: slice) -> Floats:
        """Return the sum over unknown rows of (1 + o) w^2 D (diag(p) - p p') D, for some rows.

        D is the diagonal matrix of a row's deviations, and p is smoothed by `_smoothing`.
        """
        unknown = np.flatnonzero(~self.known[rows])
        at, deviations = rows.start + unknown, deviations.take(unknown, axis=0)
        proba = self.proba.take(at, axis=0)
        if self._smoothing.any():
            uniform = (proba > 0) / (proba > 0).sum(axis=1, keepdims=True)
            proba = proba + self._smoothing[self.cells[at], None] * (uniform - proba)
        scaled = (self.weights[at] * np.sqrt(1 + self._odds[at]))[:, None] * deviations
        means = scaled * proba
        return np.diag(np.einsum("nk,nk->k", scaled, means)) - means.T @ means

    @cached_property
    def _smoothing(self) -> Floats:
        """The weight a / (n + a) of uniform probabilities, in a cell with n known rows.

        The pseudo-count is a = 4 max(0, 1 - (sqrt(n) + 1)^2 / (e + 1)), where e is the n that the
        overall share of known rows would give. It is zero unless n is two standard errors short of
        e. A handful of known rows can agree by chance, and Wilson's interval allows for that only
        as far as all cells are known equally often.
        """
        n_known = self._count(self.known)
        expected = self._count(np.ones_like(self.known)) * self.known.mean()
        pseudo = _PSEUDO_ROWS * (1 - (np.sqrt(n_known) + 1) ** 2 / (expected + 1)).clip(0)
        return pseudo / (n_known + pseudo + _TINY)

    def _sum(self, values: Floats | Mask) -> Floats:
        return np.bincount(self.cells, values).astype(float)

    def _sums(self, weights: Floats, matrix: Floats) -> Floats:
        """Return the weighted sum of a matrix's rows in each cell."""
        shape, pointers = (self.cells.max() + 1, len(weights)), np.arange(len(weights) + 1)
        return sparse.csc_array((weights, self.cells, pointers), shape) @ matrix

    def _count(self, rows: Mask) -> Floats:
        return count_draws(rows, self.cells, self.known, self.clusters)


def _with_clusters(covariance: Floats, psi: Floats, clusters: Ints) -> Floats:
    """Add the products psi_i psi_j' of different rows in one cluster to a covariance.

    They are scaled up as far as each variance exceeds its sandwich estimate. Each variance is
    thereby multiplied by its design effect, sum_c (sum_i psi)^2 / sum_i psi^2, but never lowered.
    """
    totals, own = cluster_sums(psi, clusters), psi.T @ psi
    scale = np.sqrt(covariance.diagonal() / (own.diagonal() + _TINY))
    clustered = covariance + (totals.T @ totals - own) * np.outer(scale, scale)
    np.fill_diagonal(clustered, np.maximum(clustered.diagonal(), covariance.diagonal()))
    return clustered
