"""Each fairness notion as data, and the group rates that it compares."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fairlearn_partial._inputs import Floats, Ints, Mask, check_choice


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

    @property
    def is_symmetric(self) -> bool:
        """Whether the gap is the same whichever of two classes is positive."""
        return self.labels is None or len(self.labels) == 2

    def events(self, y: Ints) -> Ints:
        """Return each row's position in `event_names`, or -1 where the row does not count."""
        if self.labels is None:
            return np.zeros(len(y), dtype=int)
        return np.select([y == label for label in self.labels], list(range(len(self.labels))), -1)

    def outcome(self, y: Ints) -> tuple[Ints | int, Ints | int]:
        """Return the intercept and slope that turn each row's prediction into what is averaged."""
        if self.averages == "error":
            return y, 1 - 2 * y
        return 0, 1

    def comparisons(self, n_classes: int) -> tuple[Ints | None, Mask]:
        """Return the notion for any number of classes, each taken against the rest.

        With two classes, only the second is taken: the first mirrors it.

        Returns
        -------
        predicted : ndarray of shape (n_comparisons,) or None
            The class whose probability each comparison averages. None is the row's own label.
        counted : ndarray of shape (n_classes, n_comparisons)
            Whether rows with each label count in each comparison.
        """
        if self.averages == "error":
            return None, np.ones((n_classes, 1), dtype=bool)
        labels, events = np.arange(n_classes), np.arange(len(self.event_names))
        taken = labels[1:] if n_classes == 2 else labels
        counted = [self.events(1 * (labels == c))[:, None] == events for c in taken]
        return taken.repeat(len(events)), np.hstack(counted)


NOTIONS = {
    "demographic_parity": Notion(labels=None),
    "equalized_odds": Notion(labels=(0, 1)),
    "true_positive_rate_parity": Notion(labels=(1,)),
    "false_positive_rate_parity": Notion(labels=(0,)),
    "error_rate_parity": Notion(labels=None, averages="error"),
}


def read_notion(name: Any) -> Notion:
    """Return the notion that the `constraints` parameter names."""
    check_choice(name, "constraints", tuple(NOTIONS))
    return NOTIONS[name]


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
        self._n_rows = len(events)
        self._rows = [np.flatnonzero(events == event) for event in range(n_events)]
        self._shares = [
            np.multiply(proba.take(r, axis=0).T, weights[r], order="C") for r in self._rows
        ]
        self.mass = np.array([shares.sum(axis=1) for shares in self._shares])

    def means(self, values: Floats) -> Floats:
        """Return the mean of `values` in each event and group."""
        sums = [
            shares @ values[rows] for rows, shares in zip(self._rows, self._shares, strict=True)
        ]
        return sums / np.where(self.mass > 0, self.mass, np.nan)

    def gradient(self, multipliers: Floats) -> Floats:
        """Return the derivative of ``nansum(multipliers * means(values))`` by each row's value."""
        per_mass = multipliers / np.where(self.mass > 0, self.mass, np.inf)
        gradient = np.zeros(self._n_rows)
        for rows, shares, factors in zip(self._rows, self._shares, per_mass, strict=True):
            gradient[rows] = factors @ shares
        return gradient
