"""The fitted part of the filter that turns rows into a `GroupUncertainty`."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from fairlearn_partial._inputs import check_aligned
from fairlearn_partial._parameters import make_rng, preview
from fairlearn_partial._split import hold_out
from fairlearn_partial._tables import count_rows
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.certainty.ensemble import ask, fit_ensemble, summarise
from fairlearn_partial.certainty.uncertainty import GroupUncertainty, conformal_cutoff
from fairlearn_partial.groups.data import GroupData
from fairlearn_partial.groups.diagnostics import check_two_groups
from fairlearn_partial.groups.estimator import GroupProbaEstimator
from fairlearn_partial.groups.external import ExternalProba, read_external
from fairlearn_partial.groups.names import join_name
from fairlearn_partial.groups.reading import read_group_table
from fairlearn_partial.groups.sensitive import SensitiveFeatures, read_sensitive
from fairlearn_partial.groups.uncalibrated import UncalibratedModel

MEASURES = {
    "entropy": "Entropy (nats)",
    "mutual_information": "Mutual information (nats)",
    "conformal": "0 for a set of one group",
}


@dataclass(frozen=True)
class Judge:
    """An ensemble, its groups, and a measure of its uncertainty. It holds nothing about any row.

    Attributes
    ----------
    ensemble : UncalibratedModel or None
        None where the user brings the probabilities.
    groups : list of tuple
        Each group's value in each recorded column.
    measure : str
        A key of `MEASURES`.
    missing_values : list or None
        As in `estimate_group_proba`.
    cutoff : float
        The least probability that puts a group in a conformal set.
    """

    ensemble: UncalibratedModel | None
    groups: list[tuple[Hashable, ...]]
    measure: str
    missing_values: Any
    cutoff: float = 0.0

    def assess(self, X: Any, sensitive_features: Any, group_proba: Any) -> GroupUncertainty:
        """Judge any rows."""
        check_aligned(X=X, sensitive_features=sensitive_features, group_proba=group_proba)
        n_rows = count_rows(X)
        recorded = self.read(sensitive_features, n_rows)
        mutual = self.measure == "mutual_information"
        if group_proba is not None:
            members = _members(read_external(group_proba, n_rows), recorded)
            return self.conclude(*summarise(members, mutual=mutual), recorded)
        if self.ensemble is None:
            raise ValueError(
                "The filter was fitted on group_proba, so it has no ensemble to judge other rows "
                "with. Pass their group_proba."
            )
        return self.conclude(*ask(self.ensemble, X, mutual=mutual), recorded)

    def conclude(
        self, proba: Floats, uncertainty: Floats, recorded: SensitiveFeatures
    ) -> GroupUncertainty:
        """Return the assessment, with the conformal sets' verdict if they are the measure."""
        if self.measure == "conformal":
            uncertainty = np.log(proba.shape[1]) * ((proba >= self.cutoff).sum(axis=1) != 1)
        return GroupUncertainty(proba, uncertainty, recorded)

    def read(self, sensitive_features: Any, n_rows: int) -> SensitiveFeatures:
        """Return the record of any rows, with the groups of `fit`."""
        if sensitive_features is None:
            return SensitiveFeatures.all_unknown(n_rows, self.groups)
        read = read_sensitive(sensitive_features, n_rows, self.missing_values)
        if len(read.levels) == len(self.groups[0]):
            recorded = read.regroup(self.groups)
            if recorded.allowed().any(axis=1).all():
                return recorded
        raise ValueError(
            f"sensitive_features holds {preview(read.names)}, but the groups in fit were "
            f"{preview([join_name(parts) for parts in self.groups])}. Pass the same columns, with "
            "NaN for any other group."
        )


def fit_judge(
    X: Any,
    model: GroupProbaEstimator,
    data: GroupData,
    measure: str = "entropy",
    confidence_level: float = 0.95,
    hidden: Any = (),
) -> tuple[Judge, GroupUncertainty]:
    """Return a judge, and its assessment of the rows that `read_rows` has read.

    The ensemble does not learn from the rows that are `hidden`.
    """
    recorded, mutual, ensemble = data.recorded, measure == "mutual_information", None
    checks: Ints = np.flatnonzero(
        data.known & (True if data.external is None else data.external.given)
    )
    if isinstance(model.estimator, FrozenEstimator):
        ensemble = UncalibratedModel(model.estimator)
    elif data.external is None:
        check_two_groups(recorded.names)
        if measure == "conformal":
            rng = make_rng(model.random_state)
            checks = hidden = hold_out(checks, recorded.group, data.clusters, 0.5, rng)[1]
        ensemble = fit_ensemble(model, X, data, np.array(hidden, dtype=int))

    if ensemble is not None:
        proba, uncertainty = ask(ensemble, X, mutual=mutual)
    elif data.external is not None:
        proba, uncertainty = summarise(_members(data.external, recorded), mutual=mutual)
    judge = Judge(ensemble, recorded.parts, measure, model.missing_values)
    if measure == "conformal":
        cutoff = conformal_cutoff(proba[checks], recorded.group[checks], confidence_level)
        judge = replace(judge, cutoff=cutoff)
    return judge, judge.conclude(proba, uncertainty, recorded)


def read_rows(
    X: Any, model: GroupProbaEstimator, sensitive_features: Any, group_proba: Any, clusters: Any
) -> GroupData:
    """Read the groups for an ensemble, which reads all of X."""
    if group_proba is not None and model.estimator is not None:
        raise ValueError("group_proba takes the place of group_model. Pass one of them.")
    rows = {
        "sensitive_features": sensitive_features,
        "group_proba": group_proba,
        "clusters": clusters,
    }
    table, group_columns = read_group_table(model, X, None, sample_weight=None, **rows)
    group_columns.refuse()
    return table.data


def _members(external: ExternalProba, recorded: SensitiveFeatures) -> Floats:
    """Return the members with the groups of `fit`; a known row may lack probabilities."""
    if (lacking := ~external.given & (recorded.group < 0)).any():
        raise ValueError(
            f"group_proba is empty in row {lacking.argmax()}, whose group is unknown. Fill in "
            "such rows, for example with estimate_group_proba."
        )
    members = external.in_order(recorded.names).members
    members[~external.given] = 1 / members.shape[2]
    return members
