"""Rows divided into named sets, such as strata or periods."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._inputs import read_column
from fairlearn_partial._parameters import preview
from fairlearn_partial._tables import as_frame
from fairlearn_partial._types import Floats, Ints, Mask
from fairlearn_partial.groups.names import MAX_GROUPS, join_name
from fairlearn_partial.groups.sensitive import read_strata

_MAX_INDICATORS = 30


@dataclass(frozen=True)
class Partition:
    """Each row's position among the `names` that an `argument` of `audit` holds."""

    codes: Ints
    names: list[Hashable]
    argument: str

    def present(self, rows: Mask) -> list[Hashable]:
        """Return the names of the sets that hold any of some rows."""
        return [self.names[code] for code in np.flatnonzero(np.bincount(self.codes, rows))]

    def rows(self, names: Hashable | Sequence[Hashable]) -> Mask:
        """Return the rows in one set, or in a list of them."""
        wanted = names if isinstance(names, list) else [names]
        return np.isin(range(len(self.names)), [self._place(name) for name in wanted])[self.codes]

    def features(self) -> Floats:
        """Return what a group model sees: a period's place in time, or the largest strata."""
        if self.argument == "periods":
            return 1.0 * self.codes
        largest = np.argsort(-np.bincount(self.codes), kind="stable")[1 : _MAX_INDICATORS + 1]
        return 1.0 * (self.codes[:, None] == largest)

    def _place(self, name: Any) -> int:
        name = join_name(name) if isinstance(name, tuple) else name
        if name in self.names:
            return self.names.index(name)
        if str(name) in (texts := list(map(str, self.names))):  # such as "2024Q1" for that Period
            return texts.index(str(name))
        raise ValueError(f"{name!r} is not among the {self.argument}: {preview(texts, 20)}.")


def read_controls(control_features: Any, n_rows: int) -> Partition | None:
    """Return the strata, as training reads them, in the order of any categories."""
    if control_features is None:
        return None
    codes, names = read_strata(control_features, n_rows)
    examples = as_frame(control_features, "control_features").iloc[np.unique(codes, True)[1]]
    ranks = [column.cat.codes for _, column in examples.select_dtypes("category").items()]
    order = np.lexsort([np.arange(len(names)), *ranks[::-1]])
    return Partition(order.argsort()[codes], [names[k] for k in order], "strata")


def read_periods(periods: Any, n_rows: int) -> Partition | None:
    """Return the periods in sorted order, or in that of their categories."""
    if periods is None:
        return None
    codes, names = pd.factorize(read_column(periods, n_rows, "periods"), sort=True)
    if len(names) > MAX_GROUPS:
        raise ValueError(
            f"periods has {len(names):,} different values, and the limit is {MAX_GROUPS}. Pass "
            "longer periods, as dates.dt.to_period('Q') gives."
        )
    is_dates = isinstance(names, pd.DatetimeIndex)
    return Partition(codes, (names.astype(str) if is_dates else names).tolist(), "periods")
