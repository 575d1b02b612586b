"""Ways of being on record, and of bringing probabilities, that tempt an audit to overstate."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import fairlearn_partial as fp
from fairlearn_partial.groups import inference

PEOPLE = fp.datasets.make_grouped(100_000, separation=2, random_state=0)
DECISIONS = PEOPLE.X.sum(axis=1) > 0.3
GROUPS = pd.DataFrame(
    {"a": PEOPLE.sensitive_features, "b": np.where(PEOPLE.X[:, 2] > 0, "u", "v")}, dtype=object
)


def coverage(columns, arguments, n_draws):
    """Return how often each group's intervals hold, over draws of 2,000 rows."""
    truth = fp.audit(PEOPLE.y, DECISIONS, sensitive_features=GROUPS[columns]).estimates["value"]
    rng, covered = np.random.default_rng(0), []
    for rows in rng.integers(100_000, size=(n_draws, 2000)):
        given = arguments(rows, GROUPS[columns].iloc[rows], rng.random(2000))
        found = fp.audit(PEOPLE.y[rows], DECISIONS[rows], **given).estimates
        covered.append(truth.between(found["low"], found["high"])[found["reason"] == ""])
    return pd.concat(covered).groupby("group").mean()


def test_one_column_may_decide_whether_another_is_on_record():
    def arguments(rows, groups, luck):
        asked = luck < np.where(groups["a"] == "A", 0.6, 0.08)
        return {"sensitive_features": groups.assign(b=groups["b"].where(asked))}

    assert coverage(["a", "b"], arguments, 60).min() > 0.89


def test_a_decision_may_be_seldom_on_record():
    def arguments(rows, groups, luck):
        return {"sensitive_features": groups.where(luck < np.where(DECISIONS[rows], 0.3, 0.02))}

    assert coverage("a", arguments, 150).mean() > 0.93


def test_a_few_rows_may_hold_most_of_the_weight():
    weights = np.random.default_rng(1).lognormal(sigma=2, size=100_000)

    def arguments(rows, groups, luck):
        return {"sensitive_features": groups, "sample_weight": weights[rows]}

    assert coverage("a", arguments, 100).mean() > 0.935


def test_a_handful_of_known_rows_cannot_vouch_for_hard_labels():
    def arguments(rows, groups, luck):
        guess = 1.0 * (PEOPLE.X[rows, 0] < -0.5)
        proba = pd.DataFrame({"A": 1 - guess, "B": guess})
        return {"sensitive_features": groups.where(luck < 0.004), "group_proba": proba}

    assert coverage("a", arguments, 30).min() > 0.9


def test_weights_may_mark_who_is_on_record():
    rng = np.random.default_rng(0)
    oversampled, y_pred = rng.random((2, 6000)) < 0.5
    group = rng.random(6000) < np.where(oversampled == y_pred, 0.8, 0.2)
    known = rng.random(6000) < np.where(oversampled, 0.6, 0.05)
    groups = np.where(known, group, np.nan)
    report = fp.audit(None, y_pred, sensitive_features=groups, sample_weight=2 - oversampled)
    found = report.difference("selection_rate", 1, 0)
    assert found.low < (0.6 - 2 * 0.6) / 3 < found.high < 0


@pytest.mark.parametrize("on_known_rows", ["their group", "nothing"])
def test_probabilities_that_known_rows_cannot_test_are_set_aside(data, on_known_rows):
    y_pred, known = data.X[:, 0] > 0, data.recorded.notna()
    own = pd.get_dummies(data.recorded, dtype=float) if on_known_rows == "their group" else np.nan
    proba = (0.4 + 0.2 * data.group_proba).mask(known, own)
    given = {"sensitive_features": data.recorded, "group_proba": proba}
    report = fp.audit(data.y, y_pred, **given)
    truth = fp.audit(data.y, y_pred, sensitive_features=data.sensitive_features)
    gap = report.gap("demographic_parity")
    assert gap.low < truth.gap("demographic_parity").value < gap.high
    assert "not used" in " ".join(repr(report).split())

    model = fp.FairClassifier(
        LogisticRegression(), constraints="demographic_parity", method="postprocess", random_state=0
    ).fit(data.X, data.y, **given)
    true = fp.audit(None, model.predict(data.X), sensitive_features=data.sensitive_features)
    assert model.gap_.low <= true.gap("demographic_parity").value <= model.gap_.high


def test_an_intersection_that_cannot_be_ruled_out_is_nan():
    groups = GROUPS[:1000].copy()
    groups.iloc[:4] = [["C", "u"], ["C", "u"], ["C", None], ["D", None]]
    report = fp.audit(None, DECISIONS[:1000], sensitive_features=groups)
    missing = report.by_group["selection_rate"].isna()
    assert missing[missing].index.tolist() == ["C,v", "D,u", "D,v"]
    assert "no known row of 'C,v' counts" in report.gap("demographic_parity").reason


def test_a_model_fitted_on_a_sample_of_large_groups_stays_calibrated(monkeypatch):
    monkeypatch.setattr(inference, "_MAX_ROWS_TO_MEASURE", 1000)
    rows = np.flatnonzero((GROUPS["a"] == "A") | (np.arange(100_000) % 5 == 0))[:8000]
    groups = fp.datasets.hide_groups(GROUPS["a"].iloc[rows], 0.6, random_state=0)
    report = fp.audit(None, DECISIONS[rows], sensitive_features=groups, X=PEOPLE.X[rows])
    bands = report.calibration
    assert np.average(abs(bands["predicted"] - bands["observed"]), weights=bands["n_known"]) < 0.02
