"""The fair model is the user's learner: what is built into that holds."""

import pickle

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as resample
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier
from scipy.special import logit
from simulation import NEW, TRAIN, fit, gap
from sklearn.ensemble import BaggingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Bunch

import fairlearn_partial as fp
from fairlearn_partial.mitigation.refitting import relabel

METHODS = pytest.mark.parametrize("method", ["reduction", "postprocess"])
X = NEW.X[:2000]


def trees(**options):
    return LGBMClassifier(n_estimators=25, num_leaves=8, n_jobs=1, verbose=-1, **options)


@pytest.mark.parametrize(
    ("learner", "most"),
    [
        (trees(), 3),
        (LogisticRegression(), 1),
        (make_pipeline(StandardScaler(), LogisticRegression()), 1),
    ],
    ids=["trees", "linear", "pipeline"],
)
def test_the_score_is_a_blend_of_few_fits_and_nothing_else(learner, most):
    fair = fit("equalized_odds", learner=learner)
    log_odds = [logit(model.predict_proba(X)[:, 1]) for model in fair.estimators_]
    expected = fair.weights_ @ log_odds + fair.intercept_
    np.testing.assert_allclose(fair.decision_function(X), expected, atol=1e-6)
    assert (fair.weights_ > 0).all()
    assert len(fair.estimators_) <= most
    assert all(type(model) is type(learner) for model in fair.estimators_)


@METHODS
@pytest.mark.parametrize("n_groups", [2, 3])
def test_a_monotone_effect_is_never_reversed(method, n_groups):
    data = fp.datasets.make_grouped(5000, n_groups=n_groups, random_state=1)
    signs = np.sign(LogisticRegression().fit(data.X, data.y).coef_[0]).astype(int).tolist()
    learner = trees(monotone_constraints=signs)
    fair = fit(data=data, learner=learner, max_gap=0.12, selection_rate=0.4, method=method)
    assert fair.gap_.value < 0.125 < 0.2 < fair.unconstrained_gap_.value
    for step in np.diag(signs) * np.array([0.01, 0.5, 20])[:, None, None]:
        for one in step:
            assert (fair.decision_function(X + one) >= fair.decision_function(X) - 1e-9).all()


def test_a_correction_may_weaken_a_linear_effect_but_not_turn_it():
    frozen = FrozenEstimator(LogisticRegression().fit(NEW.X, NEW.y))
    fair = fit(learner=frozen, method="postprocess")
    slopes = fair.decision_function(np.eye(5)) - fair.decision_function(np.zeros((1, 5)))
    ratios = slopes / frozen.coef_[0]
    assert 0 <= ratios.min() < 0.5 * ratios.max()
    assert fair.gap_.value <= 0.01


@METHODS
def test_a_column_that_the_learner_ignores_decides_nothing(method):
    is_first = TRAIN.sensitive_features == "A"
    data = Bunch(**TRAIN | {"X": np.c_[TRAIN.X, is_first]})
    fair = fit(data=data, learner=trees(feature_contri=[1] * 5 + [0]), method=method, max_gap=0.05)
    as_first, as_other = (fair.decision_function(np.insert(NEW.X, 5, v, axis=1)) for v in (1, 0))
    np.testing.assert_array_equal(as_first, as_other)
    assert gap(as_first > 0, NEW) < 0.09
    assert np.mean((as_first > 0) == NEW.y) > 0.65


def test_limits_on_interactions_and_flat_tails_hold():
    fair = fit(learner=trees(interaction_constraints=[[j] for j in range(5)]))
    first, second = np.eye(5)[:2]
    scores = [fair.decision_function(X + step) for step in (0, first, second, first + second)]
    np.testing.assert_allclose(scores[0] + scores[3], scores[1] + scores[2], atol=1e-9)
    np.testing.assert_array_equal(*(fair.decision_function(X + k * first) for k in (50, 500)))


def people(n_rows_each):
    """Return rows in which each person's address stands several times, and half are known."""
    person = np.empty(3600, dtype=int)
    person[np.argsort(TRAIN.sensitive_features[:3600], kind="stable")] = (
        np.arange(3600) // n_rows_each
    )
    groups = pd.Series(TRAIN.sensitive_features[:3600]).groupby(person).transform("first")
    frame = pd.DataFrame(TRAIN.X[:3600]).add_prefix("x")
    return frame.assign(email=[f"{p}@example.org" for p in person]), groups.where(person % 2 == 0)


@METHODS
@pytest.mark.parametrize("n_rows_each", [4, 60])
def test_the_saved_model_names_nobody(method, n_rows_each):
    frame, groups = people(n_rows_each)
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    learner = CatBoostClassifier(8, depth=4, cat_features=["email"], **quiet)
    fair = fp.FairClassifier(learner, method=method, max_gap=0.1, n_folds=None)
    fair.fit(frame, TRAIN.y[:3600], sensitive_features=groups)
    assert fair.unconstrained_gap_.value > 0.2
    assert b"example.org" not in pickle.dumps(fair)


@pytest.mark.parametrize(("n_rows_each", "is_stated"), [(4, False), (40, True)])
@pytest.mark.filterwarnings("ignore:The best model within the bounds")
def test_a_correction_reads_no_indicator_of_one_person(n_rows_each, is_stated):
    frame, groups = people(n_rows_each)
    dummies = pd.get_dummies(frame, dtype=float).iloc[:, :105]
    plain = LogisticRegression().fit(dummies, TRAIN.y[:3600])
    fair = fp.FairClassifier(FrozenEstimator(plain), method="postprocess", n_folds=None)
    clusters = frame["email"] if is_stated else None
    fair.fit(dummies, TRAIN.y[:3600], sensitive_features=groups, clusters=clusters)
    rows = pd.DataFrame(np.eye(dummies.shape[1])[5:], columns=dummies.columns)
    added = fair.decision_function(rows) - fair.weights_ * plain.decision_function(rows)
    assert np.ptp(added) < 1e-9


BALANCERS = {
    "none": LogisticRegression(),
    "weights": LogisticRegression(class_weight="balanced"),
    "smote": resample(SMOTE(random_state=0), LogisticRegression()),
    "undersampling": resample(RandomUnderSampler(random_state=0), LogisticRegression()),
    "bagging": BaggingClassifier(LogisticRegression(class_weight="balanced"), 3, random_state=0),
    "forest": BalancedRandomForestClassifier(10, max_depth=3, random_state=0),
    "boosting": trees(unbalance=True, learning_rate=0.2),
    "cut-off": FixedThresholdClassifier(LogisticRegression(), threshold=0.2),
}


@pytest.mark.parametrize("name", BALANCERS)
@settings(max_examples=2)
@given(seed=st.integers(0, 99), share=st.floats(0.2, 0.4))
def test_the_decisions_approach_the_learners_own_as_the_bound_loosens(name, seed, share):
    data = fp.datasets.make_grouped(6000, random_state=seed)
    rows = (data.y == 0) | (np.random.default_rng(seed).random(6000) < share)
    data = Bunch(**{key: data[key][rows] for key in ("X", "y", "sensitive_features")})
    learner, quick = BALANCERS[name], {"n_folds": None}
    own = learner.fit(data.X, data.y).predict(X)
    loose = fit(data=data, learner=learner, max_gap=1, **quick)
    assert np.mean(loose.predict(X) == own) > 0.998
    near = fit(data=data, learner=learner, max_gap=0.9 * loose.gap_.value, **quick).predict(X)
    assert np.mean(near == own) > 0.85
    assert near.mean() == pytest.approx(own.mean(), abs=0.1)


def test_relabelling_gives_the_wanted_rates_with_the_fewest_flips():
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=30_000)
    risk, wanted = np.array([[0.2, 0.5, 0.9], [0.6, 0.5, 0.1]])[:, kind]
    y = 1 * (rng.random(30_000) < risk)
    labels = relabel(y, risk, wanted, rng)
    by_kind = pd.DataFrame({"rate": labels, "flipped": labels != y}).groupby(kind).mean()
    np.testing.assert_allclose(by_kind, [[0.6, 0.4], [0.5, 0], [0.1, 0.8]], atol=0.01)
