"""What the filter makes of each row: its group, and whether it is sure enough."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._parameters import preview
from fairlearn_partial._types import Floats, Ints, Mask
from fairlearn_partial.groups.sensitive import SensitiveFeatures


@dataclass(frozen=True)
class GroupUncertainty:
    """An ensemble's view of some rows, beside what is on record.

    Attributes
    ----------
    proba : ndarray of shape (n_rows, n_groups)
        The ensemble's mean probabilities, which take no account of the record.
    uncertainty : ndarray of shape (n_rows,)
        The chosen measure of uncertainty, from 0 to ln K.
    recorded : SensitiveFeatures
        The record, with the same groups.
    """

    proba: Floats
    uncertainty: Floats
    recorded: SensitiveFeatures

    @property
    def known(self) -> Mask:
        """Whether each row's group is on record."""
        return self.recorded.group >= 0

    @property
    def shares(self) -> Floats:
        """The probabilities, given the record."""
        shares = (self.proba + 1e-15) * self.recorded.allowed()
        return shares / shares.sum(axis=1, keepdims=True)

    @cached_property
    def likeliest(self) -> Ints:
        """The position of each row's recorded or likeliest group."""
        return np.where(self.recorded.allowed(), self.proba, -1).argmax(axis=1)

    @cached_property
    def names(self) -> Any:
        """The names of the groups, as an array."""
        return np.array(self.recorded.names)

    @property
    def inferred(self) -> Any:
        """The name of each row's recorded or likeliest group."""
        return self.names[self.likeliest]

    def support(self, keep: str, threshold: float) -> Mask:
        """Return which rows stay."""
        certain = self.known | (self.uncertainty < threshold)
        return {"certain": certain, "uncertain": ~certain, "weighted": np.ones_like(certain)}[keep]

    def handed_on(self, keep: str) -> dict[str, Any]:
        """Return what the next step learns about the groups, for all rows."""
        if keep == "uncertain":
            return {}
        handed = {"sensitive_features": self.inferred}
        if keep == "weighted":
            certainty = 1 - self.uncertainty / np.log(self.proba.shape[1])
            handed["certainty"] = np.where(self.known, 1, certainty.clip(min=0))
        return handed

    def fault(self, keep: str, threshold: float, y: Any) -> str | None:
        """Say what the threshold would empty, if anything."""
        kept = self.support(keep, threshold)
        if not kept.any():
            return "no rows"
        if lost := self.names[_lost(self.likeliest, kept)].tolist():
            return f"no rows of group {preview(lost)}"
        if y is not None and (lost := _lost(y, kept)):
            return f"no rows of class {preview(lost)}"
        return None

    def quantile(self, keep: str, share: float) -> float:
        """Return the threshold that keeps about that share of the unknown rows."""
        uncertainty = self.uncertainty if self.known.all() else self.uncertainty[~self.known]
        if share == 1:
            return math.inf if keep == "certain" else 0.0
        if keep == "uncertain":
            return float(np.quantile(uncertainty, 1 - share))
        return float(np.nextafter(np.quantile(uncertainty, share), 9))  # so that ties are kept


def _lost(values: Any, kept: Mask) -> list[Any]:
    return np.setdiff1d(pd.unique(values), pd.unique(values[kept])).tolist()


def conformal_cutoff(proba: Floats, group: Ints, confidence_level: float) -> float:
    """Return the least probability that puts a group in a row's split-conformal set."""
    rank = math.ceil((len(group) + 1) * confidence_level)
    if rank > len(group):
        raise ValueError(
            f"Conformal sets at confidence_level={confidence_level} need more known rows than the "
            f"{len(group)} that there are to calibrate on. Record more rows, or lower the level."
        )
    return float(np.sort(proba[np.arange(len(group)), group])[-rank])
