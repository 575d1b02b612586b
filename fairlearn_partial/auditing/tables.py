"""Lay estimates out as data frames."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairlearn_partial.groups.quality import calibration_bins
from fairlearn_partial.inference.intervals import Estimate
from fairlearn_partial.inference.means import GroupMeanEstimator

if TYPE_CHECKING:
    from fairlearn_partial.auditing.report import AuditReport

_KEYS = ["stratum", "period", "figure", "metric", "group", "reference"]


def tabulate(figures: Mapping[Any, Estimate], *levels: str) -> pd.DataFrame:
    """Return a row for each figure, under an index whose levels keep their order."""
    table = pd.DataFrame(map(vars, figures.values()), columns=list(Estimate.__annotations__))
    return table.set_index(_index(list(figures), levels))


def stack(tables: Mapping[Hashable, pd.DataFrame], level: str) -> pd.DataFrame:
    """Return tables one below the other, with their names as a first level of the index."""
    first = next(iter(tables.values())).index
    keys = [
        (name, *(key if first.nlevels > 1 else [key]))
        for name, table in tables.items()
        for key in table.index
    ]
    stacked = pd.concat(tables.values(), ignore_index=True)
    return stacked.set_index(_index(keys, (level, *first.names)))


def tidy(report: AuditReport) -> pd.DataFrame:
    """Return a row for each figure of a report, of each of its strata and of each period."""
    reports: dict[tuple, AuditReport] = {(None, None): report}
    reports |= {(s, None): report._stratum(s) for s in report.strata}
    reports |= {(None, p): report.within(periods=p) for p in report.periods}
    reference, keys, parts = report.reference_group, list[tuple](), []
    for where, own in reports.items():
        parts += [own.estimates, compared := own.compare(reference), own.gaps]
        keys += [(*where, "rate", *key, None) for key in own.estimates.index]
        keys += [(*where, *key, reference) for key in compared.index]
        keys += [(*where, "gap", name, None, None) for name in own.gaps.index]
    figures = pd.concat([part for part in parts if len(part)], ignore_index=True)
    return pd.DataFrame(keys, columns=_KEYS, dtype=object).join(figures)


def calibration(estimator: GroupMeanEstimator, min_count: int) -> pd.DataFrame:
    """Return the known rows' mean probability and share of each group, in ten bins.

    It is empty where rows are known in some columns only, as the known rows' probabilities then
    take some of their own record into account.
    """
    is_held_out = estimator.quality is not None and estimator.allowed[~estimator.known].all()
    known = estimator.take(estimator.known & is_held_out)
    (n_known, n_groups), clusters = known.proba.shape, known.clusters
    rows = pd.DataFrame(
        {
            "predicted": known.out_of_fold.ravel(),
            "observed": known.proba.ravel(),
            "cluster": (np.arange(n_known) if clusters is None else clusters).repeat(n_groups),
        }
    )
    bins = rows.groupby((calibration_bins(known.out_of_fold) + 10 * np.arange(n_groups)).ravel())
    table = bins[["predicted", "observed"]].mean().assign(n_known=bins.size())
    table.insert(0, "group", [known.groups[k] for k in table.index // 10])
    n_people = np.minimum(bins["cluster"].nunique(), known.count(known.known)[table.index // 10])
    return table[n_people >= min_count].reset_index(drop=True)


def _index(keys: list[Any], levels: tuple[str, ...]) -> pd.Index:
    if len(levels) == 1:
        return pd.Index(keys, name=levels[0], dtype=object, tupleize_cols=False)
    columns = pd.DataFrame(keys, columns=list(levels), dtype=object)
    codes, values = zip(*(pd.factorize(columns[level]) for level in levels), strict=True)
    return pd.MultiIndex([v.infer_objects() for v in values], codes, names=levels)
