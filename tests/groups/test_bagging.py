import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import fairlearn_partial as fp


def test_members_average_to_the_prediction_and_agree_more_with_more_rows(data):
    few, many = (
        fp.BaggedGroupClassifier(random_state=0).fit(data.X[:n], data.recorded[:n])
        for n in (200, 1500)
    )
    members = many.predict_member_proba(data.X)
    assert members.shape == (1500, 16, 2)
    assert_allclose(members.mean(axis=1), many.predict_proba(data.X))
    assert (
        0 < members.std(axis=1).mean() < 0.8 * few.predict_member_proba(data.X).std(axis=1).mean()
    )
    assert many.score(data.X, data.sensitive_features) > 0.75


def test_every_member_sees_a_group_of_one(data):
    groups = ["rare", *data.sensitive_features[1:]]
    ensemble = fp.BaggedGroupClassifier(DecisionTreeClassifier(), random_state=0).fit(
        data.X, groups
    )
    assert_array_equal(ensemble.predict_member_proba(data.X[:1])[0, :, 2], 1)


def test_raw_frames_and_saving():
    adult = fp.datasets.load_adult()
    X = adult.X.assign(name=[f"person {i}" for i in range(len(adult.y))])
    sex = fp.datasets.hide_groups(adult.sensitive_features, 0.02, random_state=0)
    saved = pickle.dumps(fp.BaggedGroupClassifier(random_state=0).fit(X, sex))
    assert b"person" not in saved
    ensemble = pickle.loads(saved)
    assert ensemble.score(X, adult.sensitive_features) > 0.8
    assert_allclose(ensemble.predict_proba(X[:1]), ensemble.predict_proba(X)[:1])
    assert ensemble.predict_proba(
        X[:1].assign(workclass="Unseen", age=np.nan)
    ).sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="same order"):
        ensemble.predict(X[X.columns[::-1]])


def test_score_reads_groups_as_fit_does(data):
    ensemble = fp.BaggedGroupClassifier(n_estimators=2, random_state=0).fit(
        data.X, " " + data.recorded
    )
    hits = (ensemble.predict(data.X) == data.recorded)[data.recorded.notna()]
    assert ensemble.score(data.X, " " + data.recorded) == pytest.approx(hits.mean())


def test_a_failed_fit_leaves_nothing_fitted(data):
    ensemble = fp.BaggedGroupClassifier(n_estimators=2).fit(data.X, data.recorded)
    with pytest.raises(ValueError, match="at least two groups"):
        ensemble.fit(data.X, pd.Series([None] * 1500))
    with pytest.raises(NotFittedError):
        ensemble.predict(data.X)


@pytest.mark.parametrize("n_groups", [2, 3])
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_the_default_members_predict_as_they_would_one_by_one(n_groups, wrap):
    data = fp.datasets.make_grouped(300, n_groups=n_groups, random_state=0)
    together, singly = (
        fp.BaggedGroupClassifier(member, 3, random_state=0)
        .fit(wrap(data.X), data.sensitive_features)
        .predict_member_proba(wrap(data.X))
        for member in (None, LogisticRegression(max_iter=1000))
    )
    assert_allclose(together, singly)
