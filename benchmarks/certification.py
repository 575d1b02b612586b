"""Count how often a certified model's true gap exceeds its bound, and how often none is found."""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from protocol import Split, split
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import fairlearn_partial as fp


@dataclass(frozen=True)
class Case:
    """A population, how training rows are drawn from it, and what is asked."""

    population: str
    notion: str
    max_gap: float
    n_rows: int
    share_known: float
    depends_on: str | None = None
    forest: bool = False


CASES = {
    "adult": Case("adult", "demographic_parity", 0.05, 10_000, 0.2),
    "few": Case("simulated", "demographic_parity", 0.1, 5000, 0.2),
    "by-features": Case("simulated", "equalized_odds", 0.15, 8000, 0.25, "features"),
    "forest": Case("simulated", "demographic_parity", 0.08, 4000, 1, forest=True),
}


def population(name: str) -> Split:
    """Return rows whose gap is the true one, as both parts of a split."""
    if name == "adult":
        adult = split(name, None, 0)
        X, y, groups = adult.X, adult.y, adult.groups
    else:
        data = fp.datasets.make_grouped(100_000, random_state=0)
        X, y, groups = data.X, data.y, data.sensitive_features == "A"
    return Split(X, y, groups, pd.Series(groups), X, y, groups)


def draw(case: Case, everybody: Split, seed: int, confidence_level: float | None) -> dict[str, Any]:
    """Fit on one sample, drawn with replacement, and score on the whole population."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(len(everybody.y), size=case.n_rows)
    X, y = everybody.X[rows], everybody.y[rows]
    recorded = fp.datasets.hide_groups(
        everybody.groups[rows],
        case.share_known,
        depends_on=case.depends_on,
        X=X,
        y=y,
        random_state=rng,
    )
    learner = RandomForestClassifier(10) if case.forest else LogisticRegression(max_iter=1000)
    fair = fp.FairClassifier(
        learner,
        case.notion,
        max_gap=case.max_gap,
        confidence_level=confidence_level,
        random_state=seed,
    )
    try:
        fair.fit(X, y, sensitive_features=recorded)
    except fp.CertificationError:
        return {"refused": 1, "exceeds": 0}
    true = everybody.score(fair.predict(everybody.X), case.notion)
    covered = fair.gap_.low <= true["gap"] <= fair.gap_.high
    return {
        "refused": 0,
        "exceeds": int(true["gap"] > case.max_gap),
        "covered": int(covered),
    } | true


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--uncertified", action="store_true", help="leave confidence_level unset")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    level = None if options.uncertified else 0.95
    for name in options.cases:
        everybody = population(CASES[name].population)
        jobs = (delayed(draw)(CASES[name], everybody, seed, level) for seed in range(options.draws))
        means = pd.DataFrame(Parallel(options.jobs)(jobs)).mean()
        print(name, means.round(3).to_dict(), flush=True)


if __name__ == "__main__":
    main()
