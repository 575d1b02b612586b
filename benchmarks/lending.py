"""Approve 80% of HMDA's applicants with a monotone learner, at several bounds on the ratio."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

import fairlearn_partial as fp

N_TRAINING, APPROVED = 60_000, 0.8
SIGNS = {"loan_to_value_ratio": -1, "income": 1, "debt_to_income_ratio": -1}


def monotone(columns: Any) -> LGBMClassifier:
    """Return boosted trees that keep `SIGNS`."""
    signs = [SIGNS.get(name, 0) for name in columns]
    sizes = {"n_estimators": 120, "num_leaves": 15, "learning_rate": 0.07}
    return LGBMClassifier(**sizes, monotone_constraints=signs, n_jobs=1, verbose=-1)


def measure(loans: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return the figures of each model on the rows that did not train it."""
    loans = loans.sample(frac=1, random_state=seed, ignore_index=True)
    X = loans.drop(columns=["high_priced", "race", "ethnicity", "sex", "age_group"])
    y, race, n, figures = 1 - loans["high_priced"], loans["race"], N_TRAINING, {}

    def record(name: str, score: Any, cut: float, X: pd.DataFrame) -> None:
        rates = (approved := pd.Series(score(X) > cut, X.index)).groupby(race).mean()
        raised = {c: X.assign(**{c: 1.25 * X[c]}) for c in SIGNS if c in X}
        moves = [SIGNS[c] * (score(rows) - score(X)) for c, rows in raised.items()]
        figures[name] = {
            "ratio": rates["Black"] / rates["White"],
            "bad rate": 1 - y[n:][approved].mean(),
            "approved": approved.mean(),
            "Asian approved": rates["Asian"],
            "moved wrongly": np.mean(np.min(moves, axis=0) < -1e-9),
        }

    for name, table in (
        ("plain", X),
        ("without debt to income", X.drop(columns="debt_to_income_ratio")),
    ):
        score = monotone(table.columns).fit(table[:n], y[:n]).booster_.predict
        record(name, score, np.quantile(score(table[:n]), 1 - APPROVED), table[n:])
    for method, ratio in (
        ("reduction", 0.82),
        ("reduction", 0.86),
        ("reduction", 0.9),
        ("postprocess", 0.86),
    ):
        fair = fp.FairClassifier(
            monotone(X.columns),
            min_ratio=ratio,
            selection_rate=APPROVED,
            reference_group="White",
            groups=["Black"],
            method=method,
        ).fit(X[:n], y[:n], sensitive_features=race[:n])
        record(f"{method}, {ratio}", fair.decision_function, 0, X[n:])
    return pd.DataFrame(figures).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of hmda.parquet")
    parser.add_argument("--seeds", type=int, default=8)
    options = parser.parse_args()
    loans = pd.read_parquet(options.data / "hmda.parquet")
    results = pd.concat(measure(loans, seed) for seed in range(options.seeds))
    print(results.groupby(level=0, sort=False).mean().round(4).to_string())
