"""With several rows a person, intervals cover and reported figures hold for new people."""

import numpy as np
import pytest
from simulation import NEW, gap
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import fairlearn_partial as fp

DECISIONS = NEW.X.sum(axis=1) > 0.3


def visits(n_people, n_visits, share_known, seed, n_features=5):
    """Return the arguments of `fit` for people whose features are measured anew at each visit."""
    people, rng = (
        fp.datasets.make_grouped(n_people, n_features=n_features, random_state=seed),
        np.random.default_rng(seed),
    )
    rows = np.arange(n_people).repeat(n_visits)
    groups = np.where(rng.random(n_people) < share_known, people.sensitive_features, None)
    X = people.X[rows] + 0.01 * rng.normal(size=(len(rows), n_features))
    return {"X": X, "y": people.y[rows], "sensitive_features": groups[rows], "clusters": rows}


@pytest.mark.parametrize(
    ("sizes", "share_known"), [([1], 0.3), ([4], 0.3), ([8], 1), ([1, 1, 1, 2, 15], 0.3)], ids=str
)
def test_intervals_cover(sizes, share_known):
    truth = fp.audit(NEW.y, DECISIONS, sensitive_features=NEW.sensitive_features)
    asked = [(metric, "A", "B") for metric in ("selection_rate", "true_positive_rate", "accuracy")]
    rng, covered = np.random.default_rng(0), []
    for people in rng.integers(len(NEW.y), size=(200, 500)):
        clusters = np.arange(500).repeat(rng.choice(sizes, 500))
        rows, known = people[clusters], (rng.random(500) < share_known)[clusters]
        groups = np.where(known, NEW.sensitive_features[rows], None)
        report = fp.audit(
            NEW.y[rows], DECISIONS[rows], sensitive_features=groups, clusters=clusters
        )
        for pair in asked:
            found = report.difference(*pair)
            covered.append(found.low <= truth.difference(*pair).value <= found.high)
    assert 0.93 <= np.mean(covered) <= 0.975


@pytest.mark.parametrize("group_model", [None, KNeighborsClassifier(1)])
def test_the_group_model_does_not_recognise_people(group_model):
    rows = visits(1000, 8, 0.4, 0) | {"group_model": group_model}
    clustered, naive = (
        fp.estimate_group_proba(**rows | told).attrs["quality"] for told in ({}, {"clusters": None})
    )
    assert clustered["accuracy"] < 0.82 < 0.95 < naive["accuracy"]  # The best possible is 0.79.


def test_a_persons_unknown_rows_are_predicted_without_their_known_ones():
    rows = visits(500, 8, 1, 0)
    truth, unknown = rows["sensitive_features"], np.arange(4000) % 8 > 3
    proba = fp.estimate_group_proba(**rows | {"sensitive_features": np.where(unknown, None, truth)})
    accuracy = (proba.idxmax(axis=1) == truth)[unknown].mean()
    assert accuracy == pytest.approx(proba.attrs["quality"]["accuracy"], abs=0.02)


@pytest.mark.parametrize(
    ("learner", "n_features"), [(DecisionTreeClassifier(), 5), (LogisticRegression(), 100)]
)
@pytest.mark.filterwarnings("ignore:The best model within the bounds")
def test_the_figures_of_a_fit_hold_for_new_people(learner, n_features):
    new = fp.datasets.make_grouped(20_000, n_features=n_features, random_state=99)
    models = [
        fp.FairClassifier(learner).fit(**visits(700, 8, 1, seed, n_features)) for seed in range(5)
    ]
    decisions = [model.predict(new.X) for model in models]
    reported = np.mean([model.accuracy_ for model in models])
    assert np.mean(decisions == new.y) == pytest.approx(reported, abs=0.03)
    assert gap(np.mean(decisions, axis=0), new) < 0.05
    assert sum(gap(d, new) <= m.gap_.high for d, m in zip(decisions, models, strict=True)) >= 4


@pytest.mark.parametrize("told", [True, False], ids=["clusters", "copies"])
def test_the_frontier_holds_out_whole_people(told):
    rows = visits(1500, 4, 1, 0)
    if not told:
        rows |= {"X": rows["X"][::4].repeat(4, axis=0), "clusters": None}
    found = fp.fairness_frontier(DecisionTreeClassifier(), **rows, n_points=2)
    loosest = found.table.iloc[-1]
    assert loosest["accuracy"] == pytest.approx(found.models[-1].score(NEW.X, NEW.y), abs=0.05)
    assert (loosest["accuracy_high"] - loosest["accuracy_low"] > 0.07) == told
