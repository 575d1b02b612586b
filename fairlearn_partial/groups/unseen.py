"""Find the groups that no known row shows, but that unknown rows may be in."""

from collections.abc import Hashable, Iterator
from itertools import product
from math import prod
from operator import getitem
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_polars_dataframe, is_polars_series

from fairlearn_partial._inputs import Floats, Mask, as_frame
from fairlearn_partial.groups.names import MAX_GROUPS, unused_names
from fairlearn_partial.groups.recorded import Recorded

_MIN_TO_RULE_OUT = 30


def find_unseen(recorded: Recorded, data: Any, missing_values: Any) -> Recorded | None:
    """Return the rows with the groups that only the columns' categories name, if there are any.

    Categories of a column that is known in every row are empty. So, presumably, are more of them
    than could be groups.
    """
    if isinstance(data, list | tuple):
        return None
    levels = [
        [*shown, *unused_names(declared, shown, missing_values) * bool((codes < 0).any())]
        for shown, declared, codes in zip(
            recorded.levels, _categories(data), recorded.codes.T, strict=True
        )
    ]
    n_new = prod(map(len, levels)) - prod(map(len, recorded.levels))
    if not 0 < n_new <= MAX_GROUPS - len(recorded.cells):
        return None
    old = set(product(*recorded.levels))
    return recorded.regroup([group for group in product(*levels) if group not in old])


def _categories(data: Any) -> list[list[Hashable]]:
    """Return the values that each column's type declares."""
    if is_polars_series(data) or is_polars_dataframe(data):
        table = nw.from_native(data.to_frame() if is_polars_series(data) else data)
        dtypes = table.collect_schema().dtypes()
    else:
        dtypes = as_frame(data, "sensitive_features").dtypes
    return [list(getattr(dtype, "categories", [])) for dtype in dtypes]


def with_open_intersections(recorded: Recorded, weights: Floats) -> Recorded:
    """Add, as groups without a known row, the intersections that cannot be ruled out."""
    teachers, cells = (recorded.group >= 0) & (weights > 0), set(map(tuple, recorded.cells))
    for column, code, _ in open_levels(recorded, teachers):
        codes = [range(len(levels)) for levels in recorded.levels]
        for cell in product(*codes[:column], [code], *codes[column + 1 :]):
            cells.add(cell)
            if len(cells) > MAX_GROUPS:
                raise ValueError(
                    f"sensitive_features may have more than {MAX_GROUPS} intersections, the limit "
                    "on groups. Pass fewer columns, or merge small groups."
                )
    if len(cells) == len(recorded.cells):
        return recorded
    return recorded.regroup([tuple(map(getitem, recorded.levels, cell)) for cell in sorted(cells)])


def open_levels(recorded: Recorded, teachers: Mask) -> Iterator[tuple[int, int, int]]:
    """Yield the column, code and known rows of each level that may hide further intersections."""
    n_possible = prod(map(len, recorded.levels))
    for column, (codes, cell) in enumerate(zip(recorded.codes.T, recorded.cells.T, strict=True)):
        for code in np.unique(codes[(recorded.group < 0) & (codes >= 0)]):
            n_known = (codes[teachers] == code).sum()
            is_whole = (cell == code).sum() == n_possible // len(recorded.levels[column])
            if not is_whole and n_known < _MIN_TO_RULE_OUT:
                yield column, code, n_known
