"""Measure the true gaps of the models that `Frontier.best` picks, and its intervals' coverage."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import split
from sklearn.linear_model import LogisticRegression

import fairlearn_partial as fp

N_ROWS, BOUND = 10_000, 0.02
FIGURES = ["gap", "ratio", "accuracy", "bad_rate"]


def measure(name: str, folder: Path, n_known: int, seed: int) -> dict[str, float]:
    """Search on some rows of a set, and judge the models on all of its other rows."""
    rows = split(name, folder, seed)
    X, y = np.vstack([rows.X[N_ROWS:], rows.X_test]), np.r_[rows.y[N_ROWS:], rows.y_test]
    codes = pd.factorize(np.r_[rows.groups[N_ROWS:], rows.groups_test])[0]
    recorded = pd.Series(rows.groups[:N_ROWS]).where(np.arange(N_ROWS) < n_known)
    learner = LogisticRegression(solver="newton-cholesky")
    found = fp.fairness_frontier(
        learner, rows.X[:N_ROWS], rows.y[:N_ROWS], sensitive_features=recorded
    )

    def true_figures(decisions: np.ndarray) -> list[float]:
        rates = np.bincount(codes, decisions) / np.bincount(codes)
        bad_rate = 1 - y[decisions == 1].mean()
        return [np.ptp(rates), rates.min() / rates.max(), np.mean(decisions == y), bad_rate]

    true = pd.DataFrame([true_figures(m.predict(X)) for m in found.models], columns=FIGURES)
    table, result = found.table, {"strictest": true["gap"].iloc[0]}
    try:
        result["best"] = true["gap"][found.models.index(found.best(BOUND))]
    except ValueError:
        result["best"] = np.nan
    seeming = table["accuracy"][table["gap"] <= BOUND]
    result["by the held-out gap alone"] = true["gap"][seeming.idxmax()] if len(seeming) else np.nan
    for figure in FIGURES:  # The last model is the plain one.
        change = (true[figure] - true[figure].iloc[-1])[:-1]
        low, high = (table[f"{figure}_change_{end}"][:-1] for end in ("low", "high"))
        result[f"{figure} change covered"] = change.between(low, high).mean()
    widths = [table[f"{n}_high"] - table[f"{n}_low"] for n in ("gap_change", "gap")]
    return result | {"gap change, relative width": (widths[0] / widths[1])[:-1].mean()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", default=["acs", "adult"])
    parser.add_argument("--known", type=int, default=500)
    parser.add_argument("--seeds", type=int, default=24)
    options = parser.parse_args()
    for name in options.sets:
        runs = [measure(name, options.data, options.known, seed) for seed in range(options.seeds)]
        summary = pd.DataFrame(runs).agg(["count", "mean", "max"]).T
        print(name, summary.round(3).to_string(), sep="\n")
