"""Tables of how many people of each group have each name or postal code."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from fairlearn_partial._parameters import preview
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.names.keys import name_keys, postal_keys, zip_keys


@dataclass(frozen=True)
class CountTable:
    """The number of people with each key, in each group.

    Attributes
    ----------
    positions : dict
        The row of each key.
    counts : DataFrame of shape (n_rows, n_groups)
        The numbers. Rows without a key add to the groups' totals.
    keys_of : callable
        Gives the keys to try for a value.
    """

    positions: dict[str, int]
    counts: pd.DataFrame
    keys_of: Callable[[Any], list[str]]

    def find(self, column: pd.Series) -> Ints:
        """Return each value's row, or -1. Each distinct value is looked up once."""
        codes, distinct = pd.factorize(column)
        found = np.full(len(distinct) + 1, -1)
        for i, value in enumerate(distinct.tolist()):
            for key in self.keys_of(value):
                if key in self.positions:
                    found[i] = self.positions[key]
                    break
        return found[codes]

    @property
    def shares(self) -> Floats:
        """Each group's share of all people."""
        totals = self.counts.sum().to_numpy()
        return totals / totals.sum()

    def likelihoods(self) -> Floats:
        """Return P(key | group) over its sum for each row, and then a row of no evidence."""
        ratios = np.r_[self.counts.to_numpy() / self.shares, [np.ones(len(self.shares))]]
        ratios /= ratios.sum(axis=1, keepdims=True)
        return ratios

    def merged(self, groups: Mapping[Any, Any] | None) -> CountTable:
        """Return the table with some sums of its groups in their place."""
        if groups is None:
            return self
        own = self.counts.columns.tolist()
        members = _read_members(groups, own)
        listed = [member for some in members.values() for member in some]
        if len(listed) != len(own) or set(listed) != set(own) or len(members) < 2:
            raise ValueError(
                f"groups lists {preview(listed, 20)}. Put each of {preview(own, 20)} in exactly "
                "one of two or more groups, since everybody has to be in one."
            )
        sums = {name: self.counts[some].sum(axis=1) for name, some in members.items()}
        return replace(self, counts=pd.DataFrame(sums))


def _read_members(groups: Any, own: list[Hashable]) -> dict[Hashable, list[Hashable]]:
    """Return the members of each new group, from a mapping in either direction."""
    if not isinstance(groups, Mapping):
        raise ValueError("groups must be a dict, as in {'Black': ['black'], 'Other': [...]}.")
    if set(groups) == set(own) and not any(map(is_list_like, groups.values())):
        return {new: [old for old in own if groups[old] == new] for new in groups.values()}
    return {new: list(old) if is_list_like(old) else [old] for new, old in groups.items()}


@cache
def census_table(name: str) -> CountTable:
    """Load one of the tables that `census.txt` describes."""
    with (files(__package__) / "census.npz").open("rb") as file, np.load(file) as arrays:
        keys, groups, parts, scale = (
            arrays[f"{name}.{field}"] for field in ("keys", "groups", "parts", "scale")
        )
    counts = pd.DataFrame(parts * scale[:, None].astype(float), columns=groups.tolist())
    positions = {key: i for i, key in enumerate(keys.astype(str).tolist())}
    return CountTable(positions, counts, zip_keys if name == "zip_code" else name_keys)


def read_table(table: Any, name: str) -> CountTable:
    """Read a user's data frame of counts. Rows whose keys are the same are added up."""
    where = f"tables[{name!r}]"
    is_numeric = isinstance(table, pd.DataFrame) and all(t.kind in "iuf" for t in table.dtypes)
    if not is_numeric or table.shape[1] < 2 or isinstance(table.index, pd.RangeIndex):
        raise ValueError(
            f"{where} must be a pandas data frame with the names or codes as its index, and a "
            "column of numbers for each group."
        )
    counts = table.to_numpy(float, na_value=np.nan)
    if not (np.isfinite(counts).all() and (counts >= 0).all() and counts.any(axis=0).all()):
        raise ValueError(
            f"{where} has a missing or negative count, or an empty group. Pass the number of "
            "people in every cell."
        )
    totals = counts.sum(axis=1)
    are_shares = any(np.allclose(totals, whole, rtol=0.02) for whole in (1, 100))
    if (are_shares and (counts % 1).any()) or np.allclose(counts.sum(axis=0), 1, rtol=0.02):
        raise ValueError(
            f"{where} holds shares. Multiply them by the number of people that they are shares of."
        )
    for j, column in enumerate(counts.T if counts.shape[1] > 2 else []):
        if np.allclose(totals - column, 100, 0.02) or np.allclose(totals, 2 * column, 0.02):
            raise ValueError(
                f"{where} has totals in its column {table.columns[j]!r}. Pass only the number of "
                "people in each group."
            )
    keys_of = postal_keys if name == "zip_code" else name_keys
    keys = np.array([[*keys_of(value), ""][0] for value in table.index.tolist()])
    summed = pd.DataFrame(counts[totals > 0], columns=table.columns).groupby(keys[totals > 0]).sum()
    return CountTable({key: i for i, key in enumerate(summed.index.tolist())}, summed, keys_of)
