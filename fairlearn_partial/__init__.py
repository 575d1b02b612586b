"""Train models that are fair on the true groups when few people's group is on record."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from fairlearn_partial.nets.ensemble import BaggedGroupNetClassifier as BaggedGroupNetClassifier
    from fairlearn_partial.nets.loss import SoftFairLoss as SoftFairLoss
    from fairlearn_partial.nets.soft import SoftFairNetClassifier as SoftFairNetClassifier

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

# These import torch, so they load on first use.
_NETS = {
    "BaggedGroupNetClassifier": "ensemble",
    "SoftFairLoss": "loss",
    "SoftFairNetClassifier": "soft",
}
if find_spec("skorch"):
    __all__ += _NETS


def __getattr__(name: str) -> Any:
    if name not in _NETS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.nets.{_NETS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
