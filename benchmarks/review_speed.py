"""Time a whole review of HMDA beside one audit, and beside MetricFrame's bootstrap."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn import metrics as fm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, precision_score

import fairlearn_partial as fp

METRICS = {
    f.__name__: f
    for f in (
        fm.selection_rate,
        fm.true_positive_rate,
        fm.false_positive_rate,
        accuracy_score,
        precision_score,
    )
}


def seconds(job: Callable[[], object]) -> float:
    """Return the time of one run."""
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def load(folder: Path) -> dict:
    """Return the loans, with two models' decisions and the first one's contributions."""
    loans = pd.read_parquet(folder / "hmda.parquet")
    X = loans.drop(columns=["high_priced", "race", "ethnicity", "sex", "age_group"])
    Z, y = X.rank(pct=True).fillna(0.5), 1 - loans["high_priced"]
    parts = Z * LogisticRegression().fit(Z, y).coef_
    scores = parts.sum(axis=1), parts.drop(columns="income").sum(axis=1)
    current, candidate = (1 * (score > score.quantile(0.2)) for score in scores)
    rows = {"X": X, "y": y, "race": loans["race"], "parts": parts}
    rows |= {"current": current, "candidate": candidate, "periods": np.arange(len(y)) % 4}
    return rows | {"strata": pd.qcut(Z["loan_to_value_ratio"], 4, labels=False)}


def one_audit(rows: dict) -> list:
    """Work out five metrics by group, and every gap."""
    report = fp.audit(rows["y"], rows["current"], sensitive_features=rows["race"], X=rows["X"])
    return [report.by_group, report.gaps]


def review(rows: dict) -> list:
    """Work out those, standardised too and by stratum and period, the drivers and the changes."""
    both = fp.compare_models(
        rows["y"],
        {name: rows[name] for name in ("current", "candidate")},
        sensitive_features=rows["race"],
        X=rows["X"],
        reference_group="White",
        control_features=rows["strata"],
        periods=rows["periods"],
    )
    report, change = both["current"], both.change("candidate", "current")
    return [
        *(report.unadjusted().by_group, report.by_group, report.gaps),
        *(report.by_stratum, report.by_period, both["candidate"].by_group),
        report.change(3, 0).ratio("selection_rate", "Black"),
        report.drivers(rows["parts"], "Black"),
        *(change.ratio("selection_rate", "Black"), change.gap("demographic_parity")),
        *(change.overall("accuracy"), change.moves),
    ]


def bootstrap(rows: dict, n_boot: int) -> None:
    """Work out the rates behind those figures with MetricFrame, on the known rows."""
    rows = {name: column[rows["race"].notna().to_numpy()] for name, column in rows.items()}
    frame = partial(fm.MetricFrame, y_true=rows["y"], sensitive_features=rows["race"])
    frame = partial(frame, n_boot=n_boot, ci_quantiles=[0.025, 0.975])
    for model, control in [("current", "strata"), ("current", "periods"), ("candidate", "strata")]:
        frame(metrics=METRICS, y_pred=rows[model], control_features=rows[control])
    frame(metrics=METRICS, y_pred=rows["current"])
    for _, part in rows["parts"].items():
        frame(metrics=fm.mean_prediction, y_pred=part, control_features=rows["strata"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of hmda.parquet")
    parser.add_argument("--resamples", type=int, default=100, help="fewer are scaled up to 100")
    options = parser.parse_args()
    loans = load(options.data)
    one, whole = (min(seconds(partial(job, loans)) for _ in "12") for job in (one_audit, review))
    print(f"One audit {one:.1f} s; the review {whole:.1f} s, {whole / one:.2f} times that")
    if options.resamples > 1:
        first, more = (seconds(partial(bootstrap, loans, n)) for n in (1, options.resamples))
        peer = first + (more - first) * 99 / (options.resamples - 1)
        print(f"MetricFrame {peer:.0f} s, {peer / whole:.0f} times the review")
