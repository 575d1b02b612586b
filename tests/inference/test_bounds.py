from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import fairlearn_partial as fp
from fairlearn_partial.groups.stacking import CrossFit

ROWS = st.lists(st.tuples(st.integers(0, 3), st.integers(1, 3)), min_size=9, max_size=9)


@given(ROWS)
def test_worst_case_bounds_are_the_extremes_over_every_filling(rows):
    score, weights = np.transpose(rows)
    report = fp.audit(
        None,
        score + 0.5,
        sensitive_features=[*"aabb", *[None] * 5],
        sample_weight=weights,
        infer_groups=False,
    )
    fillings = np.array([[*"aabb", *rest] for rest in product("ab", repeat=5)])
    a, b = ((fillings == g) @ (weights * (score + 0.5)) / ((fillings == g) @ weights) for g in "ab")
    rate = report.rate("mean_prediction", "a")
    difference = report.difference("mean_prediction", "a", "b")
    assert (rate.low, rate.high) == pytest.approx((a.min(), a.max()))
    assert difference.low - 1e-9 <= (a - b).min() <= (a - b).max() <= difference.high + 1e-9


def test_without_inference_no_model_is_fitted_and_the_bounds_hold(data, monkeypatch):
    monkeypatch.delattr(CrossFit, "fit")
    y_pred = data.X[:, 0] > 0
    groups = fp.datasets.hide_groups(
        data.sensitive_features, 0.9, depends_on="group", random_state=0
    )
    report = fp.audit(data.y, y_pred, sensitive_features=groups, X=data.X, infer_groups=False)
    truth = fp.audit(data.y, y_pred, sensitive_features=data.sensitive_features)
    for bounds, true in [(report.estimates, truth.estimates), (report.gaps, truth.gaps)]:
        assert true["value"].between(bounds["low"], bounds["high"]).all()
        assert bounds["value"].isna().all()
    assert report.gap("demographic_parity").low > 0.3
    assert "Worst-case bounds" in report.to_html()


def test_probabilities_alone_give_a_range_and_two_estimates():
    rng = np.random.default_rng(0)
    proba = rng.random(20_000)
    y_pred = rng.random(20_000) < np.where(rng.random(20_000) < proba, 0.7, 0.4)
    report = fp.audit(None, y_pred, group_proba=proba)
    weighted, linear, bounds = (
        report.using(method).difference("selection_rate", 1, 0)
        for method in ("weighted", "linear", "bounds")
    )
    assert weighted.value == pytest.approx(
        np.average(y_pred, weights=proba) - np.average(y_pred, weights=1 - proba)
    )
    assert linear.value == pytest.approx(np.polyfit(proba, y_pred, 1)[0])
    assert bounds.low < weighted.value < 0.15 < 0.3 < bounds.high
    assert np.isnan([weighted.low, linear.high]).all()
    found = report.difference("selection_rate", 1, 0)
    assert (found.method, found.value) == ("linear range", pytest.approx(linear.value))
    assert found.low < bounds.low < bounds.high < found.high
    assert all(word in report.to_html() for word in ("Weighted", "Linear", "Sharp bounds"))


@pytest.mark.parametrize("wobble", [0, 1e-4])
def test_constant_probabilities_say_nothing(wobble):
    report = fp.audit(None, [0, 1] * 50, group_proba=np.linspace(0.5, 0.5 + wobble, 100))
    for method in ("weighted", "linear"):
        gap = report.using(method).gap("selection_rate")
        assert np.isnan(gap.value)
        assert "do not tell the groups apart" in gap.reason
    assert report.using("bounds").gap("selection_rate").high > 0.99


def test_sharp_bounds_solve_the_linear_program():
    rng = np.random.default_rng(0)
    proba = rng.choice([0.05, 0.3, 0.95], 300)
    y, y_pred = rng.random((2, 300)) < 0.2 + 0.6 * proba
    rate = fp.audit(y, y_pred, group_proba=proba).using("bounds").rate("true_positive_rate", 1)
    bands = proba == np.unique(proba)[:, None]
    for sign, end in [(1, rate.low), (-1, rate.high)]:
        # No calibrated assignment passes the end, and one reaches it.
        best = linprog(sign * y * (y_pred - end), A_eq=bands, b_eq=bands @ proba, bounds=(0, 1))
        assert best.fun == pytest.approx(0, abs=1e-7)


def test_sensitivity_finds_the_strength_that_hid_the_truth():
    rng = np.random.default_rng(0)
    group, y_pred = rng.random((2, 40_000)) < 0.5  # no gap at all
    odds = np.where(group == y_pred, 1 / np.sqrt(3), np.sqrt(3))
    known = rng.random(40_000) < 1 / (1 + odds)
    report = fp.audit(None, y_pred, sensitive_features=np.where(known, group, np.nan))
    sensitivity, gap = report.sensitivity("demographic_parity"), report.gap("demographic_parity")
    assert gap.low > 0.2
    assert 2.6 < sensitivity.tipping_point < 3.1
    assert sensitivity.curve.loc[1].tolist() == pytest.approx([gap.low, gap.high])
    assert sensitivity.curve["high"].is_monotonic_increasing
    assert report.sensitivity("demographic_parity", threshold=gap.value).tipping_point == 1


def test_nothing_tips_a_conclusion_when_all_are_known(data):
    report = fp.audit(data.y, data.X[:, 0] > 0, sensitive_features=data.sensitive_features)
    assert report.sensitivity("demographic_parity").tipping_point == np.inf
