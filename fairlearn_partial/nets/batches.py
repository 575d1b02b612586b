"""Which rows go into which batch, and which are held out."""

from collections.abc import Callable

import numpy as np

from fairlearn_partial._types import Ints

type Sampler = Callable[[np.random.Generator], list[Ints]]


def chunks(rows: Ints, size: int) -> list[Ints]:
    """Split rows in order into parts of nearly equal size, none larger than `size`."""
    return np.array_split(rows, -(-len(rows) // size))


def shuffled(rows: Ints, batch_size: int) -> Sampler:
    """Return a sampler that uses each row once an epoch, in batches of nearly equal size."""
    return lambda rng: chunks(rng.permutation(rows), batch_size)


def balanced(rows: Ints, cells: Ints, batch_size: int, n_batches: int) -> Sampler:
    """Return a sampler that draws equally many rows of each cell, with replacement."""
    pools = [rows[cells[rows] == cell] for cell in np.unique(cells[rows])]
    shape = n_batches, max(batch_size // len(pools), 1)
    return lambda rng: list(np.hstack([rng.choice(pool, shape) for pool in pools]))
