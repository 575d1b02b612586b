"""Measure how often the audit's intervals hold the truth when people have several rows."""

import argparse
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from audit_coverage import all_known, figures, population
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression

import fairlearn_partial as fp


@dataclass(frozen=True)
class Cell:
    """A data set, how many clusters are drawn, and how their groups came to be known."""

    data: str
    n_clusters: int
    share_known: float
    known: str = "by cluster"
    has_X: bool = True

    def __str__(self) -> str:
        known = "all known" if self.share_known == 1 else f"{self.share_known:.0%} {self.known}"
        return f"{self.data}, {self.n_clusters:,} clusters, {known}" + ", no X" * (not self.has_X)


CELLS = [
    *(Cell(f"acs x{k}", 1000, share) for share in (1, 0.2) for k in (1, 4, 8)),
    Cell("acs x8", 1000, 0.2, has_X=False),
    Cell("acs x8", 1000, 0.1, "by row"),
    Cell("acs x4", 1000, 0.2, "by X and y"),
    Cell("acs x4", 2000, 0.15, "by plan"),
    Cell("diabetes", 5000, 1),
    Cell("diabetes", 5000, 0.1),
    Cell("diabetes", 5000, 0.1, has_X=False),
    Cell("diabetes", 5000, 0.1, "by plan"),
    Cell("diabetes race", 5000, 0.1),
    Cell("acs occupations", 40, 1),
    Cell("acs occupations", 40, 0.2, "by row"),
]


@cache
def clustered_population(name: str, folder: Path) -> dict[str, np.ndarray]:
    """Return rows with a logistic regression's decisions, their groups and their clusters."""
    if name.startswith("diabetes"):
        frame = pd.read_parquet(folder / "diabetes.parquet")
        groups = frame["race"] == "AfricanAmerican" if "race" in name else frame["gender"] == "Male"
        y = (frame["readmitted"] == "<30").to_numpy(int)
        X = pd.get_dummies(frame.drop(columns=["patient", "race", "gender", "readmitted"]))
        X = X.loc[:, (X != 0).mean() > 0.02].astype(float)
        X = ((X - X.mean()) / X.std()).to_numpy()
        risk = LogisticRegression(solver="newton-cholesky").fit(X, y).decision_function(X)
        rows = {"X": X, "y": y, "y_pred": 1 * (risk > np.quantile(risk, 0.75))}
        return rows | {"groups": groups.to_numpy(), "clusters": frame["patient"].to_numpy()}

    people, rng = population("acs", False, folder), np.random.default_rng(0)
    n_people = len(people["y"])
    if name == "acs occupations":  # sets of 100 people with one job, of both sexes
        jobs = pd.read_parquet(folder / "acs_income_2018.parquet", columns=["OCCP"])["OCCP"]
        jobs = pd.factorize(jobs.to_numpy()[rng.permutation(len(jobs))[:n_people]])[0]
        return people | {"clusters": np.argsort(np.argsort(jobs, kind="stable")) // 100}
    # Each visit has its own measurement, which changes the decision of one visit in ten.
    visits = np.arange(n_people).repeat(int(name.removeprefix("acs x")))
    rows = {key: column[visits] for key, column in people.items()}
    measurement = rng.normal(size=len(visits))
    rows["X"], rows["y_pred"] = np.c_[rows["X"], measurement], rows["y_pred"] ^ (measurement > 1.28)
    return rows | {"clusters": visits}


@cache
def truth(name: str, folder: Path) -> tuple[dict, list[np.ndarray]]:
    """Return the population's figures, and the rows of each of its clusters."""
    rows = clustered_population(name, folder)
    return all_known(rows), list(pd.Series(rows["y"]).groupby(rows["clusters"]).indices.values())


def draw(cell: Cell, folder: Path, seed: int) -> dict:
    """Draw clusters with replacement and hide groups; return the arguments of `audit`."""
    rng, members = np.random.default_rng(seed), truth(cell.data, folder)[1]
    drawn = [members[c] for c in rng.integers(len(members), size=cell.n_clusters)]
    rows = {k: v[np.concatenate(drawn)] for k, v in clustered_population(cell.data, folder).items()}
    clusters = np.arange(cell.n_clusters).repeat(list(map(len, drawn)))
    units = np.arange(len(clusters)) if cell.known == "by row" else clusters
    first = np.unique(units, return_index=True)[1]
    known = fp.datasets.hide_groups(
        first,
        cell.share_known / (3 if cell.known == "by plan" else 1),
        depends_on="features" if cell.known == "by X and y" else None,
        X=rows["X"][first, :-1],
        y=rows["y"][first],
        random_state=rng,
    ).notna()
    groups = pd.Series(rows["groups"], dtype=object).where(known.to_numpy()[units])
    arguments = {"y_true": rows["y"], "y_pred": rows["y_pred"], "sensitive_features": groups}
    arguments |= {"clusters": clusters, "X": rows["X"] if cell.has_X else None}
    if cell.known == "by plan":
        budget = round(cell.n_clusters * cell.share_known * 2 / 3)
        plan = fp.plan_annotation(**arguments, budget=budget, random_state=rng)
        groups.iloc[plan.rows] = rows["groups"][plan.rows]
        arguments["known_proba"] = plan.known_proba
    return arguments


def measure(cell: Cell, folder: Path, n_draws: int) -> dict[str, float]:
    """Return a cell's coverage, with and without telling the audit of the clusters."""
    true, results = truth(cell.data, folder)[0], []
    for seed in range(n_draws):
        arguments = draw(cell, folder, seed)
        # The audit without clusters is only for comparison, so a fifth of the draws will do.
        for told in [True, False][: 1 + (seed % 5 == 0)]:
            report = fp.audit(**arguments | ({} if told else {"clusters": None}), random_state=seed)
            results += [
                (told, *key[:2], figure.low <= true[key].value <= figure.high)
                for key, figure in figures(report).items()
                if not figure.reason
            ]
    table = pd.DataFrame(results, columns=["told", "kind", "metric", "covers"])
    told = table[table["told"]]
    return told.groupby("kind")["covers"].mean().to_dict() | {
        "all": told["covers"].mean(),
        "worst": told.groupby(["kind", "metric"])["covers"].mean().min(),
        "without clusters": table.loc[~table["told"], "covers"].mean(),
    }


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    jobs = (delayed(measure)(cell, options.data, options.draws) for cell in CELLS)
    table = pd.DataFrame(Parallel(options.jobs, "multiprocessing")(jobs), map(str, CELLS))
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
