"""Training on probabilities that come from names and addresses."""

import numpy as np
import pytest
from fairlearn.reductions import GridSearch
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import fairlearn_partial as fp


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
