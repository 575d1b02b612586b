"""Measure how many known rows, used alone, would give an interval as tight as the audit's."""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from audit_coverage import Cell, draw

import fairlearn_partial as fp

N_ROWS = 45_000
METRICS = {"at random": "selection_rate", "by plan": "true_positive_rate"}


def width(metric: str, **arguments: object) -> float:
    """Return the width of the interval for the difference between the two groups."""
    report = fp.audit(**arguments)
    difference = report.difference(metric, *report.groups)
    return difference.high - difference.low


def worth(cell: Cell, folder: Path, n_draws: int) -> dict[str, float]:
    """Return, for each scope, the squared ratio of random rows' mean width to the audit's."""
    metric, widths, alone = METRICS[cell.known], [], []
    for seed in range(n_draws):
        rows, arguments = draw(cell, folder, seed, N_ROWS)
        widths.append({s: width(metric, **arguments, scope=s) for s in ("population", "rows")})
        for few in np.arange(20 * cell.n_known).reshape(20, -1):
            y, y_pred, groups = (rows[name][few] for name in ("y", "y_pred", "groups"))
            alone.append(width(metric, y_true=y, y_pred=y_pred, sensitive_features=groups))
    ratios = (np.mean(alone) / pd.DataFrame(widths).mean()) ** 2
    ratios["rows"] *= 1 - cell.n_known / N_ROWS  # the known rows are part of those rows
    return ratios.to_dict()


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--draws", type=int, default=5)
    options = parser.parse_args()
    for name, n_known, known in product(["adult", "celeba"], [600, 2000], METRICS):
        ratios = worth(Cell(name, n_known, known), options.data, options.draws)
        print(name, n_known, known, {scope: round(ratio, 1) for scope, ratio in ratios.items()})


if __name__ == "__main__":
    main()
