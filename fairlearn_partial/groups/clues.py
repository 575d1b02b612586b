"""Gather what a group model may learn from: X, the label, and the task's own score."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import Ridge

from fairlearn_partial._inputs import Floats, Ints, Mask, check_label_spellings
from fairlearn_partial.groups.classifiers import prepares_own_input
from fairlearn_partial.groups.features import (
    FeatureEncoder,
    Matrix,
    is_documents,
    minus_row,
    one_hot,
    side_by_side,
    standardise,
)
from fairlearn_partial.groups.recorded import Recorded
from fairlearn_partial.groups.softmax import fit_softmax

MAX_CLASSES = 20
_INTERCEPT_SD = 3.0


@dataclass(frozen=True)
class Clues:
    """The inputs of a group model.

    Attributes
    ----------
    X : object
        The features as the user gave them.
    columns : ndarray or sparse array
        The encoded features, then the context.
    context : ndarray or sparse array
        The label, the task's score, the control stratum, and a last column of ones. A fairness
        gap is wrong in proportion to the group model's error along these columns, so they are
        hardly penalised.
    weights : ndarray
        The weight of each row.
    """

    X: Any
    columns: Matrix
    context: Matrix
    weights: Floats

    def context_sd(self, *, hinted: bool) -> Floats:
        """Return the prior standard deviation of each context column's coefficient.

        It is smaller where the model only has to correct probabilities from elsewhere.
        """
        slope, intercept = (0.25, 0.7) if hinted else (1.0, _INTERCEPT_SD)
        return np.r_[np.full(self.context.shape[1] - 1, slope), intercept]


def gather_clues(
    X: Any,
    y: pd.Series | None,
    strata: Ints | None,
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
    context = side_by_side([*blocks, np.ones((len(weights), 1))]).astype(features.dtype)
    return Clues(X, side_by_side([features, context]), context, weights)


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
    features = side_by_side([features, np.ones((len(y), 1), dtype=features.dtype)])
    if len(classes) > MAX_CLASSES or (len(classes) > 2 and y.dtype.kind == "f"):
        ranks = stats.norm.ppf((y.rank().to_numpy(float) - 0.5) / len(y))
        score = Ridge(solver="lsqr").fit(features, ranks).predict(features)
        return np.column_stack([ranks, score])

    targets = np.eye(len(classes))[codes]
    nothing = np.empty((0, *targets.shape))
    prior_sd = np.r_[np.full(features.shape[1] - 1, 0.7), _INTERCEPT_SD]
    predict = fit_softmax(features, prior_sd, nothing, np.empty(0), targets, np.ones(len(y)))
    logits = predict(features, nothing)
    score = np.clip(logits - logits.mean(axis=1, keepdims=True), -2.5, 2.5)
    first = 1 if len(classes) == 2 else 0  # with two classes, one mirrors the other
    return np.hstack([targets[:, first:], score[:, first:]])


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
        differs = minus_row(features, features[[known.argmin()]]) != 0
        n_differ = differs.sum(axis=0)
        beyond_chance = n_differ * np.log(known.mean()) < np.log(1e-4)
        suspects = np.flatnonzero(beyond_chance & (differs[known].sum(axis=0) == n_differ))
        alike = known & (differs[:, suspects].sum(axis=1) == 0)
        if (np.bincount(codes[alike]) >= 5).sum() < 2:
            marked[suspects] = True
    return marked
