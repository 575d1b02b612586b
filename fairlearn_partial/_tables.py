"""Handle lists, arrays, sparse matrices, and pandas, polars and Arrow tables alike."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy import sparse
from sklearn.utils import _safe_indexing

from fairlearn_partial._types import Ints


def as_frame(data: Any, name: str) -> pd.DataFrame:
    """Return one or more columns of any supported kind as a frame with a default index."""
    if _is_arrow(data):
        data = _from_arrow(data)
    elif not isinstance(data, pd.DataFrame | pd.Series):
        table = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
        if isinstance(table, nw.Series):
            table = table.to_frame()
        if isinstance(table, nw.DataFrame):
            data = {column.name: _from_polars(column) for column in table.iter_columns()}
        elif _is_tensor(data) or (hasattr(data, "__array__") and not is_list_like(data)):
            data = np.asarray(data)
    try:
        frame = pd.DataFrame(data).reset_index(drop=True)
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a column or a table with one entry per row, such as a list, an "
            f"array or a data frame; got {type(data).__name__} ({error})."
        ) from error
    for j, dtype in enumerate(frame.dtypes):
        if _is_dictionary(getattr(dtype, "pyarrow_dtype", None)):
            frame.isetitem(j, _from_arrow(frame.iloc[:, j].array.__arrow_array__()))
    return frame


def _from_arrow(data: Any) -> Any:
    """Return an Arrow table or column as pandas holds it, with dictionaries as categories.

    Converting a dictionary column to numpy would turn its nulls into one of its values.
    """
    if hasattr(data, "column_names"):
        columns = [_from_arrow(column) for column in data.columns]
        return pd.DataFrame(dict(enumerate(columns))).set_axis(data.column_names, axis=1)
    if not _is_dictionary(data.type):
        return data.to_pandas(date_as_object=False)
    categories = data.unique().dictionary.drop_null().unique().to_pandas()
    return data.cast(data.type.value_type).to_pandas().astype(pd.CategoricalDtype(categories))


def _is_arrow(data: Any) -> bool:
    return type(data).__module__.startswith("pyarrow")


def _is_tensor(data: Any) -> bool:
    return hasattr(data, "__dlpack__") and not isinstance(data, np.ndarray)


def _is_dictionary(arrow_type: Any) -> bool:
    return hasattr(arrow_type, "index_type")


def _from_polars(column: Any) -> Any:
    if isinstance(column.dtype, nw.Enum):
        return pd.Categorical(column.to_numpy(), list(column.dtype.categories))
    return column.to_list() if column.dtype.is_nested() else column.to_numpy()


def holds_objects(column: pd.Series) -> bool:
    """Return whether a column's cells may be anything, or are Arrow's lists or structs."""
    return column.dtype.type in (np.object_, list, dict)


def count_rows(X: Any) -> int:
    """Return the number of rows in X, which must have some."""
    if not (hasattr(X, "shape") or hasattr(X, "__len__")):
        raise ValueError(
            f"X is a {type(X).__name__}, which has no number of rows. Pass an array or a data "
            "frame; collect a lazy one first."
        )
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    if n_rows == 0:
        raise ValueError("X has no rows. Pass at least one.")
    return int(n_rows)


def is_documents(X: Any) -> bool:
    """Return whether X is a plain sequence of texts, not a table."""
    is_column = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    return is_column and isinstance(next(iter(X), None), str)


def is_table(X: Any) -> bool:
    """Return whether X has rows and columns of single values."""
    if isinstance(X, list | tuple):
        return isinstance(X[0], list | tuple | np.ndarray) and all(map(np.isscalar, X[0]))
    return len(getattr(X, "shape", ())) == 2


def column_labels(X: Any) -> list[Any]:
    """Return the labels of a frame's columns, or none for any other X."""
    return getattr(X, "column_names", None) or list(getattr(X, "columns", []))


def spread_evenly(n_rows: int, most: int) -> Ints:
    """Return the positions of at most some rows, from the first to the last at equal steps."""
    return np.linspace(0, n_rows - 1, min(n_rows, most), dtype=int)


def take_rows(X: Any, rows: Ints | slice) -> Any:
    """Return rows of any X, by position."""
    if _is_tensor(X):
        return X[rows]
    return X.tocsr()[rows] if sparse.issparse(X) else _safe_indexing(X, rows)


def take_columns(X: Any, columns: Ints | None) -> Any:
    """Return columns of any X by position, or all for None."""
    if columns is None:
        return X
    if sparse.issparse(X):
        return X.tocsr()[:, columns]
    return X[:, columns] if isinstance(X, np.ndarray) else as_frame(X, "X").iloc[:, columns]


def take_params(params: dict[str, Any], n_rows: int, rows: Ints) -> dict[str, Any]:
    """Return fit parameters for some rows: of each array with one entry a row, those entries."""
    return {
        name: take_rows(value, rows) if _length(value) == n_rows else value
        for name, value in params.items()
    }


def _length(value: Any) -> int | None:
    shape: Any = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
    return shape[0] if len(shape) else None


def mix_rows(X: Any, rows: Ints, donors: Ints, columns: Ints) -> Any:
    """Return some rows of a table, each with its donor row's value in its one column."""
    at = np.arange(len(rows))
    if sparse.issparse(X):
        X, shape = X.tocsr(), (len(rows), X.shape[1])
        chosen = sparse.csr_array((np.ones(len(rows), dtype=bool), (at, columns)), shape)
        return X[rows] - X[rows].multiply(chosen) + X[donors].multiply(chosen)
    if not column_labels(X):
        X = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
        mixed = X[rows]
        mixed[at, columns] = X[donors, columns]
        return mixed
    sources = {j: np.where(columns == j, donors, rows) for j in np.unique(columns).tolist()}
    if isinstance(X, pd.DataFrame):
        mixed = X.take(rows).reset_index(drop=True)
        for j, source in sources.items():
            mixed.isetitem(j, X.iloc[source, j].array)
        return mixed
    frame = nw.from_native(X, eager_only=True)
    return (
        frame[rows].with_columns(frame[:, j][source] for j, source in sources.items()).to_native()
    )
