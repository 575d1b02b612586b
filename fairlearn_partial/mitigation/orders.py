"""Read a column of categories as numbers, where a model holds its effect monotone in some order."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairlearn_partial._encoding import as_numbers
from fairlearn_partial._estimator_utils import transform
from fairlearn_partial._matrices import dense
from fairlearn_partial._rows import hash_column
from fairlearn_partial._tables import as_frame, is_table, take_columns
from fairlearn_partial._types import Floats


@dataclass(frozen=True)
class Order:
    """Gives each value of a column its rank among some categories, or else a Pipeline's code.

    Attributes
    ----------
    categories : list or None
        The values, from the lowest to the highest.
    steps : list of transformers
        Turn X into a table that has the code.
    output : int
        The position of the code in that table.
    """

    categories: list[Any] | None
    steps: list[Any]
    output: int

    def __call__(self, X: Any, column: pd.Series) -> Floats:
        """Return the numbers for one of the columns of X; NaN where a value has none."""
        if self.categories is not None:
            ranks = pd.Index(self.categories).get_indexer(pd.Index(column.astype(object)))
            return np.where(ranks < 0, np.nan, ranks)
        numbers = as_numbers(_column(transform(self.steps, X), self.output))
        return np.full(len(column), np.nan) if numbers is None else numbers.astype(float)


def with_orders(X: Any, table: Any, orders: dict[int, Order]) -> Any:
    """Return some columns of X, with those at the keys of `orders` as numbers."""
    if orders:
        table = as_frame(table, "X")
        for j, order in orders.items():
            table.isetitem(j, order(X, table.iloc[:, j]))
    return table


def possible_steps(
    rows: Any, copies: Any, j: int, steps: list[Any]
) -> Iterator[tuple[Order, Floats]]:
    """Yield each order that a column may have, and how far some copies are above their rows in it.

    The copies differ in that column alone. An order is stated by an ordered category, or by a
    Pipeline's `steps` that turn the column into a single code, as `OrdinalEncoder` does.
    """
    before, after, orders = _column(rows, j), _column(copies, j), []
    if isinstance(before.dtype, pd.CategoricalDtype) and before.dtype.ordered:
        orders.append(Order(before.dtype.categories.tolist(), [], 0))
    if steps and is_table(first := transform(steps, rows)):
        moved = _differing_columns(first, transform(steps, copies))
        if len(moved) == 1:
            codes = _column(first, moved[0]).groupby(hash_column(before))
            orders += [Order(None, steps, moved[0])] * bool(codes.nunique().max() <= 1)
    for order in orders:
        yield order, order(copies, after) - order(rows, before)


def _column(table: Any, j: int) -> pd.Series:
    column = take_columns(table, np.array([j]))
    return as_frame(dense(column) if sparse.issparse(column) else column, "X").iloc[:, 0]


def _differing_columns(first: Any, second: Any) -> list[int]:
    if sparse.issparse(first):
        change = sparse.coo_array(first - second)
        return np.unique(change.col[abs(change.data) > 0]).tolist()
    old, new = (as_frame(table, "X").astype(object) for table in (first, second))
    return np.flatnonzero((old.ne(new) & (old.notna() | new.notna())).any()).tolist()
