"""Audit and train from real people's names, where their groups are also on record to check by."""

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from timeit import repeat
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import fairlearn_partial as fp
from fairlearn_partial.names.tables import census_table

LEARNER = LogisticRegression(max_iter=1000)
N_TRAINING, N_TEST, N_KNOWN = 30_000, 70_000, 500
GROUPS = ["white", "black", "hispanic", "asian", "other"]
Rows = Iterator[dict[str, Any]]


@dataclass(frozen=True)
class People:
    """Features, labels and true groups, with each kind of name's likelihood and probabilities."""

    X: np.ndarray | None
    y: np.ndarray
    race: pd.Series
    likelihoods: dict[str, pd.DataFrame]
    proba: pd.DataFrame


def five(table: Any) -> pd.DataFrame:
    """Return columns in the order of `GROUPS`, with any further ones added to the last."""
    values = np.atleast_2d(np.asarray(table, dtype=float))
    return pd.DataFrame(np.c_[values[:, :4], values[:, 4:].sum(axis=1)], columns=GROUPS)


def encode(features: pd.DataFrame) -> np.ndarray:
    """Return standardised numbers, and indicators of the categories that are not rare."""
    numbers = features.select_dtypes("number")
    numbers = numbers.fillna(numbers.median())
    levels = pd.get_dummies(features.drop(columns=numbers.columns))
    return np.c_[(numbers - numbers.mean()) / numbers.std(), levels.loc[:, levels.mean() > 0.002]]


@cache
def load(name: str, folder: Path) -> People:
    """Return one of the data sets."""
    national = {k: five(census_table(k).shares).iloc[0] for k in ("last_name", "first_name")}
    if name == "texas":
        frame = pd.read_parquet(folder / "texas_payroll.parquet")
        proba = five(frame.filter(like="surname_"))
        last = proba / national["last_name"]
        both = last * five(frame.filter(like="first_name_")) / national["first_name"]
        X, y = encode(frame.iloc[:, :6]), (frame["salary"] > 50_000).to_numpy(int)
        return People(X, y, frame["race"], {"surname": last, "both names": both}, proba)
    if name == "compas":
        frame = pd.read_parquet(folder / "compas.parquet")
        proba = five(pd.read_parquet(folder / "compas_surname_proxy.parquet").iloc[:, :6])
        y, race = frame.pop("two_year_recid").to_numpy(int), frame.pop("race")
        names = dict(
            zip(["Caucasian", "African-American", "Hispanic", "Asian"], GROUPS[:4], strict=True)
        )
        X = encode(frame.drop(columns=["decile_score", "score_text", "c_charge_desc"]))
        race = race.map(names).fillna("other")
        return People(X, y, race, {"surname": proba / national["last_name"]}, proba)
    frame = pd.read_parquet(folder / "nc_voters_bisg.parquet")
    race = frame["race"].replace({"hisp": "hispanic", "aian": "other"})
    last = five(frame.filter(regex="^p_.*_surname")) / national["last_name"]
    y = (frame["turnout_simulated"] == "yes").to_numpy(int)
    return People(None, y, race, {"surname": last}, five(frame.iloc[:, 1:7]))


def draw(people: People, seed: int) -> tuple[np.ndarray, Any, np.ndarray]:
    """Return some rows, their X, and the decisions of a model that was fitted to other rows."""
    order = np.random.default_rng(seed).permutation(len(people.y))
    if people.X is None:  # The voters have no features, so their turnout is the decision.
        return order[:4000], None, people.y[order[:4000]]
    n_fitted = min(len(order) // 5, 10_000)
    fitted, rows = order[:n_fitted], order[n_fitted:][:N_TRAINING]
    model = LEARNER.fit(people.X[fitted], people.y[fitted])
    return rows, people.X[rows], model.predict(people.X[rows])


def against_white(report: Any, y: Any, decisions: Any, race: Any) -> Rows:
    """Yield how each difference from White compares with the one on the recorded groups."""
    truth = fp.audit(y, decisions, sensitive_features=race)
    metrics = {"selection_rate", "true_positive_rate", "false_positive_rate"} & {*report.metrics}
    for metric, group in product(sorted(metrics), GROUPS[1:3]):
        found, true = (r.difference(metric, "white", group) for r in (report, truth))
        error = abs(found.value - true.value)
        yield {
            "selection error": error if metric == "selection_rate" else np.nan,
            "error": error,
            "holds": found.low <= true.value <= found.high,
            "width": found.high - found.low,
        }


def audits(folder: Path, seed: int) -> Rows:
    """Audit with no known row."""
    for name in "texas", "compas", "voters":
        people = load(name, folder)
        rows, X, decisions = draw(people, seed)
        y, proba = None if X is None else people.y[rows], people.proba.iloc[rows]
        ways = {k: {"group_likelihood": v.iloc[rows]} for k, v in people.likelihoods.items()}
        ways["probabilities"] = {"group_proba": proba}
        if name == "voters":
            ways["surname and ZIP code"] = ways["surname"] | ways["probabilities"]
        for way, given in ways.items():
            report = fp.audit(y, decisions, X=X, **given)
            for figures in against_white(report, y, decisions, people.race.iloc[rows]):
                yield {"data": name, "given": way} | figures


def refusals(folder: Path, seed: int) -> Rows:
    """Audit where 60% answer, or where Black people who were not selected do so half as often."""
    for name, is_random in product(["texas", "compas"], [True, False]):
        people = load(name, folder)
        rows, X, decisions = draw(people, seed)
        y, race = people.y[rows], people.race.iloc[rows]
        is_reluctant = (race == "black") & (decisions == 0) & (not is_random)
        answers = np.random.default_rng([seed, 1]).random(len(y)) < 0.6 / (1 + is_reluctant)
        given = {"group_likelihood": people.likelihoods["surname"].iloc[rows], "X": X}
        report = fp.audit(y, decisions, sensitive_features=race.where(answers), **given)
        case = {"data": name, "answers": "at random" if is_random else "by group"}
        for way, answer in ("random", report), ("by_group", report.using("range")):
            for figures in against_white(answer, y, decisions, race):
                fires = {"fires": report.nonresponse_p_value < 0.02}
                yield case | {"nonresponse": way} | figures | fires


def training(folder: Path, seed: int) -> Rows:
    """Train on Texas for a gap of 0.01, at the plain model's selection rate."""
    people = load("texas", folder)
    order = np.random.default_rng(seed).permutation(len(people.y))
    train, test = order[:N_TRAINING], order[N_TRAINING:][:N_TEST]
    assert people.X is not None
    X, y, race = people.X[train], people.y[train], people.race.replace(["white", "asian"], "other")
    rate = LEARNER.fit(X, y).predict(X).mean()
    ways = {"all known": {"sensitive_features": race.iloc[train]}}
    some = {"sensitive_features": race.iloc[train].where(np.arange(N_TRAINING) < N_KNOWN)}
    ways[f"{N_KNOWN} known"] = some
    for kind, likelihood in people.likelihoods.items():
        national = five(census_table("last_name").shares).iloc[0]
        rest = likelihood.drop(columns=["black", "hispanic"])
        other = rest @ national[rest.columns] / national[rest.columns].sum()
        merged = likelihood[["black", "hispanic"]].assign(other=other).iloc[train]
        ways[kind] = {"group_likelihood": merged}
        ways[f"{kind}, {N_KNOWN} known"] = ways[kind] | some
    for way, given in ways.items():
        fair = fp.FairClassifier(LEARNER, selection_rate=rate).fit(X, y, **given)
        decisions = fair.predict(people.X[test])
        gap = np.ptp(pd.Series(decisions).groupby(race.iloc[test].to_numpy()).mean())
        yield {
            "given": way,
            "accuracy": (decisions == people.y[test]).mean(),
            "gap": gap,
            "gap_": fair.gap_.value,
            "holds": fair.gap_.low <= gap <= fair.gap_.high,
            "high": fair.gap_.high,
        }


def speed(folder: Path, seed: int) -> Rows:
    """Time a million surnames and ZIP codes, drawn as the Census counts them, beside surgeo."""
    import surgeo

    rng, columns = np.random.default_rng(seed), []
    for table in map(census_table, ["last_name", "zip_code"]):
        keys, sizes = pd.Series(list(table.positions)), table.counts.sum(axis=1)
        drawn = keys.sample(1_000_000, replace=True, weights=sizes, random_state=rng)
        columns.append(drawn.reset_index(drop=True))
    last, zips, model = columns[0].str.title(), columns[1].str.zfill(5), surgeo.SurgeoModel()
    for name, job in {
        "surgeo": lambda: model.get_probabilities(last, zips),
        "bisg": lambda: fp.names.bisg(last_name=last, zip_code=zips),
    }.items():
        yield {"tool": name, "seconds": min(repeat(job, number=1, repeat=2))}


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (audits, refusals, training, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--data", type=Path, help="the folder of Texas, COMPAS and the voters")
    parser.add_argument("--seeds", type=int, default=8)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The rows whose group is on record")
    results = pd.DataFrame(
        [row for seed in range(options.seeds) for row in PARTS[options.part](options.data, seed)]
    )
    keys = results.select_dtypes(exclude=["number", "bool"]).columns.tolist()
    print(results.groupby(keys, sort=False).mean().round(3).to_string())
