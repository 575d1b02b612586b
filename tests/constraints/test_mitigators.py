"""The constraints inside fairlearn's mitigators and scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from fairlearn import reductions
from fairlearn.metrics import MetricFrame, selection_rate
from fairlearn.reductions import ExponentiatedGradient, GridSearch, SquareLoss
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import fairlearn_partial as fp


def mitigate(moment):
    return ExponentiatedGradient(LogisticRegression(), moment)


def expected(mitigator, X):
    return sum(w * mitigator.predictors_[i].predict(X) for i, w in mitigator.weights_.items())


def rates(decisions, groups):
    return pd.Series(decisions).groupby(np.asarray(groups)).mean()


@pytest.fixture(scope="module")
def population():
    return fp.datasets.make_grouped(100_000, random_state=99)


@pytest.mark.parametrize("depends_on", [None, "features"])
@pytest.mark.parametrize(
    ("moment", "labels"),
    [(fp.SoftDemographicParity(), [(0, 1)]), (fp.SoftEqualizedOdds(), [(0,), (1,)])],
)
def test_the_model_is_fair_on_the_true_groups(population, moment, labels, depends_on):
    train = fp.datasets.make_grouped(20_000, random_state=0)
    recorded = fp.datasets.hide_groups(
        train.sensitive_features, 0.15, depends_on=depends_on, X=train.X, y=train.y, random_state=1
    )

    def gap(decisions):
        masks = [np.isin(population.y, values) for values in labels]
        return max(np.ptp(rates(decisions[m], population.sensitive_features[m])) for m in masks)

    plain = LogisticRegression().fit(train.X, train.y).predict(population.X)
    fair = mitigate(moment).fit(train.X, train.y, sensitive_features=recorded)
    assert gap(plain) > 0.13
    # The bound allows 0.027, and 3,000 known rows leave a standard error of about 0.02.
    assert gap(expected(fair, population.X)) < 0.065
    assert np.abs(expected(fair, population.X) - population.y).mean() < 0.3


def test_a_ratio_bound_holds_on_the_true_groups(population):
    train = fp.datasets.make_grouped(10_000, random_state=0)
    fair = mitigate(fp.SoftDemographicParity(ratio_bound=0.9, proba_source="features"))
    decisions = expected(fair.fit(train.X, train.y, group_proba=train.group_proba), population.X)
    lowest = rates(decisions, population.sensitive_features).min()
    assert lowest / decisions.mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(
    ("bound", "least_ratio"), [({"difference_bound": 0.02}, 0.96), ({"ratio_bound": 0.9}, 0.9)]
)
def test_probabilities_from_outside_X_do_not_loosen_a_bound(population, bound, least_ratio):
    train = fp.datasets.make_grouped(20_000, random_state=0)
    surname = np.random.default_rng(0).normal(1.5 * (train.sensitive_features == "B"))
    proba = expit(np.log(0.6) + 1.5 * (surname - 0.75))  # calibrated, yet blind to X
    fair = mitigate(fp.SoftDemographicParity(**bound)).fit(train.X, train.y, group_proba=proba)
    decisions = expected(fair, population.X)
    lowest = rates(decisions, population.sensitive_features).min()
    assert lowest / decisions.mean() == pytest.approx(least_ratio, abs=0.035)


def test_bounds_shrink_unless_the_source_of_probabilities_is_stated(data):
    def bound(X, proba, source=None, **known):
        moment = fp.SoftDemographicParity(difference_bound=0.1, proba_source=source)
        moment.load_data(X, data.y, group_proba=proba, **known)
        return moment.bound().to_numpy()

    proba, blind = data.group_proba["B"], data.X[::-1]
    assert_allclose(
        bound(blind, proba), 0.1 * proba.var(ddof=0) / proba.mean() / (1 - proba).mean()
    )
    assert_allclose(bound(data.X, proba), bound(blind, proba))
    assert_array_equal(bound(data.X, proba, "features"), 0.1)
    assert_array_equal(bound(blind, proba, "outside"), 0.1)
    assert_array_equal(bound(blind, proba.round()), 0.1)
    assert_array_equal(bound(blind, proba, sensitive_features=data.recorded), 0.1)
    assert (
        bound(blind, proba, sensitive_features=data.recorded.where(data.recorded.index < 20)).max()
        < 0.06
    )
    with pytest.raises(ValueError, match="the same in every row"):
        bound(data.X, 0 * proba + 0.3)


@pytest.mark.parametrize("name", ["DemographicParity", "EqualizedOdds", "ErrorRateParity"])
def test_known_groups_train_the_stock_model(data, name):
    ours, stock = (
        mitigate(kind()).fit(data.X, data.y, sensitive_features=data.sensitive_features)
        for kind in (getattr(fp, f"Soft{name}"), getattr(reductions, name))
    )
    assert np.abs(expected(ours, data.X) - expected(stock, data.X)).mean() < 0.005


@pytest.mark.parametrize("uncertainty", ["marginal", "robust"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pl.DataFrame])
def test_grid_search_narrows_the_gap(data, uncertainty, container):
    X = container(data.X)
    moment = fp.SoftDemographicParity(uncertainty=uncertainty)
    search = GridSearch(LogisticRegression(), moment, grid_size=21, grid_limit=1)
    search.fit(X, data.y, sensitive_features=data.recorded, sample_weight=np.ones(1500))
    frame = MetricFrame(
        metrics=selection_rate,
        y_true=data.y,
        y_pred=search.predict(X),
        sensitive_features=data.sensitive_features,
    )
    assert frame.difference() < 0.1


def test_robust_meets_every_members_constraint(data):
    def worst(uncertainty):
        moment = fp.SoftDemographicParity(difference_bound=0.03, uncertainty=uncertainty)
        fair = mitigate(moment).fit(data.X, data.y, sensitive_features=data.recorded)
        return judge.gamma(lambda X: expected(fair, X)).max()

    judge = fp.SoftDemographicParity(uncertainty="robust")
    judge.load_data(data.X, data.y, sensitive_features=data.recorded)
    assert len(judge.index) == 2 * 16 * 2
    assert worst("robust") < 0.031 < worst("marginal")


@pytest.mark.parametrize("mitigator", [ExponentiatedGradient, GridSearch])
def test_regression_lowers_the_worst_groups_loss(mitigator):
    data = fp.datasets.make_grouped(4000, separation=3, random_state=0)
    y = 0.5 + np.where(data.sensitive_features == "A", 0.1, -0.1) * data.X[:, 2]
    recorded = fp.datasets.hide_groups(data.sensitive_features, 0.3, random_state=1)
    moment = fp.SoftBoundedGroupLoss(SquareLoss(0, 1), upper_bound=0.011)
    fair = mitigator(LinearRegression(), moment).fit(data.X, y, sensitive_features=recorded)
    plain = LinearRegression().fit(data.X, y)
    worst = [
        rates((m.predict(data.X) - y) ** 2, data.sensitive_features).max() for m in (plain, fair)
    ]
    assert worst[1] < 0.85 * worst[0]


def test_costs_and_weights_steer_the_model(data):
    def selected(costs=None, **rows):
        fair = mitigate(fp.SoftDemographicParity(costs=costs))
        return expected(
            fair.fit(data.X, data.y, group_proba=data.group_proba, **rows), data.X
        ).mean()

    assert selected({"fp": 1, "fn": 4}) > selected() + 0.15
    assert selected(sample_weight=1 + 3 * data.y) > selected() + 0.15


def test_control_features_compare_groups_within_strata(data):
    # The stratum tells the group, which a model of X and y alone would not know.
    rng = np.random.default_rng(0)
    stratum = rng.random(1500) < np.where(data.sensitive_features == "A", 0.9, 0.1)
    soft, true = fp.SoftDemographicParity(), fp.SoftDemographicParity()
    soft.load_data(data.X, data.y, sensitive_features=data.recorded, control_features=stratum)
    true.load_data(
        data.X, data.y, sensitive_features=data.sensitive_features, control_features=stratum
    )
    assert_allclose(*(m.gamma(lambda X: X[:, 0] > 0) for m in (soft, true)), atol=0.1)
    assert soft.group_quality_["accuracy"] > 0.88


def test_clone_set_params_and_refit(data):
    moment = fp.SoftDemographicParity(group_model=LogisticRegression())
    fair = mitigate(moment).fit(data.X, data.y, sensitive_features=data.recorded)
    first = expected(fair, data.X)
    assert not moment.data_loaded
    assert_array_equal(
        expected(fair.fit(data.X, data.y, sensitive_features=data.recorded), data.X), first
    )

    loose = clone(fair).set_params(
        constraints__difference_bound=0.1, constraints__group_model__max_iter=500
    )
    loose.fit(data.X, data.y, sensitive_features=data.recorded)
    assert loose.constraints_.gamma(lambda X: expected(loose, X)).max() == pytest.approx(
        0.1, abs=0.005
    )
    assert (loose.constraints_.group_model.max_iter, moment.group_model.max_iter) == (500, 100)


def test_pipeline_under_cross_validation(data):
    pipeline = Pipeline([("scale", StandardScaler()), ("fair", mitigate(fp.SoftEqualizedOdds()))])
    params = {"fair__sensitive_features": data.recorded}
    scores = cross_validate(pipeline, data.X, data.y, params=params, scoring="accuracy", cv=2)
    assert scores["test_score"].min() > 0.65

    grid = {"fair__constraints__difference_bound": [0.0, 0.5]}
    search = GridSearchCV(pipeline, grid, scoring="accuracy", cv=2, error_score="raise")
    search.fit(data.X, data.y, fair__group_proba=np.stack([data.group_proba] * 3, axis=1))
    assert search.best_params_ == {"fair__constraints__difference_bound": 0.5}


def test_routing_cannot_silently_drop_the_groups(data):
    pipeline = Pipeline([("fair", mitigate(fp.SoftEqualizedOdds()))])
    with sklearn.config_context(enable_metadata_routing=True):  # noqa: SIM117
        with pytest.raises(ValueError, match=r"No groups were given.*routing"):
            pipeline.fit(data.X, data.y)


def test_a_shuffled_index_changes_nothing(data):
    def fit(index):
        X, y, groups = (
            v.set_axis(index) for v in (pd.DataFrame(data.X), pd.Series(data.y), data.recorded)
        )
        return expected(mitigate(fp.SoftEqualizedOdds()).fit(X, y, sensitive_features=groups), X)

    assert_allclose(fit(np.random.default_rng(0).integers(99, size=1500)), fit(range(1500)))


@pytest.mark.parametrize("mitigator", [ExponentiatedGradient, GridSearch])
@pytest.mark.parametrize(
    ("learner", "moment"),
    [
        (LogisticRegression(), fp.SoftEqualizedOdds(group_model=LogisticRegression())),
        (LinearRegression(), fp.SoftBoundedGroupLoss(SquareLoss(0, 1), upper_bound=0.3)),
    ],
)
def test_a_saved_mitigator_holds_no_rows(mitigator, learner, moment):
    data = fp.datasets.make_grouped(60_000, random_state=0)
    recorded = fp.datasets.hide_groups(data.sensitive_features, 0.01, random_state=1)
    fair = mitigator(learner, moment).fit(data.X, data.y, sensitive_features=recorded)
    saved = pickle.dumps(fair)
    assert len(saved) < 40_000  # less than a byte a row
    assert data.X[recorded.first_valid_index(), 0].tobytes() not in saved

    loaded = pickle.loads(saved)
    seed = {"random_state": 0} if mitigator is ExponentiatedGradient else {}
    assert_array_equal(loaded.predict(data.X[:99], **seed), fair.predict(data.X[:99], **seed))
    assert loaded.constraints_.groups_ == ["A", "B"]
    assert fair.constraints_.data_loaded
    with pytest.raises(AttributeError, match="holds no training rows"):
        loaded.constraints_.gamma(fair.predict)


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({"difference_bound": -0.1}, {}, "difference_bound is -0.1"),
        ({"difference_bound": 0.1, "ratio_bound": 0.8}, {}, "only one"),
        ({"ratio_bound": 80}, {}, "ratio_bound is 80"),
        ({"costs": {"fp": 1}}, {}, "costs is"),
        ({"costs": {"fp": -1, "fn": 1}}, {}, r"costs\['fp'\] is -1"),
        ({"uncertainty": "bayes"}, {}, "'marginal', 'robust'"),
        ({"group_model": LinearRegression()}, {}, "group_model is .* classifier"),
        ({}, {"y": ["no", "yes", "no"]}, "y == positive_label"),
        ({}, {"y": [0, 2, 0]}, "y holds 0, 2"),
        ({}, {"y": [0, None, 1]}, "y is missing in row 1"),
        ({}, {"y": [0, 0, 0]}, "label=1, and y has none"),
        ({}, {"y": [0, 1]}, "y has length 2, but X has 3 rows"),
        ({}, {"sample_weight": [1, -1, 1]}, "sample_weight ranges from -1"),
        ({}, {"sample_weight": [1, np.inf, 1]}, "sample_weight holds inf"),
        ({}, {"control_features": ["a", None, "b"]}, "control_features is missing in row 1"),
    ],
)
def test_bad_arguments_are_named_and_leave_nothing_loaded(options, rows, message):
    good = {"X": [[0], [1], [2]], "y": [False, True, True], "group_proba": [0.1, 0.5, 0.9]}
    moment = fp.SoftTruePositiveRateParity()
    moment.load_data(**good)
    with pytest.raises(ValueError, match=message):
        moment.set_params(**options).load_data(**good | rows)
    assert not moment.data_loaded
    assert not hasattr(moment, "groups_")


def test_groups_recorded_for_one_label_serve_only_that_label(data):
    recorded = data.recorded.where(data.y == 1)
    with pytest.raises(ValueError, match="no known row where y is 0"):
        fp.SoftDemographicParity().load_data(data.X, data.y, sensitive_features=recorded)
    moment = fp.SoftTruePositiveRateParity()
    moment.load_data(data.X, data.y, sensitive_features=recorded)
    assert moment.group_quality_["n_known"] == recorded.count()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["DemographicParity", "EqualizedOdds", "BoundedGroupLoss"])
def test_grid_search_decides_as_with_stock_moments_in_any_row_order(name, seed):
    data = fp.datasets.make_grouped(400, n_groups=3, random_state=0)
    last = np.lexsort([data.y, data.sensitive_features])[::-1][[0, 399, 200][seed]]
    order = np.r_[last, np.random.default_rng(seed).permutation(400)]
    loss = [reductions.ZeroOneLoss()] * (name == "BoundedGroupLoss")
    stock, soft = (
        GridSearch(LogisticRegression(), kind(*loss), grid_size=17).fit(
            data.X[order], data.y[order], sensitive_features=data.sensitive_features[order]
        )
        for kind in (getattr(reductions, name), getattr(fp, f"Soft{name}"))
    )
    np.testing.assert_allclose(soft.lambda_vecs_, stock.lambda_vecs_.loc[soft.lambda_vecs_.index])
    np.testing.assert_array_equal(soft.predict(data.X), stock.predict(data.X), strict=True)
    assert soft.constraints_.short_name == f"Soft{name}"


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int64, np.float32])
def test_bounded_group_loss_leaves_the_type_of_y_alone(data, dtype):
    moment = fp.SoftBoundedGroupLoss(reductions.ZeroOneLoss(), upper_bound=0.4)
    grid = GridSearch(LogisticRegression(), moment, grid_size=2)
    grid.fit(data.X, data.y.astype(dtype), sensitive_features=data.recorded)
    assert grid.predict(data.X).dtype == dtype
