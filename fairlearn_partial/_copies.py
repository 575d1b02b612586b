"""Find rows that are copies of others, as oversampling makes them.

A copy is no further person: it cannot test a model of its original, nor narrow an interval.
"""

from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._hashing import hash_rows
from fairlearn_partial._inputs import Ints

_LEAST_SHARE = 0.05
_ENOUGH_DISTINCT = 300
_MOST_DISCORD = 0.3  # as a share of that between any two rows


def find_originals(X: Any, y: Ints) -> Ints:
    """Return the row that each row is a copy of; its own position if it is no copy.

    Different people can have equal features too, and then so can new ones. They are told from
    copies by their labels, which often differ, or by the features taking few values.
    """
    rows, first = np.arange(len(y)), first_equal(X)
    n_distinct = (first == rows).sum()
    least, most = min(_LEAST_SHARE * len(y), _ENOUGH_DISTINCT), (1 - _LEAST_SHARE) * len(y)
    return first if least <= n_distinct <= most and copies_agree(first, y) else rows


def copies_agree(originals: Ints, codes: Ints) -> bool:
    """Return whether there are copies, and they nearly always share their originals' codes."""
    differs = (codes != codes[originals])[originals != np.arange(len(codes))]
    by_chance = 1 - ((np.bincount(codes) / len(codes)) ** 2).sum()
    return len(differs) > 0 and differs.mean() < _MOST_DISCORD * by_chance


def first_equal(X: Any) -> Ints:
    """Return the position of the first row that equals each row."""
    kinds = pd.factorize(hash_rows(X))[0]  # numbered as they appear
    return np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1))[kinds]
