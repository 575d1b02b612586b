"""`group_likelihood`, through each entry point."""

import pickle

import numpy as np
import pandas as pd
import pytest
from fairlearn.reductions import ExponentiatedGradient, SquareLoss
from scipy.optimize import minimize_scalar
from simulation import NEW, TRAIN, fit, gap, likelihood_of
from sklearn.linear_model import LogisticRegression

import fairlearn_partial as fp

GROUPS = pd.Series(TRAIN.sensitive_features)
LIKELIHOOD = likelihood_of(GROUPS)
DECISIONS = TRAIN.X[:, 0] + TRAIN.X[:, 1] > 0.5
NAMES = LIKELIHOOD.round().astype(str).sum(axis=1).radd("Secretname").to_frame("name")
TRUE = fp.audit(TRAIN.y, DECISIONS, sensitive_features=GROUPS)


def difference(report, metric="selection_rate"):
    return report.difference(metric, "A", "B")


def test_without_features_the_estimate_is_the_maximum_likelihood_one():
    def share(rows):
        ratios = LIKELIHOOD[rows].to_numpy()
        loss = lambda s: -np.log(ratios @ [s, 1 - s]).sum()  # noqa: E731
        return minimize_scalar(loss, bounds=(0, 1)).x * rows.sum()

    report = fp.audit(None, DECISIONS, group_likelihood=LIKELIHOOD)
    expected = share(DECISIONS) / (share(DECISIONS) + share(~DECISIONS))
    assert report.rate("selection_rate", "A").value == pytest.approx(expected, abs=0.005)


def test_the_model_recovers_the_true_probabilities_without_known_rows():
    model = fp.GroupProbaEstimator().fit(TRAIN.X, TRAIN.y, group_likelihood=LIKELIHOOD)
    model = pickle.loads(pickle.dumps(model))
    X, y, true = NEW.X[:2000], NEW.y[:2000], NEW.group_proba[:2000]
    assert abs(model.predict_proba(X, y) - true).mean().max() < 0.04
    evidence = likelihood_of(NEW.sensitive_features[:2000], 1)
    posterior = (true * evidence).div((true * evidence).sum(axis=1), axis=0)
    found = model.predict_proba(X, y, group_likelihood=evidence[["B", "A"]])
    assert abs(found - posterior).mean().max() < 0.04


def test_scale_and_empty_rows_make_no_difference():
    rows, flat = np.arange(len(GROUPS)), LIKELIHOOD.copy()
    flat[rows % 5 == 0] = 1
    scaled = LIKELIHOOD.mul(10.0 ** -(rows % 30), axis=0)
    scaled[rows % 5 == 0] = np.nan
    first, second = (fp.audit(None, DECISIONS, group_likelihood=L) for L in (flat, scaled))
    assert difference(first).value == pytest.approx(difference(second).value, abs=1e-3)


def test_a_randomised_response_gives_the_true_gap():
    is_flipped = np.random.default_rng(0).random(len(GROUPS)) < 0.25
    record = GROUPS.where(~is_flipped, GROUPS.map({"A": "B", "B": "A"}))
    noise = 0.25 + 0.5 * pd.get_dummies(record, dtype=float)
    true = difference(TRUE).value
    assert difference(fp.audit(None, DECISIONS, sensitive_features=record)).value < 0.6 * true
    found = difference(fp.audit(TRAIN.y, DECISIONS, group_likelihood=noise, X=TRAIN.X))
    assert found.low < true < found.high
    assert found.value == pytest.approx(true, abs=0.04)


def test_a_continuous_score_is_not_attenuated():
    score = TRAIN.X[:, 0] + 2 * (GROUPS == "A")
    true, found = (
        difference(fp.audit(None, DECISIONS, y_score=score, **groups), "mean_score")
        for groups in ({"sensitive_features": GROUPS}, {"group_likelihood": LIKELIHOOD})
    )
    assert found.low < true.value < found.high
    assert found.value == pytest.approx(true.value, rel=0.08)


def test_names_complete_a_partly_known_intersection():
    sex = np.where(TRAIN.X[:, 2] > 0, "f", "m")
    columns = pd.DataFrame({"sex": sex, "race": GROUPS})
    true = fp.audit(None, DECISIONS, sensitive_features=columns).by_group["selection_rate"]
    given = {"sensitive_features": columns.assign(race=None), "group_likelihood": LIKELIHOOD}
    found = fp.audit(None, DECISIONS, X=TRAIN.X, **given).by_group["selection_rate"]
    assert abs(found - true).max() < 0.04


@pytest.mark.parametrize("notion", ["demographic_parity", "equalized_odds"])
def test_names_alone_close_the_true_gap(notion):
    fair = fit(notion, rows={"group_likelihood": LIKELIHOOD})
    true = gap(fair.predict(NEW.X), NEW, notion)
    assert true < 0.06
    assert fair.gap_.low <= true <= fair.gap_.high < 0.25
    assert fair.gap_.method == "likelihood range"


def test_the_moments_take_names():
    moment = fp.SoftDemographicParity()
    moment.load_data(TRAIN.X, TRAIN.y, group_likelihood=LIKELIHOOD)
    above = moment.gamma(lambda X: DECISIONS)["+"]["all"]
    assert above["A"] - above["B"] == pytest.approx(difference(TRUE).value, abs=0.03)
    assert (moment.bound() == 0.01).all()
    loss = fp.SoftBoundedGroupLoss(SquareLoss(0, 1))
    loss.load_data(TRAIN.X[:500], TRAIN.y[:500], group_likelihood=LIKELIHOOD[:500])
    assert loss.groups_ == ["A", "B"]
    mitigator = ExponentiatedGradient(LogisticRegression(), moment, max_iter=3)
    mitigator.fit(TRAIN.X[:500], TRAIN.y[:500], group_likelihood=LIKELIHOOD[:500])
    assert mitigator.constraints_.groups_ == ["A", "B"]


def test_the_place_in_x_does_not_hide_the_gap():
    places = [likelihood_of(data.sensitive_features, 1) for data in (TRAIN, NEW)]
    X, new = (
        np.c_[d.X, np.log(p["A"] / p["B"])] for d, p in zip((TRAIN, NEW), places, strict=True)
    )
    proba = places[0] * LIKELIHOOD * GROUPS.value_counts(normalize=True)
    proba, fair = proba.div(proba.sum(axis=1), axis=0), fp.FairClassifier(LogisticRegression())
    fair.fit(X, TRAIN.y, group_proba=proba, group_likelihood=LIKELIHOOD)
    assert gap(fair.predict(new), NEW) < 0.04
    true = gap(fair.fit(X, TRAIN.y, group_proba=proba).predict(new), NEW)
    assert fair.gap_.low <= true <= fair.gap_.high


@pytest.mark.parametrize(
    ("argument", "source", "method"),
    [
        ("group_likelihood", None, "likelihood range"),
        ("group_proba", "outside", "likelihood range"),
        ("group_proba", None, "linear range"),
        ("group_proba", "features", "weighted range"),
    ],
)
def test_the_model_and_the_audit_give_one_answer(argument, source, method):
    proba = LIKELIHOOD * GROUPS.value_counts(normalize=True)
    proba = TRAIN.group_proba if source == "features" else proba.div(proba.sum(axis=1), axis=0)
    given = {argument: LIKELIHOOD if argument == "group_likelihood" else proba}
    fair = fit(rows=given, max_gap=0.15, proba_source=source)
    decisions = fair.predict(TRAIN.X)
    report = fp.audit(TRAIN.y, decisions, X=TRAIN.X, proba_source=source, **given)
    found, true = report.gap("demographic_parity"), gap(decisions, TRAIN)
    assert found.method == fair.gap_.method == method
    assert found.value == pytest.approx(fair.gap_.value, abs=2e-3)
    assert found.value == pytest.approx(true, abs=0.05)
    assert found.low <= true <= found.high
    lead = f"range from {found.low:.3f} to {found.high:.3f}"
    assert lead in " ".join(str(report).split())[:100]


def test_names_show_that_not_answering_depends_on_the_group():
    is_reluctant = (GROUPS == "B") & ~DECISIONS
    answers = np.random.default_rng(0).random(len(GROUPS)) < np.where(is_reluctant, 0.15, 0.6)
    given = {"sensitive_features": GROUPS.where(answers), "group_likelihood": LIKELIHOOD}
    true, report = difference(TRUE).value, fp.audit(TRAIN.y, DECISIONS, X=TRAIN.X, **given)
    assert difference(report).high < true
    assert report.nonresponse_p_value < 1e-4
    for text in str(report), report.to_html():
        assert text.index("differ from the others") < text.index("6,000 rows")
        assert "depends on the group" in text
    by_group = fp.audit(TRAIN.y, DECISIONS, X=TRAIN.X, nonresponse="by_group", **given)
    assert difference(by_group) == difference(report.using("range"))
    assert difference(by_group).value == pytest.approx(true, abs=0.02)
    with pytest.warns(UserWarning, match="nonresponse='by_group'"):
        fit(rows=given)
    assert gap(fit(rows=given, nonresponse="by_group").predict(NEW.X), NEW) < 0.04


def test_a_group_without_known_rows_gets_a_range():
    known = GROUPS.where((GROUPS == "A") & (GROUPS.index < 10))
    found = difference(
        fp.audit(None, DECISIONS, sensitive_features=known, group_likelihood=LIKELIHOOD)
    )
    assert found.method == "likelihood range"
    assert found.low < difference(TRUE).value < found.high


def test_ranges_hold_the_truth_and_the_check_rarely_fires_by_chance():
    held, fired = [], []
    for seed in range(20):
        data = fp.datasets.make_grouped(1200, n_groups=3, random_state=seed)
        groups, y_pred = pd.Series(data.sensitive_features), data.X[:, 0] > 0
        answers = np.random.default_rng(seed).random(1200) < np.where(y_pred, 0.6, 0.3)
        given = {"group_likelihood": likelihood_of(groups, seed)}
        report = fp.audit(None, y_pred, sensitive_features=groups.where(answers), **given)
        true = y_pred[groups == "A"].mean() - y_pred[groups == "C"].mean()
        found = report.using("range").difference("selection_rate", "A", "C")
        held.append(found.low <= true <= found.high < found.low + 0.5)
        fired.append(report.nonresponse_p_value < 0.02)
    assert np.mean(held) >= 0.9
    assert np.mean(fired) <= 0.1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"group_likelihood": np.log(LIKELIHOOD)}, "Do not take logs"),
        ({"group_likelihood": LIKELIHOOD["A"]}, "a column for each group"),
        ({"group_likelihood": LIKELIHOOD[:5]}, "has 5 rows"),
        ({"group_likelihood": LIKELIHOOD[::-1], "clusters": GROUPS}, "different orders"),
        ({"group_likelihood": LIKELIHOOD.mask(LIKELIHOOD > 5)}, "an empty cell"),
        ({"group_likelihood": LIKELIHOOD.reset_index()}, "no group's .* 'index'"),
        (
            {
                "group_likelihood": LIKELIHOOD,
                "X": TRAIN.group_proba,
                "group_proba": TRAIN.group_proba,
            },
            "does not include",
        ),
        (
            {"group_likelihood": LIKELIHOOD, "X": np.c_[TRAIN.X, LIKELIHOOD.eval("A / B")]},
            r"\(s\) 5",
        ),
        ({"group_likelihood": LIKELIHOOD.round() + 0.5, "X": NAMES}, "X holds .* 'name'"),
        ({"group_likelihood": LIKELIHOOD * 0 + 1}, "cannot tell the groups apart"),
        ({"group_likelihood": LIKELIHOOD * 0 + [1, 2]}, "the same in all"),
        ({"group_likelihood": ["Secretname"] * 6000}, "turn names into numbers"),
        ({"group_likelihood": LIKELIHOOD.assign(name="Secretname")}, "no group's .* 'name'"),
        ({"group_likelihood": LIKELIHOOD, "sensitive_features": GROUPS + "x"}, "do not match"),
        ({"group_likelihood": LIKELIHOOD.to_numpy()[:, ::-1], "sensitive_features": GROUPS}, "'A'"),
        ({"group_proba": TRAIN.group_proba, "nonresponse": "by_group"}, "needs evidence"),
        ({"group_proba": TRAIN.group_proba, "proba_source": "bisg"}, "'features', 'outside'"),
    ],
)
def test_bad_evidence_is_refused(given, message):
    with pytest.raises(ValueError, match=message) as caught:
        fp.audit(TRAIN.y, DECISIONS, **given)
    assert "Secretname" not in str(caught.value)
