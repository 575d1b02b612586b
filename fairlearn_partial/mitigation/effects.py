"""Measure each column's effect on a model, on pairs of rows that differ in that column alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import gen_batches

from fairlearn_partial._encoding import as_numbers
from fairlearn_partial._matrices import count_filled
from fairlearn_partial._rows import hash_column
from fairlearn_partial._tables import (
    as_frame,
    column_labels,
    count_rows,
    is_table,
    mix_rows,
    spread_evenly,
    take_rows,
)
from fairlearn_partial._types import Floats, Mask
from fairlearn_partial.mitigation.orders import Order, possible_steps

MAX_COLUMNS = 1_000
_POOL_ROWS = 3_000
_BATCH_CELLS = 2_000_000
_ROUNDING = 1e-5  # as a share of the largest score


class Probe:
    """Some rows of X, and for each column copies of them in which it has another row's value.

    Attributes
    ----------
    columns : ndarray
        The positions of the columns that vary; `MAX_COLUMNS` at most, and none if X is no table.
    names : list
        Their labels, or else x0, x1 and so on.
    steps : ndarray of shape (n_columns, n_pairs)
        How far each copy's value is above the row's. It is NaN for categories and missing values.
    spreads : ndarray of shape (n_columns,)
        The standard deviation of each column of numbers.
    """

    def __init__(self, X: Any, n_pairs: int, rng: np.random.Generator) -> None:
        self._pool = take_rows(X, spread_evenly(count_rows(X), _POOL_ROWS))
        self._rows = rng.integers(count_rows(self._pool), size=n_pairs)
        columns, donors, steps, spreads = [], [], [], []
        for j, column in _columns(self._pool):
            numbers = _ordered_values(column)
            keys = hash_column(column) if numbers is None else numbers
            _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
            if len(first) > 1:
                other = (codes[self._rows] + rng.integers(1, len(first), n_pairs)) % len(first)
                numbers = np.full(len(keys), np.nan) if numbers is None else numbers
                columns.append(j)
                donors.append(first[other])
                steps.append(numbers[first[other]] - numbers[self._rows])
                spreads.append(np.nan if np.isnan(numbers).all() else np.nanstd(numbers))
        self.columns, self.spreads = np.array(columns, dtype=int), np.array(spreads)
        self._donors, self.steps = (np.reshape(v, (-1, n_pairs)) for v in (donors, steps))
        labels = column_labels(X)
        self.names = [labels[j] if labels else f"x{j}" for j in columns]

    def changes(self, margins: Callable[[Any], Floats]) -> Floats:
        """Return how far the copies' margins are above the rows', as (n_margins, *steps.shape)."""
        before, n_pairs = margins(take_rows(self._pool, self._rows)), len(self._rows)
        changes = np.zeros((len(before), *self.steps.shape))
        if not len(self.columns):
            return changes
        size = max(_BATCH_CELLS // (n_pairs * min(np.shape(self._pool)[1], MAX_COLUMNS)), 1)
        for batch in gen_batches(len(self.columns), size):
            columns = self.columns[batch]
            rows, donors = np.tile(self._rows, len(columns)), self._donors[batch].ravel()
            after = margins(mix_rows(self._pool, rows, donors, columns.repeat(n_pairs)))
            changes[:, batch] = after.reshape(len(before), -1, n_pairs) - before[:, None]
        return np.where(abs(changes) > _ROUNDING * abs(before).max(), changes, 0)

    def adopt_orders(self, changes: Floats, steps: list[Any]) -> dict[int, Order]:
        """Find the categories in whose order a score is monotone, and measure their `steps` in it.

        The keys are positions in X. `steps` are those of the Pipeline that gives the score.
        """
        orders, rows = {}, take_rows(self._pool, self._rows)
        for i in np.flatnonzero(np.isnan(self.spreads) & changes.any(axis=1)):
            j = int(self.columns[i])
            copies = mix_rows(self._pool, self._rows, self._donors[i], np.full(len(self._rows), j))
            for order, step in possible_steps(rows, copies, j, steps):
                signs = np.sign(np.nan_to_num(changes[i] * step))
                if signs.any() and signs.min() * signs.max() >= 0:
                    orders[j], self.steps[i] = order, step
                    break
        return orders

    def slope_limits(self, changes: Floats) -> Floats:
        """Return the lowest and highest slope that each column can be given on top of a score.

        Where the score only rises with a column, a falling line would reverse that wherever the
        score is flat. So the limit is 0, unless the score rises at one rate, which may be undone.
        """
        limits = np.tile([[-np.inf], [np.inf]], len(self.columns))
        for j, (change, step) in enumerate(zip(changes, self.steps, strict=True)):
            change, step = change[np.isfinite(step)], step[np.isfinite(step)]
            if not step.any():
                continue
            slope = change @ step / (step @ step)
            is_straight = abs(change - slope * step).max() <= 1e-3 * abs(change).max()
            limit = -0.99 * slope * is_straight
            if (change * step >= 0).all():
                limits[0, j] = limit
            if (change * step <= 0).all():
                limits[1, j] = limit
        return limits

    def average_effects(self, changes: Floats) -> tuple[Floats, Mask]:
        """Return each column's mean effect per standard deviation, and whether its sign is sure."""
        steps: Floats = np.nan_to_num(self.steps)
        signed = changes * np.sign(steps)
        effects = signed.sum(axis=1) / (np.abs(steps).sum(axis=1) + 1e-300) * self.spreads
        return effects, abs(signed.sum(axis=1)) > 2 * np.sqrt((signed**2).sum(axis=1))


def _columns(X: Any) -> list[tuple[int, pd.Series]]:
    """Return a table's first columns, or a sparse one's fullest, each after its position."""
    if not is_table(X):
        return []
    if sparse.issparse(X):
        positions = np.sort(
            np.argsort(-count_filled(sparse.csr_array(X)), kind="stable")[:MAX_COLUMNS]
        )
        frame = pd.DataFrame(X[:, positions].toarray())
    else:
        frame = as_frame(X, "X").iloc[:, :MAX_COLUMNS]
        positions = np.arange(frame.shape[1])
    return list(zip(positions.tolist(), (column for _, column in frame.items()), strict=True))


def _ordered_values(column: pd.Series) -> Floats | None:
    """Return a column as numbers, with NaN for those that are not finite; None for categories."""
    if column.dtype.kind not in "biuf" and (
        isinstance(column.dtype, pd.CategoricalDtype)
        or pd.api.types.is_string_dtype(column.dropna())
    ):
        return None
    numbers = as_numbers(column)
    return (
        None if numbers is None else np.where(np.isfinite(numbers), numbers, np.nan).astype(float)
    )
