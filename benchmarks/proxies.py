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
MOMENT = fp.SoftDemographicParity(difference_bound=0.009)
FAIR = fp.FairClassifier(LEARNER)
METHODS = {  # the model, the number of known rows, and whether it gets the surname's likelihood
    "Probabilities": (FAIR, 0, False),
    "Probabilities, 300 known": (FAIR, 300, False),
    "With the likelihood": (FAIR, 0, True),
    "With the likelihood, 300 known": (FAIR, 300, True),
    "With the likelihood, soft constraints": (ExponentiatedGradient(LEARNER, MOMENT), 0, True),
    "All known": (FAIR, N_TRAIN, False),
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
    likelihood = np.exp(SEPARATION * np.outer(surname[:N_TRAIN], [0, 1]))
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
        yield {"place": name, "method": "Plain"} | score(LEARNER.fit(*train), X)
        for method, (model, n_known, has_name) in METHODS.items():
            known = np.where(np.arange(N_TRAIN) < n_known, group[:N_TRAIN], np.nan)
            given = {"group_proba": proba, "group_likelihood": likelihood if has_name else None}
            figures = score(model.fit(*train, sensitive_features=known, **given), X)
            if found := getattr(model, "gap_", None):
                figures |= {"held": found.low <= figures["gap"] <= found.high, "high": found.high}
            yield {"place": name, "method": method} | figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds ACS")
    parser.add_argument("--seeds", type=int, default=8)
    options = parser.parse_args()
    acs = pd.read_parquet(options.data / "acs_income_2018.parquet")
    warnings.filterwarnings("ignore", "The rows whose group is on record")
    results = pd.DataFrame([row for seed in range(options.seeds) for row in measure(acs, seed)])
    print(results.groupby(["place", "method"], sort=False).mean().astype(float).round(3))
