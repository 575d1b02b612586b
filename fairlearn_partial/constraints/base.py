"""What the soft constraints and their objectives share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.reductions import Moment
from sklearn.base import BaseEstimator

from fairlearn_partial._inputs import (
    Floats,
    Ints,
    Mask,
    Seed,
    check_choice,
    count_rows,
)
from fairlearn_partial.groups.membership import Membership, read_membership
from fairlearn_partial.notions import GroupRates

Predictor = Callable[[Any], Any]


@dataclass(frozen=True)
class Rows:
    """All that a constraint knows about individual rows. It is never saved.

    `rates` has a column for each member and group, then one for everybody. A cell is an event
    and one of the first kind of column; those that are `filled` with rows are constrained.
    """

    X: Any
    y: Any
    rates: GroupRates
    filled: Mask

    def means(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the mean of `values` in each filled cell, and in the whole of its event."""
        means = self.rates.means(values)
        return means[:, :-1][self.filled], means[self.filled.nonzero()[0], -1]

    def gradient(self, on_cell: Floats, on_event: Floats) -> Floats:
        """Return how a weighted sum of the two `means` depends on each row, times the row count."""
        multipliers = np.zeros_like(self.rates.mass)
        multipliers[:, :-1][self.filled] = on_cell
        np.add.at(multipliers[:, -1], self.filled.nonzero()[0], on_event)
        return self.rates.gradient(len(self.y) * multipliers)


class SoftMoment(BaseEstimator, Moment):
    """A fairlearn Moment over soft groups, with scikit-learn's parameter handling."""

    group_model: Any
    uncertainty: str
    missing_values: Any
    n_jobs: int | None
    random_state: Seed

    @property
    def data_loaded(self) -> bool:
        """Whether the constraint holds training rows."""
        return "_loaded" in vars(self)

    @property
    def X(self) -> Any:
        """The training features."""
        return self._rows.X

    @property
    def index(self) -> pd.Index:
        """The name of each constraint."""
        return self._index

    @property
    def _y_as_series(self) -> pd.Series:
        return pd.Series(self._rows.y)

    @property
    def total_samples(self) -> int:
        """The number of training rows."""
        return len(self._rows.y)

    @property
    def _rows(self) -> Rows:
        if not self.data_loaded:
            raise AttributeError(
                f"{type(self).__name__} holds no training rows: they are dropped when it is saved "
                "or copied. Call load_data, or fit the mitigator."
            )
        return self._loaded

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "_loaded"}

    def _unload(self) -> None:
        """Forget the last data, so that a failed load leaves nothing that looks loaded."""
        for key in [k for k in vars(self) if k in ("_loaded", "_index") or k.endswith("_")]:
            delattr(self, key)

    def _load(
        self,
        X: Any,
        y: Any,
        events: Ints,
        event_names: list[str],
        *,
        weights: Floats,
        certainty: Floats | float = 1,
        **groups: Any,
    ) -> tuple[Membership, pd.MultiIndex]:
        """Read the groups, and return them with the name of each cell that has rows in it."""
        check_choice(self.uncertainty, "uncertainty", ("marginal", "robust"))
        membership = read_membership(
            X,
            y,
            group_model=self.group_model,
            missing_values=self.missing_values,
            sample_weight=weights,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            counted=events >= 0,
            ensemble=self.uncertainty == "robust",
            **groups,
        )
        is_unchecked = not membership.known.any()
        if is_unchecked and len(y) > 1 and np.ptp(membership.members, axis=0).max() < 1e-9:
            raise ValueError(
                "group_proba is the same in every row, so no gap can be estimated. Pass better "
                "probabilities, or some known rows."
            )
        shares = np.column_stack([membership.members.reshape(len(y), -1), np.ones(len(y))])
        rates = GroupRates(shares, weights * certainty, events, len(event_names))
        rows = Rows(X, y, rates, filled=rates.mass[:, :-1] > 0)
        if not rows.filled.any():
            raise ValueError(
                f"{type(self).__name__} compares rows with {event_names[0]}, and y has none "
                "with any weight. Check the labels and sample_weight, or choose another constraint."
            )
        self.groups_, self.group_quality_ = membership.groups, membership.quality
        self._loaded = rows

        n_members = membership.members.shape[1]
        cells = pd.MultiIndex.from_product(
            [event_names, range(n_members), membership.groups],
            names=["event", "member", "group_id"],
        )[rows.filled.ravel()]
        return membership, cells if n_members > 1 else cells.droplevel("member")

    def _multipliers(self, lambda_vec: pd.Series) -> Floats:
        """Return multipliers in the order of `index`, whatever order they came in."""
        if not lambda_vec.index.equals(self.index):
            lambda_vec = lambda_vec.loc[self.index]
        return lambda_vec.to_numpy(float)


def predict(predictor: Predictor, X: Any) -> Floats:
    """Return one prediction for each row, by position."""
    return np.asarray(predictor(X), dtype=float).reshape(count_rows(X))


def group_basis(cells: pd.Index) -> tuple[Floats, pd.DataFrame]:
    """Return a grid direction for each event and group, shared evenly by an ensemble's members.

    Also returns the event and group of each direction.
    """
    names = cells.to_frame(index=False).drop(columns="member", errors="ignore")
    direction = names.groupby(list(names.columns), sort=False).ngroup().to_numpy()
    basis = np.eye(direction.max() + 1)[direction]
    return basis / basis.sum(axis=0), names.drop_duplicates()
