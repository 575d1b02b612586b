"""`clusters=` is taken at every door, and makes a person count once."""

import inspect

import numpy as np
import pandas as pd
import pytest
from conftest import made_quick
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from scipy import stats
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score

import fairlearn_partial as fp

DATA = fp.datasets.make_grouped(600, random_state=0)
GROUPS = fp.datasets.hide_groups(DATA.sensitive_features, 0.4, random_state=0).to_numpy()
DECISIONS, FOURFOLD = DATA.X[:, 0] > 0, np.arange(600).repeat(4)
ESTIMATORS = [
    kind
    for kind in (getattr(home, name) for home in (fp, fp.baselines) for name in home.__all__)
    if isinstance(kind, type) and issubclass(kind, BaseEstimator) and hasattr(kind, "fit")
]


def audit(rows, groups=GROUPS, **options):
    return fp.audit(DATA.y[rows], DECISIONS[rows], sensitive_features=groups[rows], **options)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_fit_takes_clusters_and_single_rows_change_nothing(kind):
    wrappers = {
        fp.FairClassifier: fp.FairClassifier(LogisticRegression()),
        fp.FairRegressor: fp.FairRegressor(Ridge(), max_gap=0.1),
    }
    model = made_quick(wrappers[kind] if kind in wrappers else kind())
    has_label = "sensitive_features" in inspect.signature(kind.fit).parameters
    rows = {"y": DATA.y, "sensitive_features": GROUPS} if has_label else {"y": GROUPS}

    def answers(clusters):
        model.fit(DATA.X, **rows, clusters=clusters)
        methods = {fp.CertaintyFilter: "entropy", fp.FairRegressor: "predict"}
        return getattr(model, methods.get(kind, "predict_proba"))(DATA.X)

    np.testing.assert_allclose(answers([f"id {-i}" for i in range(600)]), answers(None))
    assert np.isfinite(np.asarray(answers(np.arange(600) // 3))).all()


@pytest.mark.parametrize("scope", ["population", "rows"])
@pytest.mark.parametrize("groups", [DATA.sensitive_features, GROUPS], ids=["all", "some"])
def test_copies_in_a_cluster_count_once_in_the_variance_and_each_in_the_counts(groups, scope):
    once = audit(np.arange(600), groups, scope=scope).estimates
    often = audit(FOURFOLD, groups, clusters=FOURFOLD, scope=scope).estimates
    np.testing.assert_allclose(often["value"], once["value"], atol=0.002)
    widths = [table["high"] - table["low"] + 1e-9 for table in (often, once)]
    assert (
        (widths[0] / widths[1]).between(0.99, 1.08).all()
    )  # Student's quantile is a little wider.
    np.testing.assert_array_equal(often["n_known"], 4 * once["n_known"])


def test_a_mean_has_the_textbook_cluster_robust_interval():
    score = DATA.X[FOURFOLD, 1] + np.random.default_rng(0).normal(size=2400)
    report = audit(FOURFOLD, DATA.sensitive_features, y_score=score, clusters=FOURFOLD)
    by_person = score.reshape(600, 4).mean(axis=1)[DATA.sensitive_features == "B"]
    mean = report.rate("mean_score", "B")
    assert (mean.low, mean.high) == pytest.approx(
        stats.ttest_1samp(by_person, 0).confidence_interval()
    )


def test_what_a_cluster_shares_cancels_in_a_difference_within_it():
    rng, couples = np.random.default_rng(0), np.arange(1000) // 2
    score = rng.normal(size=500)[couples] + 0.1 * rng.normal(size=1000)
    report = fp.audit(None, score, sensitive_features=["a", "b"] * 500, clusters=couples)
    difference = report.difference("mean_prediction", "a", "b")
    paired = stats.ttest_rel(score[::2], score[1::2]).confidence_interval()
    assert (difference.low, difference.high) == pytest.approx(paired, abs=5e-4)


def test_one_persons_rows_have_no_interval_and_are_withheld_from_the_page():
    rows = np.r_[np.zeros(30, int), 1:600]
    report = audit(rows, np.array(["C", *DATA.sensitive_features[1:]]), clusters=rows)
    assert "one known cluster of 'C'" in report.rate("accuracy", "C").reason
    assert np.isnan(report.rate("accuracy", "C").low)
    assert "fewer than 5 clusters" in report.to_html()


def test_different_people_who_look_alike_all_count():
    rng = np.random.default_rng(0)
    X = rng.integers(8, size=(5000, 4))
    y, groups = X[:, 0] + X[:, 1] > 7, (X[:, 0] > 3) ^ (rng.random(5000) < 0.03)
    fair = fp.FairClassifier(LogisticRegression(), max_gap=0.9).fit(X, y, sensitive_features=groups)
    audited = fp.audit(y, fair.predict(X), sensitive_features=groups).gap("demographic_parity")
    assert vars(fair.gap_) == pytest.approx(vars(audited))
    assert fair.gap_.n_known == 5000


def test_a_plan_asks_whole_people_and_prefers_those_with_many_rows():
    rows = np.arange(600).repeat(1 + 7 * (np.arange(600) % 2))
    given = {"sensitive_features": np.where(rows < 60, DATA.sensitive_features[rows], None)}
    plan = fp.plan_annotation(None, DECISIONS[rows], budget=100, clusters=rows, **given)
    asked = np.unique(rows[plan.rows])
    assert len(asked) == plan.n_asked == 100
    np.testing.assert_array_equal(plan.rows, np.flatnonzero(np.isin(rows, asked)))
    assert asked.min() >= 60
    assert (asked % 2).mean() > 0.75
    assert "Ask 100 clusters" in repr(plan)

    given["sensitive_features"][plan.rows] = DATA.sensitive_features[rows[plan.rows]]
    report = fp.audit(None, DECISIONS[rows], clusters=rows, known_proba=plan.known_proba, **given)
    difference = report.difference("selection_rate", "A", "B")
    assert difference.high - difference.low == pytest.approx(plan.width, rel=0.15)


def test_the_scorer_takes_clusters_from_the_index_or_by_routing():
    X, y, groups = DATA.X[FOURFOLD], DATA.y[FOURFOLD], DATA.sensitive_features[FOURFOLD]
    frame = pd.DataFrame(X, pd.MultiIndex.from_arrays([FOURFOLD, groups], names=["id", "group"]))

    def scores(X, params=None, **levels):
        scorer = fp.make_gap_scorer("demographic_parity", end="high", **levels)
        return cross_val_score(LogisticRegression(), X, y, scoring=scorer, cv=2, params=params)

    clustered = scores(frame, sensitive_features="group", clusters="id")
    assert (clustered < scores(frame, sensitive_features="group") - 0.03).all()
    with config_context(enable_metadata_routing=True):
        np.testing.assert_allclose(
            scores(X, {"sensitive_features": groups, "clusters": FOURFOLD}), clustered
        )


@pytest.mark.parametrize("wrapper", [fp.CertaintyFilter, fp.baselines.PseudoLabelClassifier])
def test_clusters_are_handed_on_to_a_learner_that_takes_them(wrapper):
    rows = {"X": DATA.X[FOURFOLD], "y": DATA.y[FOURFOLD], "sensitive_features": GROUPS[FOURFOLD]}
    options = {"threshold": 1} if wrapper is fp.CertaintyFilter else {}
    model = wrapper(fp.FairClassifier(LogisticRegression()), **options)
    with_, without = (model.fit(**rows, clusters=c).estimator_.gap_.high for c in (FOURFOLD, None))
    assert with_ > 1.5 * without
    for stock in (
        ExponentiatedGradient(LogisticRegression(), DemographicParity(), max_iter=2),
        ThresholdOptimizer(estimator=LogisticRegression(), grid_size=10),
    ):
        assert wrapper(stock, **options).fit(**rows, clusters=FOURFOLD).score(DATA.X, DATA.y) > 0.6


def test_ids_may_be_written_in_any_way():
    typed = [[i, str(i), f" {i}", i][turn % 4] for turn, i in enumerate(FOURFOLD.tolist())]
    expected = audit(FOURFOLD, clusters=FOURFOLD).estimates
    for clusters in typed, 1.0 * FOURFOLD, pd.Categorical(-FOURFOLD):
        pd.testing.assert_frame_equal(audit(FOURFOLD, clusters=clusters).estimates, expected)


@pytest.mark.parametrize(
    ("clusters", "message"),
    [
        ([None, *range(599)], "clusters is missing in row 0"),
        (["a", " ", *range(598)], "clusters is missing in row 1"),
        (range(599), "clusters has 599 rows"),
        (np.ones(600), "same value in every row"),
        (np.ones((600, 2)), "clusters has 2 columns"),
    ],
)
def test_bad_clusters_are_refused(clusters, message):
    with pytest.raises(ValueError, match=message):
        audit(np.arange(600), clusters=clusters)


SITES = fp.datasets.make_grouped(6000, random_state=3)
SITE = np.arange(6000) % 10


def test_a_few_large_clusters_do_not_hide_that_a_decision_is_never_on_record():
    selected = SITES.X[:, 0] > 0
    rows = {
        "sensitive_features": np.where(selected, SITES.sensitive_features, None),
        "clusters": SITE,
    }
    assert "never have their group" in fp.audit(None, selected, **rows).gap("selection_rate").reason
    with pytest.raises(ValueError, match="no known row where y is False"):
        fp.FairClassifier(LogisticRegression()).fit(SITES.X, selected, **rows)


@pytest.mark.parametrize("known", [np.arange(6000) % 7 == 0, SITE < 7], ids=["rows", "sites"])
def test_a_few_large_clusters_do_not_hide_a_group_column(known):
    codes = np.where(known, SITES.sensitive_features == "A", np.nan)
    with pytest.raises(ValueError, match="copy of sensitive_features"):
        fp.audit(None, SITES.y, sensitive_features=codes, X=np.c_[SITES.X, codes], clusters=SITE)


def test_sites_that_differ_do_not_hide_who_is_on_record_within_them():
    y_pred, luck = SITES.X[:, 2] > 0, np.random.default_rng(0).random(6000)
    known = luck < np.where((SITES.X[:, 0] > 0) == y_pred, 0.5, 0.1) * (0.3 + SITE / 6)
    groups = np.where(known, SITES.sensitive_features, None)
    given = {"X": SITES.X[:, :1], "group_model": DummyClassifier(), "clusters": SITE}
    report = fp.audit(None, y_pred, sensitive_features=groups, **given)
    # The decision is unrelated to the group, and a constant propensity would show 0.35.
    assert abs(report.difference("selection_rate", "A", "B").value) < 0.1


def test_a_plan_says_if_it_asks_clusters_that_are_partly_known():
    groups = np.where(np.arange(2400) % 4 == 0, DATA.sensitive_features[FOURFOLD], None)
    plan = fp.plan_annotation(
        None, DECISIONS[FOURFOLD], budget=20, sensitive_features=groups, clusters=FOURFOLD
    )
    assert "20 of them already have a known row" in repr(plan)
