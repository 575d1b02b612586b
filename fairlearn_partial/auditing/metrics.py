"""Read labels and predictions, and say what each metric averages over which rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._inputs import (
    Floats,
    Ints,
    Mask,
    preview,
    read_column,
    read_numbers,
    read_pos_label,
)
from fairlearn_partial.groups.clues import MAX_CLASSES
from fairlearn_partial.notions import NOTIONS

METRIC_NAMES = [
    *("selection_rate", "true_positive_rate", "false_positive_rate", "accuracy", "precision"),
    *("mean_prediction", "mean_score", "mean_outcome"),
]
_METRIC_OF_EVENT = {
    ("prediction", "all"): "selection_rate",
    ("prediction", "label=0"): "false_positive_rate",
    ("prediction", "label=1"): "true_positive_rate",
    ("error", "all"): "accuracy",
}
NOTION_METRICS = {
    name: tuple(_METRIC_OF_EVENT[notion.averages, event] for event in notion.event_names)
    for name, notion in NOTIONS.items()
}


@dataclass(frozen=True)
class Metric:
    """The mean of `values` over the rows that are `counted`."""

    values: Floats
    counted: Mask

    @property
    def is_share(self) -> bool:
        """Whether every value is 0 or 1."""
        return bool(((self.values == 0) | (self.values == 1)).all())


@dataclass(frozen=True)
class Outcomes:
    """What happened to each row.

    Attributes
    ----------
    metrics : dict
        Every metric that the inputs allow, by name.
    cells : ndarray of shape (n_rows,)
        Numbers the combinations of label and decision.
    label : ndarray of shape (n_rows,) or None
        Whether the label is positive, or a continuous outcome itself.
    scores : ndarray of shape (n_rows, n_scores) or None
        The continuous columns.
    """

    metrics: dict[str, Metric]
    cells: Ints
    label: Floats | None
    scores: Floats | None


def read_outcomes(y_true: Any, y_pred: Any, y_score: Any, pos_label: Any, n_rows: int) -> Outcomes:
    """Read columns of classes or of continuous numbers."""
    given = {"y_true": y_true, "y_pred": y_pred}
    columns = {k: read_column(v, n_rows, k) for k, v in given.items() if v is not None}
    # Beside a continuous column, a few whole numbers are counts or grades rather than classes.
    limit = 2 if any(_is_continuous(c, MAX_CLASSES) for c in columns.values()) else MAX_CLASSES
    classes = {k: column for k, column in columns.items() if not _is_continuous(column, limit)}
    numbers = {k: read_numbers(v, n_rows, k) for k, v in columns.items() if k not in classes}
    if y_score is not None:
        numbers["y_score"] = read_numbers(y_score, n_rows, "y_score")

    positive = _find_positive(classes, pos_label)
    actual, selected = positive.get("y_true"), positive.get("y_pred")
    everyone, cells = np.ones(n_rows, dtype=bool), np.zeros(n_rows, dtype=int)
    averaged: dict[str, tuple[Any, Mask]] = {}
    if selected is not None:
        averaged["selection_rate"] = selected, everyone
    if selected is not None and actual is not None:
        correct = classes["y_true"].to_numpy() == classes["y_pred"].to_numpy()
        averaged["true_positive_rate"] = selected, actual
        averaged["false_positive_rate"] = selected, ~actual
        averaged["accuracy"] = correct, everyone
        averaged["precision"] = actual, selected
        cells += correct
    for is_positive in positive.values():
        cells = 2 * cells + is_positive
    means = {"y_pred": "mean_prediction", "y_score": "mean_score", "y_true": "mean_outcome"}
    averaged |= {name: (numbers[k], everyone) for k, name in means.items() if k in numbers}

    return Outcomes(
        {name: Metric(values.astype(float), rows) for name, (values, rows) in averaged.items()},
        pd.factorize(cells, sort=True)[0],
        numbers.get("y_true") if actual is None else actual.astype(float),
        np.column_stack(list(numbers.values())) if numbers else None,
    )


def find_metrics(name: str, available: Any) -> tuple[str, ...]:
    """Return the metrics that a notion compares, or the one that is named."""
    aliases = {"accuracy_score": ("accuracy",), "precision_score": ("precision",)}
    names = (NOTION_METRICS | aliases).get(name, (name,))
    if not set(names) <= set(available):
        choices = [*available, *find_notions(available)]
        raise ValueError(
            f"{name!r} is not among {preview(choices, 20)}. Rates need decisions "
            "in y_pred, and all but the selection rate need classes in y_true."
        )
    return names


def find_notions(available: Any) -> list[str]:
    """Return the notions whose metrics are all available."""
    return [name for name, needed in NOTION_METRICS.items() if set(needed) <= set(available)]


def _is_continuous(column: pd.Series, max_classes: int) -> bool:
    if column.dtype.kind not in "iuf":
        return False
    return bool((column % 1 != 0).any() or column.nunique() > max_classes)


def _find_positive(classes: dict[str, pd.Series], pos_label: Any) -> dict[str, Mask]:
    """Mark the rows of each column that hold the positive class."""
    seen = [column.unique().tolist() for column in classes.values()]
    labels = list(dict.fromkeys(label for column in seen for label in column))
    are_binary, are_apart = all(len(own) == 2 for own in seen), len(labels) == sum(map(len, seen))
    if len(seen) == 2 and len(labels) > 2 and (are_binary or are_apart):
        raise ValueError(
            f"y_true holds {preview(seen[0])}, but y_pred holds {preview(seen[1])}. Code both in "
            "the same way."
        )
    wanted = read_pos_label(labels, pos_label)
    return {name: (column == wanted).to_numpy(bool) for name, column in classes.items()}
