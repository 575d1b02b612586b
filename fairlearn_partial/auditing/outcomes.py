"""Read an audit's labels and predictions, and find the statistics that they allow."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._inputs import read_numbers
from fairlearn_partial._labels import MAX_CLASSES, find_positive, is_continuous, read_labels
from fairlearn_partial._parameters import preview
from fairlearn_partial._statistics import NOTIONS, STATISTICS, Terms
from fairlearn_partial._types import Floats, Ints, Mask

_MEANS = {"y_pred": "mean_prediction", "y_score": "mean_score", "y_true": "mean_outcome"}
_ALIASES = {"accuracy_score": "accuracy", "precision_score": "precision"}
_WITHOUT_LABEL = "selection_rate", "mean_prediction", "mean_score"
METRIC_NAMES = [*STATISTICS, *_MEANS.values()]


@dataclass(frozen=True)
class Outcomes:
    """What happened to each row.

    Attributes
    ----------
    terms : dict
        The terms of every metric that the inputs allow, by name.
    cells : ndarray of shape (n_rows,)
        Numbers the combinations of label and decision.
    label : ndarray of shape (n_rows,) or None
        Whether the label is positive, or a continuous outcome itself.
    scores : ndarray of shape (n_rows, n_scores) or None
        The continuous columns.
    labelled : ndarray of shape (n_rows,) or None
        Whether each row has a label, if some do not. `label` is NaN in the others.
    decision_cells : ndarray of shape (n_rows,) or None
        Then, the same as `cells` without the label.
    """

    terms: dict[str, Terms]
    cells: Ints
    label: Floats | None
    scores: Floats | None
    labelled: Mask | None = None
    decision_cells: Ints | None = None

    @property
    def strata(self) -> Ints:
        """The finest cells that every row has a place in."""
        return self.cells if self.decision_cells is None else self.decision_cells

    def cells_of(self, terms: Terms) -> Ints:
        """Return the cells for a metric, which leave out the label if rows without one count."""
        is_labelled = self.labelled is None or self.labelled[terms.counted].all()
        return self.cells if is_labelled else self.strata


def read_outcomes(
    y_true: Any, y_pred: Any, y_score: Any, pos_label: Any, labelled: Mask
) -> Outcomes:
    """Read columns of classes or of continuous numbers. `y_true` is that of the `labelled` rows."""
    if labelled.all():
        return _read_whole(y_true, y_pred, y_score, pos_label, len(labelled))
    filled = y_true.iloc[(labelled.cumsum() - 1).clip(0)]  # with labels that are never counted
    whole = _read_whole(filled, y_pred, y_score, pos_label, len(labelled))
    terms = {
        name: own if name in _WITHOUT_LABEL else Terms(own.values, own.counted & labelled)
        for name, own in whole.terms.items()
    }
    numbers = [terms[name].values for name in _WITHOUT_LABEL[1:] if name in terms]
    selected = terms["selection_rate"].values if "selection_rate" in terms else 0 * labelled
    label = np.where(labelled, np.asarray(whole.label), np.nan)
    scores = np.column_stack(numbers) if numbers else None
    return Outcomes(terms, whole.cells, label, scores, labelled, pd.factorize(selected, True)[0])


def _read_whole(y_true: Any, y_pred: Any, y_score: Any, pos_label: Any, n_rows: int) -> Outcomes:
    given = {"y_true": y_true, "y_pred": y_pred}
    columns = {k: read_labels(v, n_rows, k) for k, v in given.items() if v is not None}
    # Beside a continuous column, a few whole numbers are counts or grades rather than classes.
    limit = 2 if any(map(is_continuous, columns.values())) else MAX_CLASSES
    classes = {k: column for k, column in columns.items() if not is_continuous(column, limit)}
    numbers = {k: read_numbers(v, n_rows, k) for k, v in columns.items() if k not in classes}
    if y_score is not None:
        numbers["y_score"] = read_numbers(y_score, n_rows, "y_score")

    codes, positive = _encode(classes, pos_label)
    y, decisions, terms = codes.get("y_true"), codes.get("y_pred"), {}
    cells = np.zeros(n_rows, dtype=int)
    if decisions is not None:
        names = ["selection_rate"] if y is None else list(STATISTICS)
        terms = {name: STATISTICS[name].terms(y, decisions, positive) for name in names}
        cells += y == decisions
    for column in codes.values():
        cells = 2 * cells + (column == positive)
    everyone = np.ones(n_rows, dtype=bool)
    terms |= {name: Terms(numbers[k], everyone) for k, name in _MEANS.items() if k in numbers}
    return Outcomes(
        terms,
        pd.factorize(cells, sort=True)[0],
        numbers.get("y_true") if y is None else 1.0 * (y == positive),
        np.column_stack(list(numbers.values())) if numbers else None,
    )


def find_metrics(name: str, available: Collection[str]) -> list[str]:
    """Return the metrics that a notion compares, or the one that is named."""
    names = (
        [s.name for s in NOTIONS[name].statistics]
        if name in NOTIONS
        else [_ALIASES.get(name, name)]
    )
    if not set(names) <= set(available):
        choices = [*available, *find_notions(available)]
        raise ValueError(
            f"{name!r} is not among {preview(choices, 20)}. Rates need decisions "
            "in y_pred, and all but the selection rate need classes in y_true."
        )
    return names


def find_notions(available: Collection[str]) -> list[str]:
    """Return the notions whose metrics are all available."""
    return [
        n for n, notion in NOTIONS.items() if all(s.name in available for s in notion.statistics)
    ]


def _encode(classes: dict[str, pd.Series], pos_label: Any) -> tuple[dict[str, Ints], Any]:
    """Return each column as positions among all columns' classes, and the positive one's."""
    factorized = {name: pd.factorize(column) for name, column in classes.items()}
    seen = [distinct.tolist() for _, distinct in factorized.values()]
    labels = list(dict.fromkeys(label for column in seen for label in column))
    are_binary, are_apart = all(len(own) == 2 for own in seen), len(labels) == sum(map(len, seen))
    if len(seen) == 2 and len(labels) > 2 and (are_binary or are_apart):
        raise ValueError(
            f"y_true holds {preview(seen[0])}, but y_pred holds {preview(seen[1])}. Code both in "
            "the same way."
        )
    place = {label: position for position, label in enumerate(labels)}
    codes = {
        name: np.array([place[label] for label in distinct.tolist()])[own]
        for name, (own, distinct) in factorized.items()
    }
    return codes, find_positive(labels, pos_label, required=True)
