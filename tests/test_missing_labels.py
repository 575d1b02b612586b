"""Rows without a label."""

import numpy as np
import pandas as pd
import pytest
from simulation import NEW, TRAIN, gap
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import fairlearn_partial as fp

GROUPS, IS_SURVEYED = pd.Series(TRAIN.sensitive_features), np.arange(len(TRAIN.y)) < 1500
SEPARATE = {
    "y": np.where(IS_SURVEYED, np.nan, TRAIN.y),
    "sensitive_features": GROUPS.where(IS_SURVEYED),
}
DECISIONS = 1 * (TRAIN.X[:, 0] + TRAIN.X[:, 1] > 0)


def allowing(learner=None, *arguments, **parameters):
    learner = LogisticRegression() if learner is None else learner
    return fp.FairClassifier(learner, *arguments, missing_labels="allow", **parameters)


def test_the_error_names_the_option():
    with pytest.raises(ValueError, match="missing_labels='allow'"):
        fp.FairClassifier(LogisticRegression()).fit(TRAIN.X, **SEPARATE)
    with pytest.raises(ValueError, match="missing_labels='allow'"):
        fp.audit(SEPARATE["y"], DECISIONS, sensitive_features=GROUPS)


@pytest.mark.parametrize("method", ["reduction", "postprocess"])
def test_a_separate_sample_gives_the_right_gap_with_an_interval(method):
    fair = allowing(max_gap=0.1, method=method).fit(TRAIN.X, **SEPARATE)
    true = gap(fair.predict(NEW.X), NEW)
    assert true == pytest.approx(0.1, abs=0.05)
    assert fair.gap_.low < true < fair.gap_.high < fair.gap_.low + 0.13
    assert fair.gap_.method == "doubly_robust"


def test_equalized_odds_from_a_separate_sample_is_narrowed_but_not_measured():
    fair = allowing(None, "equalized_odds").fit(TRAIN.X, **SEPARATE)
    plain = LogisticRegression().fit(TRAIN.X, TRAIN.y).predict(NEW.X)
    assert gap(fair.predict(NEW.X), NEW, "equalized_odds") < gap(plain, NEW, "equalized_odds") / 2
    assert np.isnan(fair.gap_.value)
    assert "no known row" in fair.gap_.reason


def test_the_learner_and_the_accuracy_see_only_labelled_rows():
    y = pd.Series(TRAIN.y).map({0: "no", 1: "yes"}).where(~IS_SURVEYED, "")
    fair = allowing(max_gap=1).fit(TRAIN.X, y, sensitive_features=GROUPS)
    plain = LogisticRegression().fit(TRAIN.X[~IS_SURVEYED], y[~IS_SURVEYED])
    np.testing.assert_array_equal(fair.predict(NEW.X), plain.predict(NEW.X))
    assert fair.score(TRAIN.X, y) == pytest.approx(fair.accuracy_)
    assert fair.accuracy_ == pytest.approx(plain.score(TRAIN.X[~IS_SURVEYED], y[~IS_SURVEYED]))


@pytest.mark.parametrize("learner", [None, RandomForestClassifier(15, min_samples_leaf=5)])
def test_approval_rates_are_bounded_over_all_applicants(learner):
    y = pd.Series(TRAIN.y, dtype="Int64").where(TRAIN.X[:, 0] > -0.7)
    fair = allowing(learner, selection_rate=0.4).fit(TRAIN.X, y, sensitive_features=GROUPS)
    assert fair.predict(NEW.X).mean() == pytest.approx(0.4, abs=0.03)
    assert gap(fair.predict(NEW.X), NEW) < 0.05


def test_an_audit_counts_each_row_where_it_can():
    rows = ~IS_SURVEYED
    found = fp.audit(SEPARATE["y"], DECISIONS, sensitive_features=GROUPS, missing_labels="allow")
    everybody = fp.audit(None, DECISIONS, sensitive_features=GROUPS)
    labelled = fp.audit(TRAIN.y[rows], DECISIONS[rows], sensitive_features=GROUPS[rows])
    for metric in found.metrics:
        expected = everybody if metric == "selection_rate" else labelled
        assert str(found.gap(metric)) == str(expected.gap(metric))


def test_an_audit_takes_a_separate_sample():
    given = {"sensitive_features": SEPARATE["sensitive_features"], "missing_labels": "allow"}
    report = fp.audit(SEPARATE["y"], DECISIONS, X=TRAIN.X, **given)
    found = report.gap("demographic_parity")
    assert found.low < gap(DECISIONS, TRAIN) < found.high < found.low + 0.1
    assert np.isnan(report.gap("equalized_odds").value)
    assert "1,500 have no label" in report.to_html()
