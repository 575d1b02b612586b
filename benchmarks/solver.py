"""Time FairClassifier beside ExponentiatedGradient, the plain learner, and its own frontier."""

import argparse
import resource
import timeit
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from fairness import GAP, LEARNERS, MOMENTS, exponentiated
from protocol import TASKS, split
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from speed import seconds

import fairlearn_partial as fp

SMALL = {name: LEARNERS[name] for name in ("logistic", "trees")}


def quickest(job: partial) -> float:
    """Return the shortest time of two calls."""
    return min(timeit.repeat(job, number=1, repeat=2))


def reduction(folder: Path, sets: list[str]) -> pd.DataFrame:
    """Time the reduction, its frontier and ExponentiatedGradient, with all groups known."""
    rows = {}
    for name in sets:
        data = split(name, folder, 0)
        given = {"X": data.X, "y": data.y, "sensitive_features": data.groups}
        for (kind, learner), notion in product(SMALL.items(), MOMENTS):
            fair = fp.FairClassifier(learner, notion, max_gap=GAP)
            ours = seconds(partial(fair.fit, **given))
            stock = seconds(partial(exponentiated, "all", data, learner, notion))
            frontier = seconds(partial(fp.fairness_frontier, learner, constraints=notion, **given))
            rows[kind, notion, name] = {
                "stock": stock,
                "ours": ours,
                "fits": fair.n_fits_,
                "times faster": stock / ours,
                "frontier, in fits": frontier / ours,
            }
    table = pd.DataFrame(rows).T.sort_index()
    table.loc[("geometric mean", "", ""), :] = np.exp(np.log(table).mean())
    return table


def postprocess(folder: Path, sets: list[str]) -> pd.DataFrame:
    """Time post-processing, as a multiple of the learner's own fit."""
    rows, learners = {}, SMALL | {"default trees": HistGradientBoostingClassifier()}
    for name in sets:
        data = split(name, folder, 0)
        for kind, learner in learners.items():
            plain = clone(learner)
            row = rows[kind, name] = {"learner": quickest(partial(plain.fit, data.X, data.y))}
            fair = fp.FairClassifier(learner, "equalized_odds", method="postprocess")
            for given, groups in ("all known", data.groups), ("few known", data.recorded):
                job = partial(fair.fit, data.X, data.y, sensitive_features=groups)
                row[given] = quickest(job) / row["learner"]
    return pd.DataFrame(rows).T.sort_index()


def scale(folder: Path, sets: list[str]) -> pd.DataFrame:
    """Time boosted trees on all of ACS as a raw frame, with five races of which 1% are known."""
    frame = pd.read_parquet(folder / TASKS["acs"].file).drop(columns="ST")
    y, race = frame.pop("income_over_50k"), frame.pop("RAC1P")
    X = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    del frame
    recorded = fp.datasets.hide_groups(race, 0.01, random_state=0)
    learner = clone(LEARNERS["default-trees"])
    plain, rows = seconds(partial(learner.fit, X, y)), {}
    for notion in MOMENTS:
        fair = fp.FairClassifier(learner, notion)
        ours = seconds(partial(fair.fit, X, y, sensitive_features=recorded))
        rows[notion] = {
            "learner": plain,
            "ours": ours,
            "in plain fits": ours / plain,
            "peak GiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
            "accuracy": fair.accuracy_,
            "given up": fair.accuracy_given_up_,
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (reduction, postprocess, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--data", type=Path, help="the folder of data sets other than Adult")
    parser.add_argument("--sets", nargs="+", choices=TASKS, default=list(TASKS))
    options = parser.parse_args()
    print(PARTS[options.part](options.data, options.sets).round(3).to_string())
