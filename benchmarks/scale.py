"""Time and peak memory of every entry point, on ACS at several sizes and in several forms."""

import argparse
import logging
import multiprocessing
import subprocess
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from timeit import repeat
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from fairlearn.reductions import GridSearch
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

import fairlearn_partial as fp

FORMS = {
    "numpy": lambda X: X.toarray(),
    "pandas": lambda X: pd.DataFrame(X.toarray()).add_prefix("x"),
    "polars": lambda X: pl.DataFrame(X.toarray()),
    "sparse": lambda X: X,
}


def trees() -> LGBMClassifier:
    """Return the learner."""
    return LGBMClassifier(n_jobs=1, verbose=-1)


def load(folder: Path, n_rows: int, n_groups: int, form: str) -> tuple[Any, np.ndarray, pd.Series]:
    """Return float32 X, y, and groups that are known for 1% of the rows and 20 of each at least.

    The groups are the sexes, the five races, or 20 sets of states.
    """
    frame = pd.read_parquet(folder / "acs_income_2018.parquet")
    rng = np.random.default_rng(0)
    frame = frame.iloc[rng.permutation(len(frame))[:n_rows]]
    groups = {2: frame["SEX"], 5: frame["RAC1P"], 20: frame["ST"].factorize()[0] % 20}[n_groups]
    groups = pd.Series(np.asarray(groups))
    known = (rng.random(len(groups)) < 0.01) | (groups.groupby(groups).cumcount() < 20)
    encoder = OneHotEncoder(min_frequency=0.01, dtype=np.float32)
    categories = encoder.fit_transform(frame[["COW", "SCHL", "MAR", "OCCP", "RELP"]])
    X = sparse.hstack([frame[["AGEP", "WKHP"]].to_numpy(np.float32) / 40, categories], format="csr")
    return FORMS[form](X), frame["income_over_50k"].to_numpy(int), groups.where(known)


def entries(X: Any, y: np.ndarray, groups: pd.Series) -> dict[str, Callable[[], Any]]:
    """Return a call for each entry point. Those that predict use a model of 1,000 rows."""
    given, y_pred = {"sensitive_features": groups}, np.where(np.arange(len(y)) % 5, y, 1 - y)
    few = X[:1000], y[:1000]
    fair = fp.FairClassifier(trees()).fit(*few, sensitive_features=y[:1000] ^ y_pred[:1000])
    sieve = fp.CertaintyFilter().fit(few[0], sensitive_features=few[1])
    network = fp.SoftFairNetClassifier(hidden_layer_sizes=(64, 32), max_epochs=1, device="cpu")
    network.fit(*few, sensitive_features=y[:1000] ^ y_pred[:1000])
    grid = GridSearch(trees(), fp.SoftDemographicParity(), grid_size=3)
    return {
        "plain fit": lambda: trees().fit(X, y),
        "estimate_group_proba": lambda: fp.estimate_group_proba(X, y, **given),
        "GridSearch.fit, 3 points": lambda: grid.fit(X, y, **given),
        "FairClassifier.fit": lambda: fp.FairClassifier(trees()).fit(X, y, **given),
        "FairClassifier.predict": lambda: fair.predict(X),
        "fairness_frontier": lambda: fp.fairness_frontier(trees(), X, y, **given),
        "CertaintyFilter.fit": lambda: fp.CertaintyFilter(threshold=9).fit(X, y, **given),
        "CertaintyFilter.transform": lambda: sieve.transform(X),
        "network.fit, 1 epoch": lambda: network.fit(X, y, **given),
        "network.predict": lambda: network.predict(X),
        "audit": lambda: fp.audit(y, y_pred, X=X, **given).by_group,
        "plan_annotation": lambda: fp.plan_annotation(y, y_pred, X=X, budget=100, **given),
    }


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a new process, where no memory freed earlier can hide its peak."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def resident(field: str) -> float:
    """Return a figure of this process's memory in MiB, from Linux."""
    return int(Path("/proc/self/status").read_text().partition(field)[2].split()[0]) / 1024


def measure(name: str, data: tuple[Any, ...]) -> str:
    """Return an entry point's seconds, and how far it raised the memory."""
    warnings.simplefilter("ignore", UserWarning)
    logging.disable(logging.WARNING)  # GridSearch's advice on its grid
    job = entries(*data)[name]
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, [seconds] = resident("VmRSS:"), repeat(job, number=1, repeat=1)
    return f"{seconds:8.2f} s {resident('VmHWM:') - before:6.0f} MiB"


def one_row(folder: Path) -> pd.DataFrame:
    """Return the time to predict one row, as a multiple of the learner's own."""
    table: dict[str, dict[str, float]] = {}
    for form, learner in product(FORMS, [trees(), LogisticRegression(max_iter=1000)]):
        X, y, groups = load(folder, 20_000, 2, form)
        fair, row = fp.FairClassifier(learner).fit(X, y, sensitive_features=groups), X[:1]
        own, ours = (
            min(repeat(lambda model=model, row=row: model.predict(row), number=20, repeat=7))
            for model in (learner.fit(X, y), fair)
        )
        table.setdefault(type(learner).__name__, {})[form] = ours / own
    return pd.DataFrame(table).T


def import_seconds(module: str) -> float:
    """Return how long a new process takes to import a module."""
    command = [sys.executable, "-c", f"import {module}"]
    return min(repeat(lambda: subprocess.run(command, check=True), number=1, repeat=3))


def main() -> None:
    """Print a line for each measurement as it ends."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds ACS")
    parser.add_argument("--rows", type=int, nargs="*", default=[1000, 100_000, 1_369_897])
    parser.add_argument("--groups", type=int, nargs="+", choices=[2, 5, 20], default=[2, 20])
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=["numpy"])
    parser.add_argument("--only", nargs="+", default=[""], help="parts of entry points' names")
    options = parser.parse_args()
    for case in product(options.rows, options.groups, options.forms):
        data = load(options.data, *case)
        for name in entries(*data):
            if any(part in name for part in options.only):
                print(*case, f"{name:26}", apart(measure, name, data), flush=True)
    if not options.rows:
        print(one_row(options.data).round(1))
        for module in "fairlearn.reductions", "fairlearn_partial":
            print(f"import {module}: {import_seconds(module):.2f} s")


if __name__ == "__main__":
    main()
