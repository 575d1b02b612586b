"""The doubly robust estimate of group means, and its precision."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairlearn_partial._inputs import Floats, Ints, Mask
from fairlearn_partial.groups.matrices import batches, one_hot

_TINY = 1e-100
_MISSED_BEYOND_CHANCE = 12
_IMAGINED_ROWS = 4


@dataclass(frozen=True)
class Correction:
    """Corrects the unknown rows' probabilities by the errors made on the known rows.

    Each known row stands for as many unknown ones as its odds of being unknown. The result is right
    if either the probabilities or those odds are. See `Evidence` for the fields.
    """

    proba: Floats
    held_out: Floats
    known: Mask
    chance: Floats
    weights: Floats
    repeats: Ints
    cells: Ints

    def has_blind_cell(self, share_known: float) -> bool:
        """Return whether a cell lacks known rows by more than chance."""
        expected = self._sum(~self.known) * share_known
        return bool(((self._sum(self.known) == 0) & (expected > _MISSED_BEYOND_CHANCE)).any())

    def estimate(
        self, values: Floats, n_known: Ints, *, share: bool, population: bool
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the `value`, `size`, `spread` and `correlation` of `Rates`."""
        w, proba, known = self.weights, self.proba, self.known
        total, mass = self._corrected_sums(np.array([w * values, w]))
        value = (total / np.where(mass > 0, mass, np.nan)).clip(values.min(), values.max())

        centre = np.nan_to_num(value)
        if share:  # At 0 or 1, the rows on one side would seem not to matter.
            centre = (centre * n_known + 0.5) / (n_known + 1)
        factors = w * np.array(
            [np.ones(len(w)), w * self.repeats, self._typical_weight() * self.repeats]
        )
        moments, expected = np.zeros((3, len(mass))), np.zeros((len(mass), len(mass)))
        seen = np.zeros(len(mass))
        for rows in batches(len(w)):
            distance = values[rows, None] - centre + 1e-12
            moments += factors[:, rows] @ (distance**2 * proba[rows])
            if not known.all():
                expected += self._expected_doubt(rows, distance)
                seen += self._seen_doubt(rows, distance)

        # Each variance is the larger of what the probabilities expect and what the known rows show.
        # The first alone is too small for an overconfident model, and the second whenever the few
        # known rows happen to hold none of the rare, large errors.
        variance = np.maximum(expected.diagonal(), 0) + _TINY
        scale = np.sqrt(np.maximum(seen / variance, 1))
        covariance = expected * np.outer(scale, scale)
        np.fill_diagonal(covariance, variance * scale**2 + moments[1:].max(axis=0) * population)
        sd = np.sqrt(covariance.diagonal())
        spread = moments[0] / (w @ proba + _TINY) * n_known / np.maximum(n_known - 1, 1)
        return value, mass * moments[0] / sd**2, spread, covariance / sd / sd[:, None]

    @cached_property
    def _odds(self) -> Floats:
        """The odds of being unknown, scaled so that in each cell known rows stand for the rest.

        That takes care of chances that depend on the label or the decision. A cell with no known
        row is as uncertain as if it had one.
        """
        odds = 1 / self.chance - 1
        standing = self._sum(self.weights * self.known * odds)
        scale = self._sum(self.weights * ~self.known) / (standing + _TINY)
        return np.where(
            standing[self.cells] > 0, odds * scale[self.cells], self._sum(~self.known)[self.cells]
        )

    def _typical_weight(self) -> Floats:
        """Return the mean weight in each row's cell, times Kish's design effect within all cells.

        A rare cell often holds none of the heavy rows, and its own weights then promise too much.
        """
        w = self.weights
        if np.ptp(w) == 0:
            return w
        mean = (self._sum(w) / np.maximum(self._sum(w > 0), 1))[self.cells]
        return mean * (w @ w) / (mean @ mean)

    def _corrected_sums(self, factors: Floats) -> Floats:
        """Return ``factors @ proba``, plus what the known rows' errors say that it misses."""
        known, cells = self.known, self.cells[self.known]
        if known.all():
            return factors @ self.proba
        change = self._odds[known, None] * (self.proba[known] - self.held_out[known])
        # A cell's unknown rows cannot lose more of a group than they hold.
        by_cell = one_hot(self.cells, self.cells.max() + 1)
        held = by_cell.multiply((self.weights * ~known)[:, None]).T @ self.proba
        lost = -(by_cell[known].T @ (self.weights[known, None] * change))
        change *= np.where(lost > held, held / np.maximum(lost, _TINY), 1)[cells]
        return factors @ self.proba + factors[:, known] @ change

    def _expected_doubt(self, rows: slice, distance: Floats) -> Floats:
        """Return the covariance that not knowing adds to the groups' sums, by the probabilities."""
        proba, stretch = self.proba[rows], ~self.known[rows] * (1 + self._odds[rows])
        if self._pull.any():
            even = (proba > 0) / (proba > 0).sum(axis=1, keepdims=True)
            proba = proba + self._pull[self.cells[rows], None] * (even - proba)
        lever = (self.weights[rows] * np.sqrt(stretch * self.repeats[rows]))[:, None] * distance
        guessed = lever * proba
        return np.diag(np.einsum("nk,nk->k", lever, guessed)) - guessed.T @ guessed

    def _seen_doubt(self, rows: slice, distance: Floats) -> Floats:
        """Return the same variances, by the known rows' errors."""
        known = self.known[rows]
        odds, w = self._odds[rows][known], self.weights[rows][known]
        missed = distance[known] * (self.proba[rows][known] - self.held_out[rows][known])
        return (w**2 * self.repeats[rows][known] * odds * (1 + odds)) @ missed**2

    @cached_property
    def _pull(self) -> Floats:
        """How far each cell's probabilities are drawn towards even ones, if it is seldom on record.

        A handful of known rows can agree by chance. Wilson's interval allows for that only as far
        as all cells are known equally often.
        """
        n_known, n_rows = self._sum(self.known), self._sum(self.weights > 0)
        with_luck = (np.sqrt(n_known) + 1) ** 2  # two standard errors more
        imagined = _IMAGINED_ROWS * (1 - with_luck / (n_rows * self.known.mean() + 1)).clip(0)
        return imagined / (n_known + imagined + _TINY)

    def _sum(self, values: Floats | Mask) -> Floats:
        return np.bincount(self.cells, values).astype(float)
