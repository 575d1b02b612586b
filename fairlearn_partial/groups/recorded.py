"""Read columns of recorded groups, such as `sensitive_features`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._inputs import Ints, Mask, as_frame, check_length
from fairlearn_partial.groups.names import (
    MAX_GROUPS,
    all_are_groups,
    join_name,
    match_key,
    read_names,
)


@dataclass(frozen=True)
class Recorded:
    """What the user's columns say about each row's group.

    Attributes
    ----------
    codes : ndarray of shape (n_rows, n_columns)
        Each row's position in each column's `levels`, or -1 where it is unknown.
    levels : list of list
        The values of each column.
    cells : ndarray of shape (n_groups, n_columns)
        The combination of levels that makes up each group.
    group : ndarray of shape (n_rows,)
        Each row's position in `cells`, or -1 unless all of its columns are known.
    """

    codes: Ints
    levels: list[list[Hashable]]
    cells: Ints
    group: Ints

    @property
    def names(self) -> list[Hashable]:
        """The name of each group."""
        return [
            join_name([levels[code] for levels, code in zip(self.levels, cell, strict=True)])
            for cell in self.cells
        ]

    def allowed(self) -> Mask:
        """Return, for each row and group, whether the row's known columns fit the group."""
        allowed = np.ones((len(self.codes), len(self.cells)), dtype=bool)
        for codes, cell in zip(self.codes.T, self.cells.T, strict=True):
            allowed &= (codes[:, None] == cell) | (codes[:, None] < 0)
        return allowed

    def regroup(self, groups: Sequence[tuple[Hashable, ...]]) -> "Recorded":
        """Return the same rows with `groups`, each a value per column, as the groups."""
        levels = [list(column) for column in self.levels]
        cells = np.empty((len(groups), len(levels)), dtype=int)
        for j, column in enumerate(levels):
            position = {match_key(level): i for i, level in enumerate(column)}
            for k, parts in enumerate(groups):
                cells[k, j] = position.setdefault(match_key(parts[j]), len(column))
                if cells[k, j] == len(column):
                    column.append(parts[j])
        place = {tuple(cell): k for k, cell in enumerate(cells)}
        moved = np.array([*(place.get(tuple(cell), -1) for cell in self.cells), -1])
        return Recorded(self.codes, levels, cells, moved[self.group])


def read_recorded(data: Any, n_rows: int, name: str, missing_values: Any = None) -> Recorded:
    """Read one column, or several whose intersections are the groups."""
    frame = as_frame(fill_empty_rows(data, name), name)
    check_length(len(frame), n_rows, name)
    if frame.shape[1] == 0:
        raise ValueError(f"{name} has no columns. Pass at least one.")
    columns = [
        read_names(column, name + f" column {label!r}" * (frame.shape[1] > 1), missing_values)
        for label, column in frame.items()
    ]
    codes = np.column_stack([column_codes for column_codes, _ in columns])
    known = (codes >= 0).all(axis=1)

    group = np.where(known, 0, -1)
    for column_codes, levels in columns:
        group[known], distinct = pd.factorize(
            group[known] * len(levels) + column_codes[known], sort=True
        )
        if len(distinct) > MAX_GROUPS:
            raise ValueError(
                f"{name} has more than {MAX_GROUPS} intersections, the limit on groups. Pass "
                "fewer columns, or merge small groups."
            )
    cells = np.empty((len(distinct), len(columns)), dtype=int)
    cells[group[known]] = codes[known]
    recorded = Recorded(codes, [levels for _, levels in columns], cells, group)
    if not all_are_groups(missing_values):
        _check_not_one_hot(recorded, name)
    return recorded


def fill_empty_rows(data: Any, name: str) -> Any:
    """Give the rows of a nested list that are None, NaN or [] the shape of the others."""
    if not isinstance(data, list | tuple) or not {list, tuple, np.ndarray} & set(map(type, data)):
        return data
    lengths = [len(row) if pd.api.types.is_list_like(row) else None for row in data]
    empty = [n == 0 or pd.isna(row) is True for row, n in zip(data, lengths, strict=True)]
    if len({n for n, is_empty in zip(lengths, empty, strict=True) if not is_empty}) > 1:
        raise ValueError(
            f"{name} has rows of different lengths. Pass None where a value is unknown."
        )
    blank = np.nan
    if not all(empty):
        blank = np.full(np.array(data[empty.index(False)], object).shape, np.nan).tolist()
    return [blank if is_empty else row for row, is_empty in zip(data, empty, strict=True)]


def _check_not_one_hot(recorded: Recorded, name: str) -> None:
    """Refuse indicators of one column, whose all-zero rows would pass for a group."""
    indicators = len(recorded.levels) > 1 and all(levels == [0, 1] for levels in recorded.levels)
    # Among few rows, separate attributes can fail to overlap by chance.
    if (
        indicators
        and (recorded.group >= 0).sum() >= 100
        and set(recorded.cells.sum(axis=1)) == {0, 1}
    ):
        raise ValueError(
            f"{name} looks one-hot encoded, with rows that are in no group. Pass the original "
            "column, or these as group_proba, where such rows are unknown. If they are a real "
            "group, pass missing_values=[]."
        )
