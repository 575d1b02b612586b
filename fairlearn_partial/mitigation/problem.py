"""The training problem: the least cost, subject to linear limits on some means of the decisions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairlearn_partial._statistics import GroupMeans
from fairlearn_partial._types import Floats, Ints


@dataclass(frozen=True)
class Block:
    """The means of ``table[label, decision]``, in each event and group that has rows."""

    rates: GroupMeans
    table: Floats

    @cached_property
    def filled(self) -> Ints:
        """The flat positions of the cells that have rows."""
        return np.flatnonzero(self.rates.mass > 0)

    def means(self, values: Floats) -> Floats:
        """Return the mean of any values in those cells."""
        return self.rates.means(values).take(self.filled)

    def shares(self, multipliers: Floats) -> Floats:
        """Return each row's weight in a weighted sum of the means."""
        by_cell = np.zeros(self.rates.mass.size)
        by_cell[self.filled] = multipliers
        return self.rates.gradient(by_cell.reshape(self.rates.mass.shape))


@dataclass(frozen=True)
class Problem:
    """Minimise ``means[0]`` subject to ``limits @ means <= bounds``.

    The means are those of the blocks in turn. The first is the cost; the others are rates.
    """

    y: Ints
    blocks: list[Block]
    limits: Floats
    bounds: Floats

    def means(self, decisions: Ints) -> Floats:
        """Return the means that some decisions give."""
        outcomes = self.y * len(self.blocks[0].table) + decisions
        return np.concatenate([block.means(block.table.take(outcomes)) for block in self.blocks])

    def excess(self, means: Floats) -> Floats:
        """Return how far the means are beyond each bound."""
        return self.limits @ means - self.bounds

    def is_met(self, means: Floats, slack: Floats | float = 0) -> bool:
        """Return whether the means are within every bound."""
        return bool((self.excess(means) <= slack + 1e-12).all())

    def terms(self) -> Iterator[tuple[Floats, Floats]]:
        """Yield, for each mean, the rows' weights in it and the table that it averages."""
        for block in self.blocks:
            for unit in np.eye(len(block.filled)):
                yield block.shares(unit), block.table

    @property
    def constant_cost(self) -> float:
        """The cost of giving everybody the same decision, at its lowest."""
        return min(self.means(np.full(len(self.y), c))[0] for c in range(len(self.blocks[0].table)))
