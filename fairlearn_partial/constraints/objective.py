"""The objectives that go with the soft constraints.

fairlearn's own refuse unknown groups and ignore `sample_weight`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.reductions import ClassificationMoment, LossMoment, Moment

from fairlearn_partial._inputs import read_numbers, read_weights
from fairlearn_partial._parameters import check_number
from fairlearn_partial._tables import count_rows
from fairlearn_partial.constraints.base import Predictor, predict


def read_costs(costs: Any) -> tuple[float, float]:
    """Return the costs of a false positive and a false negative."""
    if costs is None:
        return 1.0, 1.0
    if not (isinstance(costs, Mapping) and costs.keys() == {"fp", "fn"} and any(costs.values())):
        raise ValueError(
            f"costs is {costs!r}. Pass a cost for each error, not both zero, as in "
            "{'fp': 1, 'fn': 3}."
        )
    return check_number(costs["fp"], "costs['fp']"), check_number(costs["fn"], "costs['fn']")


class _Objective(Moment):
    """A weighted mean of one loss per row."""

    @property
    def index(self) -> pd.Index:
        return pd.Index(["all"])

    def load_data(self, X: Any, y: Any, *, sample_weight: Any = None, **groups: Any) -> None:
        """Store the rows. GridSearch passes the groups too, which an objective does not need."""
        self.X = X
        self._y = read_numbers(y, count_rows(X), "y")
        self._weights = read_weights(sample_weight, len(self._y))
        self.data_loaded = True


class WeightedErrorRate(_Objective, ClassificationMoment):
    """The mean cost of false positives and false negatives."""

    def __init__(self, fp_cost: float, fn_cost: float) -> None:
        super().__init__()
        self.fp_cost, self.fn_cost = fp_cost, fn_cost

    def load_data(self, X: Any, y: Any, **rows: Any) -> None:
        """Store the rows, and the error's intercept and slopes in their predictions."""
        super().load_data(X, y, **rows)
        self._cost_of_zeros = self.fn_cost * (self._weights @ self._y)
        self._savings = self._weights * np.where(self._y == 1, self.fn_cost, -self.fp_cost)

    def gamma(self, predictor: Predictor) -> pd.Series:
        """Return the predictor's mean cost."""
        total = self._cost_of_zeros - self._savings @ predict(predictor, self.X)
        return pd.Series(total / len(self._y), index=self.index)

    def signed_weights(self) -> pd.Series:
        """Return what predicting 1 rather than 0 saves in each row."""
        return pd.Series(self._savings)


class WeightedMeanLoss(_Objective, LossMoment):
    """The mean of a regression loss."""

    def signed_weights(self) -> pd.Series:
        """Return the weight of each row's loss."""
        return pd.Series(self._weights)

    def gamma(self, predictor: Predictor) -> pd.Series:
        """Return the predictor's mean loss."""
        losses = self.reduction_loss.eval(self._y, predict(predictor, self.X))
        return pd.Series(np.average(losses, weights=self._weights), index=self.index)
