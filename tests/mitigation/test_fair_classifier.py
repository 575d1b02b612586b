"""FairClassifier as a scikit-learn estimator: its inputs, outputs and refusals."""

import io
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from catboost import CatBoostClassifier
from fairlearn.reductions import DemographicParity
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import fairlearn_partial as fp

DATA = fp.datasets.make_grouped(1500, random_state=0)
X, Y, GROUPS = DATA.X, DATA.y, DATA.sensitive_features
THREE = np.digitize(X[:, :3].sum(axis=1) + np.random.default_rng(0).normal(size=1500), [-1, 1])

WITH_GROUP = np.c_[X, GROUPS == "A"]
NEW = fp.datasets.make_grouped(20_000, random_state=5)
BLIND = make_column_transformer(("passthrough", list(range(5))))


def fit(X=X, y=Y, estimator=None, rows=None, **parameters):
    estimator = LogisticRegression() if estimator is None else estimator
    rows = {"sensitive_features": GROUPS} | (rows or {})
    return fp.FairClassifier(estimator, **parameters).fit(X, y, **rows)


def assert_fair_on_new_rows(fair, X=NEW.X, n_errors=2):
    """The plain gap is 0.27, and 1,500 training rows leave a standard error of 0.025."""
    selected = pd.Series(fair.predict(X) == fair.classes_[1])
    assert np.ptp(selected.groupby(NEW.sensitive_features).mean()) < 0.01 + n_errors * 0.025
    assert 0.1 < selected.mean() < 0.9


@pytest.mark.parametrize("y", [Y, THREE], ids=["two", "three"])
def test_outputs_agree_and_depend_on_the_row_alone(y):
    fair = fit(y=y, method="postprocess")
    decisions, scores, proba = fair.predict(X), fair.decision_function(X), fair.predict_proba(X)
    np.testing.assert_array_equal(scores > 0 if scores.ndim == 1 else scores.argmax(1), decisions)
    np.testing.assert_array_equal(proba.argmax(axis=1), decisions)
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    np.testing.assert_array_equal(fair.predict(X[::-1])[::-1], decisions)
    np.testing.assert_array_equal([fair.predict(row[None])[0] for row in X[:50]], decisions[:50])
    assert fair.score(X, y) == pytest.approx(fair.accuracy_)


@pytest.mark.parametrize(
    "labels", [["no", "yes"], [False, True], [0, 2], [-1.0, 1.0]], ids=lambda labels: str(labels[1])
)
@pytest.mark.parametrize("column", [list, pl.Series, pd.Categorical, pd.array])
def test_labels_of_any_type(labels, column):
    fair = fit(y=column(np.array(labels)[Y].tolist()), constraints="true_positive_rate_parity")
    expected = fit(constraints="true_positive_rate_parity").predict(X)
    assert fair.predict(X).tolist() == np.array(labels)[expected].tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"constraints": "true_positive_rate_parity", "costs": {"fp": 1, "fn": 2}},
        {"min_ratio": 0.9, "selection_rate": 0.2},
    ],
)
def test_pos_label_names_the_class_that_is_compared(options):
    fair = fit(y=np.where(Y, "approved", "denied"), pos_label="approved", **options)
    assert np.mean((fair.predict(X) == "approved") == fit(**options).predict(X)) > 0.99


@pytest.mark.parametrize(
    "options",
    [
        {"constraints": "false_positive_rate_parity"},
        {"constraints": fp.SoftDemographicParity(ratio_bound=0.8)},
        {"costs": {"fp": 1, "fn": 2}},
        {"min_ratio": 0.9},
        {"selection_rate": 0.2},
    ],
)
@pytest.mark.parametrize("labels", [["denied", "approved"], [2, 1]])
def test_the_positive_class_is_never_guessed(labels, options):
    with pytest.raises(ValueError, match="Pass pos_label"):
        fit(y=np.array(labels)[Y], **options)


def test_a_gap_needs_no_positive_class_but_a_ratio_does():
    fair = fit(y=np.where(Y, "approved", "denied"))
    assert np.mean((fair.predict(X) == "approved") == fit().predict(X)) > 0.99
    assert np.isnan(fair.ratio_.value)
    assert "pos_label" in fair.ratio_.reason


@pytest.mark.parametrize(
    "convert",
    [
        sparse.csr_array,
        sparse.coo_matrix,
        np.ndarray.tolist,
        lambda X: X.astype(np.float32),
        lambda X: pl.DataFrame(X),
        lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1] // 2),
    ],
)
def test_features_in_any_container(convert):
    assert np.mean(fit(convert(X)).predict(convert(X)) == fit().predict(X)) > 0.99


def test_a_column_that_the_pipeline_drops_decides_nothing():
    frame, new = (
        pd.DataFrame(rows.X[:, 1:])
        .add_prefix("x")
        .assign(kind=np.where(rows.X[:, 0] > 0, "high", "low"), group=rows.sensitive_features)
        for rows in (DATA, NEW)
    )
    prepare = make_column_transformer(
        (StandardScaler(), ["x0", "x1", "x2", "x3"]), (OneHotEncoder(), ["kind"])
    )
    fair = fit(frame, estimator=make_pipeline(prepare, LogisticRegression()))
    assert_fair_on_new_rows(fair, new)
    np.testing.assert_array_equal(fair.predict(frame.assign(group="A")), fair.predict(frame))
    np.testing.assert_array_equal(fair.predict(frame.drop(columns="group")), fair.predict(frame))


def test_a_blank_category_changes_no_other_row():
    codes = pd.Series((GROUPS == "A") + np.random.default_rng(0).integers(3, size=1500))
    clean, blank = (
        pd.DataFrame(X).add_prefix("x").assign(region=column.astype("category"))
        for column in (codes, codes.mask(codes.index == 0))
    )
    fair = fit(clean, estimator=LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1))
    np.testing.assert_array_equal(fair.predict(blank)[1:], fair.predict(clean)[1:])


def test_columns_in_another_order_are_refused():
    frame = pd.DataFrame(X).add_prefix("x")
    with pytest.raises(ValueError, match="same order"):
        fit(frame).predict(frame[frame.columns[::-1]])


class BlindToTheLast(LogisticRegression):
    def fit(self, X, y):
        return super().fit(BLIND.fit_transform(X), y)

    def decision_function(self, X):
        return super().decision_function(BLIND.fit_transform(X))


@pytest.mark.parametrize(
    ("wrap", "convert"),
    [
        (lambda model: GridSearchCV(model, {}, cv=2), pd.DataFrame),
        (lambda model: CalibratedClassifierCV(model, cv=2), pl.DataFrame),
        (lambda model: VotingClassifier([("only", model)], voting="soft"), sparse.csr_array),
        (lambda model: FrozenEstimator(GridSearchCV(model, {}).fit(WITH_GROUP, Y)), np.asarray),
        (lambda model: BlindToTheLast(), np.ndarray.tolist),
    ],
    ids=["search", "calibrator", "vote", "frozen", "own"],
)
def test_a_column_dropped_inside_any_wrapper_decides_nothing(wrap, convert):
    estimator = wrap(make_pipeline(BLIND, LogisticRegression()))
    fair = fit(convert(WITH_GROUP), estimator=estimator, method="postprocess")
    swapped = np.c_[X, 1 - WITH_GROUP[:, 5]]
    scores = fair.decision_function(convert(WITH_GROUP))
    np.testing.assert_array_equal(fair.decision_function(convert(swapped)), scores)
    assert_fair_on_new_rows(fair, convert(np.c_[NEW.X, NEW.sensitive_features == "A"]))
    assert fair.accuracy_ > 0.62


def test_documents():
    words = np.char.add(list("abcde"), np.digitize(X, [-1, -0.5, 0, 0.5, 1]).astype(str))
    documents = [" ".join(row) for row in words]
    fair = fit(documents, estimator=make_pipeline(CountVectorizer(), LogisticRegression()))
    assert np.ptp(pd.Series(fair.predict(documents)).groupby(GROUPS).mean()) <= 0.01
    assert fair.accuracy_ > 0.65


def test_a_frozen_model_is_used_as_it_is():
    labels = np.array(["no", "yes"])[Y]
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X[:500], labels[:500])
    before = pickle.dumps(model)
    fair = fit(y=labels, estimator=FrozenEstimator(model), method="postprocess")
    assert (fair.n_fits_, pickle.dumps(model)) == (0, before)
    assert np.ptp(pd.Series(fair.predict(X) == "yes").groupby(GROUPS).mean()) <= 0.01
    with pytest.raises(ValueError, match="labels that it was fitted on"):
        fit(estimator=FrozenEstimator(model), method="postprocess")


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=10, random_state=0),
        KNeighborsClassifier(),
        CatBoostClassifier(60, 0.3, ignored_features=[4], verbose=0, allow_writing_files=False),
        RandomForestClassifier(20, min_samples_leaf=3, random_state=0),
        LGBMClassifier(n_estimators=20, class_weight={"yes": 1.1}, n_jobs=1, verbose=-1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_frozen_model_is_refused_its_own_rows_and_no_others(model):
    labels, other = np.array(["no", "yes"]), fp.datasets.make_grouped(1500, random_state=1)
    frozen = FrozenEstimator(model.fit(X, labels[Y]))
    with pytest.raises(ValueError, match="rows that it has not seen"):
        fit(y=labels[Y], estimator=frozen, method="postprocess")
    rows = {"sensitive_features": other.sensitive_features}
    fair = fit(other.X, labels[other.y], frozen, rows, method="postprocess")
    assert_fair_on_new_rows(fair, n_errors=3)


def test_a_frozen_model_that_stopped_early():
    other = fp.datasets.make_grouped(1500, random_state=1)
    model = XGBClassifier(n_estimators=5000, early_stopping_rounds=3, n_jobs=1)
    frozen = FrozenEstimator(model.fit(X, Y, eval_set=[(other.X, other.y)], verbose=False))
    with pytest.raises(ValueError, match="rows that it has not seen"):
        fit(estimator=frozen, method="postprocess")
    rows = {"sensitive_features": other.sensitive_features}
    assert_fair_on_new_rows(fit(other.X, other.y, frozen, rows, method="postprocess"))


def test_a_learner_gets_the_labels_that_it_takes():
    labels = np.array(["no", "yes"])[Y]
    scoring = make_scorer(f1_score, pos_label="yes")
    search = GridSearchCV(LogisticRegression(), {"tol": [1e9, 1e-4]}, scoring=scoring, cv=2)
    assert fit(y=labels, estimator=search, max_gap=1).estimators_[0].best_params_ == {"tol": 1e-4}
    boosted = XGBClassifier(n_estimators=5, max_depth=2, n_jobs=1)
    assert fit(y=labels, estimator=boosted).score(X, labels) > 0.6


def test_a_frozen_model_that_cannot_be_fitted_again():
    model = RandomForestClassifier(20, random_state=0).fit(X[:700], Y[:700])
    frozen = FrozenEstimator(model.set_params(max_depth=-1))
    seen, new = ((X[r], Y[r], frozen, {"sensitive_features": GROUPS[r]}) for r in np.s_[:700, 700:])
    with pytest.raises(ValueError, match="rows that it has not seen"):
        fit(*seen, method="postprocess")
    assert_fair_on_new_rows(fit(*new, method="postprocess"))


def test_a_frozen_linear_model_may_be_nearly_always_right():
    y = X[:, 0] + X[:, 1] > 0
    model = FrozenEstimator(RidgeClassifier().fit(X[:500], y[:500]))
    assert_fair_on_new_rows(fit(y=y, estimator=model, method="postprocess"))


@pytest.mark.parametrize("routing", [False, True])
def test_grid_search_passes_the_groups(routing):
    learner = CalibratedClassifierCV(LogisticRegression(), cv=2)
    pipeline = make_pipeline(StandardScaler(), fp.FairClassifier(learner, n_folds=None))
    name = "sensitive_features" if routing else "fairclassifier__sensitive_features"
    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(pipeline, {"fairclassifier__max_gap": [0.01, 0.3]}, cv=2)
        assert search.fit(X, Y, **{name: GROUPS}).best_params_ == {"fairclassifier__max_gap": 0.3}


def test_the_saved_model_is_small_and_decides_alike_elsewhere(data, tmp_path):
    fair = fit(rows={"sensitive_features": data.recorded}, constraints=fp.SoftEqualizedOdds())
    assert len(pickle.dumps(fair)) < 4500  # three bytes a row

    saved = skops.io.dumps(fair)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    np.testing.assert_array_equal(loaded.predict_proba(X), fair.predict_proba(X))
    assert loaded.gap_ == fair.gap_

    joblib.dump((fair, X), tmp_path / "model")
    code = "import sys, joblib; m, X = joblib.load(sys.argv[1]); print(*m.predict(X))"
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model"])
    np.testing.assert_array_equal(np.loadtxt(io.BytesIO(printed)), fair.predict(X))


def test_categories_survive_skops():
    frame = pd.DataFrame({"x": X[:, 1], "kind": np.digitize(X[:, 0], [-1, 0, 1])})
    frame = frame.astype({"kind": "category"})
    fair = fit(frame)
    saved = skops.io.dumps(fair)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    np.testing.assert_array_equal(loaded.predict_proba(frame), fair.predict_proba(frame))


def test_folds_in_parallel_change_nothing():
    tree = RandomForestClassifier(5)
    with joblib.parallel_config("threading"):
        parallel = fit(estimator=tree, n_jobs=2)
    np.testing.assert_array_equal(parallel.predict_proba(X), fit(estimator=tree).predict_proba(X))


def test_progress_is_shown_on_request(capsys):
    fit()
    assert not capsys.readouterr().err
    n_fits = fit(verbose=True).n_fits_
    assert f"Learner: {n_fits} fits" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rows": {"sensitive_features": None}}, "No groups were given"),
        ({"rows": {"sensitive_features": np.arange(1500)}}, "distinct|limit"),
        ({"rows": {"sensitive_features": np.arange(1500) % 100}}, "Merge small groups"),
        ({"rows": {"sensitive_features": None, "group_proba": np.full(1500, 0.3)}}, "not vary"),
        ({"rows": {"sample_weight": Y}}, "zero in all rows of a class"),
        ({"estimator": LinearRegression()}, "scikit-learn classifier"),
        ({"estimator": FrozenEstimator(LogisticRegression().fit(X, Y))}, "postprocess"),
        ({"estimator": KNeighborsClassifier(metric="precomputed")}, "Pass the features"),
        ({"estimator": make_pipeline(FrozenEstimator(RidgeClassifier().fit(X, Y)))}, "whole"),
        ({"estimator": FrozenEstimator(RidgeClassifier())}, "not fitted"),
        ({"reference_group": "C"}, "'C' is not among the groups"),
        ({"groups": ["A"]}, "two or more"),
        ({"groups": "AB"}, "Pass a list"),
        ({"estimator": CalibratedClassifierCV(cv=[([0, 1], [2, 3])])}, "lists rows"),
        ({"estimator": RidgeClassifier(class_weight={"yes": 2})}, "not in class_weight"),
        ({"y": pd.Series([1, "0"] * 750)}, "mixes text and numbers"),
        ({"y": ["no", "yes", ""] * 500}, "'', 'no', 'yes'"),
        ({"y": THREE}, "postprocess"),
        ({"y": THREE, "method": "postprocess", "selection_rate": 0.3}, "needs two classes"),
        ({"y": np.ones(1500)}, "one class"),
        ({"y": X[:, 0]}, "continuous"),
        ({"constraints": "parity"}, "equalized_odds"),
        ({"constraints": DemographicParity()}, "soft parity constraint"),
        ({"constraints": fp.SoftEqualizedOdds(missing_values=[]), "missing_values": []}, "both"),
        ({"max_gap": 5}, "max_gap is 5"),
        ({"min_ratio": 80}, "min_ratio is 80"),
        ({"confidence_level": 95}, "confidence_level is 95"),
        ({"method": "fast"}, "method is 'fast'"),
        ({"n_folds": 1}, "n_folds is 1"),
        ({"pos_label": "yes"}, "pos_label is 'yes'"),
        ({"costs": {"fp": 1}}, "costs is"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(**arguments)


def test_a_failed_fit_forgets_the_last_one():
    fair = fit()
    with pytest.raises(ValueError, match="No groups"):
        fair.fit(X, Y)
    with pytest.raises(NotFittedError):
        fair.predict(X)
    assert not hasattr(fair, "gap_")


@pytest.mark.parametrize(
    ("n_groups", "constraints", "controls"),
    [
        (150, "demographic_parity", None),
        (60, "equalized_odds", None),
        (10, "demographic_parity", np.arange(9000) // 200),
        (30, fp.SoftDemographicParity(uncertainty="robust"), None),
    ],
)
def test_too_many_rates_are_refused_before_any_fit(n_groups, constraints, controls, monkeypatch):
    monkeypatch.delattr(fp.GroupProbaEstimator, "_fit_predict")
    monkeypatch.delattr(fp.GroupProbaEstimator, "_fit_once")
    monkeypatch.delattr(LogisticRegression, "fit")
    groups = np.where(np.arange(9000) < 4500, np.arange(9000) % n_groups, np.nan)
    rows = {"X": NEW.X[:9000], "y": NEW.y[:9000], "sensitive_features": groups}
    fair = fp.FairClassifier(LogisticRegression(), constraints)
    with pytest.raises(ValueError, match="Merge small groups"):
        fair.fit(**rows, control_features=controls)
    if n_groups > 50:
        for wrapper in fp.CertaintyFilter(fair), fp.baselines.PseudoLabelClassifier(fair):
            with pytest.raises(ValueError, match="Merge small groups"):
                wrapper.fit(**rows)
