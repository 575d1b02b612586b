"""True gaps after training on simulated name-and-address probabilities, for real ACS rows."""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.reductions import ExponentiatedGradient
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import fairlearn_partial as fp

N_TRAIN, N_TEST = 30_000, 100_000
SEPARATION = 1.3  # of the groups, in standard deviations of the surname and of the neighbourhood
LEARNER = LogisticRegression(solver="newton-cholesky")
METHODS = {
    "Soft constraints": (
        ExponentiatedGradient(LEARNER, fp.SoftDemographicParity(difference_bound=0.009)),
        0,
    ),
    "Network": (
        fp.SoftFairNetClassifier(constraints="demographic_parity", hidden_layer_sizes=(64, 32)),
        0,
    ),
    "FairClassifier": (fp.FairClassifier(LEARNER), 0),
    "300 known": (fp.FairClassifier(LEARNER), 300),
    "1,000 known": (fp.FairClassifier(LEARNER), 1000),
}


def measure(frame: pd.DataFrame, seed: int) -> Iterator[dict[str, Any]]:
    """Yield each method's test accuracy and true gap, as X holds more of the neighbourhood."""
    rng = np.random.default_rng(seed)
    frame = frame.sample(N_TRAIN + N_TEST, random_state=seed)
    y, group = (
        frame["income_over_50k"].to_numpy(int),
        frame["RAC1P"].str.contains("Black").to_numpy(bool),
    )
    categories = pd.get_dummies(frame[["COW", "SCHL", "MAR", "RELP", "SEX"]])
    own = np.c_[frame[["AGEP", "WKHP"]] / 20, categories].astype(float)
    surname, place = rng.normal(SEPARATION * (group - 0.5), size=(2, len(y)))
    proba = expit(logit(group.mean()) + SEPARATION * (surname + place))[:N_TRAIN]
    tables = {
        "Not in X": own,
        "Half in X": np.c_[own, rng.normal(place)],
        "In X": np.c_[own, place],
    }

    def score(model: Any, X: np.ndarray) -> dict[str, float]:
        found, member = model.predict(X[N_TRAIN:]), group[N_TRAIN:]
        gap = abs(found[member].mean() - found[~member].mean())
        return {"accuracy": (found == y[N_TRAIN:]).mean(), "gap": gap}

    for name, X in tables.items():
        train = X[:N_TRAIN], y[:N_TRAIN]
        yield {"place": name, "method": "Plain", "warned": 0} | score(LEARNER.fit(*train), X)
        for method, (model, n_known) in METHODS.items():
            known = np.where(np.arange(N_TRAIN) < n_known, group[:N_TRAIN], np.nan)
            with warnings.catch_warnings(record=True, action="always") as caught:
                model.fit(*train, sensitive_features=known, group_proba=proba)
            warned = any("address" in str(warning.message) for warning in caught)
            yield {"place": name, "method": method, "warned": warned} | score(model, X)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds ACS")
    parser.add_argument("--seeds", type=int, default=8)
    options = parser.parse_args()
    acs = pd.read_parquet(options.data / "acs_income_2018.parquet")
    results = pd.DataFrame([row for seed in range(options.seeds) for row in measure(acs, seed)])
    print(results.groupby(["place", "method"], sort=False).mean().astype(float).round(3))
