"""Read `group_likelihood`, and line its columns up with the groups."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from fairlearn_partial._inputs import check_length
from fairlearn_partial._types import Floats
from fairlearn_partial.groups.external import ExternalProba, as_members
from fairlearn_partial.groups.names import MAX_GROUPS, find_name
from fairlearn_partial.groups.sensitive import SensitiveFeatures
from fairlearn_partial.groups.stray_columns import refuse_columns

_NAME = "group_likelihood"
_FLOOR = 1e-4  # of a row's sum; a count of zero in a table does not make a name impossible


def read_likelihood(group_likelihood: Any, n_rows: int) -> ExternalProba:
    """Return the likelihoods scaled to sum to one. A row that is empty or flat is not `given`."""
    members, columns, frame = as_members(group_likelihood, _NAME)
    check_length(len(members), n_rows, _NAME)
    if members.shape[1] != 1 or not 2 <= members.shape[2] <= MAX_GROUPS:
        raise ValueError(
            f"{_NAME} has shape {np.shape(group_likelihood)}. Pass a column for each group, from "
            f"2 to {MAX_GROUPS}."
        )
    values, is_empty = members[:, 0], np.isnan(members[:, 0])
    for wrong, cause, remedy in (
        (
            is_empty & ~is_empty.all(axis=1, keepdims=True),
            "an empty cell",
            "Fill in or empty that row.",
        ),
        ((values < 0) | np.isinf(values), "a negative or infinite value", "Do not take logs."),
    ):
        if wrong.any():
            raise ValueError(f"{_NAME} has {cause} in row {wrong.any(axis=1).argmax()}. {remedy}")
    has_fractions = (values % 1 > 0).any(axis=0)
    is_odd = ~has_fractions & (np.fmax.reduce(values) > np.fmin.reduce(values))
    if frame is not None and has_fractions.sum() > 1 and is_odd.any():  # such as an id or a flag
        refuse_columns(frame, is_odd, _NAME)
    given = np.ptp(values, axis=1) > 1e-6 * values.max(axis=1)
    scaled = np.zeros_like(values)
    scaled[given] = values[given] / values[given].sum(axis=1, keepdims=True)
    return ExternalProba(scaled[:, None], given, columns, argument=_NAME)


def mean_proba(proba: ExternalProba) -> Floats:
    """Return the groups' shares, by some calibrated probabilities."""
    return (proba.mean.sum(axis=0) + 1e-12) / (proba.given.sum() + 1e-12)


def as_likelihood(proba: ExternalProba, shares: Floats) -> ExternalProba:
    """Return the likelihoods that turn the groups' `shares` into some probabilities."""
    ratios = proba.mean / shares
    likelihood = read_likelihood(ratios, len(ratios))
    return replace(proba, members=likelihood.members, given=likelihood.given)


def over_intersections(evidence: ExternalProba, recorded: SensitiveFeatures) -> ExternalProba:
    """Spread evidence about one recorded column evenly over its intersections with the others."""
    names = evidence.columns or []
    fitting = [
        j
        for j, levels in enumerate(recorded.levels)
        if names and all(find_name(level, names) is not None for level in levels)
    ]
    if len(recorded.levels) == 1 or not fitting or any("," in str(name) for name in names):
        return evidence
    j = max(fitting, key=lambda j: len(recorded.levels[j]))
    groups = list(product(*recorded.levels[:j], names, *recorded.levels[j + 1 :]))
    if not 0 < len(groups) <= MAX_GROUPS:
        raise ValueError(
            f"{evidence.argument} and sensitive_features make {len(groups)} intersections. Pass "
            f"columns that have known rows, and that make {MAX_GROUPS} at most."
        )
    members = evidence.members[..., [names.index(parts[j]) for parts in groups]]
    return replace(evidence, members=members * len(names) / len(groups), columns=groups)


def floored(likelihood: ExternalProba) -> Floats:
    """Return likelihoods that are all positive, and equal in a row without evidence."""
    values = likelihood.mean + _FLOOR
    return values / values.sum(axis=1, keepdims=True)
