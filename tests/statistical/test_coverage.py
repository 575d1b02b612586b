"""The audit's intervals cover the truth, and are no wider than they need be."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import fairlearn_partial as fp

PEOPLE = fp.datasets.make_grouped(100_000, separation=2, random_state=0)
DECISIONS = PEOPLE.X.sum(axis=1) > 0.3
GROUPS = pd.DataFrame(
    {"a": PEOPLE.sensitive_features, "b": np.where(PEOPLE.X[:, 2] > 0, "u", "v")}, dtype=object
)


@cache
def true_rates(columns):
    return fp.audit(PEOPLE.y, DECISIONS, sensitive_features=GROUPS[[*columns]]).estimates["value"]


def intervals(columns, arguments, n_draws):
    """Return every rate's interval beside the truth, over draws of 2,000 rows."""
    truth, groups = true_rates(tuple(columns)), GROUPS[columns]
    rng, tables = np.random.default_rng(0), []
    for rows in rng.integers(100_000, size=(n_draws, 2000)):
        given = arguments(rows, groups.iloc[rows], rng.random(2000))
        tables.append(
            fp.audit(PEOPLE.y[rows], DECISIONS[rows], **given).estimates.assign(truth=truth)
        )
    table = pd.concat(tables)
    return table.assign(
        covers=table["truth"].between(table["low"], table["high"]),
        width=table["high"] - table["low"],
        error=table["value"] - table["truth"],
    )


def coverage(columns, arguments, n_draws):
    """Return how often each group's intervals hold. They must exist, and fit the errors' size."""
    table = intervals(columns, arguments, n_draws)
    assert table["width"].notna().mean() > 0.98
    table = table.dropna()
    assert table["width"].mean() < 1.5 * calibrated_width(table)
    return table["covers"].groupby("group").mean()


def calibrated_width(table):
    """Return the mean width of 95% intervals that know each rate's true standard error."""
    return 2 * 1.96 * np.sqrt((table["error"] ** 2).groupby(["metric", "group"]).mean()).mean()


@pytest.mark.parametrize("by_features", [False, True])
def test_the_main_path_covers_and_is_tight(by_features):
    def arguments(rows, groups, luck):
        chance = np.where(PEOPLE.X[rows, 0] > 0, 0.22, 0.08) if by_features else 0.15
        return {"sensitive_features": groups.where(luck < chance), "X": PEOPLE.X[rows]}

    table = intervals("a", arguments, 45 if by_features else 48)
    assert 0.93 <= table["covers"].mean() <= 0.98
    assert table["width"].mean() < 1.15 * calibrated_width(table)
    alone = intervals("a", lambda *drawn: arguments(*drawn) | {"X": None}, 10)
    assert table["width"].mean() < 0.9 * alone["width"].mean()


@pytest.mark.parametrize("by_decision", [False, True])
def test_intervals_cover_without_features(by_decision):
    people = fp.datasets.make_grouped(100_000, n_groups=3, random_state=0)
    codes = pd.factorize(people.sensitive_features, sort=True)[0]
    columns = people.y, 1 * (people.X.sum(axis=1) > 0), codes
    rng, covered = np.random.default_rng(0), {"population": [], "rows": []}

    def true_figures(y, y_pred, groups):
        first, last = (y_pred[groups == k].mean() for k in (0, 2))
        return first - last, first / last, y_pred[(groups == 1) & (y == 1)].mean()

    truths, pair = {"population": true_figures(*columns)}, ("selection_rate", 0, 2)
    for drawn in rng.integers(100_000, size=(300, 1000)):
        y, y_pred, groups = (column[drawn] for column in columns)
        known = rng.random(1000) < (0.1 + 0.3 * y_pred + 0.2 * y if by_decision else 0.3)
        truths["rows"], recorded = true_figures(y, y_pred, groups), np.where(known, groups, np.nan)
        for scope, truth in truths.items():
            audit = fp.audit(y, y_pred, sensitive_features=recorded, scope=scope)
            found = audit.difference(*pair), audit.ratio(*pair), audit.rate("true_positive_rate", 1)
            covered[scope] += [f.low <= t <= f.high for f, t in zip(found, truth, strict=True)]
    for own in covered.values():
        assert 0.93 < np.mean(own) < 0.975


def test_the_intervals_of_a_review_cover():
    """Each period is a draw of its own, so that one group model serves them all."""
    score, rate = PEOPLE.X.sum(axis=1), "selection_rate"
    scores = {"old": score, "new": score + 0.3 * PEOPLE.X[:, 0]}

    def review(groups, **given):
        given |= {"control_features": PEOPLE.X[:, 1] > 0, "reference_group": "A"}
        models = {name: own > 0.3 for name, own in scores.items()}
        return fp.compare_models(
            PEOPLE.y, models, y_score=scores, sensitive_features=groups, **given
        )

    def figures(new, old):
        change = fp.Change(new, old, ("new", "old"))
        plain = change.unadjusted()
        found = [old.ratio(rate, "B"), change.difference(rate, "B"), plain.ratio(rate, "B")]
        return [*found, plain.gap(rate), plain.before.difference("roc_auc", "B")]

    whole = review(GROUPS["a"])
    truth = np.array([figure.value for figure in figures(whole["new"], whole["old"])])
    known = np.random.default_rng(0).random(100_000) < 0.15
    both = review(GROUPS["a"].where(known), periods=np.arange(100_000) % 60)
    draws = [figures(*(both[m].within(periods=p) for m in ("new", "old"))) for p in range(60)]
    value, low, high = np.transpose(
        [[(f.value, f.low, f.high) for f in d] for d in draws], (2, 0, 1)
    )
    covers = (low <= truth) & (truth <= high)
    assert covers.mean() > 0.93
    assert covers.mean(axis=0).min() >= 0.9
    assert ((high - low).mean(axis=0) < 1.3 * 2 * 1.96 * value.std(axis=0)).all()


def test_a_handful_of_known_rows_cannot_vouch_for_hard_labels():
    def arguments(rows, groups, luck):
        guess = 1.0 * (PEOPLE.X[rows, 0] < -0.5)
        proba = pd.DataFrame({"A": 1 - guess, "B": guess})
        return {"sensitive_features": groups.where(luck < 0.01), "group_proba": proba}

    table = intervals("a", arguments, 60)
    blank = table["width"].isna()
    assert (table.loc[blank, "reason"] != "").all()
    assert blank.mean() < 0.1
    assert table.loc[~blank, "covers"].mean() > 0.93
    without = intervals("a", lambda *drawn: arguments(*drawn) | {"group_proba": None}, 60)
    assert table["width"].mean() < 1.05 * without["width"].mean()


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


def test_weights_may_mark_who_is_on_record():
    rng = np.random.default_rng(0)
    oversampled, y_pred = rng.random((2, 6000)) < 0.5
    group = rng.random(6000) < np.where(oversampled == y_pred, 0.8, 0.2)
    known = rng.random(6000) < np.where(oversampled, 0.6, 0.05)
    groups = np.where(known, group, np.nan)
    report = fp.audit(None, y_pred, sensitive_features=groups, sample_weight=2 - oversampled)
    found = report.difference("selection_rate", 1, 0)
    assert found.low < (0.6 - 2 * 0.6) / 3 < found.high < 0
