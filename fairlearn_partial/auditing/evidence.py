"""Estimate group rates for any predictions from one reading of the groups."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from fairlearn_partial._inputs import Floats, Ints, Mask
from fairlearn_partial.auditing.intervals import Estimate, Rates, largest_gap, smallest_ratio
from fairlearn_partial.auditing.proxies import linear_shares
from fairlearn_partial.groups.features import one_hot
from fairlearn_partial.groups.membership import Membership
from fairlearn_partial.notions import GroupRates, Notion

UNCHECKED = "no known row checks the probabilities"


@dataclass(frozen=True)
class Evidence:
    """All that is known of the rows' groups; see `Membership` for the fields."""

    groups: list[Hashable]
    proba: Floats
    held_out: Floats
    known: Mask
    chance: Floats
    weights: Floats
    linear: bool = False

    @classmethod
    def of(cls, membership: Membership, weights: Floats) -> "Evidence":
        """Return the evidence in a membership that was read with ``measuring=True``."""
        m = membership
        assert m.held_out is not None
        assert m.chance is not None
        return cls(m.groups, m.proba, m.held_out, m.known, m.chance, weights)

    @property
    def checked(self) -> bool:
        """Whether any row is known. If none is, there are no intervals."""
        return bool(self.known.any())

    def take(self, rows: Ints | Mask) -> "Evidence":
        """Return the evidence on some rows, chosen without regard to whether they are known."""
        fields = ("proba", "held_out", "known", "chance", "weights")
        return replace(self, **{field: getattr(self, field)[rows] for field in fields})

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

    def rates(self, values: Floats, counted: Mask, cells: Ints) -> Rates:
        """Return each group's mean of `values` over the counted rows."""
        rows = counted & (self.weights > 0)
        part, values, cells = self.take(rows), values[rows], cells[rows]
        w, known, K = part.weights, part.known, len(self.groups)
        n_known, events = part.proba[known].sum(axis=0).astype(int), np.zeros(len(w), int)
        nan = np.full(K, np.nan)
        blank = Rates(self.groups, nan, nan, None, np.eye(K), n_known, int((~known).sum()), [])
        if not self.checked:
            if not rows.any():
                return replace(blank, reasons=["no row counts"] * K)
            shares = linear_shares(part.proba, w, events) if self.linear else part.proba
            value = GroupRates(shares, w, events, 1).means(values)[0].clip(0, 1)
            return replace(blank, value=value, reasons=[UNCHECKED] * K)
        reasons = [
            "" if n else f"no known row of {g!r} counts"
            for g, n in zip(self.groups, n_known, strict=True)
        ]
        if not n_known.any():
            return replace(blank, reasons=reasons)

        by_cell = one_hot(cells, cells.max() + 1).T
        odds = 1 / part.chance - 1
        hidden, standing = by_cell @ (w * ~known), by_cell @ (w * known * odds)
        odds = np.where(
            standing[cells] > 0,
            odds * (hidden / np.maximum(standing, 1e-300))[cells],
            (by_cell @ (1.0 * ~known))[cells],
        )
        residual = part.proba - part.held_out
        shares = part.proba + odds[:, None] * residual
        sums = GroupRates(shares, w, events, 1)
        value = np.where(n_known > 0, sums.means(values)[0].clip(0, 1), np.nan)
        mass = np.maximum(sums.mass[0], (w * known) @ part.proba)

        centre = (np.nan_to_num(value) * n_known + 0.5) / (n_known + 1)
        lever = w[:, None] * (values[:, None] - centre + 1e-9)
        seen = lever * residual * np.sqrt(odds * (1 + odds))[:, None]
        guessed = lever * part.proba * np.sqrt(~known * (1 + odds))[:, None]
        expected = np.diag((~known * (1 + odds)) @ (lever**2 * part.proba)) - guessed.T @ guessed
        sampling = (lever**2 * part.proba).sum(axis=0)
        scale = np.sqrt(
            np.maximum(np.diag(seen.T @ seen) / np.maximum(np.diag(expected), 1e-300), 1)
        )
        covariance = expected * np.outer(scale, scale) + np.diag(sampling)
        sd = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
        size = mass * ((1 / w) @ (lever**2 * part.proba)) / sd**2
        size = np.where(n_known > 0, size, np.nan)
        return replace(
            blank,
            value=value,
            size=size,
            correlation=covariance / sd / sd[:, None],
            reasons=reasons,
        )
