"""Read `group_proba`, and line its columns up with the recorded groups."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._inputs import Floats, Ints, Mask, as_frame, check_length, preview
from fairlearn_partial.groups.names import (
    MAX_GROUPS,
    check_ensemble_size,
    join_name,
    match_key,
    split_name,
)
from fairlearn_partial.groups.recorded import Recorded, fill_empty_rows


@dataclass(frozen=True)
class Outside:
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

    @property
    def names(self) -> list[Hashable]:
        """The name of each group, when there are no recorded ones to go by."""
        columns = self.columns or list(range(self.members.shape[2]))
        return [join_name(name) if isinstance(name, tuple) else name for name in columns]

    def remembers(self, known: Mask, group: Ints) -> bool:
        """Return whether the probabilities were learnt from known rows, or set to their groups.

        They are then surer of those rows than of the unknown ones, yet seldom wrong about them.
        """
        own, sure = self.mean[known, group[known]], self.mean.max(axis=1)
        inside, outside = sure[known], sure[self.given & (group < 0)]
        if (own > 1 - 1e-9).all():
            return True
        noise = outside.std() * np.sqrt(1 / len(inside) + 1 / len(outside))
        is_surer = inside.mean() - outside.mean() > 3 * noise + 1e-9
        return bool(is_surer and (own < inside).sum() < (1 - inside).sum() / 2)


def read_outside(group_proba: Any, n_rows: int) -> Outside:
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
    _check_range(members)

    second = None
    if members.shape[2] == 1:
        members = np.concatenate([1 - members, members], axis=2)
        second, columns = columns[0] if columns else None, None
    members = np.fmax(members, 0)  # also turns NaN into 0
    totals = np.einsum("nmk->nm", members)
    given = totals.any(axis=1)
    _check_totals(members, totals, given)
    members /= np.where(totals > 0, totals, 1)[..., None]

    outside = Outside(members, given, columns, second)
    if len(set(map(match_key, outside.names))) < len(outside.names):
        raise ValueError(
            f"group_proba names a group twice in its columns ({preview(outside.names)}). Give "
            "each group one column."
        )
    return outside


def align(recorded: Recorded, outside: Outside) -> Recorded:
    """Return `recorded` with the columns of `outside`, in their order, as its groups."""
    n_columns, n_groups = len(recorded.levels), outside.members.shape[2]
    names = outside.columns or recorded.names
    if outside.columns is None:
        if 0 in names and set(names) < set(range(n_groups)):
            names = list(range(n_groups))
        if (
            outside.second is not None
            and names
            and match_key(outside.second) == match_key(names[0])
        ):
            names = names[::-1]
    groups = [split_name(name) if n_columns > 1 else (name,) for name in names]

    if len(groups) == n_groups and all(len(parts) == n_columns for parts in groups):
        aligned = recorded.regroup(groups)
        if aligned.allowed().any(axis=1).all():
            _check_direction(aligned, outside)
            return aligned
    described = preview(outside.columns) if outside.columns else f"{n_groups}, without names"
    raise ValueError(
        f"The columns of group_proba ({described}) do not match the groups in sensitive_features "
        f"({preview(recorded.names)}). Pass a data frame with a column named after each group."
    )


def _as_members(group_proba: Any) -> tuple[Floats, list[Any] | None]:
    group_proba = fill_empty_rows(group_proba, "group_proba")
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
        raise ValueError(
            f"group_proba must hold numbers, of shape (n,), (n, K) or (n, M, K): {error}. Pass "
            "group names as sensitive_features."
        ) from error
    unnamed = frame.columns.tolist() == list(range(frame.shape[1]))
    if isinstance(group_proba, pd.Series):
        unnamed = group_proba.name is None
    return values[:, None, :], None if unnamed else frame.columns.tolist()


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


def _check_direction(recorded: Recorded, outside: Outside) -> None:
    """Refuse a column that is clearly lower for its own group than for the others."""
    rows = (recorded.group >= 0) & outside.given
    proba, group = outside.mean[rows], recorded.group[rows]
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
