"""Random splits and draws."""

import numpy as np

from fairlearn_partial._inputs import Floats, Ints


def split_within(
    rows: Ints, cells: Ints, share: float, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Return the rows that stay, and a random `share` of each cell, rounded down; both sorted.

    `cells` has an entry for every row of the data.
    """
    rows = rows[np.lexsort([rng.random(len(rows)), cells[rows]])]
    rank = np.arange(len(rows)) - np.searchsorted(cells[rows], cells[rows])
    taken = np.floor((rank + 1) * share) > np.floor(rank * share)
    return np.sort(rows[~taken]), np.sort(rows[taken])


def draw_groups(proba: Floats, rng: np.random.Generator) -> Ints:
    """Draw each row's group by its probabilities."""
    return (proba.cumsum(axis=1) > rng.random((len(proba), 1))).argmax(axis=1)
