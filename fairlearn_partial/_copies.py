"""Find rows that are copies of others, as oversampling makes them.

A copy is no further person: it cannot test a model of its original, nor narrow an interval.
"""

from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._hashing import hash_rows
from fairlearn_partial._inputs import Ints, Mask

_LEAST_SHARE = 0.05
_ENOUGH_DISTINCT = 300
_MOST_DISCORD = 0.3  # as a share of that between any two rows
_LEAST_LOOK_ALIKES = 0.01  # as a share of the rows
_ENOUGH_SETS = 30
_LEAST_CORRELATION = 1 / 3


def find_originals(X: Any, y: Ints, group: Ints) -> Ints:
    """Return the row that each row is a copy of; its own position if it is no copy.

    Different people can have equal features too, and then so can new ones. They are told from
    copies by their labels, which often differ, or by the features taking few values.
    """
    rows, first = np.arange(len(y)), first_equal(X)
    for marks in (group, 0 * y):  # groups may have been recorded after the copying
        if (originals := find_among_look_alikes(first, y, marks)) is not None:
            return originals
    n_distinct = (first == rows).sum()
    least, most = min(_LEAST_SHARE * len(y), _ENOUGH_DISTINCT), (1 - _LEAST_SHARE) * len(y)
    return first if least <= n_distinct <= most and copies_agree(first, y) else rows


def find_among_look_alikes(kind: Ints, y: Ints, group: Ints) -> Ints | None:
    """Return each row's original, or None unless rows of a `kind` are both copies and look-alikes.

    Rows that agree in kind, label and recorded group are dealt out to as many people as they fill.
    """
    cell = pd.factorize((kind * (y.max() + 1) + y) * (group.max() + 2) + group)[0]
    size = np.bincount(cell)[cell]
    if (size < np.bincount(kind)[kind]).mean() < _LEAST_LOOK_ALIKES:
        return None
    np.gcd.at(divisor := np.zeros(y.max() + 1, int), y, size)
    is_even = ((divisor > 1) & (np.bincount(y, 1 / size) >= _ENOUGH_SETS)).any()
    least, typical = divisor if is_even else 1, _rows_per_person(kind, y, group >= 0, size)
    each = np.where(typical >= 2 * least, typical, least)
    if each.max() == 1:
        return None
    turn = pd.Series(cell).groupby(cell).cumcount().to_numpy()
    return first_equal(np.c_[cell, turn % np.maximum(size // each[y], 1)])


def _rows_per_person(kind: Ints, y: Ints, known: Mask, size: Ints) -> Ints:
    """Return each label's mean number of rows a person, from equal rows being known together.

    They are also known together if that depends on X. But then so are equal rows with different
    labels, and many known rows stand alone; either sign makes the answer 1.
    """
    if known.all() or not known.any():
        return np.ones(y.max() + 1, int)
    share = (np.bincount(y, known) / np.maximum(np.bincount(y), 1))[y]
    z = (known - share) / np.sqrt(share * (1 - share) + 1e-12)
    sets = pd.factorize(kind * (y.max() + 1) + y)[0]
    n, total = np.bincount(sets)[sets], np.bincount(sets, z)[sets]
    n_unlike, unlike = np.bincount(kind)[kind] - n, np.bincount(kind, z)[kind] - total

    def mean(values: Any, weights: Any) -> Any:
        return np.bincount(y, values * weights) / (np.bincount(y, weights) + 1e-12)

    each = 1 + mean(z * (total - z), 1 / n)
    within = mean(z * (total - z) / np.maximum(n - 1, 1), (n > 1) / n)
    across = mean(z * unlike / np.maximum(n_unlike, 1), (n_unlike > 0) / n)
    found = (within > np.maximum(_LEAST_CORRELATION, 2 * abs(across))) & (across != 0)
    found &= (each > 1.5) & (each * mean(size == 1, known / size) < 1)
    found &= np.bincount(y, (n > 1) / n) >= _ENOUGH_SETS
    # Copies that are missed do more harm than look-alikes that are joined, so lean upwards.
    return np.maximum(np.ceil(each - 0.25) * found.any(), 1).astype(int)


def copies_agree(originals: Ints, codes: Ints) -> bool:
    """Return whether there are copies, and they nearly always share their originals' codes."""
    differs = (codes != codes[originals])[originals != np.arange(len(codes))]
    by_chance = 1 - ((np.bincount(codes) / len(codes)) ** 2).sum()
    return len(differs) > 0 and differs.mean() < _MOST_DISCORD * by_chance


def first_equal(X: Any) -> Ints:
    """Return the position of the first row that equals each row."""
    kinds = pd.factorize(hash_rows(X))[0]  # numbered as they appear
    return np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1))[kinds]
