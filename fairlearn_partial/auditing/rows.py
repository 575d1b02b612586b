"""The per-row arguments that `audit` and `plan_annotation` share, and what is made of them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._inputs import check_aligned, read_numbers, shared_index
from fairlearn_partial._labels import find_labelled
from fairlearn_partial._parameters import check_number
from fairlearn_partial._tables import as_frame, column_labels, count_rows
from fairlearn_partial._types import Floats
from fairlearn_partial.auditing.marginal import Fitting
from fairlearn_partial.auditing.metrics import Metrics
from fairlearn_partial.auditing.outcomes import Outcomes, hash_index, read_outcomes, side_by_side
from fairlearn_partial.auditing.partition import Partition
from fairlearn_partial.groups.estimator import GroupProbaEstimator
from fairlearn_partial.groups.reading import read_group_table


@dataclass(frozen=True)
class AuditRows:
    """The arguments of `audit` that have an entry for each row, as the user gave them."""

    y_true: Any
    y_pred: Any
    y_score: Any
    X: Any
    sensitive_features: Any
    group_proba: Any
    group_likelihood: Any
    clusters: Any
    sample_weight: Any
    known_proba: Any
    control_features: Any = None
    periods: Any = None

    def read_outcomes(
        self, pos_label: Any, missing_labels: str = "raise", metrics: Metrics | None = None
    ) -> Outcomes:
        """Check that all arguments are of the same rows, and return what happened to each."""
        n_rows = len(as_frame(self.y_pred, "y_pred"))
        if n_rows == 0:
            raise ValueError("y_pred has no rows. Pass at least one.")
        for name, data in vars(self).items():
            if data is None:
                continue
            is_rows = isinstance(data, list) or len(getattr(data, "shape", ())) > 0
            length = count_rows(data) if is_rows else len(as_frame(data, name))
            if length != n_rows:
                raise ValueError(
                    f"{name} has {length} rows, but y_pred has {n_rows}. Rows match by position, "
                    "so pass one entry for each prediction."
                )
        check_aligned(**vars(self), metrics=metrics and metrics.own)
        y_true, labelled = find_labelled(self.y_true, n_rows, missing_labels, "y_true")
        outcomes = read_outcomes(y_true, self.y_pred, self.y_score, pos_label, labelled, metrics)
        return replace(outcomes, order=hash_index(shared_index(*vars(self).values())))

    def prepare(
        self,
        model: GroupProbaEstimator,
        outcomes: Outcomes,
        partitions: Sequence[Partition] = (),
        *,
        infer: bool,
    ) -> Fitting:
        """Return what to fit a group model on, which also sees the outcomes and the partitions."""
        n_rows, X = len(outcomes.cells), self.X
        if X is None and model.estimator is not None:
            raise ValueError("group_model has no features to learn from. Pass X too.")
        known_proba = None if self.known_proba is None else self._read_known_proba(n_rows)
        table, group_columns = read_group_table(
            model,
            np.zeros((n_rows, 1)) if X is None else X,
            self.y_true if outcomes.labelled is None else None,
            sensitive_features=self.sensitive_features,
            group_proba=self.group_proba,
            group_likelihood=self.group_likelihood,
            clusters=self.clusters,
            sample_weight=self.sample_weight,
            strata=outcomes.strata,
        )
        group_columns.refuse()

        data, scores = table.data, [outcomes.scores, *(p.features() for p in partitions)]
        if not data.names_own_groups:
            data = data.with_open_intersections()
        if np.ptp(data.weights[data.weights > 0]) > 0:  # Weights mark how rows were sampled.
            scores.append(np.log(data.weights + 0.01))
        label = None if X is None or outcomes.label is None else pd.Series(outcomes.label)
        table = replace(table, y=label, data=data, scores=side_by_side(scores))
        infer = infer and (data.names_own_groups or X is not None or table.scores is not None)
        return Fitting(model, table, known_proba, infer, self._columns(len(data.recorded.levels)))

    def _columns(self, n_columns: int) -> list[Hashable]:
        """Return the names of the groups' columns, or else their positions."""
        given = self.sensitive_features
        if given is None:
            evidence = self.group_likelihood if self.group_proba is None else self.group_proba
            names = list(getattr(getattr(evidence, "columns", None), "names", []))
        else:
            names = list(given) if isinstance(given, dict) else column_labels(given)
        return names if len(set(names) - {None}) == n_columns else list(range(n_columns))

    def _read_known_proba(self, n_rows: int) -> Floats:
        propensity = read_numbers(self.known_proba, n_rows, "known_proba")
        if propensity.min() <= 0 or propensity.max() > 1:
            raise ValueError(
                f"known_proba ranges from {propensity.min():g} to {propensity.max():g}. Pass each "
                "row's chance of being known, above 0 and at most 1. Nothing can be said about "
                "rows that had no chance, so drop them."
            )
        return propensity


def read_level(confidence_level: Any) -> float:
    """Return a confidence level."""
    return check_number(confidence_level, "confidence_level", 0.01, 0.999999)
