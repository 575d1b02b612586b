import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import fairlearn_partial as fp

DATA = fp.datasets.make_grouped(8000, random_state=2)
NEW = fp.datasets.make_grouped(30_000, random_state=1)
RECORDED = fp.datasets.hide_groups(DATA.sensitive_features, 0.25, random_state=0)


def search(y=DATA.y, learner=None, **options):
    options = {"sensitive_features": DATA.sensitive_features} | options
    return fp.fairness_frontier(learner or LogisticRegression(), DATA.X, y, **options)


@pytest.fixture(scope="module")
def frontier():
    return search(sensitive_features=RECORDED)


def test_the_table_describes_the_models_on_new_rows(frontier):
    decisions = pd.DataFrame([model.predict(NEW.X) for model in frontier.models]).T
    rates = decisions.groupby(NEW.sensitive_features).mean()
    gaps, accuracies = rates.max() - rates.min(), decisions.eq(NEW.y, axis=0).mean()
    table = frontier.table
    for name, truth in ("gap", gaps), ("accuracy", accuracies):
        width = table[f"{name}_high"] - table[f"{name}_low"]  # four standard errors
        assert ((truth - table[name]).abs() < 0.75 * width).all()
        assert width.max() < 0.15
    np.testing.assert_allclose(gaps, table["max_gap"], atol=0.04)
    assert accuracies.iloc[-1] > accuracies.iloc[0] + 0.03
    assert [model.max_gap for model in frontier.models] == table["max_gap"].tolist()
    np.testing.assert_allclose([model.gap_.value for model in frontier.models], table["gap"])


def test_the_points_share_their_fits():
    class Counted(LogisticRegression):
        calls = 0

        def fit(self, X, y, sample_weight=None):
            Counted.calls += 1
            return super().fit(X, y, sample_weight)

    assert len(search(learner=Counted()).table) == 20
    assert Counted.calls <= 4


def test_held_out_groups_steer_nothing():
    seen = []

    class Spy(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            seen.append(X[:, 0])
            return super().fit(X, y, sample_weight)

    first = search(learner=Spy(), sensitive_features=RECORDED, n_points=3)
    held_out = ~np.isin(DATA.X[:, 0], np.concatenate(seen))
    swapped = RECORDED.where(~held_out, RECORDED.map({"A": "B", "B": "A"}))
    second = search(sensitive_features=swapped, n_points=3)
    assert held_out.mean() == pytest.approx(0.3, abs=0.001)
    for one, other in zip(first.models, second.models, strict=True):
        np.testing.assert_array_equal(one.predict_proba(NEW.X), other.predict_proba(NEW.X))


def test_best(frontier):
    model, table = frontier.best(max_gap=0.1), frontier.table
    assert model.accuracy_ == pytest.approx(table["accuracy"][table["gap"] <= 0.1].max())
    assert len(pickle.dumps(model)) < 4000
    with pytest.raises(ValueError, match="the smallest is"):
        frontier.best(max_gap=0)


def test_a_fixed_selection_rate():
    table = search(selection_rate=0.25, n_points=5).table
    np.testing.assert_allclose(table["selection_rate"], 0.25, atol=0.025)
    assert table["gap"].iloc[0] < 0.05 < 0.15 < table["gap"].iloc[-1]


def test_moving_the_cutoff_does_worse(frontier):
    cutoffs = frontier.cutoffs
    np.testing.assert_allclose(cutoffs["selection_rate"][2:-2], np.arange(1, 20) / 20, atol=0.03)
    assert cutoffs["accuracy"][cutoffs["gap"] < 0.15].max() < frontier.table["accuracy"].min()


def test_several_classes_and_probabilities_alone():
    y = DATA.y + (DATA.X[:, 2] > 1)
    found = search(
        y, sensitive_features=None, group_proba=DATA.group_proba, method="postprocess", n_points=3
    )
    assert found.cutoffs.empty
    assert found.table["gap"].is_monotonic_increasing
    assert found.table["gap_high"].isna().all()
    assert len(found.plot(Figure().subplots()).lines) == 1


def test_plot_and_text(frontier):
    cutoffs, models = frontier.plot(Figure().subplots()).lines
    np.testing.assert_array_equal(models.get_xydata(), frontier.table[["gap", "accuracy"]])
    assert (np.diff(cutoffs.get_xydata(), axis=0) >= 0).all()
    assert cutoffs.get_ydata()[-1] == frontier.cutoffs["accuracy"].max()
    assert len(repr(frontier).splitlines()) == 21


def test_tied_scores_still_give_a_range():
    data = fp.datasets.make_grouped(3000, random_state=0)
    rows = {"sensitive_features": data.sensitive_features, "selection_rate": 0.2, "n_points": 3}
    found = fp.fairness_frontier(DecisionTreeClassifier(), data.X, data.y, **rows)
    assert found.models[0].unconstrained_gap_.value > 0.1
    assert found.table["max_gap"].max() > 0.1


def test_with_costs_the_best_is_the_cheapest():
    data = fp.datasets.make_grouped(3000, random_state=0)
    rows = {"sensitive_features": data.sensitive_features, "costs": {"fp": 1, "fn": 4}}
    found = fp.fairness_frontier(LogisticRegression(), data.X, data.y, **rows)
    assert found.best(1) is found.models[found.table["cost"].idxmin()]
    cost = np.where(data.y, 1.6, 0.4) * (found.best(1).predict(data.X) != data.y)
    assert found.table["cost"].min() == pytest.approx(cost.mean(), abs=0.035)  # three SEs


def test_no_best_model_without_a_gap():
    data = fp.datasets.make_grouped(1000, random_state=0)
    y, groups = data.y * (data.sensitive_features == "A"), data.sensitive_features
    rows = {"sensitive_features": groups, "constraints": "equalized_odds", "n_points": 2}
    with pytest.raises(ValueError, match="no known row of 'B'"):
        fp.fairness_frontier(LogisticRegression(), data.X, y, **rows).best(0.1)
