"""Split a difference in mean score among the features."""

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairlearn_partial._inputs import check_aligned, read_numbers, shared_index
from fairlearn_partial._statistics import Terms
from fairlearn_partial._tables import as_frame
from fairlearn_partial.auditing.outcomes import hash_index
from fairlearn_partial.auditing.tables import tabulate

if TYPE_CHECKING:
    from fairlearn_partial.auditing.report import AuditReport


def split_difference(
    report: AuditReport, contributions: Any, first: Hashable, second: Hashable
) -> pd.DataFrame:
    """Return the difference in each feature's mean contribution.

    Every feature gives the rows the same shares in the groups, so the differences add up.
    """
    pair, n_rows = report._pair(first, second), len(report._outcomes.cells)
    orders = {
        "y_pred": report._outcomes.order,
        "contributions": hash_index(shared_index(contributions)),
    }
    check_aligned(**{k: pd.DataFrame(index=v) for k, v in orders.items() if v is not None})
    figures, everyone = {}, np.ones(n_rows, dtype=bool)
    for name, column in _read(contributions, n_rows).items():
        values = read_numbers(column, n_rows, f"contributions[{name!r}]")
        rates = report._measure(Terms(values, everyone)).rates
        figure = rates.difference(*pair, report.confidence_level)
        is_unused = np.ptp(values) == 0 and not figure.reason
        figures[name] = replace(figure, value=0.0, low=0.0, high=0.0) if is_unused else figure
    table = tabulate(figures, "feature")
    table.attrs["groups"] = [report.groups[k] for k in pair]
    return table


def _read(contributions: Any, n_rows: int) -> pd.DataFrame:
    names = None
    if hasattr(contributions, "base_values"):  # a shap.Explanation
        names, contributions = contributions.feature_names, contributions.values
    if sparse.issparse(contributions):
        contributions = contributions.toarray()
    if len(getattr(contributions, "shape", ())) > 2:
        raise ValueError(
            f"contributions has the shape {contributions.shape}. Pass those to one class, as in "
            "contributions[:, :, 1]."
        )
    frame = as_frame(contributions, "contributions")
    frame = frame if names is None else frame.set_axis(list(names), axis=1)
    if len(frame) != n_rows or frame.empty or frame.columns.has_duplicates:
        raise ValueError(
            f"contributions has the shape {frame.shape}. Pass the {n_rows} audited rows, with one "
            "column for each feature and no name twice."
        )
    return frame
