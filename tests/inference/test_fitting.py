"""Which probabilities and which groups the estimator of group rates starts from."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import fairlearn_partial as fp
from fairlearn_partial.groups import membership

PEOPLE = fp.datasets.make_grouped(20_000, separation=2, random_state=0)
DECISIONS = PEOPLE.X.sum(axis=1) > 0.3
GROUPS = pd.DataFrame(
    {"a": PEOPLE.sensitive_features, "b": np.where(PEOPLE.X[:, 2] > 0, "u", "v")}, dtype=object
)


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
    monkeypatch.setattr(membership, "_MAX_ROWS_TO_AUDIT", 1000)
    rows = np.flatnonzero((GROUPS["a"] == "A") | (np.arange(20_000) % 5 == 0))[:8000]
    groups = fp.datasets.hide_groups(GROUPS["a"].iloc[rows], 0.6, random_state=0)
    report = fp.audit(None, DECISIONS[rows], sensitive_features=groups, X=PEOPLE.X[rows])
    bands = report.calibration
    assert np.average(abs(bands["predicted"] - bands["observed"]), weights=bands["n_known"]) < 0.02


@pytest.mark.parametrize(
    "declare",
    [
        lambda values, names: pd.Categorical(values, categories=names),
        lambda values, names: pl.Series(values, dtype=pl.Enum(names)),
    ],
)
def test_a_declared_group_with_no_known_row_is_nan(data, declare):
    def audit(values, *more):
        groups = declare(values, ["A", "B", *more])
        return fp.audit(data.y, data.X[:, 0] > 0, sensitive_features=groups, X=data.X)

    some = [group if isinstance(group, str) else None for group in data.recorded]
    report, plain = audit(some, "C", "Unknown"), audit(some)
    assert report.groups == ["A", "B", "C"]
    assert np.isnan(report.gap("equalized_odds").value)
    assert "no known row of 'C'" in report.rate("accuracy", "C").reason
    pd.testing.assert_frame_equal(report.by_group[:2], plain.by_group)
    assert report.using("bounds").rate("accuracy", "C").high == 1
    for text in (repr(report), report._repr_html_(), report.to_html()):
        assert f"{plain.gap('equalized_odds').value:.3f} [" in text
    assert audit(list(data.sensitive_features), "C").groups == ["A", "B"]


def test_hiding_rows_invents_no_group_from_a_stale_category():
    groups = GROUPS[:1000].astype({"a": pd.CategoricalDtype(["A", "B", "C"])})
    hidden = fp.datasets.hide_groups(groups, 0.5, random_state=0)
    assert len(fp.audit(None, DECISIONS[:1000], sensitive_features=hidden).groups) == 4
    report = fp.audit(None, DECISIONS[:1000], sensitive_features=groups.mask(hidden.isna()))
    assert report.groups[4:] == ["C,u", "C,v"]


def test_probabilities_learnt_from_the_known_rows_are_not_trusted(data):
    known = data.recorded.notna()
    forest = RandomForestClassifier(30, random_state=0).fit(data.X[known], data.recorded[known])
    given = {"sensitive_features": data.recorded, "group_proba": forest.predict_proba(data.X)}
    proba = fp.estimate_group_proba(data.X, data.y, **given)
    np.testing.assert_allclose(proba[~known], given["group_proba"][~known])  # not sharpened
    report = fp.audit(data.y, data.X[:, 0] > 0, X=data.X, **given)
    assert "not used" in " ".join(repr(report).split())


def test_honest_probabilities_serve_even_if_the_easy_rows_are_known(data):
    is_easy = data.group_proba.max(axis=1) > 0.8
    groups = data.recorded.where(is_easy | (np.arange(len(is_easy)) % 3 == 0))
    given = {"sensitive_features": groups, "group_proba": data.group_proba}
    assert fp.estimate_group_proba(data.X, data.y, **given).attrs["quality"] is not None
