"""The design matrix of a group model: X, the label, and a linear model's score for the label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri, softmax
from sklearn.linear_model import Ridge
from sklearn.preprocessing import QuantileTransformer, StandardScaler

from fairlearn_partial._encoding import FeatureEncoder, check_not_documents, standardise
from fairlearn_partial._estimator_utils import prepares_own_input
from fairlearn_partial._inputs import read_numbers
from fairlearn_partial._labels import MAX_CLASSES, is_continuous
from fairlearn_partial._matrices import side_by_side
from fairlearn_partial._parameters import preview
from fairlearn_partial._rows import sort_keys
from fairlearn_partial._tables import count_rows, is_documents, take_rows
from fairlearn_partial._types import Floats, Ints, Matrix
from fairlearn_partial.groups.softmax import Softmax, fit_softmax

_INTERCEPT_SD = 3.0
_MAX_ROWS_TO_SCORE = 200_000
_N_QUANTILES = 100


@dataclass(frozen=True)
class DesignMatrix:
    """The inputs of a group model, for some rows.

    Attributes
    ----------
    X : object or None
        The features as the user gave them, for a classifier that prepares its own input.
    is_sparse : bool
        Whether those are sparse. If so, nothing that comes of them is made dense.
    features : ndarray or sparse array
        X, encoded.
    context : ndarray or sparse array
        The label, its score, and whatever else rates will be compared by. A gap is wrong in
        proportion to the group model's error along these columns, so they are hardly penalised.
    offsets : list of ndarray of shape (n_rows, n_groups)
        Logits from elsewhere, such as the user's probabilities.
    marginal : bool
        Whether a model's targets are likelihoods, to be fitted by marginal likelihood.
    """

    X: Any
    is_sparse: bool
    features: Matrix
    context: Matrix
    offsets: Sequence[Floats] = ()
    marginal: bool = False

    def take(self, rows: Ints | slice) -> DesignMatrix:
        """Return some of the rows."""
        X = None if self.X is None else take_rows(self.X, rows)
        offsets = [offset[rows] for offset in self.offsets]
        features, context = self.features[rows], self.context[rows]
        return replace(self, X=X, features=features, context=context, offsets=offsets)

    def for_classifier(self, classifier: Any, X: Any) -> DesignMatrix:
        """Return the design with X as it was given, if the classifier prepares its own input."""
        if classifier is not None and prepares_own_input(classifier):
            return replace(self, X=X.tocsr() if sparse.issparse(X) else X)
        check_not_documents(X)
        return self

    @cached_property
    def columns(self) -> Matrix:
        """The features, then the context. This is a copy, so take some rows first."""
        is_mixed = sparse.issparse(self.context) and not sparse.issparse(self.features)
        return side_by_side([self.features, self.context.toarray() if is_mixed else self.context])

    @property
    def context_sd(self) -> Floats:
        """The prior standard deviation of each context column's coefficient, then the intercept's.

        It is smaller where the model only has to correct offsets, and for likelihoods, which say
        next to nothing of a rare group.
        """
        slope = 0.25 if self.offsets or self.marginal else 1.0
        intercept = 0.7 if self.offsets else _INTERCEPT_SD
        return np.r_[np.full(self.context.shape[1], slope), intercept]


class GroupDesign:
    """Turns X and y into a `DesignMatrix`. Documents have no encoded features."""

    def fit_transform(self, X: Any, y: pd.Series | None, clusters: Ints) -> DesignMatrix:
        """Learn the encoding and the label's score, and return the design of these rows."""
        self.encoder = None if is_documents(X) else FeatureEncoder()
        features = self.encoder.fit_transform(X, clusters) if self.encoder else _blank(X)
        self.label = None if y is None else LabelContext()
        return _design(X, features, self.label and self.label.fit_transform(features, y))

    @property
    def n_label_columns(self) -> int:
        """The number of columns in the context that come from the label."""
        return self.label.scaler.n_features_in_ if self.label else 0

    def transform(self, X: Any, y: pd.Series | None) -> DesignMatrix:
        """Return the design of other rows."""
        features = self.encoder.transform(X) if self.encoder else _blank(X)
        return _design(X, features, self.label and self.label.transform(features, y))


class LabelContext:
    """Gives y beside an unconstrained linear model's score for it, both standardised.

    Classes become indicators. A continuous y becomes the normal quantile of its rank. If some
    labels are missing, y is given as its residual from the score, which is zero for those rows. So
    where no known row has a label, the model takes y to say nothing of the group beyond X.
    """

    def fit_transform(self, features: Matrix, y: pd.Series) -> Floats:
        """Fit the linear model, and return the columns."""
        labelled = y.notna().to_numpy()
        self.is_partial = not labelled.all()
        self._fit(*((features[labelled], y[labelled]) if self.is_partial else (features, y)))
        self.scaler = StandardScaler().set_output(transform="default")
        return self.scaler.fit_transform(self._columns(features, y))

    def transform(self, features: Matrix, y: Any) -> Floats:
        """Return the columns for other rows."""
        return self.scaler.transform(self._columns(features, y))

    def _fit(self, features: Matrix, y: pd.Series) -> None:
        codes, classes = pd.factorize(y, sort=True)
        rows = slice(None) if len(y) <= _MAX_ROWS_TO_SCORE else _evenly(features, codes)
        self.classes = None if is_continuous(y) else classes.tolist()
        if self.classes is None:
            self.ranks = QuantileTransformer(n_quantiles=min(_N_QUANTILES, len(y)), subsample=None)
            self.ranks.fit(y.to_numpy(float)[:, None])
            targets = self._encode(y)[rows].astype(features.dtype)
            ridge = Ridge(solver="lsqr").fit(features[rows], targets[:, 0])
            self.model = Softmax(ridge.coef_[:, None], ridge.intercept_, np.empty(0))
        elif len(classes) <= MAX_CLASSES:
            prior_sd = np.r_[np.full(features.shape[1], 0.7), _INTERCEPT_SD]
            self.model = fit_softmax(features[rows], prior_sd, self._encode(y)[rows])
        else:
            raise ValueError(
                f"y has {len(classes)} distinct labels, and the group model takes {MAX_CLASSES} at "
                "most. Pass numbers for a continuous target, or merge rare labels."
            )

    def _columns(self, features: Matrix, y: pd.Series) -> Floats:
        score = self.model.logits(features)
        label: Floats = np.zeros(score.shape)
        if self.is_partial:
            labelled = y.notna().to_numpy()
            expected = score if self.classes is None else softmax(score, axis=1)
            label[labelled] = self._encode(y[labelled]) - expected[labelled]
        else:
            label = self._encode(y)
        first = int(score.shape[1] == 2)  # of two classes, one mirrors the other
        return np.hstack([label[:, first:], score[:, first:].clip(-2.5, 2.5)])

    def _encode(self, y: pd.Series) -> Floats:
        if self.classes is None:
            ranks = np.asarray(self.ranks.transform(read_numbers(y, len(y), "y")[:, None]))
            return ndtri(ranks.clip(0.5 / _N_QUANTILES, 1 - 0.5 / _N_QUANTILES))
        codes, labels = pd.factorize(y)
        if not set(labels.tolist()) <= set(self.classes):
            raise ValueError(
                f"y holds {preview(labels.tolist())}, but the labels in fit were "
                f"{preview(self.classes)}. Code them in the same way, or leave y out."
            )
        positions = np.array([self.classes.index(label) for label in labels.tolist()])
        return np.eye(len(self.classes), dtype=np.float32)[positions[codes]]


def as_features(numbers: Floats) -> Floats:
    """Return columns on the scale of the encoded features."""
    return standardise(numbers).clip(-4, 4)


def _design(X: Any, features: Matrix, context: Any) -> DesignMatrix:
    context = np.empty((features.shape[0], 0)) if context is None else context
    return DesignMatrix(None, sparse.issparse(X), features, context.astype(features.dtype))


def _blank(X: Any) -> Floats:
    return np.zeros((count_rows(X), 1))


def _evenly(features: Matrix, codes: Ints) -> Ints:
    """Return a sample of the rows that does not depend on their order."""
    order = np.lexsort([sort_keys(features), codes])
    return np.sort(order[np.linspace(0, len(order) - 1, _MAX_ROWS_TO_SCORE).astype(int)])
