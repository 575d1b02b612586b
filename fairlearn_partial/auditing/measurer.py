"""Estimate any terms in the way that a report does."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from fairlearn_partial._statistics import Ranking, Terms
from fairlearn_partial._types import Ints, Mask
from fairlearn_partial.auditing.partition import Partition
from fairlearn_partial.inference import bounds
from fairlearn_partial.inference.intervals import GroupEstimates
from fairlearn_partial.inference.means import GroupMeanEstimator
from fairlearn_partial.inference.standardised import standardise

BOUNDS_ONLY = "bounds have no single value"
WITHHELD = "withheld"


@dataclass(frozen=True)
class Measured:
    """A statistic's `rates`, and those within the `strata` in which any row counts."""

    rates: GroupEstimates
    strata: dict[Hashable, GroupEstimates]

    @property
    def parts(self) -> list[GroupEstimates]:
        """The sets of rates that a gap runs over. A missing rate's reason names its stratum."""
        parts, everywhere = [], set.intersection(*(set(r.reasons) for r in self.strata.values()))
        for name, rates in self.strata.items():
            reasons = [
                reason + f" in the stratum {name!r}" * bool(is_missing and reason not in everywhere)
                for reason, is_missing in zip(rates.reasons, np.isnan(rates.span[0]), strict=True)
            ]
            parts.append(replace(rates, reasons=reasons))
        return parts


@dataclass(frozen=True)
class Measurer:
    """Gives group rates by one method, among some `rows`, within any `strata`.

    Groups of which fewer than `min_count` people count are withheld.
    """

    estimator: GroupMeanEstimator
    method: str
    rows: Mask
    strata: Partition | None
    min_count: int

    def measure(self, terms: Terms, cells: Ints, *, influence: bool = False) -> Measured:
        """Return each stratum's rates, and those standardised to the mix of the rows that count."""
        pieces = self.split(terms)
        is_split = len(pieces) > 1
        parts = {
            name: self.estimate(piece, cells, influence=influence or is_split)
            for name, piece in pieces.items()
        }
        rates, *_ = parts.values()
        if is_split:
            totals = np.array([self.estimator.weights @ t.counted for t in pieces.values()])
            rates = standardise(self.estimator, parts, totals)
        shown = {name: self._shown(parts[name], t.counted, influence) for name, t in pieces.items()}
        return Measured(self._shown(rates, terms.counted & self.rows, influence), shown)

    def split(self, terms: Terms) -> dict[Hashable, Terms]:
        """Return the terms of each stratum in which any row counts."""
        counted = terms.counted & self.rows & (self.estimator.weights > 0)
        if self.strata is None or not counted.any():
            return {None: replace(terms, counted=counted)}
        return {
            name: replace(terms, counted=counted & self.strata.rows(name))
            for name in self.strata.present(counted)
        }

    def estimate(self, terms: Terms, cells: Ints, *, influence: bool = False) -> GroupEstimates:
        """Return the rates of exactly these terms, withholding nothing."""
        estimator = self.estimator
        if self.method != "bounds":
            return estimator.estimate(terms, cells, self.method, influence=influence)
        counts = replace(estimator.estimate(terms, cells, "weighted"), method="bounds")
        if isinstance(terms, Ranking):
            return counts
        ends = (bounds.worst_case if estimator.has_known else bounds.sharp)(estimator, terms)
        ones = np.ones(len(estimator.groups))
        return replace(  # Bounds are for these very rows, and have no sampling error.
            counts,
            value=np.nan * ones,
            ends=ends,
            n_effective=np.inf * ones,
            row_variance=0 * ones,
            df=np.inf * ones,
            correlation=np.diag(ones),
            reasons=["no row counts" if np.isnan(end) else BOUNDS_ONLY for end in ends[0]],
        )

    def too_few(self, rows: Mask) -> Mask:
        """Return whether too few people of each group are among some rows, to show a figure."""
        estimator = self.estimator
        rests_on_known = estimator.has_known and self.method != "range"
        rows = rows & (estimator.weights > 0) & (estimator.known | (not rests_on_known))
        return estimator.count(rows) < self.min_count

    def _shown(self, rates: GroupEstimates, rows: Mask, influence: bool) -> GroupEstimates:
        rates = rates if influence else replace(rates, influence=None)
        if not self.min_count:
            return rates
        unit = "rows" if self.estimator.clusters is None else "clusters"
        reason = f"{WITHHELD}, as fewer than {self.min_count} {unit} of a group count"
        return rates.without(self.too_few(rows), reason)
