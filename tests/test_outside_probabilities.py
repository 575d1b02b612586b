"""Training on probabilities that come from names and addresses."""

import numpy as np
import pytest
from fairlearn.reductions import GridSearch
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import fairlearn_partial as fp


def test_the_correction_does_not_learn_the_noise_in_weak_probabilities():
    def true_gap(seed):
        rng = np.random.default_rng(seed)
        group, X = rng.random(20_000) < 0.5, rng.normal(size=(20_000, 60))
        X[:, 0] += 0.6 * (group - 0.5)
        y = X[:, :2].sum(axis=1) + rng.logistic(size=20_000) > 0
        proba = expit(0.8 * rng.normal(0.8 * (group - 0.5)))
        fair = fp.FairClassifier(LogisticRegression())
        decisions = fair.fit(X[:5000], y[:5000], group_proba=proba[:5000]).predict(X)
        return decisions[group].mean() - decisions[~group].mean()

    # The plain gap is 0.17, and a correction that is judged on its own rows leaves 0.11.
    assert np.mean([true_gap(seed) for seed in range(8)]) < 0.07


@pytest.mark.parametrize(
    "model",
    [
        fp.FairClassifier(LogisticRegression()),
        GridSearch(LogisticRegression(), fp.SoftDemographicParity(), grid_size=2),
        fp.SoftFairNetClassifier(hidden_layer_sizes=4, max_epochs=1),
    ],
)
def test_probabilities_that_share_a_column_with_x_are_named(model):
    rng = np.random.default_rng(0)
    sign = rng.choice([-0.5, 0.5], size=(4000, 1))
    place, surname, income = rng.normal(sign * [0.8, 1, 1.2]).T
    y, proba = 2 * income + rng.logistic(size=4000) > 0, expit(0.8 * place + surname)
    with pytest.warns(UserWarning, match="such as the address"):
        model.fit(np.c_[place, income], y, group_proba=proba)
