"""The doubly robust estimate of group means, and its precision."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairlearn_partial._inputs import Floats, Ints, Mask
from fairlearn_partial.groups.features import one_hot
from fairlearn_partial.notions import GroupRates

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
    cells: Ints

    def has_blind_cell(self, share_known: float) -> bool:
        """Return whether a cell lacks known rows by more than chance."""
        expected = self._sum(~self.known) * share_known
        return bool(((self._sum(self.known) == 0) & (expected > _MISSED_BEYOND_CHANCE)).any())

    def estimate(
        self, values: Floats, n_known: Ints, *, share: bool, population: bool
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the `value`, `size`, `spread` and `correlation` of `Rates`."""
        w, proba = self.weights, self.proba
        rates = GroupRates(self._shares(), w, np.zeros(len(w), dtype=int), 1)
        value, mass = rates.means(values)[0].clip(values.min(), values.max()), rates.mass[0]

        centre = np.nan_to_num(value)
        if share:  # At 0 or 1, the rows on one side would seem not to matter.
            centre = (centre * n_known + 0.5) / (n_known + 1)
        distance = values[:, None] - centre + 1e-12
        squares = distance**2 * proba
        sampling = w**2 @ squares
        if np.ptp(w) > 0:
            sampling = np.maximum(sampling, (w * self._typical_weight()) @ squares)
        covariance = np.diag(sampling) * population + self._doubt(w[:, None] * distance)
        sd = np.sqrt(covariance.diagonal() + _TINY)
        spread = w @ squares / (w @ proba + _TINY) * n_known / np.maximum(n_known - 1, 1)
        return value, mass * (w @ squares) / sd**2, spread, covariance / sd / sd[:, None]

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
        mean = (self._sum(w) / np.maximum(self._sum(w > 0), 1))[self.cells]
        return mean * (w @ w) / (mean @ mean)

    def _shares(self) -> Floats:
        """Return each row's signed share in each group."""
        if self.known.all():
            return self.proba
        change = self._odds[:, None] * (self.proba - self.held_out)
        # A cell's unknown rows cannot lose more of a group than they hold.
        held = self._sum((self.weights * ~self.known)[:, None] * self.proba)
        lost = -self._sum(self.weights[:, None] * change)
        return (
            self.proba
            + change * np.where(lost > held, held / np.maximum(lost, _TINY), 1)[self.cells]
        )

    def _doubt(self, lever: Floats) -> Floats:
        """Return the covariance that not knowing adds to the groups' sums of `lever`.

        Each variance is the larger of what the probabilities expect and what the known rows show.
        The first alone is too small for an overconfident model, and the second whenever the few
        known rows happen to hold none of the rare, large errors.
        """
        known, odds = self.known, self._odds
        if known.all():
            return np.zeros((lever.shape[1],) * 2)
        stretched = lever * np.sqrt(~known * (1 + odds))[:, None]
        guessed = stretched * self._hedged()
        expected = np.diag(np.einsum("nk,nk->k", stretched, guessed)) - guessed.T @ guessed
        missed = (lever * (self.proba - self.held_out))[known]
        seen = (odds * (1 + odds))[known] @ missed**2
        variance = np.maximum(expected.diagonal(), 0) + _TINY
        scale = np.sqrt(np.maximum(seen / variance, 1))
        covariance = expected * np.outer(scale, scale)
        np.fill_diagonal(covariance, variance * scale**2)
        return covariance

    def _hedged(self) -> Floats:
        """Return the probabilities, drawn towards even ones in cells that are seldom on record.

        A handful of known rows can agree by chance. Wilson's interval allows for that only as far
        as all cells are known equally often.
        """
        n_known, n_rows = self._sum(self.known), self._sum(self.weights > 0)
        with_luck = (np.sqrt(n_known) + 1) ** 2  # two standard errors more
        imagined = _IMAGINED_ROWS * (1 - with_luck / (n_rows * self.known.mean() + 1)).clip(0)
        if not imagined.any():
            return self.proba
        pull = (imagined / (n_known + imagined + _TINY))[self.cells, None]
        possible = self.proba > 0
        return self.proba + pull * (possible / possible.sum(axis=1, keepdims=True) - self.proba)

    def _sum(self, values: Floats | Mask) -> Floats:
        return self._by_cell @ values.astype(float, copy=False)

    @cached_property
    def _by_cell(self) -> Floats:
        return one_hot(self.cells, self.cells.max() + 1).T
