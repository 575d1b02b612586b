"""CertaintyFilter: its paper's variants on Adult, its default on the protocol, or its speed."""

import argparse
import tracemalloc
import warnings
from functools import partial
from itertools import product
from pathlib import Path
from timeit import repeat
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from protocol import TASKS, expected_decisions, split
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from tqdm import tqdm

import fairlearn_partial as fp

MOMENTS = {"demographic_parity": fp.SoftDemographicParity, "equalized_odds": fp.SoftEqualizedOdds}


def paper(seed: int) -> list[dict[str, Any]]:
    """Learn the group from 20% of the rows, and train a 32-unit network on the others."""
    data = split("adult", None, seed)
    n_known = int(0.2 * (len(data.y) + len(data.y_test)))
    recorded = pd.Series(data.groups).where(np.arange(len(data.y)) < n_known)
    teacher = fp.MeanTeacherClassifier(
        max_epochs=150, batch_size=256, learning_rate=0.001, weight_decay=0, random_state=seed
    )
    members = teacher.fit(data.X, recorded).predict_member_proba(data.X[n_known:])
    network = MLPClassifier((32,), batch_size=512, learning_rate_init=0.005, max_iter=12)
    fair = ExponentiatedGradient(network, DemographicParity(difference_bound=0.005), max_iter=20)
    variants = [("certain", t) for t in (0.3, 0.5, np.inf)] + [("weighted", np.inf)]
    results = []
    for keep, threshold in variants + [("uncertain", t) for t in (0, 0.2, 0.3, 0.4, 0.5, 0.6)]:
        sieve = fp.CertaintyFilter(
            network if keep == "uncertain" else fair,
            threshold=threshold,
            keep=keep,
            random_state=seed,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            sieve.fit(data.X[n_known:], data.y[n_known:], group_proba=members)
        scores = data.score(sieve.predict(data.X_test), "demographic_parity")
        results.append({"row": (keep, threshold), "share kept": sieve.share_kept_} | scores)
    return results


def default(name: str, seed: int, folder: Path | None) -> list[dict[str, Any]]:
    """Compare the default threshold with hard pseudo-labels."""
    data, results = split(name, folder, seed), []
    known, clues = data.recorded.notna().to_numpy(), np.c_[data.X, data.y]
    guesser = LogisticRegression(max_iter=1000).fit(clues[known], data.groups[known])
    guessed = np.where(known, data.groups, guesser.predict(clues))
    bound = 0.01 * data.recorded.value_counts(normalize=True).max()
    solver = "newton-cholesky" if is_wide(data.X) else "lbfgs"  # whichever is faster
    for notion, moment in MOMENTS.items():
        learner = LogisticRegression(solver=solver, max_iter=1000)
        fair = ExponentiatedGradient(learner, moment(difference_bound=bound))
        sieve = fp.CertaintyFilter(make_pipeline(FunctionTransformer(compact), fair))
        sieve.fit(data.X, data.y, data.recorded)
        hard = clone(fair).fit(compact(data.X), data.y, sensitive_features=guessed)
        base = data.score(expected_decisions(hard, data.X_test), notion)
        own = data.score(sieve.predict(data.X_test), notion)
        chosen = sieve.search_.query("chosen").squeeze()
        own |= {"gap less theirs": own["gap"] - base["gap"], "soft": float(chosen["soft"])}
        results += [
            {"row": (notion, name, "pseudo-labels")} | base,
            {"row": (notion, name, "auto"), "share kept": sieve.share_kept_} | own,
        ]
    return results


def is_wide(X: np.ndarray) -> bool:
    """Return whether X is a wide table of indicators."""
    return X.shape[1] > 50


def compact(X: np.ndarray) -> Any:
    """Return a wide table as a sparse matrix, which the learner fits much faster."""
    return sparse.csr_array(X) if is_wide(X) else X


def speed(model: Any) -> dict[str, float]:
    """Time the entropy of a million rows beside the 16 members' own predictions."""
    data = fp.datasets.make_grouped(1_000_000, n_features=50, random_state=0)
    sieve = fp.CertaintyFilter(group_model=model)
    sieve.fit(data.X[:2000], sensitive_features=data.sensitive_features[:2000])
    members = sieve.uncertainty_model_.group_model.classifier.estimators_
    jobs = {
        "entropy": partial(sieve.entropy, data.X),
        "members": lambda: [member.predict_proba(data.X).shape for member in members],
    }
    result = {name: min(repeat(job, number=1, repeat=2)) for name, job in jobs.items()}
    tracemalloc.start()
    sieve.entropy(data.X)
    result["peak MiB"] = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    return result


def one_row() -> dict[str, float]:
    """Return the time to predict one row, as a multiple of the estimator's own."""
    data, learner = split("adult", None, 0), LogisticRegression(max_iter=1000)
    row, ratios = data.X_test[:1], {}
    for model in learner, ExponentiatedGradient(learner, DemographicParity(), max_iter=5):
        sieve = fp.CertaintyFilter(model, threshold=1).fit(data.X, data.y, data.recorded)
        ours, own = (
            min(repeat(partial(m.predict, row), number=100)) for m in (sieve, sieve.estimator_)
        )
        ratios[type(model).__name__] = ours / own
    return ratios


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["paper", "default", "speed"])
    parser.add_argument("--data", type=Path, help="the folder of data sets other than Adult")
    parser.add_argument("--sets", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    if options.what == "speed":
        models = {"default": None, "forest": RandomForestClassifier(16, min_samples_leaf=5)}
        print(pd.DataFrame({name: speed(model) for name, model in models.items()}).T.round(2))
        print(pd.Series(one_row()).round(1))
    else:
        jobs = [partial(paper, seed) for seed in range(options.seeds)]
        if options.what == "default":
            grid = product(options.sets, range(options.seeds))
            jobs = [partial(default, name, seed, options.data) for name, seed in grid]
        runs = pd.DataFrame([row for job in tqdm(jobs) for row in job()])
        print(runs.groupby("row", sort=False).agg(["mean", "sem"]).round(3).to_string())
