import numpy as np
import pandas as pd
import pytest

import fairlearn_partial as fp

TPR = "true_positive_rate"


@pytest.fixture(scope="module")
def task():
    data = fp.datasets.make_grouped(5000, separation=3, random_state=0)
    data.y, data.y_pred = data.y * (data.X[:, 4] > 0), data.X[:, 1:4].sum(axis=1) > 0
    data.groups = fp.datasets.hide_groups(data.sensitive_features, 0.04, random_state=0)
    return data


def ask(task, rows, **options):
    groups = task.groups.copy()
    groups.iloc[rows] = task.sensitive_features[rows]
    return fp.audit(task.y, task.y_pred, sensitive_features=groups, **options).difference(
        TPR, "A", "B"
    )


def plan_for(task, **options):
    given = {"sensitive_features": task.groups, "budget": 300, "metric": TPR}
    return fp.plan_annotation(task.y, task.y_pred, **given | options)


def test_a_plan_beats_asking_at_random_and_foresees_its_width(task):
    plan = plan_for(task, X=task.X)
    planned, at_random = (
        ask(task, plan.rows, X=task.X, known_proba=plan.known_proba),
        ask(task, np.arange(300), X=task.X),
    )
    assert planned.low < ask(task, np.arange(5000)).value < planned.high
    assert planned.high - planned.low < 0.8 * (at_random.high - at_random.low)
    assert plan.width == pytest.approx(planned.high - planned.low, rel=0.2)


def test_rows_are_drawn_with_the_stated_chances(task):
    unknown, asked = task.groups.isna().to_numpy(), np.zeros(5000)
    for seed in range(40):
        plan = plan_for(task, random_state=seed)
        assert len(set(plan.rows)) == 300
        assert unknown[plan.rows].all()
        asked[plan.rows] += 1 / 40
    known_afterwards = pd.Series(asked + ~unknown).groupby(plan.known_proba.round(6)).mean()
    assert len(known_afterwards) == 3
    np.testing.assert_allclose(known_afterwards, known_afterwards.index, atol=0.015)


def test_people_who_do_not_answer_leave_the_audit_right(task):
    plan = plan_for(task, X=task.X, budget=900)
    found = ask(task, plan.rows[::2], X=task.X, known_proba=plan.known_proba)
    assert found.low < ask(task, np.arange(5000)).value < found.high < found.low + 0.2


@pytest.mark.parametrize("groups", [None, [None] * 5000])
def test_a_plan_can_start_from_nothing(task, groups):
    plan = plan_for(task, sensitive_features=groups)
    assert plan.known_proba.sum() == pytest.approx(300)
    assert plan.known_proba.min() > 0
    assert plan.forecast([0, 300]).tolist() == [np.inf, plan.width]
    assert task.y[plan.rows].mean() > 0.6


def test_a_budget_beyond_the_rows_that_matter_spills_over(task):
    assert len(set(plan_for(task, budget=4000).rows)) == 4000
    everyone = plan_for(task, budget=10_000)
    assert everyone.rows.tolist() == np.flatnonzero(task.groups.isna()).tolist()
    assert (everyone.known_proba == 1).all()


@pytest.mark.parametrize("budget", [0, -1, 0.1])
def test_a_budget_counts_rows(task, budget):
    with pytest.raises(ValueError, match="budget"):
        plan_for(task, budget=budget)
