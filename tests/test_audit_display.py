import base64
import re

import numpy as np
import pandas as pd
import pytest
import sklearn
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_validate

import fairlearn_partial as fp

NASTY = r"<b>$x$ $\nope$"


@pytest.fixture
def report(data):
    groups = data.recorded.replace({"A": NASTY})
    return fp.audit(data.y, data.X[:, 0] > 0, sensitive_features=groups, X=data.X)


def test_the_page_is_whole_and_keeps_text_as_text(report, tmp_path):
    report.to_html(tmp_path / "audit.html", title="<script>é")
    page = (tmp_path / "audit.html").read_text(encoding="utf-8")
    for html in (page, report._repr_html_()):
        assert not re.search("<b>|<script|href=", html)
        assert "&lt;b&gt;$x$" in html
        assert f"{report.gap('equalized_odds').high:.3f}]" in html
    assert all(part in page for part in ("Assumptions", "Worst-case", "calibration error"))
    images = [
        base64.b64decode(s.partition(",")[2]).decode() for s in re.findall('src="(.*?)"', page)
    ]
    assert len(images) == 4
    assert "&lt;b&gt;$x$" in images[0]
    assert "&lt;b&gt;$x$" in images[-1]


def test_the_page_withholds_what_would_expose_a_person(data):
    groups, score = np.r_[["Z"], data.sensitive_features[1:]], np.r_[777.125, data.X[1:, 0]]
    report = fp.audit(None, score, sensitive_features=groups)
    assert "777.125" in repr(report)
    page = re.sub('src=".*?"', "", report.to_html())
    assert not re.search(r"77\d\.\d", page)
    assert "withheld" in page


def test_the_plot_shows_the_intervals(report):
    ax = Figure().subplots()
    assert report.plot("selection_rate", ax=ax) is ax
    bars = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(bars, report.by_group[["selection_rate_low", "selection_rate_high"]])


def test_comparisons_are_with_the_reference(report):
    row = report.compare("B").loc["ratio", "precision", NASTY]
    assert row.to_dict() == vars(report.ratio("precision", NASTY, "B"))


def test_scorers_audit_each_fold_with_or_without_routing(data):
    index = np.random.default_rng(0).permutation(len(data.y))
    X, groups = pd.DataFrame(data.X, index), data.recorded.set_axis(index)
    scorer = fp.make_gap_scorer("equalized_odds", sensitive_features=groups.sort_index())
    plain = cross_validate(
        LogisticRegression(), X, data.y, scoring=scorer, cv=KFold(2), return_estimator=True
    )
    y_pred = plain["estimator"][0].predict(X[:750])
    report = fp.audit(data.y[:750], y_pred, sensitive_features=groups[:750], X=X[:750])
    assert plain["test_score"][0] == -report.gap("equalized_odds").value

    scoring = {"accuracy": "accuracy", "gap": fp.make_gap_scorer("equalized_odds")}
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            LogisticRegression(), {"C": [1]}, scoring=scoring, refit="gap", cv=KFold(2)
        )
        search.fit(data.X, data.y, sensitive_features=data.recorded)
    assert search.best_score_ == pytest.approx(plain["test_score"].mean())


def test_a_scorer_that_cannot_find_the_groups_says_so(data):
    model = LogisticRegression().fit(data.X, data.y)
    with pytest.raises(ValueError, match="given no groups"):
        fp.make_gap_scorer("accuracy")(model, data.X, data.y)
    with pytest.raises(ValueError, match="cannot find this fold's rows"):
        fp.make_gap_scorer("accuracy", sensitive_features=data.recorded)(model, data.X, data.y)
    with pytest.raises(ValueError, match="no unique index"):
        fp.make_gap_scorer("accuracy", sensitive_features=data.sensitive_features)
