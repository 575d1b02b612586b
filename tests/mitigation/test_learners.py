"""Learners work inside FairClassifier as they do alone."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skorch
import torch
import xgboost
from catboost import CatBoost, CatBoostClassifier
from imblearn.pipeline import Pipeline as ImbalancedPipeline
from imblearn.under_sampling import RandomUnderSampler
from scipy.special import expit
from simulation import NEW, gap
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

import fairlearn_partial as fp
from fairlearn_partial._estimator_utils import seeded_clone

DATA = fp.datasets.make_grouped(2500, random_state=0)
X, Y, GROUPS = DATA.X, DATA.y, {"sensitive_features": DATA.sensitive_features}
SMALL = {"n_estimators": 20, "max_depth": 3, "n_jobs": 1}


def assert_fair_and_useful(decisions):
    assert gap(decisions, NEW) < 0.07
    assert np.mean(decisions == NEW.y) > 0.64


def test_catboost_with_a_list_of_categories():
    frame, new = (
        pd.DataFrame(rows[:, 1:]).add_prefix("x").assign(kind=rows[:, 0].round().astype(str))
        for rows in (X, NEW.X)
    )
    learner = CatBoostClassifier(
        30, 0.2, 3, cat_features=["kind"], verbose=0, allow_writing_files=False
    )
    assert not seeded_clone(make_pipeline(learner.fit(frame, Y)), 0)[-1].is_fitted()
    assert_fair_and_useful(fp.FairClassifier(learner).fit(frame, Y, **GROUPS).predict(new))
    frontier = fp.fairness_frontier(learner, frame, Y, n_points=2, n_folds=None, **GROUPS)
    assert frontier.table["gap"].is_monotonic_increasing


@pytest.mark.parametrize("route", ["direct", "pipeline", "routing"])
def test_an_evaluation_set_stops_every_fit(route):
    learner = xgboost.XGBClassifier(**SMALL | {"n_estimators": 500}, early_stopping_rounds=3)
    params = {"eval_set": [(NEW.X[:500], NEW.y[:500])], "verbose": False}
    model = fair = fp.FairClassifier(learner)
    with config_context(enable_metadata_routing=route == "routing"):
        if route == "pipeline":
            fair.set_params(estimator=make_pipeline(FunctionTransformer(), learner))
        elif route == "routing":
            learner.set_fit_request(eval_set=True, verbose=True)
            model = make_pipeline(FunctionTransformer(), fair)
        assert_fair_and_useful(model.fit(X, Y, **GROUPS, **params).predict(NEW.X))
    lasts = [fit[-1] if route == "pipeline" else fit for fit in fair.estimators_]
    assert max(last.best_iteration for last in lasts) < 100


class Checking(LogisticRegression):
    def fit(self, X, y, first_column, sample_weight=None):
        np.testing.assert_array_equal(X[:, 0], first_column)
        assert len(np.unique(X, axis=0)) == len(X)
        return super().fit(X, y, sample_weight)


def test_parameters_follow_their_rows_and_no_row_is_repeated_in_a_search():
    search = GridSearchCV(Checking(), {"tol": [1e-4]}, cv=StratifiedKFold(2), error_score="raise")
    fair = fp.FairClassifier(search, n_folds=2, confidence_level=0.6, max_gap=0.1)
    fair.fit(X, Y, **GROUPS, first_column=X[:, 0], sample_weight=1 + (X[:, 1] > 0))
    assert fair.gap_.high <= 0.1


def test_groups_reach_a_search_over_a_pipeline():
    grid, ids = {"logisticregression__tol": [1e-4]}, np.arange(len(Y)) // 2
    search = GridSearchCV(make_pipeline(LogisticRegression()), grid, cv=GroupKFold(2))
    fair = fp.FairClassifier(search, n_folds=None).fit(X, Y, **GROUPS, groups=ids)
    assert_fair_and_useful(fair.predict(NEW.X))


def test_a_pipeline_transforms_the_parameters_that_it_is_told_to():
    with config_context(enable_metadata_routing=True):
        steps = [
            ("f", FunctionTransformer(np.negative)),
            ("c", Checking().set_fit_request(first_column=True)),
        ]
        fair = fp.FairClassifier(Pipeline(steps, transform_input=["first_column"]), n_folds=None)
        assert_fair_and_useful(fair.fit(X, Y, **GROUPS, first_column=X[:, 0]).predict(NEW.X))


def test_weights_pass_a_sampler():
    learner = ImbalancedPipeline([("s", RandomUnderSampler()), ("c", LogisticRegression())])
    fair = fp.FairClassifier(learner).fit(X, Y, **GROUPS, sample_weight=1 + np.arange(len(Y)) % 2)
    assert_fair_and_useful(fair.predict(NEW.X))


@pytest.mark.parametrize("method", ["reduction", "postprocess"])
def test_a_loose_bound_gives_the_plain_fit_to_all_of_many_rows(method):
    learner, rows = lightgbm.LGBMClassifier(**SMALL, verbose=-1), slice(12_000)
    fair = fp.FairClassifier(learner, max_gap=1, method=method)
    fair.fit(NEW.X[rows], NEW.y[rows], sensitive_features=NEW.sensitive_features[rows])
    np.testing.assert_array_equal(fair.predict(X), learner.fit(NEW.X[rows], NEW.y[rows]).predict(X))


def logistic_loss(y, margin):
    return expit(margin) - y, expit(margin) * expit(-margin)


@pytest.mark.parametrize(
    "learner",
    [
        lightgbm.LGBMClassifier(**SMALL, objective=logistic_loss, learning_rate=0.3, verbose=-1),
        xgboost.XGBClassifier(**SMALL, objective=logistic_loss),
        xgboost.XGBClassifier(**SMALL, objective="binary:logitraw"),
        xgboost.XGBClassifier(**SMALL, objective="binary:hinge"),
    ],
    ids=["lightgbm", "xgboost", "raw", "hinge"],
)
@pytest.mark.filterwarnings(
    "ignore:The best model within the bounds", "ignore:Cannot compute class"
)
def test_custom_objectives(learner):
    own = learner.fit(X, Y).predict(NEW.X) > 0
    loose, fair = (
        fp.FairClassifier(learner, max_gap=bound).fit(X, Y, **GROUPS) for bound in (1, 0.05)
    )
    assert np.mean(loose.predict(NEW.X) == own) > 0.99
    assert gap(fair.predict(NEW.X), NEW) < 0.1


@pytest.mark.parametrize("n_classes", [3, 4])
def test_one_against_one_scores(n_classes):
    y = np.digitize(X[:900, :2].sum(axis=1), [-1, 1, 2][: n_classes - 1])
    learner = SVC(decision_function_shape="ovo").fit(X[:900], y)
    fair = fp.FairClassifier(learner, method="postprocess", max_gap=1, n_folds=None)
    fair.fit(X[:900], y, sensitive_features=DATA.sensitive_features[:900])
    assert np.mean(fair.predict(X) == learner.predict(X)) > 0.995


@pytest.mark.parametrize("is_binary", [True, False])
@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_skorch_and_tensors(is_binary, convert):
    layers = [
        torch.nn.Linear(5, 2 - is_binary),
        torch.nn.Identity() if is_binary else torch.nn.Softmax(1),
    ]
    torch.nn.init.zeros_(layers[0].weight), torch.nn.init.zeros_(layers[0].bias)
    kind = skorch.NeuralNetBinaryClassifier if is_binary else skorch.NeuralNetClassifier
    net = kind(torch.nn.Sequential(*layers), lr=0.5, max_epochs=2, train_split=None, verbose=0)
    y = convert(Y.astype("f4") if is_binary else Y)
    fair = fp.FairClassifier(net, n_folds=None).fit(convert(X.astype("f4")), y, **GROUPS)
    assert_fair_and_useful(fair.predict(convert(NEW.X.astype("f4"))))


@pytest.mark.parametrize("wrap", [FrozenEstimator, lambda model: model], ids=["frozen", "bare"])
def test_a_native_booster_is_told_its_wrapper(wrap):
    for booster in (
        lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, Y), 1),
        xgboost.train({}, xgboost.DMatrix(X, Y), 1),
        CatBoost({"iterations": 1, "verbose": 0, "allow_writing_files": False}).fit(X, Y),
    ):
        with pytest.raises(ValueError, match=r"LGBMClassifier, .*XGBClassifier or .*CatBoostC"):
            fp.FairClassifier(wrap(booster), method="postprocess").fit(X, Y, **GROUPS)
