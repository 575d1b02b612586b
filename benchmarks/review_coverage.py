"""Measure how often the intervals of a whole review hold the truth."""

import argparse
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import OTHER_TASKS, split
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge
from tqdm import tqdm

import fairlearn_partial as fp

N_ROWS, N_FEATURES, N_STRATA, N_PERIODS, MOVED = 6_000, 20, 3, 4, 0.03
RATE = "selection_rate"
ERROR_RATES = ["false_negative_rate", "false_discovery_rate", "false_omission_rate"]
LOSSES = ["log_loss", "calibration", "absolute error", "squared error"]
OTHER_TASKS["loans"] = replace(
    OTHER_TASKS["hmda"],
    positive=0,
    balanced=False,
    regroup=lambda race: race.where(race.isin(["Black", "White"]), "Other"),
)
SETS = {"ACS": "acs", "Texas": "texas", "HMDA": "loans"}


@cache
def population(name: str, folder: Path) -> tuple[dict[str, np.ndarray], list[float], list[str]]:
    """Return a set's rows with two models' outputs, the score's quartiles, and the groups by size.

    The candidate is the current logistic regression, moved in favour of the group that it selects
    least until 3% of the decisions differ. Strata and periods both go with the features.
    """
    rows, rng = split(SETS[name], folder, seed=0), np.random.default_rng(0)
    X, y = np.vstack([rows.X, rows.X_test]), np.r_[rows.y, rows.y_test]
    X, groups = X[:, np.argsort(-X.var(axis=0))[:N_FEATURES]], np.r_[rows.groups, rows.groups_test]
    X, rate = X.clip(-5, 5), min(y.mean(), 0.8)
    model = LogisticRegression(solver="newton-cholesky").fit(X, y)
    parts, margin = X * model.coef_, model.decision_function(X)

    def select(margin: np.ndarray) -> np.ndarray:
        return margin > np.quantile(margin, 1 - rate)

    def cut(values: np.ndarray, n_parts: int) -> np.ndarray:
        return pd.qcut(values / values.std() + rng.normal(size=len(y)), n_parts, labels=False)

    least = pd.Series(current := select(margin)).groupby(groups).mean().idxmin()
    lean = Ridge().fit(X, groups == least).predict(X)
    step = brentq(lambda s: np.mean(select(margin + s * lean) != current) - MOVED, 0, 1000)
    parts = parts[:, np.argsort(-parts.std(axis=0))[:3]]
    people = {"X": X, "y": y, "groups": groups, "parts": parts}
    people |= {"current": current, "candidate": select(margin + step * lean)}
    people |= {"score": expit(margin), "candidate's score": expit(margin + step * lean)}
    people |= {"strata": cut(parts[:, 0], N_STRATA), "periods": cut(0.3 * lean, N_PERIODS)}
    quartiles = np.quantile(people["score"], [0.25, 0.5, 0.75]).tolist()
    return people, quartiles, pd.Series(groups).value_counts().index.tolist()


def review(rows: dict, groups: object, reference: str, seed: int) -> fp.ModelComparison:
    """Audit both models, with one group model."""
    errors = np.abs(rows["y"] - rows["score"])
    own = {"absolute error": errors, "squared error": lambda *_: errors**2}
    return fp.compare_models(
        rows["y"],
        {name: rows[name] for name in ("current", "candidate")},
        y_score={"current": rows["score"], "candidate": rows["candidate's score"]},
        sensitive_features=groups,
        X=rows["X"],
        metrics=[RATE, *LOSSES[:2], own],
        reference_group=reference,
        control_features=rows["strata"],
        periods=rows["periods"],
        random_state=seed,
    )


def figures(both: fp.ModelComparison, rows: dict, quartiles: list[float]) -> pd.DataFrame:
    """Return every kind of figure. Differences and ratios are to the largest group."""
    controlled, found = both["current"], {}
    report, candidate = controlled.unadjusted(), both["candidate"].unadjusted()
    others = [group for group in report.groups if group != report.reference_group]

    def contrasts(kind: str, source: object, metrics: list[str], ratios: bool = True) -> None:
        for metric in metrics:
            for group in others:
                found[kind, metric, "difference", group] = source.difference(metric, group)
                if ratios:
                    found[kind, metric, "ratio", group] = source.ratio(metric, group)

    def table(kind: str, estimates: pd.DataFrame) -> None:
        found.update({(kind, str(row.Index), "", ""): row for row in estimates.itertuples()})

    contrasts("Standardised", controlled, [RATE])
    found["Worst stratum's gap", RATE, "", ""] = controlled.gap(RATE)
    for group in others:
        table("Drivers", report.drivers(rows["parts"], group).rename(f"{group} {{}}".format))
    models = fp.Change(candidate, report, ("candidate", "current"))
    contrasts("Two models", models, [RATE, "true_positive_rate"])
    contrasts("Two models, standardised", both.change("candidate", "current"), [RATE])
    contrasts("Two models, AUC", models, ["roc_auc"], ratios=False)
    found["Two models, accuracy", "", "", ""] = models.overall("accuracy")
    found["Two models, gaps", RATE, "ratio", ""] = models.min_ratio(RATE)
    for notion in "demographic_parity", "equalized_odds":
        found["Two models, gaps", notion, "", ""] = models.gap(notion)
    table("Gains and losses", models.moves)
    for after, before in (3, 0), (2, 1):
        contrasts(f"Two periods|{after}", periods := report.change(after, before), [RATE])
        found[f"Two periods, gaps|{after}", RATE, "", ""] = periods.gap(RATE)
    contrasts("Error rates", report, ERROR_RATES, ratios=False)
    contrasts("Losses", report, LOSSES, ratios=False)
    contrasts("Losses, standardised", controlled, LOSSES[:1], ratios=False)
    contrasts("AUC", report, ["roc_auc"], ratios=False)
    found |= {("AUC", "", "rate", group): report.rate("roc_auc", group) for group in report.groups}
    table("Cut-offs", report.by_cutoff(quartiles))
    table("Score bands", report.by_score_band(quartiles[1:2]))
    contrasts("One model", report, [RATE, "true_positive_rate"])
    ends = [(figure.value, figure.low, figure.high) for figure in found.values()]
    return pd.DataFrame(ends, pd.MultiIndex.from_tuples(found), ["value", "low", "high"])


def measure(name: str, folder: Path, n_known: int, seeds: range) -> pd.DataFrame:
    """Return each draw's figures beside the population's."""
    people, quartiles, (largest, *_) = population(name, folder)
    truth = figures(review(people, people["groups"], largest, 0), people, quartiles)["value"]
    draws = []
    for seed in tqdm(seeds, desc=f"{name}, {n_known}", leave=False, disable=None):
        drawn = np.random.default_rng([n_known, seed]).integers(len(people["y"]), size=N_ROWS)
        rows = {key: column[drawn] for key, column in people.items()}
        groups = pd.Series(rows["groups"], dtype=object).where(np.arange(N_ROWS) < n_known)
        found = figures(review(rows, groups, largest, seed), rows, quartiles)
        draws.append(found.assign(truth=truth, cell=f"{name}, {n_known:,}"))
    return pd.concat(draws).rename_axis(["kind", "metric", "form", "group"]).reset_index()


def summarise(results: pd.DataFrame) -> str:
    """Return the coverage of each kind of figure in each cell, and the paired intervals' width."""
    covers = results["truth"].between(results["low"], results["high"])
    results = results.assign(
        kind=results["kind"].str.partition("|")[0],
        covers=covers.astype(float).where(results["low"].notna()),
        width=results["high"] - results["low"],
    )
    table = results.pivot_table("covers", "kind", "cell", sort=False)
    table["mean"] = table.mean(axis=1)
    table["NaN"] = results["covers"].isna().groupby(results["kind"]).mean()
    paired = results[results["kind"].isin(["Two models", "One model"])]
    widths = paired.pivot_table("width", ["metric", "form"], ["kind", "cell"], "median", sort=False)
    relative = widths["Two models"] / widths["One model"]
    return f"{table.round(3).to_string()}\n\nPaired width\n{relative.round(2).to_string()}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--draws", type=int, default=120)
    options = parser.parse_args()
    cells = [(name, options.data, n_known) for name in SETS for n_known in (200, 2000)]
    print(summarise(pd.concat(measure(*cell, range(options.draws)) for cell in cells)))
