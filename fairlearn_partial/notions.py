"""Each fairness notion as data, and the group rates that it compares."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from fairlearn_partial._inputs import Floats, Ints


@dataclass(frozen=True)
class Notion:
    """Which rows a fairness notion compares, and what it averages over them.

    Attributes
    ----------
    labels : tuple of int or None
        Groups are compared among the rows with each of these labels in turn. None compares them
        once, among all rows.
    averages : {"prediction", "error"}
        The quantity whose group means should agree.

    Examples
    --------
    >>> NOTIONS["true_positive_rate_parity"].events(np.array([1, 0, 1]))
    array([ 0, -1,  0])
    """

    labels: tuple[int, ...] | None
    averages: Literal["prediction", "error"] = "prediction"

    @property
    def event_names(self) -> list[str]:
        """The name that fairlearn gives each set of compared rows."""
        return ["all"] if self.labels is None else [f"label={label}" for label in self.labels]

    def events(self, y: Ints) -> Ints:
        """Return each row's position in `event_names`, or -1 where the row does not count."""
        if self.labels is None:
            return np.zeros(len(y), dtype=int)
        return np.select([y == label for label in self.labels], list(range(len(self.labels))), -1)

    def outcome(self, y: Ints) -> tuple[Ints, Ints]:
        """Return the intercept and slope that turn each row's prediction into what is averaged."""
        if self.averages == "error":
            return y, 1 - 2 * y
        return np.zeros_like(y), np.ones_like(y)


NOTIONS = {
    "demographic_parity": Notion(labels=None),
    "equalized_odds": Notion(labels=(0, 1)),
    "true_positive_rate_parity": Notion(labels=(1,)),
    "false_positive_rate_parity": Notion(labels=(0,)),
    "error_rate_parity": Notion(labels=None, averages="error"),
}


class GroupRates:
    """The linear map from one value per row to its mean in every event and group.

    A row counts towards a group in proportion to its probability of belonging there. Each mean
    divides by the sum of those same weights, so a constant has the same mean everywhere.

    Parameters
    ----------
    proba : ndarray of shape (n_rows, n_groups)
        Each row's share in each group. Groups may overlap.
    weights : ndarray of shape (n_rows,)
        The weight of each row.
    events : ndarray of shape (n_rows,)
        The set of rows, numbered from 0, within which each row is compared; -1 for none.
    n_events : int
        The number of such sets.

    Attributes
    ----------
    mass : ndarray of shape (n_events, n_groups)
        The summed weight in each cell. Where it is zero, the cell's mean is NaN.

    Examples
    --------
    >>> proba = np.array([[1.0, 0.0], [0.5, 0.5], [0.0, 1.0]])
    >>> GroupRates(proba, np.ones(3), np.zeros(3, int), 1).means(np.array([3.0, 0.0, 6.0]))
    array([[2., 4.]])
    """

    def __init__(self, proba: Floats, weights: Floats, events: Ints, n_events: int) -> None:
        rows = np.flatnonzero(events >= 0)
        self._proba = np.ascontiguousarray(proba)
        self._events = events
        self._weights = weights * (events >= 0)
        self._sums = sparse.csr_array(
            (weights[rows], (events[rows], rows)), shape=(n_events, len(events))
        )
        self.mass = self._sums @ self._proba

    def means(self, values: Floats) -> Floats:
        """Return the mean of `values` in each event and group."""
        sums = self._sums.copy()
        sums.data *= values[sums.indices]
        return sums @ self._proba / np.where(self.mass > 0, self.mass, np.nan)

    def gradient(self, multipliers: Floats) -> Floats:
        """Return the derivative of ``nansum(multipliers * means(values))`` by each row's value."""
        per_mass = multipliers / np.where(self.mass > 0, self.mass, np.inf)
        return self._weights * np.einsum("nk,nk->n", self._proba, per_mass[self._events])
