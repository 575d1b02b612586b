"""The methods that the papers compare against. The networks need the `torch` extra."""

from typing import TYPE_CHECKING

from fairlearn_partial._lazy import on_first_use
from fairlearn_partial.baselines.ksmote import KSMOTEClassifier
from fairlearn_partial.baselines.pseudo import CGLClassifier, PseudoLabelClassifier

if TYPE_CHECKING:
    from fairlearn_partial.baselines.arl import ARLClassifier as ARLClassifier
    from fairlearn_partial.baselines.dro import ChiSquareDROClassifier as ChiSquareDROClassifier
    from fairlearn_partial.baselines.dro import CVaRDROClassifier as CVaRDROClassifier
    from fairlearn_partial.baselines.fairda import FairDAClassifier as FairDAClassifier
    from fairlearn_partial.baselines.fairrf import FairRFClassifier as FairRFClassifier

__all__ = ["CGLClassifier", "KSMOTEClassifier", "PseudoLabelClassifier"]

_NETS = {
    "ARLClassifier": ".arl",
    "CVaRDROClassifier": ".dro",
    "ChiSquareDROClassifier": ".dro",
    "FairDAClassifier": ".fairda",
    "FairRFClassifier": ".fairrf",
}
__getattr__ = on_first_use(__name__, _NETS, __all__)


def __dir__() -> list[str]:
    return __all__
