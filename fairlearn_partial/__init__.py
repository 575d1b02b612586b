"""Train models that are fair on the true groups when few people's group is on record."""

from fairlearn_partial import datasets
from fairlearn_partial.auditing import *  # noqa: F403
from fairlearn_partial.constraints.loss import SoftBoundedGroupLoss
from fairlearn_partial.constraints.named import (
    SoftDemographicParity,
    SoftEqualizedOdds,
    SoftErrorRateParity,
    SoftFalsePositiveRateParity,
    SoftTruePositiveRateParity,
)
from fairlearn_partial.constraints.parity import SoftParity
from fairlearn_partial.groups.bagging import BaggedGroupClassifier
from fairlearn_partial.groups.estimate import estimate_group_proba
from fairlearn_partial.mitigation import *  # noqa: F403

__all__ = [
    "BaggedGroupClassifier",
    "SoftBoundedGroupLoss",
    "SoftDemographicParity",
    "SoftEqualizedOdds",
    "SoftErrorRateParity",
    "SoftFalsePositiveRateParity",
    "SoftParity",
    "SoftTruePositiveRateParity",
    "datasets",
    "estimate_group_proba",
]
