"""The rows on which a group model is fitted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from fairlearn_partial._matrices import one_hot, side_by_side
from fairlearn_partial._split import find_units
from fairlearn_partial._tables import is_documents, take_rows
from fairlearn_partial._types import Floats, Ints
from fairlearn_partial.groups.data import GroupData
from fairlearn_partial.groups.design import DesignMatrix, GroupDesign, as_features


@dataclass(frozen=True)
class GroupTable:
    """The rows whose groups are to be estimated.

    Attributes
    ----------
    X : object
        The features, without any copy of the recorded groups.
    y : Series or None
        The labels, with NaN where a row has none.
    data : GroupData
        What is known of the groups.
    strata : ndarray of shape (n_rows,)
        Numbers the sets of rows within which groups will be compared.
    scores : ndarray of shape (n_rows, n_scores) or None
        Numbers that will be averaged by group. The model is conditioned on them and on the strata.
    """

    X: Any
    y: pd.Series | None
    data: GroupData
    strata: Ints
    scores: Floats | None = None

    @cached_property
    def encoded(self) -> tuple[GroupDesign, DesignMatrix]:
        """The fitted design and its matrix. They are made only if a model needs them."""
        design = GroupDesign()
        matrix = design.fit_transform(self.X, self.y, self.data.clusters)
        blocks = [matrix.context]
        if self.strata.any():
            blocks.append(2.0 * one_hot(self.strata, self.strata.max() + 1))
        if self.scores is not None:
            blocks.append(as_features(self.scores))
        context = side_by_side([block.astype(matrix.features.dtype) for block in blocks])
        return design, replace(matrix, context=context)

    @cached_property
    def units(self) -> Ints:
        """Numbers the sets of rows that share a fold."""
        rows = self.X if is_documents(self.X) else self.encoded[1].features
        return find_units(rows, self.data.recorded.group, self.data.clusters)

    def take(self, rows: Ints) -> GroupTable:
        """Return some of the rows."""
        y = None if self.y is None else self.y.iloc[rows]
        scores = None if self.scores is None else self.scores[rows]
        return GroupTable(
            take_rows(self.X, rows), y, self.data.take(rows), self.strata[rows], scores
        )
