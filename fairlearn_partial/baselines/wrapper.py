"""What the baselines around another estimator share."""

from typing import Any, ClassVar

from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from fairlearn_partial._encoding import FeatureEncoder
from fairlearn_partial._estimator_utils import for_model
from fairlearn_partial._fitting import Classifier, check_features
from fairlearn_partial._format import Versioned


class Wrapper(Versioned, Classifier, BaseEstimator):
    """A classifier whose estimator stands behind `encoder_`, if there is one."""

    __metadata_request__fit: ClassVar = {"sensitive_features": True, "clusters": True}

    encoder_: FeatureEncoder | None

    def _encoded(self, X: Any) -> Any:
        X = check_features(self, X, reset=False)
        return X if self.encoder_ is None else for_model(self.encoder_.transform(X), X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


def has_proba(wrapper: Any) -> bool:
    """Return whether the estimator, or the default one, gives probabilities."""
    return wrapper.estimator is None or hasattr(wrapper.estimator, "predict_proba")
