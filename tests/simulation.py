"""Simulated training rows and new rows, for the tests of FairClassifier."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import fairlearn_partial as fp

TRAIN = fp.datasets.make_grouped(6000, random_state=1)
NEW = fp.datasets.make_grouped(30_000, random_state=2)
LABELS = {
    "demographic_parity": [[0, 1]],
    "equalized_odds": [[0], [1]],
    "true_positive_rate_parity": [[1]],
    "false_positive_rate_parity": [[0]],
    "error_rate_parity": [[0, 1]],
}


def fit(constraints="demographic_parity", data=TRAIN, learner=None, rows=None, **parameters):
    learner = LogisticRegression() if learner is None else learner
    rows = rows or {"sensitive_features": data.sensitive_features}
    return fp.FairClassifier(learner, constraints, **parameters).fit(data.X, data.y, **rows)


def gap(decisions, data, notion="demographic_parity"):
    values = pd.Series(decisions != data.y if notion == "error_rate_parity" else decisions)
    counted = [np.isin(data.y, labels) for labels in LABELS[notion]]
    return max(np.ptp(values[c].groupby(data.sensitive_features[c]).mean()) for c in counted)


def likelihood_of(groups, seed=0, separation=1.5):
    """Return the likelihoods of a normal "name", whose mean depends on the group alone."""
    means = pd.get_dummies(groups, dtype=float) * separation / np.sqrt(2)
    names = np.random.default_rng([seed, 9]).normal(means)
    return pd.DataFrame(np.exp(names * separation / np.sqrt(2)), columns=means.columns)
