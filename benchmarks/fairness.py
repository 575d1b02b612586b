"""Compare the true test gap that each method reaches when few groups are known."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from itertools import permutations, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.reductions import DemographicParity, EqualizedOdds, ExponentiatedGradient
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier
from protocol import OTHER_TASKS, TASKS, Split, expected_decisions, split
from scipy.optimize import linprog
from sklearn.base import clone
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


def unconstrained(data: Split, learner: Any, notion: str) -> np.ndarray:
    """Return the plain learner's test decisions."""
    return clone(learner).fit(data.X, data.y).predict(data.X_test)


def exponentiated(given: str, data: Split, learner: Any, notion: str) -> np.ndarray:
    """Return ExponentiatedGradient's expected test decisions, with groups given in one way."""
    (moment, soft), rows, groups = MOMENTS[notion], slice(None), data.groups
    known = data.recorded.notna().to_numpy()
    if given == "known":
        rows, groups = known, groups[known]
    elif given == "hard":
        groups = np.where(known, groups, _guesser(data).predict(np.c_[data.X, data.y]))
    elif given == "soft":
        moment, groups = soft, data.recorded
    # fairlearn bounds the distance from the overall rate, which for two groups is this much.
    bound = GAP * data.recorded.value_counts(normalize=True).max()
    mitigator = ExponentiatedGradient(learner, moment(difference_bound=bound))
    mitigator.fit(data.X[rows], data.y[rows], sensitive_features=groups)
    return expected_decisions(mitigator, data.X_test)


def linear_post(data: Split, learner: Any, notion: str) -> np.ndarray:
    """Post-process by Xian and Zhao's linear program, with P(y | X) times P(group | X, y)."""
    model, guesser, X = (
        clone(learner).fit(data.X, data.y),
        _guesser(data),
        np.r_[data.X, data.X_test],
    )
    label, n = model.predict_proba(X).T, len(data.y)
    joint = [label[y] * guesser.predict_proba(np.c_[X, np.full(len(X), y)]).T for y in (0, 1)]
    events = joint if notion == "equalized_odds" else [sum(joint)]
    shares = [event / event[:, :n].mean(axis=1, keepdims=True) for event in events]
    limits = np.array([a - b for event in shares for a, b in permutations(event, 2)])
    cost = label[0] - label[1]
    solved = linprog(cost[:n], limits[:, :n], np.full(len(limits), GAP * n), bounds=(0, 1))
    return 1 * (cost - solved.ineqlin.marginals @ limits < 0)[n:]


def fair_classifier(method: str, given: str, data: Split, learner: Any, notion: str) -> np.ndarray:
    """Return FairClassifier's test decisions."""
    fair = fp.FairClassifier(learner, notion, max_gap=GAP, method=method)
    groups = data.groups if given == "all" else data.recorded
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*the same decision")
        return fair.fit(data.X, data.y, sensitive_features=groups).predict(data.X_test)


def _guesser(data: Split) -> LogisticRegression:
    known = data.recorded.notna().to_numpy()
    return LogisticRegression(max_iter=1000).fit(np.c_[data.X, data.y][known], data.groups[known])


METHODS: dict[str, Callable[[Split, Any, str], np.ndarray]] = {
    "unconstrained": unconstrained,
    "known-only": partial(exponentiated, "known"),
    "pseudo-labels": partial(exponentiated, "hard"),
    "linear-post": linear_post,
    "soft-constraints": partial(exponentiated, "soft"),
    "postprocess": partial(fair_classifier, "postprocess", "few"),
    "reduction": partial(fair_classifier, "reduction", "few"),
    "reduction-all-known": partial(fair_classifier, "reduction", "all"),
    "all-known": partial(exponentiated, "all"),
}


def run(name: str, seed: int, options: argparse.Namespace) -> list[dict[str, Any]]:
    """Train every method on one split."""
    data = split(name, options.data, seed, options.depends_on)
    return [
        {"notion": notion, "method": method, "set": name, "seed": seed}
        | data.score(METHODS[method](data, LEARNERS[options.learner], notion), notion)
        for notion, method in product(MOMENTS, options.methods)
    ]


def report(results: pd.DataFrame) -> None:
    """Print accuracy / true gap by set, and the standard error of the mean gap over seeds."""
    for notion, rows in results.groupby("notion"):
        accuracy, gap = (
            rows.pivot_table(value, "method", "set", sort=False, margins=True, margins_name="mean")
            for value in ("accuracy", "gap")
        )
        table = accuracy.map("{:.3f} / ".format) + gap.map("{:.3f}".format)
        table["error"] = rows.pivot_table("gap", "seed", "method").sem().map("{:.4f}".format)
        print(f"\n{notion}\n{table.drop('mean').to_string()}")


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of data sets other than Adult")
    parser.add_argument("--sets", nargs="+", choices=TASKS | OTHER_TASKS, default=list(TASKS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=8, help="how many seeds")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--learner", choices=LEARNERS, default="logistic")
    parser.add_argument("--depends-on", choices=["features", "group"], help="as in hide_groups")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()

    seeds = range(options.first_seed, options.first_seed + options.seeds)
    jobs = list(product(options.sets, seeds))
    runs = Parallel(options.jobs, return_as="generator")(
        delayed(run)(*job, options) for job in jobs
    )
    report(
        pd.DataFrame([row for rows in tqdm(runs, total=len(jobs), disable=None) for row in rows])
    )


if __name__ == "__main__":
    main()
