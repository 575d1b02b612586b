"""A randomised mitigator's decisions need no draw, and keep its rates."""

import pickle

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, EqualizedOdds, ExponentiatedGradient
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import fairlearn_partial as fp
from fairlearn_partial.certainty.rounding import _tie_breakers, chances

DATA = fp.datasets.make_grouped(12_000, random_state=0)
X, Y, GROUPS = DATA.X[:2000], DATA.y[:2000], np.asarray(DATA.sensitive_features)[:2000]
LINEAR, STUMP = LogisticRegression(solver="newton-cholesky"), DecisionTreeClassifier(max_depth=2)
ODDS = "equalized_odds"


@pytest.mark.parametrize(
    "mitigator",
    [
        ExponentiatedGradient(LINEAR, DemographicParity(), max_iter=6),
        ExponentiatedGradient(STUMP, EqualizedOdds(), max_iter=6),
        ThresholdOptimizer(estimator=LINEAR, constraints=ODDS, grid_size=100),
        ThresholdOptimizer(estimator=STUMP, grid_size=100),
    ],
)
def test_decisions_keep_the_rates_in_any_batch_and_precision(mitigator):
    model = fp.make_pipeline(PCA(), fp.CertaintyFilter(threshold=1), mitigator)
    model.fit(X.astype(np.float32), Y, certaintyfilter__sensitive_features=GROUPS)
    new, y, groups = DATA.X[2000:], DATA.y[2000:], np.asarray(DATA.sensitive_features)[2000:]
    decisions = model.predict(new, sensitive_features=groups)
    expected = chances(model[-1].estimator_, model[0].transform(new), groups)
    is_open = np.flatnonzero(np.abs(expected - 0.5) < 0.499)
    assert len(is_open) > 500

    by_label = mitigator.constraints == ODDS or isinstance(mitigator.constraints, EqualizedOdds)
    excess = pd.Series(decisions - expected).groupby([groups, y * by_label]).mean().unstack()
    assert np.abs(np.ptp(excess.to_numpy(), axis=0)).max() < 0.04
    for other in new.astype(np.float32), new.round(6):
        assert (model.predict(other, sensitive_features=groups) != decisions).sum() <= 1
    saved = pickle.loads(pickle.dumps(model))
    for row in is_open[:15]:
        assert saved.predict(new[[row]], sensitive_features=groups[[row]]) == decisions[row]


def test_one_cut_off_for_each_group_does_for_demographic_parity():
    sieve = fp.CertaintyFilter(ThresholdOptimizer(estimator=LINEAR), threshold=1).fit(X, Y, GROUPS)
    decisions = sieve.predict(X, sensitive_features=GROUPS)
    assert demographic_parity_difference(Y, decisions, sensitive_features=GROUPS) < 0.005
    order = sieve.estimator_.estimator_.decision_function(X).argsort()
    assert pd.Series(decisions[order]).groupby(GROUPS[order]).is_monotonic_increasing.all()


def test_equal_rows_are_decided_alike_and_do_not_tip_a_rate():
    coarse = X[:, :3].round()
    optimizer = ThresholdOptimizer(estimator=LINEAR, constraints=ODDS, grid_size=100)
    sieve = fp.CertaintyFilter(optimizer, threshold=1).fit(coarse, Y, GROUPS)
    decisions = sieve.predict(coarse, sensitive_features=GROUPS)
    assert pd.Series(decisions).groupby([*coarse.T, GROUPS]).nunique().max() == 1
    assert equalized_odds_difference(Y, decisions, sensitive_features=GROUPS) < 0.03


def test_ties_are_broken_alike_in_any_form_of_table():
    table = pd.DataFrame({"count": [1, 2, 0], "flag": [True, False, True], "blank": np.nan})
    for form in (
        table.to_numpy(float),
        table.to_numpy().tolist(),
        table.astype({"count": "category", "flag": object}),
        table.assign(blank=pd.Series([None] * 3, dtype="string")),
    ):
        np.testing.assert_array_equal(_tie_breakers(form), _tie_breakers(table))
    np.testing.assert_allclose(_tie_breakers(sparse.csr_array(X)), _tie_breakers(X))
    assert len(set(_tie_breakers(["a", "b", "a"]))) == 2
