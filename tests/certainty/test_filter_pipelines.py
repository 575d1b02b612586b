import pickle

import numpy as np
import pandas as pd
import pytest
from fairlearn.adversarial import AdversarialFairnessClassifier
from fairlearn.metrics import demographic_parity_difference as gap
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import (
    DemographicParity,
    EqualizedOdds,
    ExponentiatedGradient,
    GridSearch,
    TruePositiveRateParity,
)
from scipy import sparse
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import fairlearn_partial as fp
from fairlearn_partial.certainty.draws import row_draws, steadiest_seed
from fairlearn_partial.certainty.mitigators import chances
from fairlearn_partial.certainty.search import choose


def reduction(moment=None):
    learner = LogisticRegression(solver="newton-cholesky")
    return ExponentiatedGradient(learner, moment or DemographicParity(), max_iter=10)


def quick(moment=None):
    learner = LogisticRegression(solver="liblinear")
    return GridSearch(learner, moment or DemographicParity(), grid_size=4)


def postprocess():
    return fp.FairClassifier(LogisticRegression(), method="postprocess", n_folds=None)


def true_gap(model, data):
    return gap(data.y, model.predict(data.X), sensitive_features=data.sensitive_features)


@pytest.mark.parametrize(
    ("estimator", "keep"),
    [
        (reduction(), "certain"),
        (reduction(fp.SoftDemographicParity()), "certain"),
        (ThresholdOptimizer(estimator=LogisticRegression()), "certain"),
        (
            fp.SoftFairNetClassifier(constraints="demographic_parity", hidden_layer_sizes=8),
            "certain",
        ),
        (reduction(), "weighted"),
        (reduction(fp.SoftDemographicParity()), "weighted"),
    ],
)
def test_mitigators_work_behind_the_filter(data, estimator, keep):
    sieve = fp.CertaintyFilter(estimator, threshold=0.55, keep=keep)
    sieve.fit(data.X, data.y, sensitive_features=data.recorded)
    assert true_gap(sieve, data) < 0.6 * true_gap(LogisticRegression().fit(data.X, data.y), data)
    np.testing.assert_array_equal(sieve.predict(data.X), sieve.predict(data.X))


def test_the_adversarial_classifier_gets_the_kept_rows_and_their_groups(data):
    def adversarial():
        return AdversarialFairnessClassifier(
            backend="torch", predictor_model=[4], adversary_model=[2], random_state=0
        )

    sieve = fp.CertaintyFilter(adversarial(), threshold=0.5)
    X, y, params = sieve.fit_resample(data.X, data.y, data.recorded)
    by_hand = adversarial().fit(X, y, **params).predict(data.X)
    np.testing.assert_array_equal(sieve.predict(data.X), by_hand)


def test_certainty_weights_the_constraint_and_not_the_error(data):
    X, y, params = fp.CertaintyFilter(keep="weighted").fit_resample(data.X, data.y, data.recorded)
    mitigator = reduction(fp.SoftDemographicParity()).fit(X, y, **params)
    weights, in_a = params["certainty"], params["sensitive_features"] == "A"
    expected = np.average(y[in_a], weights=weights[in_a]) - np.average(y, weights=weights)
    assert mitigator.constraints_.gamma(lambda _: y)["+", "all", "A"] == pytest.approx(expected)
    objective = mitigator.constraints_.default_objective()
    objective.load_data(X, y, **params)
    assert objective.gamma(lambda _: 0 * y).item() == pytest.approx(y.mean())


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("in_the_middle", [False, True])
def test_grid_search_really_filters(data, routing, in_the_middle):
    if in_the_middle:
        pipeline = fp.make_pipeline(StandardScaler(), fp.CertaintyFilter(), PCA(), quick())
    else:
        pipeline = make_pipeline(StandardScaler(), fp.CertaintyFilter(estimator=quick()))
    assert type(pipeline) is Pipeline
    keyword = "sensitive_features" if routing else "certaintyfilter__sensitive_features"
    with config_context(enable_metadata_routing=routing):
        grid = {"certaintyfilter__threshold": [0.3, 0.5]}
        search = GridSearchCV(pipeline, grid, cv=2, error_score="raise")
        search.fit(data.X, data.y, **{keyword: data.recorded})
        assert len(search.predict(data.X)) == len(data.y)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    sieve = search.best_estimator_[-1]
    mitigator = sieve.estimator_[-1] if in_the_middle else sieve.estimator_
    assert mitigator.constraints_.total_samples == round(sieve.share_kept_ * len(data.y)) < 1300


def test_a_plain_learner_gets_the_kept_rows_and_their_weights(data):
    weights, y = np.arange(len(data.y)) % 3, np.where(data.y, "yes", "no")
    sieve = fp.CertaintyFilter(LogisticRegression(), threshold=0.5)
    sieve.fit(data.X, y, data.recorded, sample_weight=weights)
    kept = sieve.get_support(data.X, sensitive_features=data.recorded)
    by_hand = LogisticRegression().fit(data.X[kept], y[kept], weights[kept])
    np.testing.assert_allclose(sieve.predict_proba(data.X), by_hand.predict_proba(data.X))
    assert sieve.score(data.X, y) == by_hand.score(data.X, y)


def test_where_it_cannot_filter_it_names_the_remedy(data):
    groups = {"certaintyfilter__sensitive_features": data.recorded}
    with pytest.raises(ValueError, match=r"fairlearn_partial\.make_pipeline"):
        make_pipeline(fp.CertaintyFilter(), LogisticRegression()).fit(data.X, data.y, **groups)
    with pytest.raises(ValueError, match="No groups were given"):
        fp.make_pipeline(fp.CertaintyFilter(), LogisticRegression()).fit(data.X, data.y)
    with pytest.raises(ValueError, match="steps after it"):
        fp.make_pipeline(StandardScaler(), fp.CertaintyFilter())
    for fair in reduction(), fp.FairClassifier(LogisticRegression()), fp.SoftFairNetClassifier():
        with pytest.raises(ValueError, match="plain learner"):
            fp.CertaintyFilter(fair, keep="uncertain").fit(data.X, data.y, data.recorded)
    with pytest.raises(ValueError, match="no such weights"):
        fp.CertaintyFilter(LogisticRegression(), keep="weighted").fit(data.X, data.y, data.recorded)


def test_auto_judges_each_threshold_on_the_whole_population():
    data = fp.datasets.make_grouped(6000, random_state=2)
    recorded = fp.datasets.hide_groups(data.sensitive_features, 0.2, random_state=0)
    sieve = fp.CertaintyFilter(postprocess()).fit(data.X, data.y, recorded)
    chosen = sieve.search_.query("chosen").squeeze()
    assert chosen["gap"] <= max(sieve.search_["gap"].min(), 0.01) + 0.005
    assert chosen["gap"] == pytest.approx(true_gap(sieve, data), abs=0.03)
    table = sieve.search_.query("not drawn").set_index("threshold")
    assert table.loc[np.inf, "share_kept"] == 1
    for threshold in table.index[[0, -1]]:
        fixed = fp.CertaintyFilter(postprocess(), threshold=threshold).fit(data.X, data.y, recorded)
        assert table.loc[threshold, "gap"] == pytest.approx(true_gap(fixed, data), abs=0.04)


def test_auto_gives_up_no_accuracy_for_a_gap_that_is_small_already():
    assert choose(pd.DataFrame({"accuracy": [0.85, 0.83, 0.77], "gap": [0.1, 0.012, 0.001]})) == 1


def test_auto_measures_the_estimators_notion(data):
    def gaps(**settings):
        mitigator = GridSearch(LogisticRegression(), EqualizedOdds(), grid_size=4)
        sieve = fp.CertaintyFilter(mitigator, **settings)
        sieve.fit(data.X[:300], data.y[:300], data.sensitive_features[:300])
        return sieve.search_["gap"].item()

    assert gaps() == gaps(constraints="equalized_odds") != gaps(constraints="demographic_parity")


@pytest.mark.parametrize(
    "estimator", [reduction(), ThresholdOptimizer(estimator=LogisticRegression())]
)
def test_a_drawn_decision_depends_on_the_row_alone(data, estimator):
    sieve = fp.CertaintyFilter(estimator, threshold=1).fit(data.X, data.y, data.recorded)
    decisions = sieve.predict(data.X)
    np.testing.assert_array_equal(sieve.predict(data.X[::-1]), decisions[::-1])
    assert [sieve.predict(row[None])[0] for row in data.X[:20]] == decisions[:20].tolist()


def test_draws_are_uniform_and_the_same_in_any_form_of_table():
    X = np.random.default_rng(0).integers(-1, 2, size=(12_000, 30)) / 2
    draws = row_draws(X, 0)
    assert np.histogram(draws, 4, (0, 1))[0] == pytest.approx([3000] * 4, abs=150)
    assert abs(np.corrcoef(draws, row_draws(X, 1))[0, 1]) < 0.03
    for form in sparse.csr_array(X), pd.DataFrame(X).astype("Float64"), -(-X).astype(np.float32):
        np.testing.assert_array_equal(row_draws(form, 0), draws)
    table = pd.DataFrame({"text": ["a", None, "b", "a"], "count": [1, 1, 1, None]})
    assert len(set(row_draws(table, 0))) == 4
    assert row_draws(table[:1].astype({"count": int}), 0) == row_draws(table, 0)[0]


def test_a_number_or_a_blank_draws_the_same_in_any_type_of_column():
    table = pd.DataFrame({"count": [1, 2, 3], "flag": [True, False, True], "blank": -np.nan})
    forms = [
        table.to_numpy(),
        table.to_numpy().tolist(),
        table.astype({"count": "category", "flag": object}),
        table.assign(blank=pd.Series([None] * 3, dtype="string")),
    ]
    for form in forms:
        np.testing.assert_array_equal(row_draws(form, 0), row_draws(table, 0))


def test_a_dropped_column_draws_no_decision(data):
    X = pd.DataFrame(data.X).add_prefix("x").assign(id=np.arange(len(data.y)))
    steps = make_column_transformer(("drop", ["id"]), remainder="passthrough"), reduction()
    sieve = fp.CertaintyFilter(make_pipeline(*steps), threshold=1).fit(X, data.y, data.recorded)
    np.testing.assert_array_equal(sieve.predict(X.assign(id=0)), sieve.predict(X))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_stock_constraint_trains_as_it_would_and_is_saved_without_rows(data, form):
    stock = reduction().fit(data.X, data.y, sensitive_features=data.sensitive_features)
    sieve = fp.CertaintyFilter(reduction(), threshold=1)
    sieve.fit(form(data.X), data.y, data.sensitive_features)
    saved = pickle.loads(pickle.dumps(sieve)).estimator_
    assert not saved.constraints_.data_loaded
    np.testing.assert_allclose(
        chances(saved, data.X, None), chances(stock, data.X, None), atol=0.01
    )


def test_a_mitigator_is_not_handed_a_single_group(data):
    rare = np.random.default_rng(0).uniform(0, 0.4, len(data.y))
    with pytest.raises(ValueError, match="likeliest group of every row is 0"):
        fp.CertaintyFilter(reduction(), threshold=1).fit(data.X, data.y, group_proba=rare)
    grid = GridSearch(LogisticRegression(), DemographicParity(), grid_size=3)
    assert fp.CertaintyFilter(grid).fit(data.X, data.y, group_proba=rare).search_["drawn"].all()


def test_many_equal_rows_do_not_tip_a_groups_rate():
    rng = np.random.default_rng(0)
    X, halves = rng.integers(40, size=(4000, 1)), np.full(4000, 0.5)
    group = 1 * (X[:, 0] < 20)

    def realised(seed):
        return gap(group, halves > row_draws(X, seed), sensitive_features=group)

    firsts = range(0, 1000, 200)
    chosen = [steadiest_seed(X, halves, group, first) for first in firsts]
    assert max(map(realised, chosen)) < 0.05 < np.mean(list(map(realised, firsts)))


def test_auto_compares_groups_within_the_control_features():
    data = fp.datasets.make_grouped(4000, random_state=0)
    sieve = fp.CertaintyFilter(postprocess())
    sieve.fit(data.X, data.y, data.sensitive_features, control_features=data.y)
    assert sieve.search_["gap"].item() < 0.08 < true_gap(sieve, data)


@pytest.mark.parametrize("notion", ["equalized_odds", "demographic_parity"])
def test_a_threshold_optimizers_chances_are_fairlearns_and_take_float32(data, notion):
    groups = data.sensitive_features
    optimizer = ThresholdOptimizer(estimator=LogisticRegression(), constraints=notion)
    wanted = optimizer.fit(data.X, data.y, sensitive_features=groups)._pmf_predict(
        data.X, sensitive_features=groups
    )
    np.testing.assert_allclose(chances(optimizer, data.X, groups), wanted[:, 1])
    sieve = fp.CertaintyFilter(optimizer, threshold=1).fit(X := np.float32(data.X), data.y, groups)
    assert (sieve.predict(X, sensitive_features=groups) == wanted[:, 1].round()).mean() > 0.85


def test_a_reduction_predicts_sparse_rows(data):
    sieve = fp.CertaintyFilter(reduction(fp.SoftDemographicParity()), threshold=1)
    sieve.fit(X := sparse.csr_array(data.X), data.y, data.recorded)
    assert not sieve.estimator_.weights_.all()
    np.testing.assert_array_equal(sieve.predict(X), sieve.predict(data.X))


@pytest.mark.parametrize("ensemble", [None, RandomForestClassifier(15)])
def test_auto_does_not_give_a_threshold_optimizer_groups_that_new_rows_lack(data, ensemble):
    optimizer = ThresholdOptimizer(estimator=LogisticRegression())
    sieve = fp.CertaintyFilter(optimizer, group_model=ensemble)
    sieve.fit(data.X, data.y, data.sensitive_features)
    found = true_gap(sieve, fp.datasets.make_grouped(10_000, random_state=1))
    assert found > 0.1
    assert sieve.search_["gap"].item() == pytest.approx(found, abs=0.06)


def test_auto_does_not_understate_a_gap_on_probabilities_from_outside():
    data = fp.datasets.make_grouped(20_000, random_state=0)
    in_b = data.sensitive_features == "B"
    hint = in_b ^ (np.random.default_rng(0).random(len(in_b)) < 0.2)
    proba = pd.Series(in_b).groupby(hint).transform("mean").to_numpy()
    sieve = fp.CertaintyFilter(LogisticRegression()).fit(data.X, data.y, group_proba=proba)
    assert sieve.search_["gap"][0] == pytest.approx(true_gap(sieve, data), abs=0.05)
    sieve.fit(data.X, data.y, group_proba=data.group_proba)  # these follow X, and hide nothing
    assert sieve.search_["gap"][0] == pytest.approx(true_gap(sieve, data), abs=0.05)
    with pytest.raises(ValueError, match="does not vary"):
        sieve.fit(data.X, data.y, group_proba=0.5 + (proba - 0.5) / 100)


@pytest.mark.parametrize(
    "estimator",
    [
        quick(TruePositiveRateParity()),
        ThresholdOptimizer(
            estimator=LogisticRegression(), constraints="false_negative_rate_parity"
        ),
        fp.FairClassifier(LogisticRegression(), "true_positive_rate_parity", method="postprocess"),
    ],
)
def test_the_positive_class_is_named_where_it_matters(data, estimator):
    words, groups = np.array(["denied", "approved"]), data.sensitive_features
    with pytest.raises(ValueError, match="Pass pos_label"):
        fp.CertaintyFilter(estimator).fit(data.X, words[data.y], groups)
    named = fp.CertaintyFilter(estimator, pos_label="approved").fit(data.X, words[data.y], groups)
    plain = fp.CertaintyFilter(estimator).fit(data.X, data.y, groups)
    assert (named.predict(data.X) == words[plain.predict(data.X)]).mean() > 0.97
    assert named.search_["gap"].item() == pytest.approx(plain.search_["gap"].item(), abs=0.06)
    if hasattr(named, "predict_proba"):
        assert np.corrcoef(named.predict_proba(data.X)[:, 0], data.y)[0, 1] > 0.3


def test_the_estimators_own_positive_class_counts(data):
    y = np.array(["denied", "approved"])[data.y]
    fair = fp.FairClassifier(LogisticRegression(), "true_positive_rate_parity", pos_label="denied")
    sieve = fp.CertaintyFilter(fair).fit(data.X, y, data.sensitive_features)
    assert sieve.search_["gap"].item() < 0.08
    with pytest.raises(ValueError, match="Set only one"):
        sieve.set_params(pos_label="approved").fit(data.X, y, data.recorded)
    either = fp.CertaintyFilter(quick(), threshold=1).fit(data.X, y, data.recorded)
    assert either.score(data.X, y) > 0.65


def test_guessed_groups_cannot_be_certified(data):
    fair = fp.FairClassifier(LogisticRegression(), confidence_level=0.95)
    with pytest.raises(ValueError, match="guessed groups"):
        fp.CertaintyFilter(fair).fit(data.X, data.y, data.recorded)


def test_groups_reach_a_pipeline_inside_a_search_and_frames_stay_frames(data):
    search = GridSearchCV(make_pipeline(PCA(), fp.FairClassifier(LogisticRegression())), {}, cv=2)
    pipeline = fp.make_pipeline(StandardScaler(), fp.CertaintyFilter(threshold=1), search)
    pipeline.set_output(transform="pandas")
    pipeline.fit(data.X, data.y, certaintyfilter__sensitive_features=data.recorded)
    assert pipeline[-1].estimator_.best_estimator_[-1].groups_ == ["A", "B"]


@pytest.mark.filterwarnings("ignore:The best model within the bounds")
def test_auto_draws_the_groups_where_the_features_hardly_show_them():
    rng = np.random.default_rng(0)
    group = rng.random(8000) < 0.5
    skill = rng.normal(size=8000) + group
    X = np.c_[skill + rng.normal(size=8000) / 2, rng.normal(size=(8000, 30))]
    y, recorded = 1 * (skill > 0.5), fp.datasets.hide_groups(group, 0.03, random_state=0)
    auto, fixed = (
        fp.CertaintyFilter(postprocess(), threshold=threshold).fit(X, y, recorded).predict(X)
        for threshold in ("auto", np.inf)
    )
    assert gap(y, auto, sensitive_features=group) < 0.5 * gap(y, fixed, sensitive_features=group)
