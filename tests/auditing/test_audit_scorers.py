import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_validate

import fairlearn_partial as fp


def test_scorers_audit_each_fold_with_or_without_routing(data):
    groups = data.recorded
    X = pd.DataFrame(data.X).set_index(groups.rename("group"), append=True)
    scorer = fp.make_gap_scorer("equalized_odds", sensitive_features="group")
    plain = cross_validate(
        LogisticRegression(), X, data.y, scoring=scorer, cv=KFold(2), return_estimator=True
    )
    y_pred = plain["estimator"][0].predict(X[:750])
    report = fp.audit(data.y[:750], y_pred, sensitive_features=groups[:750], X=X[:750])
    assert plain["test_score"][0] == -report.gap("equalized_odds").value

    scoring = {"accuracy": "accuracy", "gap": fp.make_gap_scorer("equalized_odds")}
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            LogisticRegression(), {"tol": [1e-4]}, scoring=scoring, refit="gap", cv=KFold(2)
        )
        search.fit(data.X, data.y, sensitive_features=data.recorded)
    assert search.best_score_ == pytest.approx(plain["test_score"].mean())


def test_a_scorer_that_cannot_find_the_groups_says_so(data):
    model = LogisticRegression().fit(data.X, data.y)
    with pytest.raises(ValueError, match="given no groups"):
        fp.make_gap_scorer("accuracy")(model, data.X, data.y)
    with pytest.raises(ValueError, match="Neither X nor y has 'sex' in its index"):
        fp.make_gap_scorer("accuracy", sensitive_features="sex")(model, data.X, data.y)
    for column in (data.recorded, data.sensitive_features, data.sensitive_features.tolist()):
        with pytest.raises(ValueError, match="must name levels"):
            fp.make_gap_scorer("accuracy", sensitive_features=column)
    with pytest.raises(TypeError, match="sensitive_feature"):
        fp.make_gap_scorer("accuracy", sensitive_feature="sex")


def test_a_saved_search_holds_no_groups(data):
    y = pd.Series(data.y, pd.Index(data.recorded.replace({"A": "secret"}), name="group"))
    scoring = {"gap": fp.make_gap_scorer("accuracy", sensitive_features="group")}
    search = GridSearchCV(LogisticRegression(), {"tol": [1e-4]}, scoring=scoring, refit="gap", cv=2)
    search.fit(data.X, y, sample_weight=1 + data.y)
    assert -0.3 < search.best_score_ < 0
    assert b"secret" not in pickle.dumps(search)


def test_a_scorer_compares_the_groups_that_it_is_told_to(data):
    groups, model = data.recorded.copy(), LogisticRegression().fit(data.X, data.y)
    groups.iloc[data.y.argmin()] = "C"
    everyone, two = (
        fp.make_gap_scorer("equalized_odds", groups=chosen)(
            model, data.X, data.y, sensitive_features=groups
        )
        for chosen in (None, ["A", "B"])
    )
    assert np.isnan(everyone)
    assert two < 0
