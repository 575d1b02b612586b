"""Score fairness in scikit-learn's model selection."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from sklearn.utils.metadata_routing import MetadataRequest

from fairlearn_partial._inputs import check_choice
from fairlearn_partial.auditing.auditor import audit
from fairlearn_partial.auditing.metrics import METRIC_NAMES, find_metrics

_PER_ROW = ("sensitive_features", "group_proba", "known_proba", "sample_weight")


@dataclass(frozen=True)
class _GapScorer:
    name: str
    end: str
    options: dict[str, Any] = field(repr=False)

    def __call__(self, estimator: Any, X: Any, y: Any = None, **routed: Any) -> float:
        kept = {k: _look_up(v, X, y) if k in _PER_ROW else v for k, v in self.options.items()}
        arguments = kept | routed
        if arguments.keys().isdisjoint(_PER_ROW[:2]):
            raise ValueError(
                "The scorer was given no groups. Pass them to make_gap_scorer as a pandas object, "
                "or turn on scikit-learn's metadata routing and pass them to the search."
            )
        return -getattr(audit(y, estimator.predict(X), X=X, **arguments).gap(self.name), self.end)

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner="make_gap_scorer")
        for name in _PER_ROW:
            request.score.add_request(param=name, alias=True)
        return request


def make_gap_scorer(name: str, *, end: str = "value", **options: Any) -> Any:
    """Return a scorer that audits the test rows and gives minus their gap.

    With metadata routing on, it requests `sensitive_features`, `group_proba`, `known_proba` and
    `sample_weight`. With routing off, as fairlearn's mitigators need, pass them here as pandas
    objects. Each fold's rows are then looked up by the index of X, or else of y.

    Parameters
    ----------
    name : str
        A notion or a metric.
    end : {"value", "high"}, default="value"
        Score the estimate, or the upper end of its interval. A gap that cannot be estimated in a
        fold scores NaN.
    **options
        Further arguments of `audit`.

    Returns
    -------
    callable
        For `scoring=`. Greater is better.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import cross_val_score
    >>> import fairlearn_partial as fp
    >>> data = fp.datasets.make_grouped(2000, random_state=0)
    >>> groups = fp.datasets.hide_groups(data.sensitive_features, 0.3, random_state=0)
    >>> scorer = fp.make_gap_scorer("demographic_parity", sensitive_features=groups)
    >>> X = pd.DataFrame(data.X)
    >>> bool(cross_val_score(LogisticRegression(), X, data.y, scoring=scorer, cv=2).max() < -0.1)
    True
    """
    find_metrics(name, METRIC_NAMES)
    check_choice(end, "end", ("value", "high"))
    options = {key: value for key, value in options.items() if value is not None}
    for key in options.keys() & _PER_ROW:
        if not (
            isinstance(options[key], pd.Series | pd.DataFrame) and options[key].index.is_unique
        ):
            raise ValueError(
                f"{key} has no unique index by which to find a fold's rows. Pass a pandas object "
                "with the index of X, or use scikit-learn's metadata routing."
            )
    return _GapScorer(name, end, options)


def _look_up(table: Any, X: Any, y: Any) -> Any:
    indexed = [part for part in (X, y) if isinstance(part, pd.Series | pd.DataFrame)]
    if not indexed or not indexed[0].index.isin(table.index).all():
        raise ValueError(
            "The scorer cannot find this fold's rows. Pass X or y as a pandas object with the same "
            "index as the groups, or use scikit-learn's metadata routing."
        )
    return table.loc[indexed[0].index]
