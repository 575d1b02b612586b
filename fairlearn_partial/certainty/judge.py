"""The fitted part of the filter that turns rows into an `Opinion`."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from fairlearn_partial._inputs import Floats, Ints, count_rows, preview
from fairlearn_partial._sampling import split_within
from fairlearn_partial.certainty.ensemble import Ensemble, doubts, fit_ensemble
from fairlearn_partial.certainty.opinion import Opinion, conformal_cutoff
from fairlearn_partial.groups.classifiers import check_classifier
from fairlearn_partial.groups.membership import read_groups
from fairlearn_partial.groups.names import join_name, match_key
from fairlearn_partial.groups.outside import Outside, read_outside
from fairlearn_partial.groups.recorded import Recorded, read_recorded

MEASURES = {
    "entropy": "Entropy (nats)",
    "mutual_information": "Mutual information (nats)",
    "conformal": "0 for a set of one group",
}


@dataclass(frozen=True)
class Judge:
    """An ensemble, its groups, and a measure of its doubt. It holds nothing about any row.

    Attributes
    ----------
    ensemble : Ensemble or None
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

    ensemble: Ensemble | None
    groups: list[tuple[Hashable, ...]]
    measure: str
    missing_values: Any
    cutoff: float = 0.0

    def opinion(self, X: Any, sensitive_features: Any, group_proba: Any) -> Opinion:
        """Judge any rows."""
        n_rows = count_rows(X)
        recorded = self.read(sensitive_features, n_rows)
        mutual = self.measure == "mutual_information"
        if group_proba is not None:
            members = self._in_order(read_outside(group_proba, n_rows), recorded)
            return self.conclude(*doubts(members, mutual=mutual), recorded)
        if self.ensemble is None:
            raise ValueError(
                "The filter was fitted on group_proba, so it has no ensemble to judge other rows "
                "with. Pass their group_proba."
            )
        return self.conclude(*self.ensemble.doubts(X, mutual=mutual), recorded)

    def conclude(self, proba: Floats, doubt: Floats, recorded: Recorded) -> Opinion:
        """Return the opinion, with the conformal sets' verdict if they are the measure."""
        if self.measure == "conformal":
            doubt = np.log(proba.shape[1]) * ((proba >= self.cutoff).sum(axis=1) != 1)
        return Opinion(proba, doubt, recorded)

    def read(self, sensitive_features: Any, n_rows: int) -> Recorded:
        """Return the record of any rows, with the groups of `fit`."""
        n_columns = len(self.groups[0])
        if sensitive_features is None:
            codes = np.broadcast_to(-1, (n_rows, n_columns))
            nobody = Recorded(codes, [[]] * n_columns, codes[:0], codes[:, 0])
            return nobody.regroup(self.groups)
        read = read_recorded(sensitive_features, n_rows, "sensitive_features", self.missing_values)
        if len(read.levels) == n_columns:
            recorded = read.regroup(self.groups)
            if recorded.allowed().any(axis=1).all():
                return recorded
        raise ValueError(
            f"sensitive_features holds {preview(read.names)}, but the groups in fit were "
            f"{preview([join_name(parts) for parts in self.groups])}. Pass the same columns, with "
            "NaN for any other group."
        )

    def _in_order(self, outside: Outside, recorded: Recorded) -> Floats:
        """Return the members with the groups of `fit`; a known row may lack probabilities."""
        if (lacking := ~outside.given & (recorded.group < 0)).any():
            raise ValueError(
                f"group_proba is empty in row {lacking.argmax()}, whose group is unknown. Fill in "
                "such rows, for example with estimate_group_proba."
            )
        wanted = [match_key(name) for name in recorded.names]
        found = wanted if outside.columns is None else [match_key(n) for n in outside.names]
        if outside.second is not None and match_key(outside.second) == wanted[0]:
            found = wanted[::-1]
        if set(found) != set(wanted) or outside.members.shape[2] != len(wanted):
            raise ValueError(
                f"group_proba has the columns {preview(outside.names)}, but the groups in fit were "
                f"{preview(recorded.names)}. Pass a column for each."
            )
        members = outside.members[..., [found.index(key) for key in wanted]]
        members[~outside.given] = 1 / len(wanted)
        return members


def fit_judge(
    X: Any,
    measure: str = "entropy",
    confidence_level: float = 0.95,
    *,
    sensitive_features: Any,
    group_proba: Any,
    group_model: Any,
    missing_values: Any,
    random_state: int,
    n_jobs: int | None,
) -> tuple[Judge, Opinion]:
    """Return a judge, and its opinion of these rows. The arguments are `CertaintyFilter`'s."""
    n_rows, model = count_rows(X), group_model
    mutual, outside = measure == "mutual_information", None
    if model is not None:
        check_classifier(model, "group_model")
    if group_proba is not None:
        if model is not None:
            raise ValueError("group_proba takes the place of group_model. Pass one of them.")
        ensemble, outside = None, read_outside(group_proba, n_rows)
    elif isinstance(model, FrozenEstimator):
        ensemble = Ensemble(model)
        proba, doubt = ensemble.doubts(X, mutual=mutual)
        outside = read_outside(pd.DataFrame(proba, columns=model.classes_), n_rows)

    recorded = read_groups(sensitive_features, outside, n_rows, missing_values)
    taught = recorded.group
    checks: Ints = np.flatnonzero((taught >= 0) & (True if outside is None else outside.given))
    if outside is None:
        check_two_groups(recorded)
        if measure == "conformal":
            checks = split_within(checks, taught, 0.5, np.random.default_rng(random_state))[1]
            taught = np.where(np.isin(np.arange(n_rows), checks), -1, taught)
        ensemble = fit_ensemble(model, X, random_state, n_jobs, taught)
        proba, doubt = ensemble.doubts(X, mutual=mutual)

    groups = [
        tuple(levels[code] for levels, code in zip(recorded.levels, cell, strict=True))
        for cell in recorded.cells
    ]
    judge = Judge(ensemble, groups, measure, missing_values)
    if ensemble is None and outside is not None:
        proba, doubt = doubts(judge._in_order(outside, recorded), mutual=mutual)
    if measure == "conformal":
        cutoff = conformal_cutoff(proba[checks], recorded.group[checks], confidence_level)
        judge = replace(judge, cutoff=cutoff)
    return judge, judge.conclude(proba, doubt, recorded)


def check_two_groups(recorded: Recorded) -> None:
    """Refuse a record from which no model of the groups can be learnt."""
    if len(recorded.names) < 2:
        raise ValueError(
            f"sensitive_features has known rows for {len(recorded.names)} group(s). Record some "
            "rows of each of at least two."
        )
