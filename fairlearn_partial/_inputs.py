"""Turn what users pass into plain arrays and frames, matched by position."""

from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Ints: TypeAlias = NDArray[np.integer]
Mask: TypeAlias = NDArray[np.bool_]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None


def as_frame(data: Any, name: str) -> pd.DataFrame:
    """Return one or more columns of any supported kind as a frame with a default index."""
    if not isinstance(data, pd.DataFrame | pd.Series):
        table = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
        if isinstance(table, nw.Series):
            table = table.to_frame()
        if isinstance(table, nw.DataFrame):
            data = {
                column.name: column.to_list() if column.dtype.is_nested() else column.to_numpy()
                for column in table.iter_columns()
            }
        elif hasattr(data, "__array__") and not pd.api.types.is_list_like(data):
            data = np.asarray(data)
    try:
        frame = pd.DataFrame(data)
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a column or a table with one entry per row, such as a list, an "
            f"array or a data frame; got {type(data).__name__} ({error})."
        ) from error
    return frame.reset_index(drop=True)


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


def check_length(length: int, n_rows: int, name: str) -> None:
    """Refuse an argument that does not have one entry per row of X."""
    if length != n_rows:
        raise ValueError(
            f"{name} has length {length}, but X has {n_rows} rows. Rows match by position, so "
            "pass one entry for each row of X."
        )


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


def read_binary_labels(y: Any, n_rows: int) -> Ints:
    """Return labels that are 0 and 1, or booleans, as integers."""
    column = read_column(y, n_rows, "y")
    if not set(column.unique()) <= {0, 1}:
        raise ValueError(
            f"y holds {preview(column.unique().tolist())}, but fairlearn's reductions predict 0 "
            "and 1. Pass `y == positive_label`."
        )
    return column.to_numpy(int)


def find_pos_label(labels: list[Any], pos_label: Any) -> Any:
    """Return the positive class: the one that is named, or one that is plain. Otherwise None."""
    if pos_label is not None:
        if len(labels) > 1 and pos_label not in labels:
            raise ValueError(f"pos_label is {pos_label!r}. Pass one of {preview(labels)}.")
        return pos_label
    words = {str(label).strip().casefold(): label for label in labels}
    for no, yes in (("no", "yes"), ("n", "y"), ("false", "true")):
        if set(words) <= {no, yes}:
            return words.get(yes, yes)
    if set(labels) <= {0, 1} or set(labels) <= {-1, 1}:
        return 1
    others = [label for label in labels if label != 0]
    is_count = len(labels) == 2 and len(others) == 1 and isinstance(others[0], int | float)
    return others[0] if is_count and others[0] > 0 else None


def read_pos_label(labels: list[Any], pos_label: Any) -> Any:
    """Return the positive class, for a result that depends on which it is."""
    found = find_pos_label(labels, pos_label)
    if found is None:
        raise ValueError(
            f"The classes are {preview(labels)}. Pass pos_label to say which one is positive."
        )
    return found


def check_label_spellings(labels: list[Any], name: str) -> None:
    """Refuse classes that are one label typed in two ways, as in Adult's two original files."""
    seen: dict[str, Any] = {}
    for label in labels:
        first = seen.setdefault(str(label).strip().removesuffix(".").casefold(), label)
        if first is not label and len(str(label).strip()) > 1:
            raise ValueError(
                f"{name} holds {first!r} and {label!r}, which differ only in case, padding or a "
                "full stop. Spell each label one way."
            )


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


def make_rng(random_state: Seed) -> np.random.Generator:
    """Return a generator, leaving numpy's global one alone."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    return np.random.default_rng(random_state)


def preview(values: Any, limit: int = 8) -> str:
    """List the first few values for an error message."""
    shown = ", ".join(repr(value) for value in values[:limit])
    return shown + ", ..." * (len(values) > limit)


def check_number(value: Any, name: str, low: float = 0, high: float = np.inf) -> float:
    """Return a parameter that must be a finite number in a range."""
    if not (isinstance(value, int | float | np.number) and low <= value <= high and value < np.inf):
        allowed = f"of at least {low}" if high == np.inf else f"from {low} to {high}"
        raise ValueError(f"{name} is {value!r}. Pass a number {allowed}.")
    return float(value)


def check_count(value: Any, name: str) -> int:
    """Return a parameter that must be a positive integer."""
    if not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} is {value!r}. Pass a positive integer.")
    return int(value)


def check_choice(value: Any, name: str, choices: tuple[str | None, ...]) -> None:
    """Refuse a parameter that is none of its choices."""
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} is {value!r}. Pass one of {preview(choices)}.")
