"""Auditing with probabilities that come from names and addresses."""

import numpy as np
from scipy.special import expit

import fairlearn_partial as fp


def test_the_range_holds_where_the_model_shares_a_column_with_the_probabilities():
    rng = np.random.default_rng(0)
    group = rng.random(4000) < 0.5
    place, surname, income = rng.normal((group[:, None] - 0.5) * [0.8, 1, 1.2]).T
    y_pred, proba = income + place > 0, expit(0.8 * place + surname)
    true = y_pred[group].mean() - y_pred[~group].mean()
    report = fp.audit(None, y_pred, group_proba=proba)
    weighted, linear, found = (
        report.using(method).difference("selection_rate", 1, 0)
        for method in ("weighted", "linear", "range")
    )
    assert weighted.value + 0.1 < true < linear.value - 0.1
    assert found.low < true < found.high
