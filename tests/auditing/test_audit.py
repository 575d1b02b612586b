from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn import metrics as fm
from scipy import sparse, stats
from sklearn import metrics as sm
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

import fairlearn_partial as fp

STOCK = {
    "selection_rate": fm.selection_rate,
    "true_positive_rate": fm.true_positive_rate,
    "false_positive_rate": fm.false_positive_rate,
    "accuracy": sm.accuracy_score,
    "precision": sm.precision_score,
}


def decide(X):
    return (X.sum(axis=1) > 0).astype(int)


@pytest.fixture
def task(data):
    data.y_pred = decide(data.X)
    data.audit = partial(fp.audit, data.y, data.y_pred, sensitive_features=data.recorded)
    return data


@pytest.mark.parametrize("weighted", [False, True])
def test_all_known_gives_metric_frames_values(task, weighted):
    weights = np.exp(task.X[:, 1]) if weighted else np.ones(len(task.y))
    groups = pd.DataFrame({"a": task.sensitive_features, "b": np.where(task.X[:, 2] > 0, "u", "v")})
    given = {"y_true": task.y, "y_pred": task.y_pred, "sensitive_features": groups}
    params = {name: {"sample_weight": weights} for name in STOCK}
    stock = fm.MetricFrame(metrics=STOCK, sample_params=params, **given)
    given["sample_weight"] = weights
    report = fp.audit(**given)
    np.testing.assert_allclose(report.by_group[list(STOCK)], stock.by_group)
    assert report.gap("equalized_odds").value == pytest.approx(
        fm.equalized_odds_difference(**given)
    )
    assert report.min_ratio("demographic_parity").value == pytest.approx(
        fm.demographic_parity_ratio(**given)
    )
    assert report.rate("accuracy_score", ("A", "u")) == report.rate("accuracy", "A,u")


@pytest.mark.parametrize("selected", [0, 1, 7, 20])
def test_all_known_gives_wilsons_interval(selected):
    y_pred = np.r_[np.arange(20) < selected, [True, False]]
    rate = fp.audit(None, y_pred, sensitive_features=["a"] * 20 + ["b"] * 2).rate(
        "selection_rate", "a"
    )
    assert (rate.low, rate.high) == pytest.approx(
        stats.binomtest(selected, 20).proportion_ci(method="wilson")
    )


def test_a_difference_has_newcombes_published_interval():
    y_pred = np.r_[np.arange(70) < 56, np.arange(80) < 48]
    report = fp.audit(None, y_pred, sensitive_features=["a"] * 70 + ["b"] * 80)
    difference = report.difference("selection_rate", "a", "b")
    assert (difference.low, difference.high) == pytest.approx((0.0524, 0.3339), abs=1e-4)
    ratio, inverse = (
        report.ratio("selection_rate", "a", "b"),
        report.ratio("selection_rate", "b", "a"),
    )
    assert 1 < ratio.low == pytest.approx(1 / inverse.high)


def test_means_have_students_interval(task):
    report = fp.audit(
        task.X[:, 0], task.X[:, 1], y_score=task.X[:, 2], sensitive_features=task.sensitive_features
    )
    for j, metric in enumerate(["mean_outcome", "mean_prediction", "mean_score"]):
        expected = stats.ttest_1samp(
            task.X[task.sensitive_features == "B", j], 0
        ).confidence_interval()
        mean = report.rate(metric, "B")
        assert (mean.low, mean.high) == pytest.approx(expected)


def test_a_useless_group_model_is_made_up_for_by_the_chances():
    data = fp.datasets.make_grouped(8000, separation=2.5, random_state=0)
    y_pred = data.X[:, 2] > 0
    known = np.random.default_rng(0).random(8000) < np.where((data.X[:, 0] > 0) == y_pred, 0.5, 0.1)
    audit = partial(
        fp.audit, None, y_pred, sensitive_features=np.where(known, data.sensitive_features, None)
    )
    blind = audit().difference("selection_rate", "A", "B")
    seeing = audit(X=data.X[:, :1], group_model=DummyClassifier()).difference(
        "selection_rate", "A", "B"
    )
    assert blind.low > 0.3  # the decision is in truth unrelated to the group
    assert seeing.low < 0 < seeing.high < 0.15


def test_features_tighten_the_interval_and_noise_does_not_widen_it():
    data = fp.datasets.make_grouped(6000, separation=3.5, random_state=0)
    groups, y_pred = (
        fp.datasets.hide_groups(data.sensitive_features, 0.08, random_state=0),
        decide(data.X),
    )

    def width(rows, X):
        report = fp.audit(data.y[rows], y_pred[rows], sensitive_features=groups[rows], X=X)
        difference = report.difference("selection_rate", "A", "B")
        return difference.high - difference.low

    alone, noise = width(groups.notna(), None), np.random.default_rng(0).normal(size=(6000, 10))
    assert width(slice(None), data.X) < 0.6 * alone
    assert width(slice(None), noise) < 1.05 * alone


def test_partly_known_rows_count_for_what_they_show():
    data, rng = fp.datasets.make_grouped(6000, random_state=0), np.random.default_rng(0)
    full = pd.DataFrame({"a": data.sensitive_features, "b": rng.choice(["u", "v"], 6000)})
    partly = full.assign(b=full["b"].where(rng.random(6000) < 0.2))
    truth, report, whole_rows = (
        fp.audit(data.y, decide(data.X), sensitive_features=groups).rate("selection_rate", "B,u")
        for groups in (full, partly, partly.where(partly["b"].notna(), axis=0))
    )
    assert report.low < truth.value < report.high
    assert report.high - report.low < 0.9 * (whole_rows.high - whole_rows.low)


def test_a_cell_without_known_rows_is_nan_and_so_is_its_gap(task):
    groups = task.recorded.copy()
    groups.iloc[np.flatnonzero(task.y == 0)[:2]] = "C"
    report = task.audit(sensitive_features=groups, X=task.X)
    for figure in (report.rate("true_positive_rate", "C"), report.gap("equalized_odds")):
        assert np.isnan([figure.value, figure.low, figure.high]).all()
        assert figure.reason == "no known row of 'C' counts"
    assert "no known row of 'C' counts" in repr(report)
    assert report.gap("equalized_odds", groups=["A", "B"]).high < 0.5
    assert report.gap("demographic_parity").high > 0.4


def test_groups_recorded_only_for_the_selected_give_no_selection_rate(task):
    report = task.audit(sensitive_features=task.recorded.where(task.y_pred == 1), X=task.X)
    assert np.isnan(report.gap("demographic_parity").value)
    assert "never have their group on record" in report.gap("demographic_parity").reason
    assert report.gap("precision").high < 0.6


def test_one_class_or_one_group_is_reported_not_raised(task):
    report = fp.audit(0 * task.y, 0 * task.y, sensitive_features=task.recorded)
    assert report.gap("demographic_parity").value == 0 < report.gap("demographic_parity").high
    assert report.gap("equalized_odds").reason == "no row counts"
    assert "denominator" in report.min_ratio("demographic_parity").reason
    assert fp.audit(None, [0, 1], sensitive_features=["a", "a"]).gap("selection_rate").reason


def test_counts_stand_beside_each_figure(task):
    rate = task.audit().rate("true_positive_rate", "B")
    assert rate.n_known == ((task.recorded == "B") & (task.y == 1)).sum()
    assert rate.n_unknown == (task.recorded.isna() & (task.y == 1)).sum()


def test_rows_of_no_weight_do_not_count(task):
    kept = task.X[:, 3] > -1
    dropped = fp.audit(task.y[kept], task.y_pred[kept], sensitive_features=task.recorded[kept])
    pd.testing.assert_frame_equal(
        task.audit(sample_weight=5 * kept).by_group, dropped.by_group, atol=1e-3
    )


@pytest.mark.parametrize(
    ("recode", "pos_label"),
    [
        (lambda v: np.where(v, "Yes", "No"), None),
        (lambda v: np.where(v, "approved", "denied"), "approved"),
        (lambda v: pd.Series(np.where(v, "yes", "no"), dtype="category", index=v), "yes"),
        (lambda v: pd.array(v, dtype="boolean"), None),
        (lambda v: pl.Series(v), None),
        (lambda v: 2.0 * v[:, None], None),
        (lambda v: (2 * v - 1).tolist(), None),
    ],
)
def test_labels_may_be_written_in_any_way(task, recode, pos_label):
    report = fp.audit(
        recode(task.y), recode(task.y_pred), sensitive_features=task.recorded, pos_label=pos_label
    )
    pd.testing.assert_frame_equal(report.estimates, task.audit().estimates)


def test_many_classes_are_taken_one_against_the_rest(task):
    y, y_pred = np.digitize(task.X[:, :2].T, [-0.5, 0.5])
    report = fp.audit(y, y_pred, sensitive_features=task.sensitive_features, pos_label=2)
    rows = task.sensitive_features == "A"
    assert report.rate("accuracy", "A").value == pytest.approx((y == y_pred)[rows].mean())
    assert report.rate("selection_rate", "A").value == pytest.approx((y_pred == 2)[rows].mean())


def test_counts_beside_continuous_predictions_are_averaged(task):
    report = fp.audit(
        np.digitize(task.X[:, 0], [-1, 0, 1]), task.X[:, 1], sensitive_features=task.recorded
    )
    assert report.metrics == ["mean_prediction", "mean_outcome"]


def test_known_proba_that_the_data_contradict_is_corrected(task):
    plain, misled = (task.audit(known_proba=k).gap("selection_rate") for k in (None, np.ones(1500)))
    assert (misled.low, misled.high) == pytest.approx((plain.low, plain.high), abs=0.01)


def test_sparse_features_and_scores_reach_the_group_model(task):
    truth = task.X[task.sensitive_features == "A", 0].mean()
    mean = task.audit(X=sparse.csr_array(task.X[:, 1:]), y_score=task.X[:, 0]).rate(
        "mean_score", "A"
    )
    assert mean.low < truth < mean.high < mean.low + 0.25


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_pred": [0, 1]}, "y_true has 4 rows, but y_pred has 2"),
        ({"sample_weight": [1, 2]}, "sample_weight has 2 rows, but y_pred has 4"),
        ({"y_true": list("abab"), "y_pred": list("abbb")}, "Pass pos_label"),
        ({"y_true": list("nyny"), "pos_label": "y"}, "Code both in the same way"),
        ({"y_pred": [-1, 1, 1, 1], "pos_label": 1}, "Code both in the same way"),
        ({"pos_label": "1"}, "pos_label is '1'"),
        ({"y_pred": [0, 1, None, 1]}, "y_pred is missing in row 2"),
        ({"sensitive_features": None}, "No groups were given"),
        ({"sensitive_features": [None] * 4}, "no known row"),
        ({"sensitive_features": ["a", "a", None, None]}, "one group only"),
        ({"known_proba": [0, 1, 1, 1]}, "known_proba ranges from 0"),
        ({"confidence_level": 95}, "confidence_level is 95"),
        ({"group_model": DummyClassifier()}, "Pass X too"),
        ({"infer_groups": False, "group_proba": [0.5] * 4}, "infer_groups is False"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    given = {"y_true": [0, 1, 0, 1], "y_pred": [0, 1, 1, 1], "sensitive_features": list("aabb")}
    with pytest.raises(ValueError, match=message):
        fp.audit(**given | change)


def test_bad_questions_name_what_can_be_asked(task):
    report = fp.audit(None, task.y_pred, sensitive_features=task.recorded)
    with pytest.raises(ValueError, match="not among 'selection_rate', 'demographic_parity'"):
        report.gap("equalized_odds")
    with pytest.raises(ValueError, match="'Z' is not among the groups: 'A', 'B'"):
        report.rate("selection_rate", "Z")
    with pytest.raises(ValueError, match="Pass one of them"):
        task.audit().difference("equalized_odds", "A", "B")


def test_error_rate_parity_compares_error_rates_as_in_training(task):
    groups = {"sensitive_features": task.sensitive_features}
    fair = fp.FairClassifier(LogisticRegression(), "error_rate_parity", min_ratio=0.9)
    decisions = fair.fit(task.X, task.y, **groups).predict(task.X)
    errors = pd.Series(decisions != task.y).groupby(task.sensitive_features).mean()
    report = fp.audit(task.y, decisions, **groups)
    assert report.min_ratio("error_rate_parity").value == pytest.approx(errors.min() / errors.max())
    assert report.min_ratio("error_rate_parity").value == pytest.approx(fair.ratio_.value)
    assert report.gap("error_rate_parity").value == pytest.approx(report.gap("accuracy").value)
