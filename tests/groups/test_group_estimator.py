"""GroupProbaEstimator is fitted on one table and predicts another."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import entr, expit, logit
from sklearn import config_context
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairlearn_partial as fp

SURVEY, NEW = (fp.datasets.make_grouped(3000, bias=3, random_state=seed) for seed in (0, 1))
KNOWN = {"sensitive_features": SURVEY.sensitive_features}


@pytest.fixture(scope="module")
def model():
    return fp.GroupProbaEstimator().fit(SURVEY.X, SURVEY.y, **KNOWN)


def distance(proba):
    return np.abs(np.asarray(proba) - NEW.group_proba.to_numpy()).mean()


def test_new_rows_get_their_exact_probabilities_in_any_batch(model):
    X = pd.DataFrame(NEW.X, index=np.arange(3000) + 7)
    proba = model.predict_proba(X, NEW.y)
    assert (proba.columns.tolist(), proba.index.tolist()) == (["A", "B"], X.index.tolist())
    assert distance(proba) < 0.03
    assert_allclose(model.predict_proba(NEW.X[5:6], NEW.y[5:6]), proba[5:6])
    hits = proba.idxmax(axis=1) == NEW.sensitive_features
    assert model.quality_["accuracy"] == pytest.approx(hits.mean(), abs=0.02)


def test_y_is_optional_in_both(model):
    blind = fp.GroupProbaEstimator().fit(SURVEY.X, **KNOWN)
    assert_allclose(model.predict_proba(NEW.X), blind.predict_proba(NEW.X))
    assert_allclose(blind.predict_proba(NEW.X, NEW.y), blind.predict_proba(NEW.X))
    assert distance(blind.predict_proba(NEW.X)) > 0.1
    with pytest.raises(ValueError, match="labels in fit were 0, 1"):
        model.predict_proba(NEW.X, NEW.y + 1)


def test_a_continuous_label_informs_new_rows():
    y, y_new = (
        1000 * np.exp((rows.sensitive_features == "A") + rows.X[:, 4] / 5) for rows in (SURVEY, NEW)
    )
    proba = fp.GroupProbaEstimator().fit(SURVEY.X, y, **KNOWN).predict_proba(NEW.X, y_new)
    assert (proba.idxmax(axis=1) == NEW.sensitive_features).mean() > 0.97


def test_it_recalibrates_new_rows_probabilities_and_fills_in_the_rest():
    old, new = (expit(2 * logit(rows.group_proba["B"].to_numpy()) - 2) for rows in (SURVEY, NEW))
    model = fp.GroupProbaEstimator().fit(SURVEY.X[:, 1:], SURVEY.y, group_proba=old, **KNOWN)
    assert distance(model.predict_proba(NEW.X[:, 1:], NEW.y, group_proba=new)) < 0.03
    assert distance(np.c_[1 - new, new]) > 0.1
    named = pd.DataFrame({"B": new, "A": 1 - new}).mask(pd.Series(NEW.y == 1), axis=0)
    mixed, own = (model.predict_proba(NEW.X[:, 1:], NEW.y, group_proba=p) for p in (named, None))
    assert_allclose(mixed[NEW.y == 1], own[NEW.y == 1])
    assert distance(mixed) < distance(own)


def test_partly_known_intersections():
    side, side_new = (np.where(rows.X[:, 2] > 0, "u", "v") for rows in (SURVEY, NEW))
    groups = pd.DataFrame({"a": SURVEY.sensitive_features, "b": side})
    partly, complete = (
        fp.GroupProbaEstimator()
        .fit(SURVEY.X, SURVEY.y, sensitive_features=g)
        .predict_proba(NEW.X, NEW.y)
        for g in (groups.assign(b=groups["b"][:150]), groups[:150].reindex(groups.index))
    )
    truth = NEW.sensitive_features + "," + side_new.astype(object)
    assert log_loss(truth, partly) < log_loss(truth, complete) - 0.01


def test_documents_and_a_pipeline_with_routing():
    documents = np.where(SURVEY.sensitive_features == "A", "an apple", "a banana").tolist()
    reader = fp.GroupProbaEstimator(make_pipeline(CountVectorizer(), LogisticRegression()))
    assert reader.fit(documents, **KNOWN).predict_proba(["one apple"])["A"].item() > 0.9
    with config_context(enable_metadata_routing=True, transform_output="pandas"):
        pipeline = make_pipeline(StandardScaler(), fp.GroupProbaEstimator())
        proba = pipeline.fit(SURVEY.X, SURVEY.y, **KNOWN).predict_proba(NEW.X)
    assert proba["A"].mean() == pytest.approx(0.625, abs=0.02)


def test_without_folds_it_gives_the_classifiers_own_probabilities():
    forest = RandomForestClassifier(4, random_state=0)
    model = fp.GroupProbaEstimator(make_pipeline(forest), cv=None).fit(SURVEY.X, **KNOWN)
    expected = forest.fit(SURVEY.X, SURVEY.sensitive_features).predict_proba(NEW.X)
    assert_allclose(model.predict_proba(NEW.X), expected)
    assert_allclose(model.predict_member_proba(NEW.X).mean(axis=1), expected)


def test_it_serves_as_a_group_model_fitted_or_not(model, data):
    rows = {"X": data.X, "y": data.y, "sensitive_features": data.recorded}
    assert_allclose(
        fp.estimate_group_proba(**rows, group_model=fp.GroupProbaEstimator(LogisticRegression())),
        fp.estimate_group_proba(**rows, group_model=LogisticRegression()),
    )
    proba = model.predict_proba(NEW.X, NEW.y)
    assert_allclose(
        fp.estimate_group_proba(NEW.X, NEW.y, group_model=FrozenEstimator(model)), proba
    )


def test_the_filter_takes_it_frozen(model):
    sieve = fp.CertaintyFilter(group_model=FrozenEstimator(model)).fit(NEW.X)
    assert_allclose(sieve.entropy(NEW.X), entr(model.predict_proba(NEW.X)).sum(axis=1))


def test_a_saved_model_holds_no_row_and_no_id():
    people = np.arange(3000) // 5
    X = pd.DataFrame(SURVEY.X).add_prefix("x").assign(id=[f"person {i}" for i in people])
    groups = SURVEY.sensitive_features[people]
    model = fp.GroupProbaEstimator(LogisticRegression())
    saved = pickle.dumps(model.fit(X, SURVEY.y, sensitive_features=groups, clusters=people))
    assert len(saved) < 6000  # two bytes a row
    assert b"person" not in saved
    assert_allclose(
        pickle.loads(saved).predict_proba(X, SURVEY.y), model.predict_proba(X, SURVEY.y)
    )


@pytest.mark.parametrize(
    ("parameters", "rows", "message"),
    [
        ({}, {"sensitive_features": None}, "No groups were given"),
        ({}, {"sensitive_features": ["C", *SURVEY.sensitive_features[1:]]}, "too few known rows"),
        ({}, {"clusters": np.arange(3000) % 4}, "rows of a cluster count as one"),
        ({"cv": 1}, {}, "cv is 1"),
        ({"cv": None}, {"sample_weight": SURVEY.y}, "Pass a cv"),
        ({"estimator": StandardScaler()}, {}, "Pass a scikit-learn classifier"),
    ],
)
def test_bad_input_is_refused(parameters, rows, message):
    with pytest.raises(ValueError, match=message):
        fp.GroupProbaEstimator(**parameters).fit(SURVEY.X, **KNOWN | rows)
