import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import fairlearn_partial as fp
from fairlearn_partial.mitigation.dropping import read_dropped

DATA = fp.datasets.make_grouped(8000, random_state=2)
NEW = fp.datasets.make_grouped(30_000, random_state=1)
RECORDED = fp.datasets.hide_groups(DATA.sensitive_features, 0.25, random_state=0)


def search(y=DATA.y, learner=None, **options):
    options = {"sensitive_features": DATA.sensitive_features} | options
    return fp.fairness_frontier(learner or LogisticRegression(), DATA.X, y, **options)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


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

    assert len(search(learner=Counted(), n_points=8).table) == 8
    assert Counted.calls <= 4


def test_held_out_groups_steer_nothing():
    seen = []

    class Spy(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            seen.append(X[:, 0])
            return super().fit(X, y, sample_weight)

    options = {"n_points": 3, "group_model": LogisticRegression()}
    first = search(learner=Spy(), sensitive_features=RECORDED, **options)
    held_out = ~np.isin(DATA.X[:, 0], np.concatenate(seen))
    swapped = RECORDED.where(~held_out, RECORDED.map({"A": "B", "B": "A"}))
    second = search(sensitive_features=swapped, **options)
    assert held_out.mean() == pytest.approx(0.3, abs=0.001)
    for one, other in zip(first.models, second.models, strict=True):
        np.testing.assert_array_equal(one.predict_proba(NEW.X), other.predict_proba(NEW.X))


def test_changes_from_the_plain_model_are_far_surer_than_the_figures(frontier):
    table, plain = frontier.table, frontier.baselines.loc["plain"]
    for name in "gap", "ratio", "accuracy", "bad_rate":
        np.testing.assert_allclose(table[f"{name}_change"], table[name] - plain[name])
        low, high = (table[f"{name}_change_{end}"] for end in ("low", "high"))
        assert (high - low).iloc[-2] < 0.5 * (plain[f"{name}_high"] - plain[f"{name}_low"])
        assert low.iloc[-1] == high.iloc[-1] == 0


def test_best(frontier):
    model, table = frontier.best(max_gap=0.1), frontier.table
    within = (table["gap"] <= 0.1) & (table["max_gap"] <= 0.1)
    assert model.accuracy_ == pytest.approx(table["accuracy"][within].max())
    assert len(pickle.dumps(model)) < 4000
    rates = pd.Series(frontier.best(min_ratio=0.8).predict(NEW.X)).groupby(NEW.sensitive_features)
    assert 0.75 < rates.mean().min() / rates.mean().max() < 0.95
    assert frontier.best(0.3, 0.8) is frontier.best(min_ratio=0.8)
    with pytest.raises(ValueError, match="the smallest is"):
        frontier.best(max_gap=0)
    with pytest.raises(ValueError, match="Pass max_gap, min_ratio or both"):
        frontier.best()


def test_best_is_not_taken_in_by_noisy_held_out_rows(frontier):
    def best(gap, margin):
        table = frontier.table.assign(gap=gap, gap_low=gap - margin, gap_high=gap + margin)
        return replace(frontier, table=table).best(0.05)

    assert best(0.03, margin=0.1).max_gap <= 0.05
    assert best(0.03, margin=0.01).max_gap > 0.2
    assert best(0.08, margin=0.1).max_gap <= 0.05
    with pytest.raises(ValueError, match="No model is within"):
        best(0.08, margin=0.01)


def test_a_fixed_selection_rate():
    found = search(selection_rate=0.25, n_points=5, scoring="bad_rate", drop_features=[0])
    table = found.table
    np.testing.assert_allclose(pd.concat([table, found.baselines]).selection_rate, 0.25, atol=1e-3)
    assert found.models[0].predict(NEW.X).mean() == pytest.approx(0.25, abs=0.025)
    assert table["gap"].iloc[0] < 0.05 < 0.15 < table["gap"].iloc[-1]
    assert found.best(1) is found.models[table["bad_rate"].idxmin()]
    ax = found.plot(Figure().subplots())
    assert legend(ax) == ["Fair models", "Plain model", "A feature dropped"]
    assert {text.get_text() for text in ax.texts} == {"without 0", "Four fifths"}
    np.testing.assert_array_equal(ax.lines[1].get_xydata(), table[["ratio", "bad_rate"]])


def test_scores_and_dropped_features_agree_with_scikit_learn():
    data, seen = fp.datasets.make_grouped(2000, n_groups=3, random_state=0), []
    X = pd.DataFrame(data.X[:, :3], columns=list("abc"))

    def auc(model, X, y):
        seen.append(X.index)
        return metrics.roc_auc_score(y, model.decision_function(X))

    learner = make_pipeline(
        make_column_transformer(("passthrough", list("abc"))), LogisticRegression(tol=1e-8)
    )
    given = {"sensitive_features": data.sensitive_features, "n_points": 2, "drop_features": ["b"]}
    given |= {"reference_group": "A", "groups": ["B"]}
    own, theirs = (
        fp.fairness_frontier(learner, X, data.y, scoring=scoring, **given).baselines
        for scoring in ("roc_auc", auc)
    )
    test = X.index.isin(seen[0])
    model = LogisticRegression(tol=1e-8).fit(X.loc[~test, ["a", "c"]], data.y[~test])
    held_out, y, dropped = X.loc[test, ["a", "c"]], data.y[test], own.loc["without b"]
    rates = pd.Series(model.predict(held_out)).groupby(data.sensitive_features[test]).mean()
    assert dropped["roc_auc"] == pytest.approx(auc(model, held_out, y), abs=1e-4)
    assert dropped["gap"] == pytest.approx(abs(rates["A"] - rates["B"]))
    assert 1 - dropped["bad_rate"] == pytest.approx(y[model.predict(held_out) == 1].mean())
    np.testing.assert_allclose(theirs["score"], own["roc_auc"])
    margins = [
        (t[f"{n}_change_high"] - t[f"{n}_change"]).iloc[1]
        for t, n in [(theirs, "score"), (own, "roc_auc")]
    ]
    assert margins[0] == pytest.approx(margins[1], rel=0.5)


@pytest.mark.parametrize(
    "kind", [np.array, np.ndarray.tolist, sparse.csr_array, pd.DataFrame, pl.DataFrame]
)
def test_any_table_can_lose_a_feature(kind):
    X = kind(np.array([[1.0, 0, 3], [4, 0, 6], [7, 8, 9], [1, 2, 3]]))
    held = list(read_dropped(True, X).values())[1](X)
    held, X = (np.asarray(t.toarray() if sparse.issparse(t) else t, float) for t in (held, X))
    np.testing.assert_array_equal(held, X * [1, 0, 1])
    assert X[2, 1] == 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scoring": "profit"}, "scoring is 'profit'"),
        ({"drop_features": ["zip"]}, "drop_features names 'zip'"),
        ({"scoring": "bad_rate", "y": np.where(DATA.y, "p", "q")}, "Pass pos_label"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        search(**options)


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
    assert found.models[0].gap_.method == "linear range"
    change = found.table["gap_low"] - found.baselines.loc["plain", "gap_high"]
    np.testing.assert_allclose(found.table["gap_change_low"], change)
    assert legend(found.plot(Figure().subplots())) == ["Fair models", "Plain model"]


def test_plot_and_text(frontier):
    cutoffs, line, models, plain = frontier.plot(Figure().subplots()).lines
    np.testing.assert_array_equal(models.get_xydata(), frontier.table[["gap", "accuracy"]])
    np.testing.assert_array_equal(plain.get_xydata(), frontier.baselines[["gap", "accuracy"]])
    assert (np.diff(cutoffs.get_xydata(), axis=0) >= 0).all()
    assert (np.diff(line.get_xydata(), axis=0) >= 0).all()
    assert cutoffs.get_ydata()[-1] == frontier.cutoffs["accuracy"].max()
    assert len(repr(frontier).splitlines()) == 22
    with pytest.raises(ValueError, match="Pass one of 'accuracy', 'bad_rate'"):
        frontier.plot(y="roc_auc")


def test_tied_scores_still_give_a_range():
    data = fp.datasets.make_grouped(3000, random_state=0)
    rows = {"sensitive_features": data.sensitive_features, "selection_rate": 0.2, "n_points": 3}
    found = fp.fairness_frontier(DecisionTreeClassifier(), data.X, data.y, **rows)
    assert found.models[0].unconstrained_gap_.value > 0.1
    assert found.table["max_gap"].max() > 0.1


def test_with_costs_the_best_is_the_cheapest():
    data = fp.datasets.make_grouped(3000, random_state=0)
    rows = {"sensitive_features": data.sensitive_features, "costs": {"fp": 1, "fn": 4}}
    found = fp.fairness_frontier(LogisticRegression(), data.X, data.y, n_points=5, **rows)
    assert found.best(1) is found.models[found.table["cost"].idxmin()]
    cost = np.where(data.y, 1.6, 0.4) * (found.best(1).predict(data.X) != data.y)
    assert found.table["cost"].min() == pytest.approx(cost.mean(), abs=0.035)  # three SEs


def test_no_best_model_without_a_gap():
    data = fp.datasets.make_grouped(1000, random_state=0)
    y, groups = data.y * (data.sensitive_features == "A"), data.sensitive_features
    rows = {"sensitive_features": groups, "constraints": "equalized_odds", "n_points": 2}
    with pytest.raises(ValueError, match="no known row of 'B'"):
        fp.fairness_frontier(LogisticRegression(), data.X, y, **rows).best(0.1)
