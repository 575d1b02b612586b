"""scikit-learn's checks, for every public estimator."""

import numpy as np
import pytest
from conftest import made_quick
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

import fairlearn_partial as fp
from fairlearn_partial.groups.ensembles import GroupEnsembleMixin
from fairlearn_partial.nets.base import Net

EXEMPT = {
    GroupEnsembleMixin: {
        "check_supervised_y_2d": "A table of groups is a regular input, so it needs no warning."
    },
    fp.CertaintyFilter: {"check_estimators_nan_inf": "transform judges rows with gaps too."},
    Net | fp.FairClassifier | fp.FairRegressor | fp.GroupProbaEstimator: dict.fromkeys(
        [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
        "Repeating a row changes the batches or folds, and the scale of the features.",
    ),
}


class WithGroups:
    """The checks pass no groups, so the rows are dealt into two."""

    def fit(self, X, y, sample_weight=None):
        groups = np.arange(X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))) % 2
        return super().fit(X, y, sensitive_features=groups, sample_weight=sample_weight)


class Filter(WithGroups, fp.CertaintyFilter):
    def fit_transform(self, X, y=None):
        return self.fit(X, y).transform(X)


class Fair(WithGroups, fp.FairClassifier):
    pass


class FairMeans(WithGroups, fp.FairRegressor):
    pass


class Penalised(WithGroups, fp.SoftFairNetClassifier):
    pass


class Groups(WithGroups, fp.GroupProbaEstimator):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False  # There are two groups, whatever y is.
        return tags


SPECIAL = {
    fp.GroupProbaEstimator: Groups(cv=2),
    fp.FairClassifier: Fair(LogisticRegression(), max_gap=0.2),
    fp.FairRegressor: FairMeans(Ridge(alpha=0.01), max_gap=0.1),
    fp.CertaintyFilter: Filter(
        LogisticRegression(), threshold=1, group_model=fp.BaggedGroupClassifier(n_estimators=2)
    ),
}


def estimators():
    yield Fair(LogisticRegression(), max_gap=0.2, method="postprocess")
    yield made_quick(Penalised())
    for kind in (getattr(home, name) for home in (fp, fp.baselines) for name in home.__all__):
        if isinstance(kind, type) and issubclass(kind, BaseEstimator) and hasattr(kind, "fit"):
            yield made_quick(SPECIAL[kind] if kind in SPECIAL else kind())


def exempt(model):
    return {k: v for kind in EXEMPT if isinstance(model, kind) for k, v in EXEMPT[kind].items()}


@parametrize_with_checks(list(estimators()), expected_failed_checks=exempt)
@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(estimator, check):
    if isinstance(estimator, Net) and "classifiers_" not in check.func.__name__:
        estimator = clone(estimator).set_params(max_epochs=1)  # These ask for no accuracy.
    check(estimator)
