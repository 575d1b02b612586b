"""Read `group_proba`, and line its columns up with the recorded groups."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._clusters import exceeds
from fairlearn_partial._inputs import check_length
from fairlearn_partial._parameters import check_ensemble_size, preview
from fairlearn_partial._tables import as_frame
from fairlearn_partial._types import Floats, Ints, Mask
from fairlearn_partial.groups.names import (
    MAX_GROUPS,
    all_are_groups,
    find_name,
    join_name,
    match_key,
    split_name,
)
from fairlearn_partial.groups.sensitive import SensitiveFeatures, fill_empty_rows
from fairlearn_partial.groups.stray_columns import check_no_flags, check_no_other_columns


@dataclass(frozen=True)
class ExternalProba:
    """Group probabilities that the user brought.

    Attributes
    ----------
    members : ndarray of shape (n_rows, n_members, n_groups)
        The probabilities; a plain matrix is an ensemble of one. Rows not `given` are zero.
    given : ndarray of shape (n_rows,)
        Whether each row has probabilities.
    columns : list or None
        The names of the columns, if they had any.
    second : hashable
        The name of the single column, where one stands for two groups.
    argument : str
        The argument that they came as.
    """

    members: Floats
    given: Mask
    columns: list[Any] | None
    second: Hashable = None
    argument: str = "group_proba"

    @cached_property
    def mean(self) -> Floats:
        """The mean of the members."""
        return np.einsum("nmk->nk", self.members) / self.members.shape[1]

    def take(self, rows: Ints) -> ExternalProba:
        """Return the probabilities of some rows."""
        return replace(self, members=self.members[rows], given=self.given[rows])

    def names(self, groups: list[Hashable]) -> list[Hashable]:
        """Return the group of each column: its own name, or else that of `groups` in its place."""
        if self.columns is not None:
            return [join_name(name) if isinstance(name, tuple) else name for name in self.columns]
        positions: list[Hashable] = list(range(self.members.shape[2]))
        if not groups or (0 in groups and set(groups) < set(positions)):
            groups = positions
        is_first = self.second is not None and find_name(self.second, groups) == 0
        return groups[::-1] if is_first else groups

    def in_order(self, groups: list[Hashable]) -> ExternalProba:
        """Return the probabilities with a column for each of a fitted model's groups."""
        names = self.names(groups)
        order = [find_name(group, names) for group in groups]
        if set(order) != set(range(len(groups))) or self.members.shape[2] != len(groups):
            raise ValueError(
                f"{self.argument} has the columns {preview(self.names([]))}, but the groups are "
                f"{preview(groups)}. Pass a column for each."
            )
        members = self.members[..., np.array(order)]
        return replace(self, members=members, columns=groups, second=None)

    def is_in_sample(self, known: Mask, group: Ints, clusters: Ints) -> bool:
        """Return whether the probabilities were fitted on the known rows, or set to their groups.

        The sign of that is a largest probability that is higher among the known rows than among the
        unknown ones, by three standard errors, with under half of the errors that it promises.
        """
        own, top = self.mean[known, group[known]], self.mean.max(axis=1)
        inside, outside = top[known], top[self.given & (group < 0)]
        if (own > 1 - 1e-9).all() or not len(outside):
            return bool((own > 1 - 1e-9).all())
        is_higher = exceeds(top, known, self.given & (group < 0), clusters, n_errors=3)
        return bool(is_higher and (own < inside).sum() < (1 - inside).sum() / 2)


def read_external(group_proba: Any, n_rows: int) -> ExternalProba:
    """Read probabilities of shape (n,), (n, K) or (n, M, K)."""
    members, columns, frame = as_members(group_proba, "group_proba")
    if len(members) != n_rows and members.shape[1] == n_rows > 1:
        raise ValueError(
            f"group_proba has shape {members.shape}, but an ensemble is (rows, members, groups). "
            "Pass np.swapaxes(group_proba, 0, 1)."
        )
    check_length(len(members), n_rows, "group_proba")
    if 0 in members.shape or members.shape[2] > MAX_GROUPS:
        raise ValueError(
            f"group_proba has {members.shape[2]} columns and {members.shape[1]} member(s). Pass "
            f"a column for each group, {MAX_GROUPS} at most."
        )
    check_ensemble_size(members.shape[1], "The number of members in group_proba")

    second, is_single = None, members.shape[2] == 1
    try:
        _check_range(members)
        members = np.fmax(np.concatenate([1 - members, members], 2) if is_single else members, 0)
        totals = np.einsum("nmk->nm", members)  # in which NaN has become 0
        given = totals.any(axis=1)
        _check_totals(members, totals, given)
    except ValueError:
        if frame is not None and not is_single:
            check_no_other_columns(frame, "group_proba")
        raise
    if frame is not None and columns is not None and not is_single:
        check_no_flags(frame)
    members /= np.where(totals > 0, totals, 1)[..., None]
    if is_single:
        second, columns = columns[0] if columns else None, None
    return ExternalProba(members, given, columns, second)


def align(
    recorded: SensitiveFeatures | None, external: ExternalProba, clusters: Ints, missing_values: Any
) -> SensitiveFeatures:
    """Return the record, if there is any, with the columns of `external` as its groups."""
    is_blank = recorded is None or not any(recorded.levels)
    names = external.names([] if recorded is None or is_blank else recorded.names)
    if len(set(names if all_are_groups(missing_values) else map(match_key, names))) < len(names):
        raise ValueError(
            f"{external.argument} names a group twice in its columns ({preview(names)}). Give each "
            "group one column."
        )
    if recorded is None or is_blank:
        return SensitiveFeatures.all_unknown(len(external.given), [(name,) for name in names])

    n_columns, n_groups = len(recorded.levels), external.members.shape[2]
    groups = [split_name(name) if n_columns > 1 else (name,) for name in names]
    if len(groups) == n_groups and all(len(parts) == n_columns for parts in groups):
        aligned = recorded.regroup(groups)
        if aligned.allowed().any(axis=1).all():
            _check_direction(aligned, external, clusters)
            return aligned
    described = preview(external.columns) if external.columns else f"{n_groups}, without names"
    raise ValueError(
        f"The columns of {external.argument} ({described}) do not match the groups in "
        f"sensitive_features ({preview(recorded.names)}). Pass a data frame with a column named "
        "after each group; the functions in fp.names take groups= for that."
    )


def as_members(data: Any, name: str) -> tuple[Floats, list[Any] | None, pd.DataFrame | None]:
    """Return the numbers with three axes, the names of the groups, and the table if it is one."""
    data, frame = fill_empty_rows(data, name), None
    try:
        if np.ndim(data) == 3:
            return np.asarray(data, dtype=float), None, None
        frame = as_frame(data, name)
        text = frame.select_dtypes(exclude=["number", "bool"])
        if text.shape[1]:
            frame = frame.mask(frame.isna() | frame.map(lambda v: not str(v).strip()), np.nan)
        if any(dtype.kind in "cmM" for dtype in frame.dtypes):
            raise TypeError("got times or complex numbers")
        values = frame.to_numpy(float, na_value=np.nan)
    except ArithmeticError, TypeError, ValueError:
        if frame is not None and frame.shape[1] > 1:
            check_no_other_columns(frame, name)
        raise ValueError(  # without the cause, which may quote somebody's name
            f"{name} must hold numbers, with a row for each person and a column for each group. "
            "Pass recorded groups as sensitive_features, and turn names into numbers with fp.names."
        ) from None
    unnamed = frame.columns.tolist() == list(range(frame.shape[1]))
    if isinstance(data, pd.Series):
        unnamed = data.name is None
    return values[:, None, :], None if unnamed else frame.columns.tolist(), frame


def _check_range(members: Floats) -> None:
    for wrong, cause, remedy in (
        (members < -1e-6, "a negative value", "Pass probabilities, with NaN where unknown."),
        (members > 1 + 1e-6, "a value above 1", "If these are percentages, divide them by 100."),
    ):
        if wrong.any():
            row = np.argwhere(wrong)[0, 0]
            raise ValueError(
                f"group_proba has {cause}, {members[wrong][0]:g} in row {row}. {remedy}"
            )


def _check_totals(members: Floats, totals: Floats, given: Mask) -> None:
    """Allow what rounding to two decimals can do to a sum, or to one if the data shows it."""
    n_groups = members.shape[2]
    excess = np.where(given[:, None], np.abs(totals - 1), 0)
    tolerance = min(0.0051 * n_groups, 0.1)
    if excess.max() > tolerance:
        if np.allclose(members, members.round(1)) and np.median(excess[given]) < 1e-6:
            tolerance = 0.049 * min(n_groups, 7)
        row, member = np.unravel_index(excess.argmax(), excess.shape)
        if excess[row, member] > tolerance:
            raise ValueError(
                f"group_proba must sum to one in each row, but row {row} sums to "
                f"{totals[row, member]:.4g}. Include a column for every group, or divide each "
                "row by its sum."
            )


def _check_direction(recorded: SensitiveFeatures, external: ExternalProba, clusters: Ints) -> None:
    """Refuse a column that is clearly lower for its own group than for the others."""
    rows = (recorded.group >= 0) & external.given
    group, clusters = recorded.group[rows], clusters[rows]
    for k, (name, proba) in enumerate(zip(recorded.names, external.mean[rows].T, strict=True)):
        own = group == k
        if own.any() and not own.all() and exceeds(proba, ~own, own, clusters, n_errors=4):
            raise ValueError(
                f"The columns of {external.argument} do not match sensitive_features: the one for "
                f"{name!r} averages {proba[own].mean():.2f} in that group and "
                f"{proba[~own].mean():.2f} outside it. Pass a data frame with a column named after "
                "each group."
            )
