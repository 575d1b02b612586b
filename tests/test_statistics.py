"""The one definition of each statistic, against scikit-learn's and fairlearn's."""

import numpy as np
import pytest
import torch
from fairlearn import metrics as fm
from sklearn import metrics as sm

from fairlearn_partial._statistics import NOTIONS, STATISTICS, GroupMeans, gap, group_means

RNG = np.random.default_rng(0)
Y, Y_PRED, GROUP = RNG.integers(3, size=(3, 300))
WEIGHTS = RNG.random(300)
STOCK = {
    "selection_rate": fm.selection_rate,
    "true_positive_rate": sm.recall_score,
    "false_positive_rate": fm.false_positive_rate,
    "precision": sm.precision_score,
}


@pytest.mark.parametrize("name", STATISTICS)
def test_each_statistic_is_the_stock_metric_in_numpy_and_in_torch(name):
    def stock(rows):
        y, y_pred, weights = Y[rows], Y_PRED[rows], WEIGHTS[rows]
        if name in STOCK:
            return STOCK[name](1 * (y == 2), 1 * (y_pred == 2), sample_weight=weights)
        return abs((name == "error_rate") - sm.accuracy_score(y, y_pred, sample_weight=weights))

    terms, shares = STATISTICS[name].terms(Y, Y_PRED, positive=2), np.eye(3)[GROUP]
    arrays, expected = (
        (terms.values, WEIGHTS * terms.counted, shares),
        [stock(k == GROUP) for k in range(3)],
    )
    np.testing.assert_allclose(group_means(*arrays), expected)
    np.testing.assert_allclose(
        GroupMeans(shares, WEIGHTS, terms.counted - 1, 1).means(terms.values)[0], expected
    )
    assert gap(group_means(*map(torch.tensor, arrays)), torch.tensor(True), torch) == pytest.approx(
        np.ptp(expected)
    )


def test_a_notions_tables_are_its_statistics_terms():
    notion = NOTIONS["equalized_odds"]
    expected = [s.terms(Y, Y_PRED, label) for label in range(3) for s in notion.statistics]
    for (values, counted), terms in zip(notion.comparisons(Y, 0 * Y, 3), expected, strict=True):
        np.testing.assert_array_equal(values[Y, Y_PRED], terms.values)
        np.testing.assert_array_equal(counted, terms.counted)


def test_a_rate_that_is_missing_spoils_a_gap_unless_it_is_left_out():
    rates = np.array([0.2, np.nan, 0.5])
    assert np.isnan(gap(rates))
    assert gap(rates, present=~np.isnan(rates)) == pytest.approx(0.3)
