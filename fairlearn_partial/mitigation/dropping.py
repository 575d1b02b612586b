"""Take features away from a learner, as a search for a less discriminatory model is expected to.

A feature is set to one value in every row. The learner can then learn nothing from it, and whatever
finds columns by name or position, such as a ColumnTransformer or monotone constraints, still works.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy import sparse

from fairlearn_partial._parameters import preview
from fairlearn_partial._tables import column_labels, count_rows, is_table, take_columns


@dataclass(frozen=True)
class Dropped:
    """The value that each of some columns is held at, by the column's position."""

    values: dict[int, Any]

    @classmethod
    def of(cls, X: Any, columns: list[int]) -> Dropped:
        """Hold each column at its commonest value, or in a sparse matrix at zero."""
        if sparse.issparse(X):
            return cls(dict.fromkeys(columns, 0))
        table = pd.DataFrame(take_columns(X, np.array(columns)))
        modes = [[*column.value_counts().index[:1], None][0] for _, column in table.items()]
        return cls(dict(zip(columns, modes, strict=True)))

    def __call__(self, X: Any) -> Any:
        """Return a copy of X with those values."""
        if sparse.issparse(X):
            kept = ~np.isin(np.arange(X.shape[1]), list(self.values))
            return X.tocsr() @ sparse.diags(kept, dtype=X.dtype, format="csr")
        if isinstance(X, pd.DataFrame):
            X = X.copy()
            for j, value in self.values.items():
                X.isetitem(j, pd.array([value] * len(X), X.dtypes.iloc[j]))
            return X
        if column_labels(X):
            frame = nw.from_native(X, eager_only=True)
            columns = [(frame[:, j], value) for j, value in self.values.items()]
            constants = (nw.lit(np.asarray(v).item(), c.dtype).alias(c.name) for c, v in columns)
            return frame.with_columns(constants).to_native()
        X = np.array(X, dtype=object if isinstance(X, list | tuple) else None)
        X[:, list(self.values)] = list(self.values.values())
        return X


def read_dropped(drop_features: Any, X: Any) -> dict[Hashable, Dropped]:
    """Return the features that the `drop_features` parameter names, one entry for each model."""
    if drop_features is None or drop_features is False:
        return {}
    if not is_table(X) or not count_rows(X):
        raise ValueError("drop_features needs X to be a table of columns. Leave it unset.")
    labels = column_labels(X) or list(range(len(X[0]) if isinstance(X, list) else X.shape[1]))
    if drop_features is True:
        drop_features = labels
    if not isinstance(drop_features, Mapping):
        drop_features = {name: name for name in _as_list(drop_features)}
    dropped = {}
    for name, columns in drop_features.items():
        unknown = [column for column in _as_list(columns) if column not in labels]
        if unknown or not _as_list(columns):
            raise ValueError(
                f"drop_features names {preview(unknown) or 'no column'}. Pass True, or some "
                f"columns of X: {preview(labels)}."
            )
        dropped[name] = Dropped.of(X, [labels.index(column) for column in _as_list(columns)])
    return dropped


def _as_list(columns: Any) -> list[Hashable]:
    return list(columns) if is_list_like(columns) else [columns]
