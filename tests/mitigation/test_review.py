"""What a reviewer gets from a fitted FairClassifier: risks, reasons and the summary."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy import sparse
from simulation import NEW, TRAIN, fit
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import Bunch
from xgboost import XGBClassifier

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
    np.testing.assert_allclose(*calibration_curve(NEW.y, risk, strategy="quantile"), atol=0.04)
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
    if hasattr(learner, "steps"):
        assert not found[:, "c"].values.any()
        np.testing.assert_allclose(fair.explain(X[:1]).values, found.values[:1], atol=1e-9)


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
