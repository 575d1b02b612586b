"""What the baselines around another estimator share."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from fairlearn_partial._fitting import check_features
from fairlearn_partial._inputs import Floats
from fairlearn_partial.groups.classifiers import for_model
from fairlearn_partial.groups.features import FeatureEncoder


class Wrapper(ClassifierMixin, BaseEstimator):
    """A classifier that answers with `estimator_`, behind `encoder_` if there is one."""

    __metadata_request__fit: ClassVar = {"sensitive_features": True}

    estimator: Any
    estimator_: Any
    encoder_: FeatureEncoder | None

    def predict(self, X: Any) -> Any:
        """Return the estimator's decisions."""
        return self._ask("predict", check_features(self, X, reset=False))

    @available_if(lambda self: self.estimator is None or hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Floats:
        """Return the estimator's probabilities, of shape (n_rows, n_classes)."""
        return np.asarray(self._ask("predict_proba", check_features(self, X, reset=False)))

    def _ask(self, method: str, X: Any) -> Any:
        return getattr(self.estimator_, method)(self._encoded(X))

    def _encoded(self, X: Any) -> Any:
        return X if self.encoder_ is None else for_model(self.encoder_.transform(X), X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags
