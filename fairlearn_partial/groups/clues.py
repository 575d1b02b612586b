"""Gather what a group model may learn from: X, the label, and the task's own score."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.linear_model import Ridge

from fairlearn_partial._inputs import Floats, Ints, Mask, check_label_spellings, is_documents
from fairlearn_partial.groups.classifiers import prepares_own_input, take_rows
from fairlearn_partial.groups.features import FeatureEncoder, standardise
from fairlearn_partial.groups.matrices import (
    Matrix,
    batches,
    count_filled,
    minus_row,
    one_hot,
    side_by_side,
)
from fairlearn_partial.groups.recorded import Recorded
from fairlearn_partial.groups.softmax import fit_softmax

MAX_CLASSES = 20
_INTERCEPT_SD = 3.0
_MAX_ROWS_TO_SCORE = 200_000


@dataclass(frozen=True)
class Clues:
    """The inputs of a group model.

    Attributes
    ----------
    X : object or None
        The features as the user gave them, for a model that prepares its own input.
    is_sparse : bool
        Whether those are sparse. If so, nothing that comes of them is made dense.
    features : ndarray or sparse array
        X, encoded.
    context : ndarray or sparse array
        The label, the task's score and the control stratum. A fairness gap is wrong in proportion
        to the group model's error along these columns, so they are hardly penalised.
    weights : ndarray
        The weight of each row.
    hints : list of ndarray of shape (n_rows, n_groups)
        Logits from elsewhere, such as outside probabilities.
    """

    X: Any
    is_sparse: bool
    features: Matrix
    context: Matrix
    weights: Floats
    hints: Sequence[Floats] = ()

    def take(self, rows: Ints | slice) -> "Clues":
        """Return the clues of some rows."""
        X = None if self.X is None else take_rows(self.X, rows)
        rest = self.features[rows], self.context[rows], self.weights[rows]
        return Clues(X, self.is_sparse, *rest, [hint[rows] for hint in self.hints])

    @cached_property
    def columns(self) -> Matrix:
        """The features, then the context. This is a copy, so take some rows first."""
        is_mixed = sparse.issparse(self.context) and not sparse.issparse(self.features)
        return side_by_side([self.features, self.context.toarray() if is_mixed else self.context])

    @property
    def context_sd(self) -> Floats:
        """The prior standard deviation of each context column's coefficient, then the intercept's.

        It is smaller where the model only has to correct probabilities from elsewhere.
        """
        slope, intercept = (0.25, 0.7) if self.hints else (1.0, _INTERCEPT_SD)
        return np.r_[np.full(self.context.shape[1], slope), intercept]


def gather_clues(
    X: Any,
    y: pd.Series | None,
    strata: Ints | None,
    scores: Floats | None,
    weights: Floats,
    recorded: Recorded | None,
    group_model: Any,
) -> Clues:
    """Encode X, and add the context."""
    has_own_input = group_model is not None and prepares_own_input(group_model)
    if has_own_input and is_documents(X):  # which only that model can read
        features = np.zeros((len(weights), 1))
    else:
        features = FeatureEncoder().fit_transform(X)

    if recorded is not None and (copies := _filled_only_where_known(features, recorded)).any():
        if has_own_input:
            raise ValueError(
                "X holds a copy of sensitive_features, or a column that is filled in only where it "
                "is known. group_model would misjudge the unknown rows. Drop that column from X."
            )
        features = features[:, np.flatnonzero(~copies)]

    blocks: list[Matrix] = [np.empty((len(weights), 0))]
    if y is not None:
        blocks.append(standardise(_label_and_score(features, y)))
    if strata is not None:
        blocks.append(2.0 * one_hot(strata, strata.max() + 1))
    if scores is not None:
        blocks.append(as_clues(scores))
    context = side_by_side([block.astype(features.dtype) for block in blocks])
    X_own = X.tocsr() if has_own_input and sparse.issparse(X) else X
    return Clues(X_own if has_own_input else None, sparse.issparse(X), features, context, weights)


def as_clues(numbers: Floats) -> Floats:
    """Return columns on the scale of the encoded features."""
    return standardise(numbers).clip(-4, 4)


def _label_and_score(features: Matrix, y: pd.Series) -> Floats:
    """Return y beside an unconstrained linear model's score for it."""
    codes, classes = pd.factorize(y, sort=True)
    if len(classes) > MAX_CLASSES and y.dtype.kind not in "iuf":
        raise ValueError(
            f"y has {len(classes)} distinct labels, and the group model takes {MAX_CLASSES} at "
            "most. Pass numbers for a continuous target, or merge rare labels."
        )
    if y.dtype.kind not in "biuf":
        check_label_spellings(classes.tolist(), "y")
    rows = slice(None) if len(y) <= _MAX_ROWS_TO_SCORE else _evenly(features, codes)
    if len(classes) > MAX_CLASSES or (len(classes) > 2 and y.dtype.kind == "f"):
        ranks = stats.norm.ppf((y.rank().to_numpy(float) - 0.5) / len(y))
        ridge = Ridge(solver="lsqr").fit(features[rows], ranks[rows].astype(features.dtype))
        return np.column_stack([ranks, ridge.predict(features)])

    targets = np.eye(len(classes), dtype=np.float32)[codes]
    prior_sd = np.r_[np.full(features.shape[1], 0.7), _INTERCEPT_SD]
    logits = fit_softmax(features[rows], prior_sd, targets[rows])(features, [])
    score = logits.clip(-2.5, 2.5)  # They sum to zero in each row.
    first = 1 if len(classes) == 2 else 0  # with two classes, one mirrors the other
    return np.hstack([targets[:, first:], score[:, first:]])


def _evenly(features: Matrix, codes: Ints) -> Ints:
    """Return a sample of the rows that does not depend on their order."""
    # Unlike a hash, a projection keeps its order when rounding errors change.
    direction = np.random.default_rng(0).normal(size=features.shape[1]).astype(features.dtype)
    order = np.lexsort([features @ direction, codes])
    return np.sort(order[np.linspace(0, len(order) - 1, _MAX_ROWS_TO_SCORE).astype(int)])


def _filled_only_where_known(features: Matrix, recorded: Recorded) -> Mask:
    """Mark the columns that came with the groups, such as the recorded column or its source.

    They predict the known rows well and mislead about the others, in which they are constant. A
    column that merely decides who is asked is constant there too, but then known rows of several
    groups share that constant, and it stays.
    """
    marked = np.zeros(features.shape[1], dtype=bool)
    for codes in recorded.codes.T:
        known = codes >= 0
        if known.all() or not known.any():
            continue
        constant = features[[known.argmin()]]
        differs = minus_row(features[known], constant) != 0
        suspects = np.flatnonzero(differs.sum(axis=0) * np.log(known.mean()) < np.log(1e-4))
        for batch in batches(len(known)):
            if len(suspects) and not known[batch].all():
                apart = minus_row(features[batch][~known[batch]], constant)
                suspects = suspects[count_filled(apart)[suspects] == 0]
        alike = differs[:, suspects].sum(axis=1) == 0
        if (np.bincount(codes[known][alike]) >= 5).sum() < 2:
            marked[suspects] = True
    return marked
