"""Read `group_proba`, and line its columns up with the recorded groups."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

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
    """

    members: Floats
    given: Mask
    columns: list[Any] | None
    second: Hashable = None

    @cached_property
    def mean(self) -> Floats:
        """The mean of the members."""
        return np.einsum("nmk->nk", self.members) / self.members.shape[1]

    def take(self, rows: Ints) -> "ExternalProba":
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

    def in_order(self, groups: list[Hashable]) -> "ExternalProba":
        """Return the probabilities with a column for each of a fitted model's groups."""
        names = self.names(groups)
        order = [find_name(group, names) for group in groups]
        if set(order) != set(range(len(groups))) or self.members.shape[2] != len(groups):
            raise ValueError(
                f"group_proba has the columns {preview(self.names([]))}, but the groups in fit "
                f"were {preview(groups)}. Pass a column for each."
            )
        return ExternalProba(self.members[..., np.array(order)], self.given, groups)

    def is_in_sample(self, known: Mask, group: Ints) -> bool:
        """Return whether the probabilities were fitted on the known rows, or set to their groups.

        The sign of that is a largest probability that is higher among the known rows than among the
        unknown ones, by three standard errors, with under half of the errors that it promises.
        """
        own, top = self.mean[known, group[known]], self.mean.max(axis=1)
        inside, outside = top[known], top[self.given & (group < 0)]
        if (own > 1 - 1e-9).all() or not len(outside):
            return bool((own > 1 - 1e-9).all())
        noise = outside.std() * np.sqrt(1 / len(inside) + 1 / len(outside))
        is_higher = inside.mean() - outside.mean() > 3 * noise + 1e-9
        return bool(is_higher and (own < inside).sum() < (1 - inside).sum() / 2)


def read_external(group_proba: Any, n_rows: int) -> ExternalProba:
    """Read probabilities of shape (n,), (n, K) or (n, M, K)."""
    members, columns = _as_members(group_proba)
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
        if members.shape[1] == 1 and not is_single:
            _check_no_other_columns(pd.DataFrame(members[:, 0], columns=columns))
        raise
    members /= np.where(totals > 0, totals, 1)[..., None]
    if is_single:
        second, columns = columns[0] if columns else None, None
    return ExternalProba(members, given, columns, second)


def align(
    recorded: SensitiveFeatures | None, external: ExternalProba, missing_values: Any
) -> SensitiveFeatures:
    """Return the record, if there is any, with the columns of `external` as its groups."""
    is_blank = recorded is None or not any(recorded.levels)
    names = external.names([] if recorded is None or is_blank else recorded.names)
    if len(set(names if all_are_groups(missing_values) else map(match_key, names))) < len(names):
        raise ValueError(
            f"group_proba names a group twice in its columns ({preview(names)}). Give each group "
            "one column."
        )
    if recorded is None or is_blank:
        return SensitiveFeatures.all_unknown(len(external.given), [(name,) for name in names])

    n_columns, n_groups = len(recorded.levels), external.members.shape[2]
    groups = [split_name(name) if n_columns > 1 else (name,) for name in names]
    if len(groups) == n_groups and all(len(parts) == n_columns for parts in groups):
        aligned = recorded.regroup(groups)
        if aligned.allowed().any(axis=1).all():
            _check_direction(aligned, external)
            return aligned
    described = preview(external.columns) if external.columns else f"{n_groups}, without names"
    raise ValueError(
        f"The columns of group_proba ({described}) do not match the groups in sensitive_features "
        f"({preview(recorded.names)}). Pass a data frame with a column named after each group."
    )


def _as_members(group_proba: Any) -> tuple[Floats, list[Any] | None]:
    group_proba, frame = fill_empty_rows(group_proba, "group_proba"), None
    try:
        if np.ndim(group_proba) == 3:
            return np.asarray(group_proba, dtype=float), None
        frame = as_frame(group_proba, "group_proba")
        text = frame.select_dtypes(exclude=["number", "bool"])
        if text.shape[1]:
            frame = frame.mask(frame.isna() | frame.map(lambda v: not str(v).strip()), np.nan)
        if any(dtype.kind in "cmM" for dtype in frame.dtypes):
            raise TypeError("got times or complex numbers")
        values = frame.to_numpy(float, na_value=np.nan)
    except (ArithmeticError, TypeError, ValueError) as error:
        if frame is not None and frame.shape[1] > 1:
            _check_no_other_columns(frame)
        raise ValueError(
            f"group_proba must hold numbers, of shape (n,), (n, K) or (n, M, K): {error}. Pass "
            "group names as sensitive_features."
        ) from error
    unnamed = frame.columns.tolist() == list(range(frame.shape[1]))
    if isinstance(group_proba, pd.Series):
        unnamed = group_proba.name is None
    return values[:, None, :], None if unnamed else frame.columns.tolist()


def _check_no_other_columns(frame: pd.DataFrame) -> None:
    """Name what spoils a table of probabilities, such as a BISG tool's ZIP codes, names or flags.

    The probabilities are that of a few sets of columns whose rows sum most nearly to 1 or 100. No
    cell is quoted, since it may be somebody's name.
    """
    numbers = frame.astype(object).apply(pd.to_numeric, errors="coerce").to_numpy(complex).real
    is_text = frame.notna().to_numpy() & np.isnan(numbers)
    is_numeric = is_text.sum(axis=0) <= np.isfinite(numbers).sum(axis=0)
    numbers = np.nan_to_num(numbers[:: 1 + len(frame) // 2000]).clip(-1e9, 1e9)
    top, is_flag = np.quantile(numbers, 0.99, axis=0), np.isin(numbers, [0, 1]).all(axis=0)

    def error(candidate: tuple[int, Mask]) -> float:
        sums = numbers[:, candidate[1]].sum(axis=1) / candidate[0]
        return np.quantile(abs(sums[sums != 0] - 1), 0.9).round(4) if sums.any() else np.inf

    in_range = [(total, is_numeric & (top <= total * 1.001)) for total in (1, 100)]
    no_flags = [(total, kept & ~is_flag) for total, kept in in_range]
    candidates = in_range + no_flags if in_range[0][1].all() else no_flags + in_range
    singles = np.eye(len(top), dtype=bool)
    candidates += [(total, kept & ~one) for total, kept in candidates for one in singles]
    best = min(candidates, key=error)
    kept = best[1] if error(best) < 0.02 else is_numeric
    if kept.any() and not kept.all():
        others = frame.columns[~kept].tolist()
        raise ValueError(
            f"group_proba has columns that are no group's probabilities: {preview(others, 20)}. "
            f"Pass only the others: {preview(frame.columns[kept].tolist(), 20)}."
        ) from None
    if kept.any() and is_text.any():
        raise ValueError(
            f"group_proba has text among its numbers, in the columns "
            f"{preview(frame.columns[is_text.any(axis=0)].tolist())}, first in row "
            f"{is_text.any(axis=1).argmax()}. Fill in such cells, or make their whole rows NaN."
        ) from None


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


def _check_direction(recorded: SensitiveFeatures, external: ExternalProba) -> None:
    """Refuse a column that is clearly lower for its own group than for the others."""
    rows = (recorded.group >= 0) & external.given
    proba, group = external.mean[rows], recorded.group[rows]
    for k, name in enumerate(recorded.names):
        own, other = proba[group == k, k], proba[group != k, k]
        if len(own) and len(other):
            noise = proba[:, k].std() * np.sqrt(1 / len(own) + 1 / len(other))
            if other.mean() - own.mean() > 4 * noise + 1e-9:
                raise ValueError(
                    f"The columns of group_proba do not match sensitive_features: the one for "
                    f"{name!r} averages {own.mean():.2f} in that group and {other.mean():.2f} "
                    "outside it. Pass a data frame with a column named after each group."
                )
