"""Find the groups that no known row shows, but that unknown rows may be in."""

from collections.abc import Iterator
from itertools import product
from math import prod
from operator import getitem

import numpy as np

from fairlearn_partial._types import Mask
from fairlearn_partial.groups.names import MAX_GROUPS
from fairlearn_partial.groups.sensitive import SensitiveFeatures

_MIN_TO_RULE_OUT = 30


def declared_groups(recorded: SensitiveFeatures) -> SensitiveFeatures | None:
    """Return the rows with the groups that only the columns' categories name, if there are any.

    More categories than could be groups are taken to be left over from something else.
    """
    if not any(recorded.unused):
        return None
    levels = [shown + more for shown, more in zip(recorded.levels, recorded.unused, strict=True)]
    n_new = prod(map(len, levels)) - prod(map(len, recorded.levels))
    if not 0 < n_new <= MAX_GROUPS - len(recorded.intersections):
        return None
    old = set(product(*recorded.levels))
    return recorded.regroup([group for group in product(*levels) if group not in old])


def with_open_intersections(recorded: SensitiveFeatures, known: Mask) -> SensitiveFeatures:
    """Add, as groups without a known row, the intersections that cannot be ruled out."""
    intersections = set(map(tuple, recorded.intersections))
    for column, code, _ in open_levels(recorded, known):
        codes = [range(len(levels)) for levels in recorded.levels]
        for cell in product(*codes[:column], [code], *codes[column + 1 :]):
            intersections.add(cell)
            if len(intersections) > MAX_GROUPS:
                raise ValueError(
                    f"sensitive_features may have more than {MAX_GROUPS} intersections, the limit "
                    "on groups. Pass fewer columns, or merge small groups."
                )
    if len(intersections) == len(recorded.intersections):
        return recorded
    return recorded.regroup(
        [tuple(map(getitem, recorded.levels, cell, strict=False)) for cell in sorted(intersections)]
    )


def open_levels(recorded: SensitiveFeatures, known: Mask) -> Iterator[tuple[int, int, int]]:
    """Yield the column, code and known rows of each level that may hide further intersections."""
    n_possible = prod(map(len, recorded.levels))
    for column, (codes, cell) in enumerate(
        zip(recorded.codes.T, recorded.intersections.T, strict=True)
    ):
        for code in np.unique(codes[(recorded.group < 0) & (codes >= 0)]):
            n_known = (codes[known] == code).sum()
            is_whole = (cell == code).sum() == n_possible // len(recorded.levels[column])
            if not is_whole and n_known < _MIN_TO_RULE_OUT:
                yield column, code, n_known
