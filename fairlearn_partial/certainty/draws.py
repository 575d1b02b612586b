"""Random-looking numbers that depend on a row's values alone."""

from typing import Any

import numpy as np
from pandas.util import hash_array

from fairlearn_partial._rows import hash_rows
from fairlearn_partial._types import Floats, Ints

_N_SEEDS = 64


def row_draws(X: Any, seed: int) -> Floats:
    """Return a number from 0 to 1 for each row, the same in any batch and any form of table."""
    return _draws(hash_rows(X, np.float32), seed)


def steadiest_seed(X: Any, chances: Floats, cells: Ints, first: int) -> int:
    """Return a seed whose draws keep each cell's rate of decisions nearest to its mean chance.

    Equal rows share a draw, so where there are many, one seed can move a whole group's rate.
    """
    open_rows = (chances > 0) & (chances < 1)
    sums, sizes = hash_rows(X, np.float32)[open_rows], np.bincount(cells).clip(min=1)
    chances, cells = chances[open_rows], cells[open_rows]

    def error(seed: int) -> float:
        excess = np.bincount(cells, (chances > _draws(sums, seed)) - chances, len(sizes))
        return (excess**2 / sizes).sum()

    return min(range(first, first + _N_SEEDS), key=error)


def _draws(sums: Any, seed: int) -> Floats:
    return hash_array(sums + np.uint64(seed)) / 2.0**64
