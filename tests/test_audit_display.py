import base64
import pickle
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
    assert "Leaving out Z" in page
    assert f"{report.gap('mean_prediction', groups=['A', 'B']).high:.3f}]" in page


def test_the_plot_shows_the_intervals(report):
    ax = Figure().subplots()
    assert report.plot("selection_rate", ax=ax) is ax
    bars = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(bars, report.by_group[["selection_rate_low", "selection_rate_high"]])


def test_comparisons_are_with_the_reference(report):
    row = report.compare("B").loc["ratio", "precision", NASTY]
    assert row.to_dict() == vars(report.ratio("precision", NASTY, "B"))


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
            LogisticRegression(), {"C": [1]}, scoring=scoring, refit="gap", cv=KFold(2)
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
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, scoring=scoring, refit="gap", cv=2)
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


def test_bounds_on_the_page_do_not_give_away_a_single_unknown_row(data):
    groups = np.r_[[None], data.sensitive_features[1:]]
    assert "Worst-case" not in fp.audit(None, data.X[:, 0], sensitive_features=groups).to_html()


def test_displays_say_why_a_gap_is_missing_and_do_not_round_one_to_zero(data):
    assert "only one group" in repr(fp.audit(None, [0, 1], sensitive_features=["a", "a"]))
    tiny = fp.audit(None, 1e-6 * data.X[:, 0], sensitive_features=data.recorded)
    assert f"{tiny.gap('mean_prediction').value:.2g} [" in repr(tiny)
