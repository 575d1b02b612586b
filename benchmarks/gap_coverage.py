"""Count how often FairClassifier's `gap_` and `ratio_` hold the figures of new rows."""

import argparse
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fairness import LEARNERS
from joblib import Parallel, delayed
from protocol import split
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

import fairlearn_partial as fp

N_TRAINING, N_SIMULATED = 10_000, 40_000
SETS = ["texas", "acs", "dense", "words"]


def population(name: str, n_groups: int, folder: Path | None) -> tuple[Any, Any, Any]:
    """Return X, y and the groups."""
    if name in ("texas", "acs"):
        data = split("races" if (name, n_groups) == ("acs", 3) else name, folder, 0)
        groups = pd.Series(np.r_[data.groups, data.groups_test]).astype(str)
        named = groups.value_counts().index[:2] if name == "acs" else ["black", "hispanic"]
        groups = groups.where(groups.isin(named[: n_groups - 1]), "rest").to_numpy()
        return np.r_[data.X, data.X_test], np.r_[data.y, data.y_test], groups
    rng = np.random.default_rng(0)
    groups = rng.choice(n_groups, N_SIMULATED, p=[0.6, 0.4] if n_groups == 2 else [0.5, 0.3, 0.2])
    return *(embeddings if name == "dense" else documents)(groups, rng), groups


def embeddings(groups: np.ndarray, rng: np.random.Generator) -> tuple[Any, Any]:
    """Return 768 normal columns in which each group has its own centre, and labels."""
    axes = rng.standard_normal((4, 768), dtype="f4") / np.float32(768**0.5)
    X = rng.standard_normal((len(groups), 768), dtype="f4") + 1.5 * axes[groups]
    return X, 1 * (1.5 * X @ (axes[3] + 0.5 * axes[1]) + rng.logistic(size=len(X)) > 1)


def documents(groups: np.ndarray, rng: np.random.Generator) -> tuple[Any, Any]:
    """Return the TF-IDF of 40 words a row, whose Zipf shares vary by group and label."""
    y = 1 * (rng.random(len(groups)) < np.array([0.3, 0.55, 0.4])[groups])
    by_group, by_label = np.split(rng.normal(0, 0.2, (5, 5000)), [3])
    words = np.empty((len(y), 40), dtype=int)
    for group, label in product(np.unique(groups), (0, 1)):
        rows = (groups == group) & (y == label)
        shares = np.exp(by_group[group] + by_label[label]) / np.arange(1, 5001)
        words[rows] = rng.choice(5000, (rows.sum(), 40), p=shares / shares.sum())
    counts = sparse.csr_matrix((np.ones(words.size), (np.arange(len(y)).repeat(40), words.ravel())))
    return TfidfTransformer().fit_transform(counts), y


def draw(X: Any, y: Any, groups: Any, n_known: int, learner: str, seed: int) -> dict[str, float]:
    """Train on one sample. Measure on all other rows, and audit as many of those."""
    train, new = np.split(np.random.default_rng(seed).permutation(len(y)), [N_TRAINING])
    audited, is_known = new[:N_TRAINING], np.arange(N_TRAINING) < n_known
    first, second = (pd.Series(groups[rows]).where(is_known) for rows in (train, audited))
    if first.value_counts().min() < 5:  # which fit refuses
        return {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The best model within the bounds")
        fair = fp.FairClassifier(LEARNERS[learner]).fit(
            X[train], y[train], sensitive_features=first
        )
    decisions = fair.predict(X[new])
    rates = pd.Series(decisions).groupby(groups[new]).mean()
    report = fp.audit(y[audited], decisions[:N_TRAINING], X=X[audited], sensitive_features=second)
    figures = {}
    for name, true, ours, theirs in [
        ("gap", np.ptp(rates), fair.gap_, report.gap("selection_rate")),
        ("ratio", rates.min() / rates.max(), fair.ratio_, report.min_ratio("selection_rate")),
    ]:
        if not np.isnan(ours.value + true):
            figures |= {
                f"{name} true": true,
                f"{name} covered": ours.low <= true <= ours.high,
                f"{name} bias": ours.value - true,
                f"{name} error": abs(ours.value - true),
                f"{name} width": ours.high - ours.low,
                f"{name} audit's width": theirs.high - theirs.low,
            }
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds Texas and ACS")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--known", nargs="+", type=int, default=[100, 500, 2000])
    parser.add_argument("--learner", choices=LEARNERS, default="logistic")
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=-1)
    options, cells = parser.parse_args(), {}
    for name, n_groups in product(options.sets, (2, 3)):
        rows = population(name, n_groups, options.data)
        for n_known in options.known:
            jobs = (delayed(draw)(*rows, n_known, options.learner, s) for s in range(options.draws))
            cells[name, n_groups, n_known] = (
                pd.DataFrame(Parallel(options.jobs)(jobs)).astype(float).mean()
            )
    table = pd.DataFrame(cells).T
    table.loc[("mean", 0, 0), :] = table.mean()
    print(table.round(3).to_string())
