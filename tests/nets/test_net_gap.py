"""`gap_` speaks of new rows."""

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference

import fairlearn_partial as fp

DATA = fp.datasets.make_grouped(12_000, random_state=3)
X, Y, GROUPS = DATA.X[:4000], DATA.y[:4000], DATA.sensitive_features[:4000]
RECORDED = fp.datasets.hide_groups(GROUPS, 0.3, random_state=0)
GAPS = {
    "demographic_parity": demographic_parity_difference,
    "equalized_odds": equalized_odds_difference,
}


def net(**settings):
    quick = {"hidden_layer_sizes": 8, "max_epochs": 4, "learning_rate": 0.02, "uncertainty": None}
    return fp.SoftFairNetClassifier(**quick | {"constraints": "demographic_parity"} | settings)


@pytest.mark.parametrize("notion", GAPS)
@pytest.mark.parametrize("weight", [0, 1])
def test_it_is_near_the_gap_on_new_rows(notion, weight):
    model = net(constraints=notion, fairness_weight=weight, validation_fraction=0.3)
    decisions = model.fit(X, Y, RECORDED).predict(DATA.X[4000:])
    true = GAPS[notion](DATA.y[4000:], decisions, sensitive_features=DATA.sensitive_features[4000:])
    assert model.gap_.low <= true <= model.gap_.high < true + 0.25
    assert model.gap_.value == pytest.approx(true, abs=0.07)
    assert model.gap_.n_known + model.gap_.n_unknown == 1200


def test_the_held_out_rows_groups_steer_nothing():
    model = net(patience=None).fit(X, Y, RECORDED)
    assert model.group_quality_["n_known"] == RECORDED.notna().sum() - model.gap_.n_known


def test_memorised_rows_do_not_hide_the_gap():
    """Equalized odds holds on rows whose labels a network knows by heart."""
    noisy = np.c_[DATA.X, np.random.default_rng(0).normal(size=(12_000, 60))]
    model = net(constraints="equalized_odds", fairness_weight=0, hidden_layer_sizes=64)
    model.set_params(patience=None, max_epochs=20, batch_size=500, validation_fraction=0.5)
    model.fit(noisy[:2000], Y[:2000], GROUPS[:2000])
    new = DATA.y[2000:], model.predict(noisy[2000:])
    true = equalized_odds_difference(*new, sensitive_features=DATA.sensitive_features[2000:])
    assert 0.03 < model.gap_.low <= true <= model.gap_.high


def test_without_held_out_rows_there_is_no_interval():
    model = net(validation_fraction=0, fairness_weight=0, max_epochs=1)
    found = model.fit(X, Y, GROUPS).gap_
    seen = demographic_parity_difference(Y, model.predict(X), sensitive_features=GROUPS)
    assert found.value == pytest.approx(seen)
    assert np.isnan(found.high)
    assert "no rows were held out" in found.reason
    assert model.fit(X, Y).gap_ is None
