"""Read the arguments that `audit` and `plan_annotation` share."""

from typing import Any

import numpy as np

from fairlearn_partial._inputs import as_frame, check_number, count_rows, read_weights
from fairlearn_partial.auditing.evidence import Evidence
from fairlearn_partial.auditing.metrics import Outcomes, read_outcomes
from fairlearn_partial.groups.membership import Membership, read_membership

PER_ROW = ("sensitive_features", "group_proba", "known_proba", "sample_weight")


def read_rows(
    y_true: Any, y_pred: Any, y_score: Any, pos_label: Any, X: Any, groups: dict[str, Any]
) -> Outcomes:
    """Return what happened to each row. `groups` holds the arguments of `gather_evidence`."""
    per_row = {name: groups[name] for name in PER_ROW}
    n_rows = _count_predictions(y_pred, y_true=y_true, X=X, y_score=y_score, **per_row)
    return read_outcomes(y_true, y_pred, y_score, pos_label, n_rows)


def _count_predictions(y_pred: Any, **others: Any) -> int:
    """Return the number of predictions, which the other arguments must match."""
    n_rows = len(as_frame(y_pred, "y_pred"))
    if n_rows == 0:
        raise ValueError("y_pred has no rows. Pass at least one.")
    for name, data in others.items():
        if data is None:
            continue
        is_rows = isinstance(data, list) or len(getattr(data, "shape", ())) > 0
        length = count_rows(data) if is_rows else len(as_frame(data, name))
        if length != n_rows:
            raise ValueError(
                f"{name} has {length} rows, but y_pred has {n_rows}. Rows match by position, so "
                "pass one entry for each prediction."
            )
    return n_rows


def gather_evidence(
    outcomes: Outcomes, X: Any, *, infer: bool = True, **arguments: Any
) -> tuple[Membership, Evidence]:
    """Read the groups, with a group model that also sees the predictions.

    The `arguments` are those of `read_membership` that users give.
    """
    n_rows, outside = len(outcomes.cells), arguments["group_proba"]
    if arguments["sensitive_features"] is None and outside is None:
        raise ValueError(
            "No groups were given. Pass sensitive_features, with NaN where unknown, or group_proba."
        )
    if X is None and arguments["group_model"] is not None:
        raise ValueError("group_model has no features to learn from. Pass X too.")
    weights, scores = read_weights(arguments["sample_weight"], n_rows), outcomes.scores
    if np.ptp(weights[weights > 0]) > 0:  # Weights mark how rows were sampled, and so who they are.
        logs = np.log(weights + 0.01)[:, None]
        scores = logs if scores is None else np.hstack([scores, logs])
    has_clues = any(clue is not None for clue in (X, outside, scores))
    membership = read_membership(
        np.zeros((n_rows, 1)) if X is None else X,
        None if X is None else outcomes.label,
        strata=outcomes.cells,
        scores=scores,
        measuring=True,
        guessing="lenient" if infer and has_clues else "shares",
        **arguments,
    )
    return membership, Evidence.of(membership, weights)


def read_level(confidence_level: Any) -> float:
    """Return a confidence level."""
    return check_number(confidence_level, "confidence_level", 0.01, 0.999999)
