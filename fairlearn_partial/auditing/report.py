"""The result of an audit."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairlearn_partial._format import Versioned
from fairlearn_partial._parameters import check_choice, check_count, check_number
from fairlearn_partial.auditing import display
from fairlearn_partial.auditing.outcomes import Outcomes, find_metrics, find_notions
from fairlearn_partial.auditing.plots import plot_rates
from fairlearn_partial.auditing.sensitivity import Sensitivity
from fairlearn_partial.groups.names import place
from fairlearn_partial.inference import bounds
from fairlearn_partial.inference.intervals import (
    Estimate,
    GroupEstimates,
    estimate_gap,
    estimate_min_ratio,
)
from fairlearn_partial.inference.means import GroupMeanEstimator


@dataclass(frozen=True, repr=False, eq=False)
class AuditReport(Versioned):
    """Group rates, their differences and their gaps, as `audit` returns them.

    Figures are worked out when they are first asked for, so the object keeps every row's group
    probabilities. To share an audit, use `to_html` or the tables.

    A group may be given by its name or, for an intersection, as a tuple. A metric is a column of
    `by_group`.

    Attributes
    ----------
    confidence_level : float
        The level of every interval.
    method : str
        How the figures are estimated; see `using`.

    Examples
    --------
    >>> import fairlearn_partial as fp
    >>> report = fp.audit(None, [1, 1, 1, 0, 1, 0, 0, 0], sensitive_features=list("aaaabbbb"))
    >>> print(report.difference("selection_rate", "a", "b"))
    0.500 [-0.135, 0.789] from 8 known and 0 unknown rows
    """

    _estimator: GroupMeanEstimator
    _outcomes: Outcomes
    confidence_level: float
    method: str
    _inferred: bool
    _min_count: int = 0
    _computed: dict[str, GroupEstimates] = field(default_factory=dict, init=False)

    @property
    def groups(self) -> list[Hashable]:
        """The names of the groups."""
        return list(self._estimator.groups)

    @property
    def metrics(self) -> list[str]:
        """The metrics that the inputs allow."""
        return [name for name in self._outcomes.terms if name != "error_rate"]  # 1 - accuracy

    @property
    def nonresponse_p_value(self) -> float | None:
        """The p-value of missing at random, or None unless a likelihood could test it."""
        return self._estimator.nonresponse_p_value

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """The fields of `Estimate`, with a row for each metric and group."""
        return _table(
            {(m, g): self.rate(m, g) for m in self.metrics for g in self.groups}, "metric", "group"
        )

    @cached_property
    def by_group(self) -> pd.DataFrame:
        """A row for each group: its counts, then each metric with its `_low` and `_high`."""
        first = self.estimates.loc[self.metrics[0]]
        ends = {"value": "", "low": "_low", "high": "_high"}
        columns = {
            metric + suffix: self.estimates.loc[metric][end]
            for metric in self.metrics
            for end, suffix in ends.items()
        }
        return first[["n_known", "n_unknown"]].assign(**columns)

    @cached_property
    def gaps(self) -> pd.DataFrame:
        """The fields of `Estimate` for the gap of each notion, and of the remaining metrics."""
        notions = find_notions(self._outcomes.terms)
        covered = {metric for notion in notions for metric in self._shown(notion)}
        names = notions + [metric for metric in self.metrics if metric not in covered]
        return _table({name: self.gap(name) for name in names}, "gap")

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """For bands of held-out probability, how often known rows were in the group."""
        return display.calibration(self._estimator, self._min_count)

    def rate(self, metric: str, group: Hashable) -> Estimate:
        """Return a metric in one group."""
        return self._rates(metric).of(self._place(group), self.confidence_level)

    def difference(self, metric: str, first: Hashable, second: Hashable) -> Estimate:
        """Return a metric in the first group minus that in the second."""
        return self._rates(metric).difference(*self._pair(first, second), self.confidence_level)

    def ratio(self, metric: str, first: Hashable, second: Hashable) -> Estimate:
        """Return a metric in the first group divided by that in the second."""
        return self._rates(metric).ratio(*self._pair(first, second), self.confidence_level)

    def compare(self, reference: Hashable) -> pd.DataFrame:
        """Return every other group's differences from a reference group, and ratios to it."""
        others = [group for k, group in enumerate(self.groups) if k != self._place(reference)]
        figures = {
            (comparison.__name__, metric, group): comparison(metric, group, reference)
            for comparison in (self.difference, self.ratio)
            for metric in self.metrics
            for group in others
        }
        return _table(figures, "comparison", "metric", "group")

    def gap(self, name: str, *, groups: Sequence[Hashable] | None = None) -> Estimate:
        """Return the largest rate minus the smallest, for a notion or a metric.

        The interval holds over all groups at once. If one of them cannot be estimated, neither can
        the gap; `groups` then lets you choose those to compare.
        """
        return estimate_gap(self._parts(name, groups, self._rates), self.confidence_level)

    def min_ratio(self, name: str, *, groups: Sequence[Hashable] | None = None) -> Estimate:
        """Return the smallest rate divided by the largest; otherwise as `gap`."""
        return estimate_min_ratio(self._parts(name, groups, self._rates), self.confidence_level)

    def using(self, method: str) -> "AuditReport":
        """Return the same audit by another method, without fitting anything again.

        Parameters
        ----------
        method : str
            With known rows, "doubly_robust" or "bounds", the worst case over who the unknown rows
            are. With a likelihood, "range", which lets not answering depend on the group. With
            probabilities only, "range", "weighted", "linear" or "bounds", the sharp ones. Bounds
            are in `low` and `high`, and have no value.
        """
        check_choice(method, "method", (*self._estimator.methods * self._inferred, "bounds"))
        return replace(self, method=method)

    def sensitivity(
        self, name: str, *, groups: Sequence[Hashable] | None = None, threshold: float = 0
    ) -> Sensitivity:
        """Show how a gap's interval widens if not answering depends on the group itself.

        Parameters
        ----------
        name, groups
            As in `gap`.
        threshold : float, default=0
            The gap that your conclusion rules out, from above or below.
        """
        if not self._estimator.has_known:
            raise ValueError("No row is known, so there is no interval. See using('bounds').")
        threshold, estimator = check_number(threshold, "threshold"), self._estimator
        at_first = {
            metric: (
                self._estimate(metric, "doubly_robust"),
                bounds.tilted(estimator, self._outcomes.terms[metric], 1),
            )
            for metric in find_metrics(name, self._outcomes.terms)
        }

        def figure(strength: float) -> Estimate:
            def widened(name: str) -> GroupEstimates:
                (rates, plain), terms = at_first[name], self._outcomes.terms[name]
                ends = rates.value + bounds.tilted(estimator, terms, strength) - plain
                return replace(rates, ends=ends.clip(terms.values.min(), terms.values.max()))

            return estimate_gap(self._parts(name, groups, widened), self.confidence_level)

        return Sensitivity.trace(f"{name.replace('_', ' ')} gap", figure, threshold)

    def plot(self, metrics: str | Sequence[str] | None = None, *, ax: Any = None) -> Any:
        """Draw each group's rates with error bars, and return the axes.

        Parameters
        ----------
        metrics : str or list of str, default=None
            Metrics or notions; by default, all metrics. Each metric gets a panel.
        ax : Axes or list of Axes, default=None
            One for each panel. By default, a new figure is made.
        """
        names = [metrics] if isinstance(metrics, str) else metrics or self.metrics
        chosen = [metric for name in names for metric in self._shown(name)]
        return plot_rates(self.estimates, chosen, ax)

    def to_html(
        self,
        path: str | PathLike[str] | None = None,
        *,
        title: str = "Fairness audit",
        reference: Hashable = None,
        min_count: int = 5,
    ) -> str | None:
        """Write one self-contained page, which holds no individual's data.

        Parameters
        ----------
        path : path, default=None
            Where to write it. Without one, the page is returned.
        title : str, default="Fairness audit"
            The heading.
        reference : group, default=None
            The group that the others are compared with; by default, the largest.
        min_count : int, default=5
            Figures that rest on fewer rows of a group, or fewer clusters, are withheld.
        """
        if reference is None:
            reference = self.groups[(self._estimator.weights @ self._estimator.proba).argmax()]
        shown = replace(self, _min_count=check_count(min_count, "min_count"))
        page = display.as_page(shown, title, self.groups[self._place(reference)])
        if path is None:
            return page
        Path(path).write_text(page, encoding="utf-8")
        return None

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_notebook(self)

    def _shown(self, name: str) -> list[str]:
        """Return the columns of `by_group` that show a notion or a metric."""
        names = find_metrics(name, self._outcomes.terms)
        return ["accuracy" if metric == "error_rate" else metric for metric in names]

    def _rates(self, name: str) -> GroupEstimates:
        name, *others = find_metrics(name, self._outcomes.terms)
        if others:
            raise ValueError(f"This notion compares {name!r} and {others[0]!r}. Pass one of them.")
        if name not in self._computed:
            rates = (
                self._bound(name) if self.method == "bounds" else self._estimate(name, self.method)
            )
            self._computed[name] = self._withhold(rates, name) if self._min_count else rates
        return self._computed[name]

    def _estimate(self, name: str, method: str) -> GroupEstimates:
        terms = self._outcomes.terms[name]
        return self._estimator.estimate(terms, self._outcomes.cells_of(terms), method)

    def _bound(self, name: str) -> GroupEstimates:
        """Return bounds for these very rows, which have no sampling error."""
        estimator, terms, ones = (
            self._estimator,
            self._outcomes.terms[name],
            np.ones(len(self.groups)),
        )
        ends = (bounds.worst_case if estimator.has_known else bounds.sharp)(estimator, terms)
        return replace(
            self._estimate(name, "weighted"),  # for its counts
            method="bounds",
            value=np.nan * ones,
            ends=ends,
            n_effective=np.inf * ones,
            row_variance=0 * ones,
            df=np.inf * ones,
            correlation=np.diag(ones),
            reasons=["no row counts" if np.isnan(end) else display.BOUNDS_ONLY for end in ends[0]],
        )

    def _withhold(self, rates: GroupEstimates, name: str) -> GroupEstimates:
        """Leave out the groups of which too few people count."""
        estimator = self._estimator
        rows = self._outcomes.terms[name].counted & (estimator.weights > 0)
        rests_on_known = estimator.has_known and self.method != "range"
        counts = estimator.count(rows & estimator.known if rests_on_known else rows)
        unit = "rows" if estimator.clusters is None else "clusters"
        reason = f"withheld, as fewer than {self._min_count} {unit} of a group count"
        return rates.without(counts < self._min_count, reason)

    def _parts(
        self, name: str, groups: Sequence[Hashable] | None, rates: Callable[[str], GroupEstimates]
    ) -> list[GroupEstimates]:
        places = dict.fromkeys(map(self._place, self.groups if groups is None else groups))
        return [
            rates(metric).take(list(places)) for metric in find_metrics(name, self._outcomes.terms)
        ]

    def _pair(self, first: Hashable, second: Hashable) -> tuple[int, int]:
        if self._place(first) == self._place(second):
            raise ValueError(f"Both groups are {first!r}. Pass two different ones.")
        return self._place(first), self._place(second)

    def _place(self, group: Hashable) -> int:
        return place(group, self._estimator.groups)


def _table(figures: dict[Any, Estimate], *levels: str) -> pd.DataFrame:
    """Return a row for each figure, under an index whose levels keep their order."""
    keys = pd.DataFrame(list(figures), columns=list(levels), dtype=object)
    table = pd.DataFrame(map(vars, figures.values()), columns=list(Estimate.__annotations__))
    if len(levels) == 1:
        return table.set_index(keys[levels[0]])
    codes, values = zip(*(pd.factorize(keys[level]) for level in levels), strict=True)
    return table.set_index(pd.MultiIndex([v.infer_objects() for v in values], codes, names=levels))
