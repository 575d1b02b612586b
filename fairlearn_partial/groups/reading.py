"""The door through which every entry point reads its groups and its `group_model`."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from fairlearn_partial._estimator_utils import check_classifier, class_proba, deciders
from fairlearn_partial._labels import read_labels
from fairlearn_partial._tables import count_rows
from fairlearn_partial._types import Ints, Mask, Seed
from fairlearn_partial.groups.data import read_group_data
from fairlearn_partial.groups.estimator import GroupProbaEstimator
from fairlearn_partial.groups.external import read_external
from fairlearn_partial.groups.leakage import GroupColumns, find_group_columns
from fairlearn_partial.groups.misuse import check_evidence
from fairlearn_partial.groups.table import GroupTable


def make_group_model(
    group_model: Any,
    missing_values: Any,
    n_jobs: int | None,
    random_state: Seed,
    *,
    proba_source: str | None = None,
    nonresponse: str = "random",
) -> GroupProbaEstimator:
    """Return the unfitted estimator that an entry point's parameters describe."""
    shared: dict[str, Any] = {
        "missing_values": missing_values,
        "n_jobs": n_jobs,
        "proba_source": proba_source,
    }
    if nonresponse != "random":
        shared["nonresponse"] = nonresponse
    if isinstance(group_model, GroupProbaEstimator):
        group_model._check_parameters()
        given = {name: value for name, value in shared.items() if value is not None}
        return clone(group_model).set_params(**given)
    is_frozen = isinstance(group_model, FrozenEstimator)
    is_ours = is_frozen and isinstance(deciders(group_model)[-1], GroupProbaEstimator)
    if group_model is not None and not is_ours:
        check_classifier(group_model, "group_model")
    return GroupProbaEstimator(group_model, **shared, random_state=random_state)


def read_group_table(
    model: GroupProbaEstimator,
    X: Any,
    y: Any,
    *,
    sensitive_features: Any,
    group_proba: Any,
    clusters: Any,
    sample_weight: Any,
    group_likelihood: Any = None,
    strata: Ints | None = None,
    labelled: Mask | None = None,
) -> tuple[GroupTable, GroupColumns]:
    """Return the rows for `model`, and the columns of X that copy the groups, to be refused.

    A frozen classifier is asked for its probabilities, which count as `group_proba`. If only
    some rows are `labelled`, `y` holds the labels of those.
    """
    n_rows = count_rows(X)
    if y is not None and labelled is not None and not labelled.all():
        rows = np.flatnonzero(labelled)
        y = read_labels(y, len(rows)).set_axis(rows).reindex(range(n_rows))
    elif y is not None:
        y = read_labels(y, n_rows)
    if isinstance(model.estimator, FrozenEstimator):
        if group_proba is not None:
            raise ValueError(
                "A frozen group_model and group_proba both bring probabilities. Pass one of them."
            )
        group_proba = _ask(model.estimator.estimator, X, y)
    data = read_group_data(
        n_rows,
        sensitive_features,
        group_proba,
        group_likelihood=group_likelihood,
        clusters=clusters,
        sample_weight=sample_weight,
        **model._stated,
    )
    check_evidence(X, data)
    group_columns = find_group_columns(X, data)
    strata = np.zeros(n_rows, dtype=int) if strata is None else strata
    return GroupTable(group_columns.blanked(), y, data, strata), group_columns


def _ask(fitted: Any, X: Any, y: Any) -> Any:
    if isinstance(fitted, GroupProbaEstimator):
        return fitted.predict_proba(X, None if y is None or y.hasnans else y.to_numpy())
    is_ensemble = hasattr(fitted, "predict_member_proba")
    proba = fitted.predict_member_proba(X) if is_ensemble else class_proba(fitted, X)
    return replace(read_external(proba, len(proba)), columns=np.asarray(fitted.classes_).tolist())
