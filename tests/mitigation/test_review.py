"""What a reviewer gets from a fitted FairClassifier: risks, reasons and the summary."""

import pickle

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy import sparse
from scipy.special import softmax
from simulation import NEW, TRAIN, fit
from sklearn import metrics
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV, calibration_curve
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.utils import Bunch
from xgboost import DMatrix, XGBClassifier

import fairlearn_partial as fp

DATA = fp.datasets.make_grouped(2000, random_state=0)
FRAME = pd.DataFrame(DATA.X[:, 1:], columns=["a", "a_b", "c", "<d>"]).assign(
    kind=pd.Categorical(np.digitize(DATA.X[:, 0], [-1, 0, 1]).astype(str))
)
ENCODE = make_column_transformer(
    (OneHotEncoder(), ["kind"]), (StandardScaler(), ["a", "a_b", "<d>"])
)
TREES = LGBMClassifier(n_estimators=10, num_leaves=8, n_jobs=1, verbose=-1)


def quick_fit(learner, X, y=DATA.y, **options):
    data = Bunch(**DATA | {"X": X, "y": y})
    return fit(data=data, learner=learner, n_folds=None, max_gap=0.05, **options)


@pytest.mark.parametrize(
    "learner",
    [LogisticRegression(class_weight={1: 2}), RandomForestClassifier(20), GaussianNB()],
    ids=lambda learner: type(learner).__name__,
)
def test_the_risk_is_calibrated_on_new_rows_and_ranks_as_the_score(learner):
    fair = fit(learner=learner, max_gap=0.05)
    risk = fair.predict_risk(NEW.X)
    curve = calibration_curve(NEW.y, risk, n_bins=5, strategy="quantile")
    np.testing.assert_allclose(*curve, atol=0.04)
    assert (np.diff(risk[np.argsort(fair.decision_function(NEW.X))]) >= 0).all()


def test_the_risk_is_that_of_the_positive_class():
    labels = np.where(DATA.y, "approved", "denied")
    risk = quick_fit(None, DATA.X, labels, pos_label="approved").predict_risk(NEW.X)
    assert metrics.roc_auc_score(NEW.y, risk) > 0.7
    with pytest.raises(ValueError, match="Pass pos_label"):
        quick_fit(None, DATA.X, labels).predict_risk(NEW.X)


@pytest.mark.parametrize("method", ["reduction", "postprocess"])
@pytest.mark.parametrize(
    ("learner", "X"),
    [
        (LogisticRegression(), sparse.csr_array(DATA.X)),
        (make_pipeline(ENCODE, LogisticRegression()), FRAME),
        (make_pipeline(ENCODE, GaussianNB()), FRAME),
        (TREES, FRAME),
        (
            XGBClassifier(n_estimators=5, n_jobs=1, enable_categorical=True),
            FRAME.drop(columns="<d>"),
        ),
        (CatBoostClassifier(5, cat_features=["kind"], verbose=0, allow_writing_files=False), FRAME),
        (HistGradientBoostingClassifier(max_iter=5), FRAME),
        (RandomForestClassifier(5, max_depth=5), DATA.X),
    ],
    ids=["sparse", "linear", "other", "lightgbm", "xgboost", "catboost", "histogram", "forest"],
)
def test_contributions_add_up_by_the_users_columns(learner, X, method):
    fair = quick_fit(learner, X, method=method)
    found = fair.explain(X[:30])
    assert found.feature_names == list(getattr(X, "columns", ["x0", "x1", "x2", "x3", "x4"]))
    total = found.values.sum(axis=1) + found.base_values
    np.testing.assert_allclose(total, fair.decision_function(X[:30]), atol=1e-9)
    assert np.ptp(found.base_values) < 1e-4  # so the contributions alone tell the rows apart
    np.testing.assert_allclose(fair.explain(X[:1]).values, found.values[:1], atol=1e-9)
    if hasattr(learner, "steps"):
        assert not found[:, "c"].values.any()


@pytest.mark.filterwarnings("error:LightGBM")
def test_contributions_are_exact_for_trees_and_lines():
    fair = quick_fit(TREES, DATA.X)
    own = [model.predict(NEW.X[:9], pred_contrib=True)[:, :-1] for model in fair.estimators_]
    np.testing.assert_allclose(fair.explain(NEW.X[:9]).values, np.tensordot(fair.weights_, own, 1))
    fair = quick_fit(None, DATA.X)
    expected = fair.weights_ * fair.estimators_[0].coef_ * (NEW.X[:9] - NEW.X.mean(axis=0))
    np.testing.assert_allclose(fair.explain(NEW.X[:9], background=NEW.X).values, expected)


@pytest.mark.parametrize("learner", [LogisticRegression(), TREES], ids=["linear", "trees"])
def test_contributions_to_several_classes(learner):
    fair = quick_fit(learner, DATA.X, DATA.y + (DATA.X[:, 3] > 0), method="postprocess")
    found = fair.explain(DATA.X[:9])
    total = found.values.sum(axis=1) + found.base_values
    np.testing.assert_allclose(total, fair.decision_function(DATA.X[:9]), atol=1e-9)
    assert np.ptp(found.base_values, axis=0).max() < 1e-6


def test_an_absent_entry_stays_missing_for_xgboost():
    X = sparse.csr_array(np.where(DATA.X > 0, DATA.X, 0))
    fair = quick_fit(XGBClassifier(n_estimators=5, max_depth=3, n_jobs=1), X)
    boosters = [model.get_booster() for model in fair.estimators_]
    own = [booster.predict(DMatrix(X[:9]), pred_contribs=True)[:, :-1] for booster in boosters]
    np.testing.assert_allclose(fair.explain(X[:9]).values, np.tensordot(fair.weights_, own, 1))


def test_histogram_trees_with_categories_get_treeshaps_values():
    # A category of two values splits the rows as its indicator does, which shap can read.
    numbers = pd.DataFrame(DATA.X).add_prefix("x").assign(x2=1.0 * (DATA.X[:, 0] > 0))
    numbers.iloc[::3, 1] = np.nan
    categories = numbers.assign(x2=numbers["x2"].map({0: "low", 1: "high"}).astype("category"))
    learner, values = HistGradientBoostingClassifier(max_iter=4), []
    for X in numbers.drop(columns="x0"), categories.drop(columns="x0"):
        fair = fp.FairClassifier(learner, max_gap=1, n_folds=None)
        fair.fit(X, DATA.y, sensitive_features=DATA.sensitive_features)
        values.append(fair.explain(X[:20]).values)
    assert values[0][:, 1].all()
    np.testing.assert_allclose(*values, atol=1e-6)


def test_a_row_is_never_compared_with_the_rest_of_its_batch():
    learner = CalibratedClassifierCV(make_pipeline(ENCODE, GaussianNB()), cv=2, ensemble=False)
    fair = fp.FairClassifier(learner, max_gap=1, n_folds=None)
    fair.fit(FRAME, DATA.y, sensitive_features=DATA.sensitive_features)
    with pytest.raises(ValueError, match="Pass some as background"):
        fair.explain(FRAME[:9])
    many, one = (fair.explain(FRAME[:n], background=FRAME[:2]).values for n in (9, 1))
    np.testing.assert_allclose(many[:1], one, atol=1e-9)


def test_a_transformer_without_names():
    def fit_with(columns, **names):
        squash = FunctionTransformer(np.tanh, **names), columns
        encode = make_column_transformer(
            (OneHotEncoder(), ["kind"]), squash, remainder="passthrough"
        )
        return quick_fit(make_pipeline(encode, LogisticRegression()), FRAME, method="postprocess")

    found = fit_with(["a"]).explain(FRAME[:5])
    named = fit_with(["a"], feature_names_out="one-to-one").explain(FRAME[:5])
    assert found.feature_names == list(FRAME)
    np.testing.assert_allclose(found.values, named.values)
    fair = fit_with(["a", "c"])
    with pytest.raises(ValueError, match="feature_names_out='one-to-one'"):
        fair.explain(FRAME[:5])
    assert fair.explain(FRAME[:5], background=FRAME[5:6]).feature_names == list(FRAME)


@pytest.mark.parametrize("is_hidden", [False, True])
def test_a_correction_keeps_the_order_of_grades(is_hidden):
    rng, grades = np.random.default_rng(0), ["low", "fair", "good", "high", "top"]
    group = rng.random(2000) < 0.5
    rank = rng.binomial(4, 0.3 + 0.4 * group)
    kind = pd.CategoricalDtype(grades, ordered=True) if is_hidden else object
    X = pd.DataFrame({"grade": pd.Series(np.take(grades, rank), dtype=kind)})
    X["skill"], X["luck"] = rng.normal(group / 2), rng.normal(size=2000)
    y = rank / 3 + X["skill"] + X["luck"] + rng.logistic(size=2000) > 1
    encode = make_column_transformer(
        (OrdinalEncoder(categories=[grades]), ["grade"]), remainder="passthrough"
    )
    learner = make_pipeline(encode, clone(TREES).set_params(monotone_constraints=[1, 0, 0]))
    learner = VotingClassifier([("only", learner)], voting="soft") if is_hidden else learner
    fair = fp.FairClassifier(learner, method="postprocess", max_gap=0.03, n_folds=None)
    fair.fit(X, y, sensitive_features=group)
    scores = [fair.decision_function(X.assign(grade=g).astype({"grade": kind})) for g in grades]
    assert np.diff(scores, axis=0).min() >= -1e-9
    assert fair.gap_.value < 0.04 < 0.2 < fair.unconstrained_gap_.value


def test_wrong_records_and_blanks_do_not_make_ids_pass_for_categories():
    rng, person = np.random.default_rng(0), np.arange(50).repeat(40)
    group = person % 2
    X = pd.DataFrame({"skill": rng.normal(group), "luck": rng.normal(size=2000)})
    y = X.sum(axis=1) + rng.normal(size=50)[person] + rng.normal(size=2000) > 0.5
    X["email"] = np.where(person < 10, "", [f"{p}@example.org" for p in person])
    learner = CatBoostClassifier(15, cat_features=["email"], verbose=0, allow_writing_files=False)
    fair = fp.FairClassifier(learner, method="postprocess", max_gap=0.1, n_folds=None)
    fair.fit(X, y, sensitive_features=group ^ (rng.random(2000) < 0.03))
    assert "email" in fair.rule_.correction.labels
    assert b"example.org" not in pickle.dumps(fair)


def test_a_frozen_model_that_is_overconfident_is_still_refused_its_own_rows():
    class Sharpened(RandomForestClassifier):
        def predict_proba(self, X):
            return softmax(12 * super().predict_proba(X) + X[:, :2] / 100, axis=1)

    frozen = FrozenEstimator(Sharpened(20, min_samples_leaf=5, random_state=0).fit(DATA.X, DATA.y))
    with pytest.raises(ValueError, match="rows that it has not seen"):
        fit(data=DATA, learner=frozen, method="postprocess")


def test_a_frozen_model_may_know_far_more_than_its_new_rows_could_teach():
    X, y = make_classification(4500, 150, n_informative=140, n_clusters_per_class=1, random_state=0)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X[500:], y[500:])
    fair = fp.FairClassifier(FrozenEstimator(model), method="postprocess", max_gap=1)
    fair.fit(X[:500], y[:500], sensitive_features=np.arange(500) % 2)
    assert fair.accuracy_ == pytest.approx(model.score(X[:500], y[:500]))


def test_contributions_of_words():
    words = np.char.add(list("abcde"), np.digitize(DATA.X, [-0.5, 0.5]).astype(str))
    documents = [" ".join(row) for row in words]
    fair = quick_fit(make_pipeline(CountVectorizer(), LogisticRegression()), documents)
    assert fair.explain(documents[:2]).feature_names == np.unique(words).tolist()


def test_the_summary_agrees_with_scikit_learn():
    fair, plain = fit("equalized_odds"), LogisticRegression().fit(TRAIN.X, TRAIN.y)
    for column, model in ("before", plain), ("after", fair):
        figures, decisions = fair.summary()[column], model.predict(TRAIN.X)
        is_first = TRAIN.sensitive_features == "A"
        expected = {
            ("overall", "selection_rate"): decisions.mean(),
            ("overall", "recall"): metrics.recall_score(TRAIN.y, decisions),
            ("overall", "precision"): metrics.precision_score(TRAIN.y, decisions),
            ("overall", "roc_auc"): metrics.roc_auc_score(
                TRAIN.y, model.decision_function(TRAIN.X)
            ),
            ("A", "selection_rate"): decisions[is_first].mean(),
            ("B", "false_positive_rate"): decisions[~is_first & (TRAIN.y == 0)].mean(),
        }
        assert {name: figures[name] for name in expected} == pytest.approx(expected)
    assert fair.summary().loc[("overall", "gap"), "after_high"] == fair.gap_.high


def test_the_summary_names_the_effects_that_changed_sign_and_shows_them_as_text():
    rng = np.random.default_rng(0)
    group = rng.random(6000) < 0.5
    X = pd.DataFrame(
        {
            "skill": rng.normal(group),
            "<b>area": rng.normal(2 * group),
            "luck": rng.normal(size=6000),
        }
    )
    y = X @ [1, 0.3, 1] + rng.logistic(size=6000) > 0.8
    fair = fp.FairClassifier(LogisticRegression()).fit(X, y, sensitive_features=group)
    changed = fair.summary().loc["effect changed sign"]
    assert changed.index.tolist() == ["<b>area"]
    expected = fair.weights_[0] * fair.estimators_[0].coef_[0, 1] * X["<b>area"].std()
    assert changed["after"].item() == pytest.approx(expected, rel=0.05)
    for page in fair._repr_html_(), fair._repr_mimebundle_()["text/html"]:
        assert "&lt;b&gt;area" in page
        assert "<b>area" not in page
        assert page.count("roc_auc") == 1
