"""Compare the true test gap that ExponentiatedGradient reaches with each way of giving groups."""

import argparse
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.reductions import DemographicParity, EqualizedOdds, ExponentiatedGradient
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier
from protocol import TASKS, expected_decisions, split
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

import fairlearn_partial as fp

MOMENTS = {
    "demographic_parity": (DemographicParity, fp.SoftDemographicParity),
    "equalized_odds": (EqualizedOdds, fp.SoftEqualizedOdds),
}
LEARNERS = {
    "logistic": LogisticRegression(max_iter=1000),
    "trees": LGBMClassifier(n_estimators=50, num_leaves=15, n_jobs=1, verbose=-1),
}
GAP = 0.01
HARD, SOFT, REFERENCE = "hard pseudo-labels", "soft constraints", "all groups known"


def run(name: str, seed: int, options: argparse.Namespace) -> list[dict[str, Any]]:
    """Train every method on one split."""
    data = split(name, options.data, seed, options.depends_on)
    learner = LEARNERS[options.learner]
    known, everyone = data.recorded.notna().to_numpy(), slice(None)
    with_label = np.c_[data.X, data.y]
    guesser = LogisticRegression(max_iter=1000).fit(with_label[known], data.groups[known])
    guessed = np.where(known, data.groups, guesser.predict(with_label))
    # fairlearn bounds the distance from the overall rate, which for two groups is this much.
    bound = GAP * data.recorded.value_counts(normalize=True).max()
    unconstrained = learner.fit(data.X, data.y).predict(data.X_test)

    results = []
    for notion, (stock, soft) in MOMENTS.items():
        decisions = {"unconstrained": unconstrained}
        for method, moment, rows, groups in (
            ("known rows only", stock, known, data.groups[known]),
            (HARD, stock, everyone, guessed),
            (SOFT, soft, everyone, data.recorded),
            (REFERENCE, stock, everyone, data.groups),
        ):
            mitigator = ExponentiatedGradient(learner, moment(difference_bound=bound))
            mitigator.fit(data.X[rows], data.y[rows], sensitive_features=groups)
            decisions[method] = expected_decisions(mitigator, data.X_test)
        results += [
            {"notion": notion, "method": method, "set": name, "seed": seed}
            | data.score(predicted, notion)
            for method, predicted in decisions.items()
        ]
    return results


def report(results: pd.DataFrame) -> None:
    """Print accuracy / true gap by set, and the excess gap over the reference."""
    for notion, rows in results.groupby("notion"):
        accuracy, gap = (
            rows.pivot_table(value, "method", "set", sort=False, margins=True, margins_name="mean")
            for value in ("accuracy", "gap")
        )
        table = accuracy.map("{:.3f} / ".format) + gap.map("{:.3f}".format)
        by_seed = rows.pivot_table("gap", "seed", "method")
        excess = by_seed.sub(by_seed[REFERENCE], axis=0)
        table["excess"] = excess.mean().map("{:.4f} ± ".format) + excess.sem().map("{:.4f}".format)
        print(f"\n{notion}\n{table.drop('mean').to_string()}")
        print(f"excess gap, soft over hard: {excess[SOFT].mean() / excess[HARD].mean():.2f}")


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of data sets other than Adult")
    parser.add_argument("--sets", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=8, help="how many seeds, counting from 0")
    parser.add_argument("--learner", choices=LEARNERS, default="logistic")
    parser.add_argument("--depends-on", choices=["features", "group"], help="as in hide_groups")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()

    jobs = list(product(options.sets, range(options.seeds)))
    runs = Parallel(options.jobs, return_as="generator")(
        delayed(run)(*job, options) for job in jobs
    )
    report(
        pd.DataFrame([row for rows in tqdm(runs, total=len(jobs), disable=None) for row in rows])
    )


if __name__ == "__main__":
    main()
