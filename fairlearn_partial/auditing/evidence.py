"""Estimate group rates for any predictions from one reading of the groups."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairlearn_partial._inputs import Floats, Ints, Mask
from fairlearn_partial.auditing.intervals import Estimate, Rates, largest_gap, smallest_ratio
from fairlearn_partial.auditing.proxies import linear_shares
from fairlearn_partial.auditing.robust import Correction
from fairlearn_partial.groups.membership import Membership
from fairlearn_partial.notions import GroupRates, Notion

UNCHECKED = "no known row checks the probabilities"
_ALIKE = "the probabilities do not tell the groups apart"


@dataclass(frozen=True)
class Evidence:
    """All that is known of the rows' groups; see `Membership` for most of the fields.

    Attributes
    ----------
    weights : ndarray of shape (n_rows,)
        The weight of each row.
    linear : bool
        Where no row is known, whether to give the linear estimate in place of the weighted one.
    population : bool
        Whether intervals are for the population, or for these very rows.
    """

    groups: list[Hashable]
    proba: Floats
    held_out: Floats
    known: Mask
    chance: Floats
    weights: Floats
    repeats: Ints | None = None
    linear: bool = False
    population: bool = True

    @classmethod
    def of(cls, membership: Membership, weights: Floats) -> "Evidence":
        """Return the evidence in a membership that was read with ``measuring=True``."""
        m = membership
        assert m.held_out is not None
        assert m.chance is not None
        proba = np.where(m.known[:, None], m.proba, m.held_out) if m.set_aside else m.proba
        return cls(m.groups, proba, m.held_out, m.known, m.chance, weights, m.repeats)

    @property
    def checked(self) -> bool:
        """Whether any row is known. If none is, there are no intervals."""
        return bool(self.known.any())

    def take(self, rows: Ints | Mask) -> "Evidence":
        """Return the evidence on some rows, chosen without regard to whether they are known."""
        at = np.arange(len(self.known))[rows]
        arrays = {name: v for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        taken: dict[str, Any] = {name: array.take(at, axis=0) for name, array in arrays.items()}
        return replace(self, **taken)

    def gap(
        self, notion: Notion, y: Ints, y_pred: Floats, confidence_level: float = 0.95
    ) -> Estimate:
        """Return a notion's gap for decisions, or for their chances."""
        return largest_gap(self.notion_rates(notion, y, y_pred), confidence_level)

    def ratio(
        self, notion: Notion, y: Ints, y_pred: Floats, confidence_level: float = 0.95
    ) -> Estimate:
        """Return a notion's smallest rate divided by its largest."""
        return smallest_ratio(self.notion_rates(notion, y, y_pred), confidence_level)

    def notion_rates(self, notion: Notion, y: Ints, y_pred: Floats) -> list[Rates]:
        """Return the group rates in each of a notion's events."""
        (intercept, slope), events = notion.outcome(y), notion.events(y)
        values, cells = intercept + slope * np.asarray(y_pred, float), 2 * y + (y_pred > 0.5)
        return [self.rates(values, events == e, cells) for e in range(len(notion.event_names))]

    def rates(self, values: Floats, counted: Mask, cells: Ints, *, share: bool = True) -> Rates:
        """Return each group's mean of `values` over the counted rows.

        `cells` numbers the combinations of label and decision. With `share`, the values are
        decisions or their chances; without it, any numbers.
        """
        rows = counted & (self.weights > 0)
        part = self if rows.all() else self.take(rows)
        values, cells = values[rows], cells[rows]
        n_known = (part.known @ part.proba).round().astype(int)
        nan, unrelated = np.full(len(n_known), np.nan), np.eye(len(n_known))
        reasons = [
            "" if n else f"no known row of {group!r} counts"
            for group, n in zip(self.groups, n_known, strict=True)
        ]
        spread, n_unknown = None if share else nan, int((~part.known).sum())
        blank = Rates(self.groups, nan, nan, spread, unrelated, n_known, n_unknown, reasons)
        if not rows.any():
            return replace(blank, reasons=["no row counts"] * len(nan))
        if not self.checked:
            value = part._unchecked(values)
            reasons = [_ALIKE if np.isnan(rate) else UNCHECKED for rate in value]
            return replace(blank, value=value, reasons=reasons)
        if not n_known.any():
            return blank

        repeats = np.ones(len(cells), dtype=int) if part.repeats is None else part.repeats
        correction = Correction(
            part.proba, part.held_out, part.known, part.chance, part.weights, repeats, cells
        )
        if correction.has_blind_cell(self.known.mean()):
            reason = "rows with some label and decision never have their group on record"
            return replace(blank, reasons=[reason] * len(nan))
        value, size, variance, correlation = correction.estimate(
            values, n_known, share=share, population=self.population
        )
        if not share:
            reasons = [
                f"one known row of {group!r} shows no spread" if n == 1 else reason
                for group, n, reason in zip(self.groups, n_known, reasons, strict=True)
            ]
        return replace(
            blank,
            value=np.where(n_known > 0, value, np.nan),
            size=np.where([not reason for reason in reasons], size, np.nan),
            spread=None if share else variance,
            correlation=correlation,
            reasons=reasons,
        )

    def _unchecked(self, values: Floats) -> Floats:
        # Probabilities that say less than one known row would, give every group the overall mean.
        share = self.proba.mean(axis=0)
        telling = len(values) * self.proba.var(axis=0) >= share * (1 - share)
        events = np.zeros(len(values), dtype=int)
        shares = linear_shares(self.proba, self.weights, events) if self.linear else self.proba
        means = GroupRates(shares, self.weights, events, 1).means(values)[0]
        return np.where(telling, means.clip(values.min(), values.max()), np.nan)
