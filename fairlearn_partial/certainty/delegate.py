"""The side of the filter that predicts with its estimator."""

from collections.abc import Callable
from typing import Any, ClassVar

from sklearn.utils.metaestimators import available_if

from fairlearn_partial._fitting import accuracy, check_features
from fairlearn_partial._inputs import check_aligned
from fairlearn_partial._types import Floats
from fairlearn_partial.certainty.handover import Handover
from fairlearn_partial.certainty.judge import Judge


def _estimator_has(method: str) -> Callable[[Any], bool]:
    return lambda sieve: hasattr(sieve.estimator, method)


class DelegateMixin:
    """Offers those of the estimator's methods that it has, for every row."""

    __metadata_request__predict: ClassVar = {"sensitive_features": True, "group_proba": True}
    __metadata_request__score: ClassVar = {"group_proba": True}

    handover_: Handover
    judge_: Judge

    @available_if(_estimator_has("predict"))
    def predict(self, X: Any, *, sensitive_features: Any = None, group_proba: Any = None) -> Any:
        """Return the estimator's decision for every row, the same in any batch.

        The keywords are for an estimator that needs groups here. Unknown ones are inferred.
        """
        X = check_features(self, X, reset=False)
        return self.handover_.predict(
            X, lambda: self.judge_.assess(X, sensitive_features, group_proba).inferred
        )

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Any) -> Floats:
        """Return the estimator's probabilities for every row."""
        X = check_features(self, X, reset=False)
        return self.handover_.predict_proba(X)

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: Any) -> Floats:
        """Return the estimator's scores for every row."""
        X = check_features(self, X, reset=False)
        return self.handover_.estimator.decision_function(X)

    @available_if(_estimator_has("predict"))
    def score(self, X: Any, y: Any, sample_weight: Any = None, *, group_proba: Any = None) -> float:
        """Return the accuracy on all rows; `group_proba` is as in `predict`."""
        check_aligned(X=X, y=y, sample_weight=sample_weight, group_proba=group_proba)
        return accuracy(self, y, self.predict(X, group_proba=group_proba), sample_weight)
