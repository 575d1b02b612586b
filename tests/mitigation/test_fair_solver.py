"""What FairClassifier promises about gaps and accuracy."""

import re

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from fairlearn.reductions import DemographicParity, EqualizedOdds, ExponentiatedGradient
from simulation import NEW, TRAIN, fit, gap
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import fairlearn_partial as fp
from fairlearn_partial._statistics import NOTIONS


@pytest.mark.parametrize("method", ["reduction", "postprocess"])
@pytest.mark.parametrize("n_groups", [2, 4])
@pytest.mark.parametrize("notion", NOTIONS)
def test_the_decisions_meet_the_gap(notion, n_groups, method):
    data = fp.datasets.make_grouped(6000, n_groups=n_groups, random_state=0)
    fair = fit(notion, data, max_gap=0.02, method=method)
    assert gap(fair.predict(data.X), data, notion) == pytest.approx(fair.gap_.value)
    assert fair.gap_.value <= 0.02
    assert fair.accuracy_ > 0.66
    assert fair.n_fits_ <= (4 if method == "reduction" else 1)


@pytest.mark.parametrize(
    ("notion", "moment"),
    [("demographic_parity", DemographicParity), ("equalized_odds", EqualizedOdds)],
)
def test_as_accurate_as_exponentiated_gradient(notion, moment):
    stock = ExponentiatedGradient(LogisticRegression(), moment(difference_bound=0.0125))
    stock.fit(TRAIN.X, TRAIN.y, sensitive_features=TRAIN.sensitive_features)
    expected = sum(w * stock.predictors_[i].score(NEW.X, NEW.y) for i, w in stock.weights_.items())
    assert fit(notion, max_gap=0.02).score(NEW.X, NEW.y) > expected - 0.003


def test_a_bound_that_is_already_met_changes_nothing():
    plain, fair = LogisticRegression().fit(NEW.X, NEW.y), fit(data=NEW, max_gap=0.9)
    np.testing.assert_array_equal(fair.predict(TRAIN.X), plain.predict(TRAIN.X))
    np.testing.assert_allclose(fair.predict_proba(TRAIN.X), plain.predict_proba(TRAIN.X), atol=1e-3)
    assert fair.accuracy_given_up_ == 0


def test_a_learner_with_two_scores_needs_a_correction_to_hold_a_selection_rate():
    signs = FunctionTransformer(lambda X: np.sign(X[:, :1]))
    stump = make_pipeline(signs, LogisticRegression())
    with pytest.raises(ValueError, match='method="postprocess"'):
        fit(learner=stump, selection_rate=0.2, max_gap=0.001)
    options = {"selection_rate": 0.2, "method": "postprocess"}
    decisions = fit(learner=DecisionTreeClassifier(), **options).predict(NEW.X)
    assert decisions.mean() == pytest.approx(0.2, abs=0.02)
    assert gap(decisions, NEW) < 0.04


def test_a_shallow_tree_is_not_judged_by_its_different_folds():
    fair = fit(learner=DecisionTreeClassifier(max_depth=2))
    assert gap(fair.predict(TRAIN.X), TRAIN) <= 0.01
    assert gap(fair.predict(NEW.X), NEW) < 0.05


class MeanLabel(TransformerMixin, BaseEstimator):
    """Adds the mean label of the rows that agree in the last column."""

    def fit(self, X, y=None):
        self.means_ = pd.Series(y).groupby(X[:, -1].round(3)).mean()
        return self

    def transform(self, X):
        return np.c_[X, self.means_.reindex(X[:, -1].round(3), fill_value=0.5)]


def test_a_transformer_with_an_optional_y_may_overfit_too():
    learner = make_pipeline(MeanLabel(), LogisticRegression())
    fair = fit(learner=learner)
    assert gap(fair.predict(NEW.X), NEW) < 0.05
    assert fair.accuracy_ == pytest.approx(fair.score(NEW.X, NEW.y), abs=0.035)
    with pytest.raises(ValueError, match="trained on these rows"):
        fit(learner=FrozenEstimator(learner.fit(TRAIN.X, TRAIN.y)), method="postprocess")


def test_a_forest_needs_its_folds():
    fair = fit("equalized_odds", learner=RandomForestClassifier(10), n_folds=None)
    assert gap(fair.predict(NEW.X), NEW, "equalized_odds") > 0.1


@pytest.mark.filterwarnings("ignore:The best model within the bounds")
def test_the_reduction_finds_groups_that_no_line_separates():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    groups = (X[:, 0] > 0) == (X[:, 1] > 0)
    y = abs(X[:, 2]) + groups + 0.3 * rng.normal(size=6000) > 1.2
    reduced, corrected = (
        fp.FairClassifier(
            DecisionTreeClassifier(min_samples_leaf=100), method=method, n_folds=None
        ).fit(X, y, sensitive_features=groups)
        for method in ("reduction", "postprocess")
    )
    assert reduced.gap_.value <= 0.01
    assert reduced.accuracy_ > max(corrected.accuracy_ + 0.03, 0.69)


def test_min_ratio():
    fair = fit(min_ratio=0.8)
    ratio = metrics.demographic_parity_ratio(
        TRAIN.y, fair.predict(TRAIN.X), sensitive_features=TRAIN.sensitive_features
    )
    assert 0.8 <= ratio < 0.83
    assert fair.ratio_.value == pytest.approx(ratio)


@pytest.mark.parametrize("bound", [{"difference_bound": 0.03}, {"ratio_bound": 0.9}])
def test_a_moment_keeps_its_meaning(bound):
    moment = fp.SoftEqualizedOdds(**bound)
    rows = {"sensitive_features": TRAIN.sensitive_features, "control_features": TRAIN.X[:, 4] > 0}
    fair = fit(moment, rows=rows)
    assert not moment.data_loaded
    moment.load_data(TRAIN.X, TRAIN.y, **rows)
    assert -0.01 < (moment.gamma(fair.predict) - moment.bound()).max() <= 0


def test_a_robust_moment_bounds_every_member():
    first = TRAIN.group_proba["A"].to_numpy()
    members = np.stack([first, first**1.5, 0.9 * first + 0.1 * (TRAIN.X[:, 2] > 0)], axis=1)
    members = np.stack([members, 1 - members], axis=2)
    fair = fit(
        fp.SoftDemographicParity(uncertainty="robust"), rows={"group_proba": members}, max_gap=0.03
    )
    rates = np.einsum("n,nmk->mk", fair.predict(TRAIN.X), members) / members.sum(axis=0)
    assert np.ptp(rates, axis=1).max() <= 0.03


def test_probabilities_alone_bound_the_linear_estimate_too():
    fair = fit(rows={"group_proba": TRAIN.group_proba}, max_gap=0.05)
    slope = np.polyfit(TRAIN.group_proba["A"], fair.predict(TRAIN.X), 1)[0]
    assert 0.045 < abs(slope) <= 0.05
    assert fair.gap_.value == pytest.approx(abs(slope))
    assert fair.gap_.low <= gap(fair.predict(TRAIN.X), TRAIN) <= fair.gap_.high


def test_small_groups_meet_the_bound_on_their_own_rows():
    rng, n_rows = np.random.default_rng(0), 3000
    groups = rng.choice(4, n_rows, p=[0.93, 0.04, 0.015, 0.015])
    X = rng.normal(size=(n_rows, 40)) + 0.7 * np.outer(groups == 0, np.eye(40)[0])
    fair = fp.FairClassifier(LogisticRegression(), max_gap=0.03, selection_rate=0.3)
    fair.fit(X, X[:, :2].sum(axis=1) + rng.logistic(size=n_rows) > 1, sensitive_features=groups)
    assert np.ptp(np.bincount(groups, fair.predict(X)) / np.bincount(groups)) < 0.06


def test_a_group_that_the_probabilities_hardly_tell_apart_spoils_nothing():
    rng = np.random.default_rng(0)
    evidence = rng.normal(size=6000) + np.where(TRAIN.sensitive_features == "A", 1, -1)
    first = 1 / (1 + 0.6 * np.exp(-2 * evidence))
    other = rng.lognormal(-5, 1, size=6000).clip(max=0.9)
    proba = np.c_[first * (1 - other), (1 - first) * (1 - other), other]
    with_other, without = (fit(rows={"group_proba": p}, max_gap=0.05) for p in (proba, first))
    assert with_other.gap_.value <= 0.05
    assert gap(with_other.predict(NEW.X), NEW) < 0.09
    assert with_other.accuracy_ > without.accuracy_ - 0.005


def test_weights_count_in_the_rates():
    weights = np.where(TRAIN.X[:, 0] > 0.5, 5.0, 1.0) * (TRAIN.X[:, 1] > -1)
    groups = {"sensitive_features": TRAIN.sensitive_features, "sample_weight": weights}
    decisions = fit(rows=groups).predict(TRAIN.X)
    assert metrics.demographic_parity_difference(TRAIN.y, decisions, **groups) <= 0.01
    assert gap(decisions, TRAIN) > 0.01


def test_costs_and_selection_rate_move_the_decisions():
    costly, plain = (fit(costs=costs).predict(TRAIN.X) for costs in ({"fp": 1, "fn": 3}, None))
    cost = np.where(TRAIN.y, 3, 1)
    assert cost @ (costly != TRAIN.y) < 0.85 * cost @ (plain != TRAIN.y)
    fixed = fit(selection_rate=0.2).predict(TRAIN.X)
    assert fixed.mean() == pytest.approx(0.2, abs=0.00201)
    assert max(gap(costly, TRAIN), gap(fixed, TRAIN)) <= 0.01


@pytest.mark.parametrize(
    ("learner", "ratio"),
    [
        (LogisticRegression(class_weight={"yes": 3}), 3),
        (make_pipeline(LogisticRegression(class_weight="balanced")), 1 / TRAIN.y.mean() - 1),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.25), 3),
    ],
    ids=["given", "balanced", "cut-off"],
)
def test_a_learners_class_weights_are_the_costs(learner, ratio):
    labels, groups = np.array(["no", "yes"])[TRAIN.y], TRAIN.sensitive_features
    fair, loose = (
        fp.FairClassifier(learner, max_gap=bound).fit(TRAIN.X, labels, sensitive_features=groups)
        for bound in (0.01, 1)
    )
    costly = fit(costs={"fp": 1, "fn": ratio}).predict(NEW.X)
    assert np.mean((fair.predict(NEW.X) == "yes") == costly) > 0.9
    assert np.mean(loose.predict(NEW.X) == learner.fit(TRAIN.X, labels).predict(NEW.X)) > 0.95


def test_class_weights_that_the_learner_itself_undoes_are_no_costs():
    learner = CalibratedClassifierCV(LogisticRegression(class_weight={1: 5}), cv=2)
    own = learner.fit(TRAIN.X, TRAIN.y).predict(NEW.X)
    np.testing.assert_array_equal(fit(learner=learner, max_gap=1).predict(NEW.X), own)


@pytest.mark.parametrize("max_gap", [0.1, 1])
def test_costs_need_no_calibrated_scores(max_gap):
    cost = np.where(NEW.y, 5, 1)
    calibrated, other = (
        fit(learner=learner, costs={"fp": 1, "fn": 5}, max_gap=max_gap).predict(NEW.X)
        for learner in (LogisticRegression(), LinearSVC())
    )
    assert cost @ (other != NEW.y) < 1.02 * cost @ (calibrated != NEW.y) < 0.9 * sum(NEW.y == 0)


@pytest.mark.parametrize("notion", ["demographic_parity", "equalized_odds"])
def test_every_class_of_several_meets_the_gap(notion):
    noise = np.random.default_rng(0).normal(size=6000)
    y = np.digitize(TRAIN.X[:, :4].sum(axis=1) + noise, [-1, 1])
    fair = fp.FairClassifier(LogisticRegression(), notion, max_gap=0.03, method="postprocess")
    decisions = fair.fit(TRAIN.X, y, sensitive_features=TRAIN.sensitive_features).predict(TRAIN.X)
    difference = getattr(metrics, f"{notion}_difference")
    gaps = [
        difference(y == c, decisions == c, sensitive_features=TRAIN.sensitive_features)
        for c in range(3)
    ]
    assert (fair.gap_.value, fair.gap_.n_known) == (pytest.approx(max(gaps)), 6000)
    assert max(gaps) <= 0.03 < 0.6 < fair.accuracy_


def test_a_group_with_no_positives_has_no_gap_to_report():
    y = TRAIN.y * (TRAIN.sensitive_features == "A")
    fair = fp.FairClassifier(LogisticRegression(), "equalized_odds", max_gap=0.05)
    fair.fit(TRAIN.X, y, sensitive_features=TRAIN.sensitive_features)
    assert np.isnan(fair.gap_.value)
    assert "'B'" in fair.gap_.reason


def test_a_constant_model_comes_with_a_warning():
    groups = TRAIN.sensitive_features
    with pytest.warns(UserWarning, match="same decision"):
        fair = fp.FairClassifier(LogisticRegression()).fit(
            1.0 * (groups == "A")[:, None], TRAIN.y, sensitive_features=groups
        )
    assert fair.accuracy_ == pytest.approx(np.bincount(TRAIN.y).max() / 6000)


def test_a_model_that_selects_almost_nobody_comes_with_the_figures():
    X = np.c_[(TRAIN.sensitive_features == "A") + 0.3 * TRAIN.X[:, 4], np.zeros(6000)]
    y = np.random.default_rng(0).random(6000) < 0.1 + 0.45 * X[:, 0]
    with pytest.warns(
        UserWarning, match=r"True to \d\.\d% of the rows, where .* to 3\d.*selection_rate"
    ):
        fp.FairClassifier(LogisticRegression()).fit(
            X, y, sensitive_features=TRAIN.sensitive_features
        )


@pytest.mark.parametrize("method", ["reduction", "postprocess"])
@pytest.mark.parametrize("groups", [None, ["b"]])
def test_a_reference_group_and_chosen_groups_bound_only_their_pairs(groups, method):
    data = fp.datasets.make_grouped(9000, n_groups=4, random_state=0)
    fair = fit(data=data, max_gap=0.04, reference_group="A", groups=groups, method=method)
    rates = pd.Series(fair.predict(data.X)).groupby(data.sensitive_features).mean()
    compared = rates.drop("A") if groups is None else rates[["B"]]
    assert fair.gap_.value == pytest.approx((compared - rates["A"]).abs().max())
    assert fair.ratio_.value == pytest.approx(np.exp(-np.log(compared / rates["A"]).abs().max()))
    assert fair.gap_.value <= 0.04
    if groups:
        assert np.ptp(rates) > 0.1
        assert fair.accuracy_ > fit(data=data, max_gap=0.04, method=method).accuracy_ + 0.01


def test_a_refusal_says_how_many_known_rows_would_do():
    def certify(n_known):
        recorded = np.where(np.arange(30_000) < n_known, NEW.sensitive_features, None)
        rows = {"sensitive_features": recorded}
        options = {"max_gap": 0.08, "confidence_level": 0.95, "group_model": LogisticRegression()}
        return fit(data=NEW, rows=rows, **options)

    with pytest.raises(fp.CertificationError, match="more known rows") as refusal:
        certify(300)
    more = int(re.search(r"About ([\d,]+) more", str(refusal.value))[1].replace(",", ""))
    assert 1000 < more < 20_000
    assert certify(300 + more).gap_.high <= 0.08


def test_probabilities_alone_certify_nothing():
    with pytest.raises(ValueError, match="needs known rows"):
        fit(rows={"group_proba": TRAIN.group_proba}, max_gap=0.2, confidence_level=0.95)
