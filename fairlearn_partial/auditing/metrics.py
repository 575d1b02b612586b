"""The metrics that an audit can compare, and the columns that each of them reads."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from fairlearn_partial._parameters import preview
from fairlearn_partial._statistics import NOTIONS, STATISTICS, Statistic

RATES = STATISTICS | {
    statistic.name: statistic
    for statistic in (
        Statistic("false_negative_rate", "rejected", given="positive"),
        Statistic("false_discovery_rate", "negative", given="selected"),
        Statistic("false_omission_rate", "positive", given="rejected"),
    )
}
MEANS = {"y_pred": "mean_prediction", "y_score": "mean_score", "y_true": "mean_outcome"}
OF_SCORES = "roc_auc", "log_loss", "calibration"
ERRORS = {"mean_absolute_error": 1, "mean_squared_error": 2}  # and their powers
METRIC_NAMES = [*RATES, *MEANS.values(), *OF_SCORES, *ERRORS]
_ALIASES = {
    "accuracy_score": "accuracy",
    "precision_score": "precision",
    "roc_auc_score": "roc_auc",
}


@dataclass(frozen=True)
class Metrics:
    """What the `metrics` parameter asks for: `names`, of which some are the user's `own`."""

    names: tuple[str, ...]
    own: dict[str, Any]

    def classes(self) -> set[str]:
        """Return the columns that some metric reads as classes."""
        rates = self._stock & RATES.keys()
        needs_label = rates - {"selection_rate"} or self._stock & set(OF_SCORES)
        return {name for name, needed in (("y_pred", rates), ("y_true", needs_label)) if needed}

    def numbers(self, has_score: bool) -> set[str]:
        """Return the columns that some metric reads as numbers."""
        columns = {column for column, name in MEANS.items() if name in self._stock}
        columns -= self.classes() & {"y_true"}  # whose mean is then the share of positive labels
        if self._stock & ERRORS.keys():
            columns |= {"y_true", "y_pred"}
        if self._stock & set(OF_SCORES):
            columns.add("y_score" if has_score or "y_pred" in self.classes() else "y_pred")
        return columns

    @property
    def _stock(self) -> set[str]:
        return set(self.names) - self.own.keys()


def read_metrics(metrics: Any) -> Metrics | None:
    """Read names of metrics or notions, and dicts of the user's own values."""
    if metrics is None:
        return None
    names, own = list[str](), dict[str, Any]()
    for entry in metrics if isinstance(metrics, list | tuple) else [metrics]:
        if isinstance(entry, Mapping):
            own |= dict(entry)
            names += list(entry)
        elif isinstance(entry, str):
            names += find_metrics(entry, METRIC_NAMES, "")
        else:
            raise ValueError(
                f"metrics holds a {type(entry).__name__}. Pass names, and for values of your own "
                "a dict, as in ['selection_rate', {'fee': fees}]."
            )
    if not names:
        raise ValueError(f"metrics is empty. Pass some of {preview(METRIC_NAMES, 20)}.")
    for name in own:
        if not isinstance(name, str) or name in (*METRIC_NAMES, *NOTIONS, *_ALIASES):
            raise ValueError(
                f"metrics gives values of your own the name {name!r}. Pass text that is no "
                "built-in metric's name."
            )
    return Metrics(tuple(dict.fromkeys(names)), own)


def find_metrics(
    name: str,
    available: Collection[str],
    advice: str = " Rates need decisions in y_pred, and all but the selection rate need classes in "
    "y_true. Other metrics must be named in audit's metrics.",
) -> list[str]:
    """Return the metrics that a notion compares, or the one that is named."""
    names = (
        [s.name for s in NOTIONS[name].statistics]
        if name in NOTIONS
        else [_ALIASES.get(name, name)]
    )
    if not set(names) <= set(available):
        choices = [*available, *find_notions(available)]
        raise ValueError(f"{name!r} is not among {preview(choices, 30)}.{advice}")
    return names


def find_notions(available: Collection[str]) -> list[str]:
    """Return the notions whose metrics are all available."""
    return [
        n for n, notion in NOTIONS.items() if all(s.name in available for s in notion.statistics)
    ]
