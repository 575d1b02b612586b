"""Time the soft constraints beside fairlearn's."""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.reductions import ExponentiatedGradient, GridSearch
from fairness import LEARNERS, MOMENTS
from protocol import split

import fairlearn_partial as fp


def seconds(job: Callable[[], Any]) -> float:
    """Return how long a call takes."""
    start = perf_counter()
    job()
    return perf_counter() - start


def whole_fits(mitigator: type, seeds: int = 5) -> pd.DataFrame:
    """Time fits on Adult with 2% known; stock fairlearn is given every group."""
    rows = []
    for seed in range(seeds):
        data = split("adult", None, seed)
        estimate = partial(
            fp.estimate_group_proba, data.X, data.y, sensitive_features=data.recorded
        )
        proba = estimate()
        for notion, (stock, soft) in MOMENTS.items():
            row: dict[str, Any] = {"notion": notion, "group model alone": seconds(estimate)}
            for name, moment, groups in (
                ("stock", stock, {"sensitive_features": data.groups}),
                ("soft, all known", soft, {"sensitive_features": data.groups}),
                ("soft, probabilities", soft, {"group_proba": proba}),
                ("soft, 2% known", soft, {"sensitive_features": data.recorded}),
            ):
                model = mitigator(LEARNERS["logistic"], moment())
                row[name] = seconds(partial(model.fit, data.X, data.y, **groups))
            rows.append(row)
    return pd.DataFrame(rows).groupby("notion").mean()


def without_learner(moment: Any, X: np.ndarray, y: np.ndarray, **groups: Any) -> None:
    """Do a constraint's own part of a fit that calls the learner 20 times."""
    objective = moment.default_objective()
    moment.load_data(X, y, **groups)
    objective.load_data(X, y, **groups)
    multipliers = pd.Series(1.0, index=moment.index)
    for _ in range(20):
        for part in (moment, objective):
            part.gamma(lambda _: y)
        moment.signed_weights(multipliers) + objective.signed_weights()


def by_size() -> pd.DataFrame:
    """Time the constraints' own work on simulated rows."""
    stock, soft = MOMENTS["equalized_odds"]
    rows = {}
    for n_rows, n_groups in (1000, 2), (100_000, 2), (100_000, 6), (1_000_000, 2), (1_000_000, 6):
        data = fp.datasets.make_grouped(n_rows, n_groups=n_groups, n_features=20, random_state=0)
        X, y, groups = data.X, data.y, data.sensitive_features
        rows[n_rows, n_groups] = {
            "stock": seconds(partial(without_learner, stock(), X, y, sensitive_features=groups)),
            "soft": seconds(partial(without_learner, soft(), X, y, group_proba=data.group_proba)),
        }
    return pd.DataFrame(rows).T.rename_axis(["rows", "groups"])


if __name__ == "__main__":
    for kind in (ExponentiatedGradient, GridSearch):
        print(f"{kind.__name__} on Adult, seconds\n{whole_fits(kind).round(2).to_string()}\n")
    print(f"Simulated rows, seconds\n{by_size().round(3).to_string()}")
