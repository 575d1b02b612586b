"""Measure FairRegressor on Texas's salaries and ACS's hours, and several cut-offs on two sets."""

import argparse
from collections.abc import Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.reductions import BoundedGroupLoss, ExponentiatedGradient, SquareLoss
from fairness import LEARNERS
from lightgbm import LGBMRegressor
from names import encode, five
from protocol import split
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score, roc_auc_score

import fairlearn_partial as fp
from fairlearn_partial.names.tables import census_table

N_TRAINING, N_TEST, SHARE_KNOWN = 30_000, 70_000, 0.02
REGRESSORS = {
    "ridge": Ridge(),
    "trees": LGBMRegressor(n_estimators=50, num_leaves=15, n_jobs=1, verbose=-1),
    "default-trees": LGBMRegressor(n_jobs=1, verbose=-1),
}
BOUNDS = {"texas": 0.02, "acs": 0.5}
RATES = [0.1, 0.2, 0.4]
Rows = Iterator[dict[str, Any]]


@cache
def load(name: str, learner: str, folder: Path) -> tuple[Any, Any, Any, Any]:
    """Return X, the target, the groups, and the likelihoods of any surnames."""

    def prepare(features: pd.DataFrame) -> Any:
        if learner == "ridge":
            return pd.DataFrame(encode(features), dtype="f4")
        return features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))

    if name == "acs":
        frame = pd.read_parquet(folder / "acs_income_2018.parquet").sample(150_000, random_state=0)
        X = prepare(frame.drop(columns=["WKHP", "SEX", "ST", "income_over_50k"]))
        return X, frame["WKHP"].to_numpy(float), frame["SEX"].to_numpy(), None
    frame = pd.read_parquet(folder / "texas_payroll.parquet")
    groups = frame["race"].where(frame["race"].isin(["black", "hispanic"]), "other").to_numpy()
    proba, national = five(frame.filter(like="surname_")), five(census_table("last_name").shares)
    proba, national = (
        t[["black", "hispanic"]].assign(other=t["white"] + t["asian"] + t["other"])
        for t in (proba, national)
    )
    X, y = prepare(frame.iloc[:, :6]), np.log(frame["salary"].to_numpy(float))
    return X, y, groups, proba / national.iloc[0]


def true_gap(values: Any, groups: Any) -> float:
    """Return the largest group mean minus the smallest."""
    return np.ptp(pd.Series(values).groupby(groups).mean())


def accuracy(options: argparse.Namespace, seed: int) -> Rows:
    """Give R^2 and the true gap on new rows, for each way of knowing the groups."""
    for name, learner in product(options.sets or BOUNDS, options.learners or ["default-trees"]):
        X, y, groups, surnames = load(name, learner, options.data)
        rng = np.random.default_rng(seed)
        train, test = np.split(rng.permutation(len(y))[: N_TRAINING + N_TEST], [N_TRAINING])
        recorded = pd.Series(groups[train])
        few = recorded.where(rng.random(N_TRAINING) < SHARE_KNOWN)
        ways = {"all known": {"sensitive_features": recorded}}
        ways["2% known"] = {"sensitive_features": few}
        if surnames is not None:
            ways["surnames"] = {"group_likelihood": surnames.iloc[train].reset_index(drop=True)}
            ways["surnames, 2% known"] = ways["surnames"] | ways["2% known"]
        plain = clone(REGRESSORS[learner]).fit(X.iloc[train], y[train])
        new, mean = plain.predict(X.iloc[test]), y[train].mean()
        share = BOUNDS[name] / true_gap(plain.predict(X.iloc[train]), groups[train])
        found = {"plain": (new, None), "shrunk to the mean": (mean + share * (new - mean), None)}
        for way in options.given or ways:
            fair, given = fp.FairRegressor(REGRESSORS[learner], max_gap=BOUNDS[name]), ways[way]
            found[way] = fair.fit(X.iloc[train], y[train], **given).predict(X.iloc[test]), fair
        for way, (predictions, fair) in found.items():
            gap = true_gap(predictions, groups[test])
            row = {"data": name, "learner": learner, "given": way}
            row |= {"r2": r2_score(y[test], predictions), "gap": gap}
            if fair is not None:
                row |= {"gap_": fair.gap_.value, "covered": fair.gap_.low <= gap <= fair.gap_.high}
                row |= {"fits": fair.n_fits_, "kept": len(fair.estimators_)}
            yield row


def coverage(options: argparse.Namespace, seed: int) -> Rows:
    """Train on 10,000 rows, and set `gap_` beside the gap of 60,000 new ones."""
    cells = options.sets or BOUNDS, options.learners or ["ridge", "trees"], options.known
    for name, learner, n_known in product(*cells):
        X, y, groups, _ = load(name, learner, options.data)
        order = np.random.default_rng([seed, n_known]).permutation(len(y))
        train, new = np.split(order[:70_000], [10_000])
        recorded = pd.Series(groups[train]).where(np.arange(len(train)) < n_known)
        fair = fp.FairRegressor(REGRESSORS[learner], options.constraints, max_gap=BOUNDS[name])
        values = fair.fit(X.iloc[train], y[train], sensitive_features=recorded).predict(X.iloc[new])
        if options.constraints == "mean_residual_parity":
            values = y[new] - values
        gap, estimate = true_gap(values, groups[new]), fair.gap_
        yield {"data": name, "learner": learner, "known": str(n_known)} | {
            "true": gap,
            "covered": estimate.low <= gap <= estimate.high,
            "bias": estimate.value - gap,
            "error": abs(estimate.value - gap),
            "width": estimate.high - estimate.low,
        }


def speed(options: argparse.Namespace, seed: int) -> Rows:
    """Time one plain fit, FairRegressor and ExponentiatedGradient, with all groups known."""
    for name, learner in product(options.sets or BOUNDS, options.learners or REGRESSORS):
        X, y, groups, _ = load(name, learner, options.data)
        rows = np.random.default_rng(seed).permutation(len(y))[:N_TRAINING]
        X, y, groups, plain = X.iloc[rows], y[rows], groups[rows], clone(REGRESSORS[learner])
        errors = pd.Series((y - plain.fit(X, y).predict(X)) ** 2)
        bound = (errors.mean() + errors.groupby(groups).mean().max()) / 2
        loss = BoundedGroupLoss(SquareLoss(y.min(), y.max()), upper_bound=bound)
        fair = fp.FairRegressor(plain, max_gap=BOUNDS[name])
        peer, row = ExponentiatedGradient(plain, loss), {"data": name, "learner": learner}
        fits = {"plain": plain.fit} | {
            way: partial(model.fit, sensitive_features=groups)
            for way, model in (("FairRegressor", fair), ("ExponentiatedGradient", peer))
        }
        for way, fit in fits.items():
            start = perf_counter()
            fit(X, y)
            row[f"{way}, s"] = perf_counter() - start
        expected = sum(w * peer.predictors_[i].predict(X) for i, w in peer.weights_.items() if w)
        row |= {"our fits": fair.n_fits_, "its fits": peer.n_oracle_calls_}
        yield row | {"its gap": true_gap(expected, groups)}


def cutoffs(options: argparse.Namespace, seed: int) -> Rows:
    """Give the AUC, and the true gap among each top share of new rows."""
    cells = options.sets or ["lsac", "texas"], options.learners or ["logistic", "trees"]
    for name, learner in product(*cells):
        data, cell = split(name, options.data, seed), {"data": name, "learner": learner}
        plain = clone(LEARNERS[learner]).fit(data.X, data.y)
        scores = {"plain": plain.predict_proba(data.X_test)[:, 1]}
        for way, rates, groups in [
            ("one cut-off", RATES[1], data.groups),
            ("three cut-offs", RATES, data.groups),
            ("three, few known", RATES, data.recorded),
        ]:
            fair = fp.FairClassifier(LEARNERS[learner], max_gap=0.02, selection_rate=rates)
            fair.fit(data.X, data.y, sensitive_features=groups)
            scores[way] = fair.decision_function(data.X_test)
        for way, score in scores.items():
            gaps = {r: true_gap(score > np.quantile(score, 1 - r), data.groups_test) for r in RATES}
            yield cell | {"model": way, "AUC": roc_auc_score(data.y_test, score)} | gaps
        # That of the difference between the two smallest groups, in the training and the new rows.
        sizes = [pd.Series(g).value_counts().iloc[-2:] for g in (data.groups, data.groups_test)]
        errors = {r: np.sqrt(r * (1 - r) * (1 / np.array(sizes)).sum()) for r in RATES}
        yield cell | {"model": "standard error"} | errors


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, coverage, speed, cutoffs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, required=True, help="holds Texas, ACS and LSAC")
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--learners", nargs="+")
    parser.add_argument("--given", nargs="+", help="ways of knowing the groups, for accuracy")
    parser.add_argument("--known", nargs="+", type=int, default=[100, 500, 2000, 10_000])
    parser.add_argument("--constraints", default="mean_prediction_parity")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    table = pd.DataFrame(
        [row for s in range(options.seeds) for row in parts[options.part](options, s)]
    )
    keys = [key for key in ("data", "learner", "given", "known", "model") if key in table]
    print(table.set_index(keys).astype(float).groupby(keys, sort=False).mean().round(4).to_string())
