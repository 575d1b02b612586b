"""Measure how often the audit's intervals hold the truth."""

import argparse
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import TASKS, split
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

import fairlearn_partial as fp

N_ROWS = 10_000
METRICS = ["selection_rate", "true_positive_rate", "false_positive_rate", "accuracy", "precision"]
NOTIONS = ["demographic_parity", "equalized_odds"]


@dataclass(frozen=True)
class Cell:
    """A data set, how many rows are known, how they came to be, and what else the audit gets."""

    data: str
    n_known: int
    known: str = "at random"
    clues: str = "X"
    five: bool = False

    def __str__(self) -> str:
        n_groups = 5 if self.five else 2
        return f"{self.data}, {n_groups} groups, {self.n_known} {self.known}, {self.clues}"


CELLS = [
    Cell("adult", 200),
    Cell("adult", 600, "by plan"),
    Cell("compas", 600, "by X and y"),
    Cell("adult", 1000, clues="no X", five=True),
    Cell("celeba", 200),
    Cell("celeba", 450, "by plan"),
    Cell("acs", 200, clues="noise"),
    Cell("compas", 200, clues="surnames"),
    Cell("adult", 600, "by X and y"),
    Cell("acs", 2000, clues="no X", five=True),
    Cell("acs", 600, "by plan", clues="no X"),
    Cell("compas", 1000, "by X and y", clues="useless model"),
    Cell("compas", 2000, clues="surnames"),
    Cell("acs", 1000, five=True),
    Cell("acs", N_ROWS, five=True),
]


@cache
def population(name: str, five: bool, folder: Path) -> dict[str, np.ndarray]:
    """Return a set's rows with a logistic regression's decisions, and its groups."""
    rows = split(name, folder, seed=0)
    X, y = np.vstack([rows.X, rows.X_test]), np.r_[rows.y, rows.y_test]
    groups = np.r_[rows.groups, rows.groups_test]
    y_pred = LogisticRegression(solver="newton-cholesky").fit(rows.X, rows.y).predict(X)
    people = {"X": X, "y": y, "y_pred": y_pred, "groups": groups}

    def beside(file: str, column: str) -> np.ndarray:
        values = pd.read_parquet(folder / file, columns=[column])[column].to_numpy()
        return values[np.random.default_rng(0).permutation(len(values))[: len(y)]]

    if name == "compas":
        people["surnames"] = beside("compas_surname_proxy.parquet", "p_black")
    if five:
        race = beside(TASKS[name].file or "adult.parquet", "RAC1P" if name == "acs" else "race")
        shows = [(np.equal.outer(race, level) == (X.T > 0)).all(axis=1) for level in set(race)]
        people |= {"groups": race, "X": X[:, ~np.any(shows, axis=0)]}
    return people


def draw(cell: Cell, folder: Path, seed: int, n_rows: int = N_ROWS) -> tuple[dict, dict]:
    """Draw rows with replacement and hide groups; return them, and the arguments of `audit`."""
    rng, people = np.random.default_rng(seed), population(cell.data, cell.five, folder)
    drawn = rng.integers(len(people["y"]), size=n_rows)
    rows = {name: column[drawn] for name, column in people.items()}
    n_first = cell.n_known // 3 if cell.known == "by plan" else cell.n_known
    groups = fp.datasets.hide_groups(
        rows["groups"].astype(object),
        n_first / n_rows,
        depends_on="features" if cell.known == "by X and y" else None,
        X=rows["X"],
        y=rows["y"],
        random_state=rng,
    )
    arguments = {"y_true": rows["y"], "y_pred": rows["y_pred"], "sensitive_features": groups}
    arguments |= {
        "X": {"X": rows["X"]},
        "no X": {},
        "noise": {"X": rng.normal(size=(n_rows, 20))},
        "useless model": {"X": rows["X"], "group_model": DummyClassifier()},
        "surnames": {"group_proba": rows.get("surnames")},
    }[cell.clues]
    if cell.known == "by plan":
        plan = fp.plan_annotation(
            **arguments, budget=cell.n_known - n_first, metric=METRICS[1], random_state=rng
        )
        groups.iloc[plan.rows] = rows["groups"][plan.rows]
        arguments["known_proba"] = plan.known_proba
    return rows, arguments


def figures(report: fp.AuditReport) -> dict[tuple, fp.Estimate]:
    """Return every group's rates, every pair's differences and ratios, and the gaps."""
    found = {("gap", notion): report.gap(notion) for notion in NOTIONS}
    for metric in METRICS:
        found |= {("rate", metric, g): report.rate(metric, g) for g in report.groups}
        for pair in combinations(report.groups, 2):
            found["difference", metric, *pair] = report.difference(metric, *pair)
            found["ratio", metric, *pair] = report.ratio(metric, *pair)
    return found


def all_known(rows: dict) -> dict[tuple, fp.Estimate]:
    """Return the figures of some rows with their real groups."""
    return figures(fp.audit(rows["y"], rows["y_pred"], sensitive_features=rows["groups"]))


@cache
def truth(name: str, five: bool, folder: Path) -> dict[tuple, fp.Estimate]:
    """Return the population's figures."""
    return all_known(population(name, five, folder))


def score(cell: Cell, rows: dict, report: fp.AuditReport, true: dict) -> list[dict]:
    """Compare each interval with the truth, and with that of as many random rows on their own."""
    alone = all_known({name: column[: cell.n_known] for name, column in rows.items()})
    return [
        {
            "cell": str(cell),
            "kind": key[0],
            "metric": key[1],
            "covers": np.nan
            if figure.reason
            else float(figure.low <= true[key].value <= figure.high),
            "width": figure.high - figure.low,
            "alone": alone[key].high - alone[key].low if key in alone else np.nan,
        }
        for key, figure in figures(report).items()
    ]


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Return each cell's coverage, and how many times its known rows it is worth."""
    by_cell = results.groupby("cell", sort=False)
    table = results.pivot_table("covers", "cell", "kind", sort=False)
    table["all"] = by_cell["covers"].mean()
    by_metric = results.groupby(["cell", "kind", "metric"])["covers"].mean()
    table["worst"] = by_metric.groupby("cell").min()
    table["NaN"] = 1 - by_cell["covers"].count() / by_cell.size()
    for metric, label in zip(METRICS, ["selection", "TPR"], strict=False):
        chosen = results[(results["kind"] == "difference") & (results["metric"] == metric)]
        widths = chosen.dropna().groupby("cell")[["alone", "width"]].mean()
        table[f"worth, {label}"] = (widths["alone"] / widths["width"]) ** 2
    table.loc["mean"] = table.iloc[:, :5].mean()
    return table


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--scope", choices=["population", "rows"], default="population")
    options, results = parser.parse_args(), []
    for cell in CELLS if options.scope == "population" else CELLS[:-1]:
        for seed in tqdm(range(options.draws), desc=str(cell), leave=False, disable=None):
            rows, arguments = draw(cell, options.data, seed)
            report = fp.audit(**arguments, scope=options.scope, random_state=seed)
            whole = truth(cell.data, cell.five, options.data)
            true = whole if options.scope == "population" else all_known(rows)
            results += score(cell, rows, report, true)
    print(summarise(pd.DataFrame(results)).round(3).to_string())


if __name__ == "__main__":
    main()
