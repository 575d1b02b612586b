"""The fitted state of a `GroupProbaEstimator` without folds: one classifier of X."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from fairlearn_partial._encoding import FeatureEncoder
from fairlearn_partial._estimator_utils import class_proba, for_model, prepares_own_input
from fairlearn_partial._tables import take_rows
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.groups.bagging import BaggedGroupClassifier
from fairlearn_partial.groups.ensembles import GroupEnsembleMixin, member_proba

_ROWS_FOR_SCALES = 25_000


@dataclass
class UncalibratedModel:
    """A classifier of the groups' positions, and the encoder of its input if it needs one."""

    classifier: Any
    encoder: FeatureEncoder | None = None
    reads_external: ClassVar = False

    def fit(self, X: Any, group: Ints, clusters: Ints, *, out_of_bag: bool) -> Floats | None:
        """Fit to each row's group, or -1. With `out_of_bag`, return the members' predictions."""
        model, is_ours = self.classifier, isinstance(self.classifier, GroupEnsembleMixin)
        if isinstance(model, BaggedGroupClassifier) or not is_ours:
            rows = _known_and_some_others(X, group)
            if rows is not None:
                X, group, clusters = take_rows(X, rows), group[rows], clusters[rows]
        known = np.flatnonzero(group >= 0)
        if is_ours:
            fit = model._fit_predict_out_of_bag if out_of_bag else model.fit
            model.set_params(missing_values=[])
            members = fit(X, np.where(group < 0, np.nan, group), clusters=clusters)
            return members if out_of_bag else None
        if prepares_own_input(model):
            model.fit(take_rows(X, known), group[known])
        else:
            self.encoder = FeatureEncoder()
            model.fit(for_model(self.encoder.fit_transform(X, clusters)[known], X), group[known])
        return None

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities, of shape (n_rows, n_groups)."""
        return class_proba(self.classifier, self._inputs(X))

    def predict_member_proba(self, X: Any) -> Floats:
        """Return each member's probabilities, of shape (n_rows, n_members, n_groups)."""
        return member_proba(self.classifier, self._inputs(X))

    def _inputs(self, X: Any) -> Any:
        return X if self.encoder is None else for_model(self.encoder.transform(X), X)


def _known_and_some_others(X: Any, group: Ints) -> Ints | None:
    """Return the rows that will do for a model that only takes the scales from unknown ones.

    None is all of them. Text needs them all, since a single row can make a column categorical.
    """
    step, first = len(group) // _ROWS_FOR_SCALES, take_rows(X, np.arange(1))
    if step < 2 or (first if sparse.issparse(X) else np.asarray(first)).dtype.kind not in "biuf":
        return None
    return np.flatnonzero((group >= 0) | (np.arange(len(group)) % step == 0))
