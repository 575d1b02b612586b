"""Name the columns of `group_proba` that are no group, as in a BISG tool's whole output."""

import numpy as np
import pandas as pd

from fairlearn_partial._parameters import preview
from fairlearn_partial._types import Mask


def check_no_other_columns(frame: pd.DataFrame, name: str) -> None:
    """Name what spoils a table of probabilities, such as a BISG tool's ZIP codes, names or flags.

    Of a few candidate sets of columns, the probabilities are the one whose rows sum most nearly to
    1 or 100. No cell is quoted, since it may be somebody's name.
    """
    numbers = frame.astype(object).apply(pd.to_numeric, errors="coerce").to_numpy(complex).real
    is_text = frame.notna().to_numpy() & np.isnan(numbers)
    is_numeric = is_text.sum(axis=0) <= np.isfinite(numbers).sum(axis=0)
    numbers = np.nan_to_num(numbers[:: 1 + len(frame) // 2000]).clip(-1e9, 1e9).round(9)
    top, is_flag = np.quantile(numbers, 0.99, axis=0), np.isin(numbers, [0, 1]).all(axis=0)

    def error(candidate: tuple[int, Mask]) -> float:
        sums = numbers[:, candidate[1]].sum(axis=1) / candidate[0]
        return abs(sums[sums != 0] - 1).mean().round(5) if sums.any() else np.inf

    in_range = [(total, is_numeric & (top <= total * 1.001)) for total in (1, 100)]
    no_flags = [(total, kept & ~is_flag) for total, kept in in_range]
    candidates = in_range + no_flags if in_range[0][1].all() else no_flags + in_range
    # With further columns between 0 and 1, least squares shows which ones add up.
    sums = 1.0 * numbers[:, is_numeric].any(axis=1)
    slopes = np.linalg.lstsq(numbers * is_numeric, sums, rcond=None)[0]
    candidates += [(total, abs(slopes * total - 1) < 0.5) for total in (1, 100)]
    best = min(candidates, key=error)
    kept = best[1] if error(best) < 0.02 else is_numeric
    if kept.any() and not kept.all():
        refuse_columns(frame, ~kept, name)
    if kept.any() and is_text.any():
        raise ValueError(
            f"{name} has text among its numbers, in the columns "
            f"{preview(frame.columns[is_text.any(axis=0)].tolist())}, first in row "
            f"{is_text.any(axis=1).argmax()}. Fill in such cells, or make their whole rows NaN."
        ) from None


def check_no_flags(frame: pd.DataFrame) -> None:
    """Refuse columns that leave the sums alone, yet are plainly no group beside the others.

    They are booleans, empty, or set just where the others are empty, as a flag for no match is.
    """
    is_odd = np.array([dtype.kind == "b" for dtype in frame.dtypes])
    is_empty = frame.isna().to_numpy()
    if is_odd.any() or is_empty.any():
        values = frame.to_numpy(float, na_value=np.nan)
        has_fractions = ((values > 0) & (values < 1)).any(axis=0)
        unmatched = is_empty[:, has_fractions].all(axis=1)
        is_odd |= is_empty.all(axis=0)
        is_odd |= unmatched.any() & (values[unmatched] == 1).all(axis=0)
        if has_fractions.any() and is_odd.any():
            refuse_columns(frame, is_odd, "group_proba")


def refuse_columns(frame: pd.DataFrame, is_odd: Mask, name: str) -> None:
    """Raise an error that names the odd columns, and those to keep."""
    raise ValueError(
        f"{name} has columns that are no group's probabilities: "
        f"{preview(frame.columns[is_odd].tolist(), 20)}. Pass only the others: "
        f"{preview(frame.columns[~is_odd].tolist(), 20)}."
    ) from None
