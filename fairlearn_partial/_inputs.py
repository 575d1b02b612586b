"""Read the arguments that have an entry for each row. Rows match by position."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._tables import as_frame
from fairlearn_partial._types import Floats, Ints


def check_length(length: int, n_rows: int, name: str) -> None:
    """Refuse an argument that does not have one entry per row of X."""
    if length != n_rows:
        raise ValueError(
            f"{name} has length {length}, but X has {n_rows} rows. Rows match by position, so "
            "pass one entry for each row of X."
        )


def check_aligned(**arguments: Any) -> None:
    """Refuse pandas arguments whose indexes hold the same labels in different orders.

    That is what a sort or a merge of one of them leaves, and matching by position would then pair
    each row with somebody else's values.
    """
    for name, value in list(arguments.items()):
        if isinstance(value, Mapping):
            arguments |= {f"{name}[{key!r}]": column for key, column in value.items()}
    indexes = {k: v.index for k, v in arguments.items() if isinstance(v, pd.Series | pd.DataFrame)}
    for (first, a), (second, b) in combinations(indexes.items(), 2):
        if _is_reordered(a, b):
            raise ValueError(
                f"{first} and {second} hold the same index labels in different orders, but rows "
                f"match by position. To match them by label, pass {second}.loc[{first}.index]. If "
                f"the positions are right, pass {second}.set_axis({first}.index)."
            )


def shared_index(*arguments: Any) -> pd.Index | None:
    """Return the index for a result: that of the first argument that has one."""
    return next((a.index for a in arguments if isinstance(a, pd.Series | pd.DataFrame)), None)


def _is_reordered(a: pd.Index, b: pd.Index) -> bool:
    if len(a) != len(b) or a.nlevels != b.nlevels or a.equals(b):
        return False
    first, second = np.split(pd.factorize(a.to_flat_index().append(b.to_flat_index()))[0], 2)
    return not np.array_equal(first, second) and np.array_equal(np.sort(first), np.sort(second))


def read_column(data: Any, n_rows: int, name: str) -> pd.Series:
    """Return a single column that has a value in every row."""
    frame = as_frame(data, name)
    check_length(len(frame), n_rows, name)
    if frame.shape[1] != 1:
        raise ValueError(f"{name} has {frame.shape[1]} columns. Pass a single one.")
    column = frame.iloc[:, 0].infer_objects()
    if column.isna().any():
        raise ValueError(
            f"{name} is missing in row {column.isna().argmax()}. Fill in or drop such rows."
        )
    return column


def read_numbers(data: Any, n_rows: int, name: str) -> Floats:
    """Return a single column of finite numbers."""
    column = read_column(data, n_rows, name)
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if not np.isfinite(numbers).all():
        culprit = column[~np.isfinite(numbers)].tolist()[0]
        raise ValueError(f"{name} holds {culprit!r}. Pass finite numbers only.")
    return numbers


def read_weights(sample_weight: Any, n_rows: int) -> Floats:
    """Return row weights scaled to a mean of one."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = read_numbers(sample_weight, n_rows, "sample_weight")
    if weights.min() < 0 or weights.max() == 0:
        raise ValueError(
            f"sample_weight ranges from {weights.min():g} to {weights.max():g}. Pass weights that "
            "are not negative and not all zero."
        )
    return weights / weights.mean()


def read_clusters(clusters: Any, n_rows: int) -> Ints:
    """Return each row's cluster, numbered from 0. Without clusters, each row is its own."""
    if clusters is None:
        return np.arange(n_rows)
    column = read_column(clusters, n_rows, "clusters")
    if column.dtype.kind not in "biufmM":  # 17, "17" and " 17" are one id
        column = column.astype(str).str.strip()
        column = read_column(column.mask(column == ""), n_rows, "clusters")
    codes = pd.factorize(column)[0]
    if n_rows > 1 and not codes.any():
        raise ValueError(
            "clusters has the same value in every row. Pass a column that tells independent units "
            "apart, such as each person's id."
        )
    return codes
