"""Put an audit's figures, and what they rest on, into words."""

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairlearn_partial._parameters import preview
from fairlearn_partial._plotting import title
from fairlearn_partial.auditing.measurer import BOUNDS_ONLY, WITHHELD
from fairlearn_partial.groups import nonresponse
from fairlearn_partial.inference.intervals import Estimate
from fairlearn_partial.inference.means import UNVALIDATED

if TYPE_CHECKING:
    from fairlearn_partial.auditing.change import Change
    from fairlearn_partial.auditing.report import AuditReport

_RANDOM = (
    "They assume that those whose group is not on record are in each group as often as similar "
    "people whose group is."
)
_METHODS = {
    "likelihood": "Ranges from the likelihoods, which take the evidence to bear on the outcome "
    "through the group, and only a little otherwise. They include sampling error, but are no "
    "confidence intervals.",
    "features": "Ranges from the weighted to the linear estimate, for probabilities that account "
    "for the features and the label. They include sampling error, but are no confidence intervals.",
    "unstated": "Ranges that hold for calibrated probabilities from any source, around the linear "
    "estimate. They include sampling error, but are no confidence intervals. Known rows, "
    "group_likelihood or proba_source would narrow them.",
    "weighted": "Weighted estimates, which count each row by its probabilities. They understate a "
    "gap if the group bears on the outcome in ways that the probabilities miss.",
    "linear": "Linear estimates, which regress the outcome on the probabilities. They overstate a "
    "gap if what the probabilities came from bears on the outcome directly.",
    "sharp": "Sharp bounds for these rows, which assume only calibrated probabilities.",
    "worst": "Worst-case bounds for these rows, which hold whoever the unknown rows are. "
    "The more rows are unknown, the less they say.",
}


def findings(report: AuditReport) -> list[str]:
    """Return the sentences that a report opens with: who fares worst, against whom."""
    plain, reference, metric = report.unadjusted(), report.reference_group, report._headline
    rates, name = plain.estimates.loc[metric], in_words(metric)
    others = rates[[group != reference for group in report.groups]].dropna(subset="value")
    if others.empty or np.isnan((theirs := plain.rate(metric, reference)).value):
        return _lead(plain) + notes(plain.estimates.loc[[metric]])
    lowest, highest = others["value"].idxmin(), others["value"].idxmax()
    extremes = {"lowest": lowest} if others["value"].min() <= theirs.value else {}
    extremes |= {"highest": highest} if others["value"].max() > theirs.value else {}
    sentences = []
    for extreme, group in extremes.items():
        own = plain.rate(metric, group).value
        sentences.append(
            f"The {name} is {extreme} for {group}: {number(own)}, against "
            f"{number(theirs.value)} for {reference}. {_contrast(plain, metric, group, 'The')}"
        )
        if report.strata and len(sentences) == 1:
            sentences.append(_among_similar(report, metric, group))
    if len(blank := rates.index[rates["value"].isna()]):
        sentences.append(f"It has no estimate for {'; '.join(map(str, blank))}.")
    return _lead(plain) + sentences


def _contrast(report: AuditReport, metric: str, group: Hashable, start: str) -> str:
    """Return a sentence on a group's ratio to the reference, or else on their difference."""
    kind, estimate = "ratio", report.ratio(metric, group)
    if np.isnan(estimate.value) or metric == "calibration":
        kind, estimate = "difference", report.difference(metric, group)
    return f"{start} {kind} is {_with_ends(estimate, report)}."


def _with_ends(estimate: Estimate, report: AuditReport) -> str:
    if np.isnan(estimate.low):
        return f"{number(estimate.value)}, and has no interval"
    ends = f"{number(estimate.low)} to {number(estimate.high)}"
    spread = "range" if report.method == "range" else f"{100 * report.confidence_level:g}% interval"
    return f"{number(estimate.value)}, with a {spread} from {ends}"


def change_findings(change: Change) -> list[str]:
    """Return the sentences that a change opens with: how the lowest ratio moved, and any caveat."""
    plain, report, sentences = change.unadjusted(), change.before, []
    metric, reference = report._headline, change.reference_group
    lows = plain.before._ratios(metric, reference)["value"].dropna()
    if len(lows) and metric != "calibration":
        old, new, moved = (
            side.ratio(metric, lows.idxmin(), reference)
            for side in (plain.before, plain.after, plain)
        )
        if np.isfinite(moved.value):
            sentences.append(
                f"The ratio of the {in_words(metric)} of {lows.idxmin()} to that of {reference} "
                f"goes from {number(old.value)} to {number(new.value)}. The change is "
                f"{_with_ends(moved, report)}."
            )
    if is_doubted(report):
        finding = nonresponse.FINDING.format(report.nonresponse_p_value)
        return [finding, "These changes assume otherwise; see nonresponse='by_group'.", *sentences]
    return sentences + [describe_method(report)] * (report.method != "doubly_robust")


def _among_similar(report: AuditReport, metric: str, group: Hashable) -> str:
    start, (comparable, share) = "Among rows that are alike in the controls", shared(report, group)
    if comparable is None:
        return f"{start}, too few are known to compare them."
    if share < 1:
        start += f", in the strata that have estimates for both and hold {share:.0%} of the rows"
    return _contrast(comparable, metric, group, f"{start}, the")


def shared(report: AuditReport, group: Hashable) -> tuple[AuditReport | None, float]:
    """Return the report of the strata in which a group can be compared, and their share of rows."""
    metric, pair = report._headline, list(report._pair(group))
    if not np.isnan(report._rates(metric).span[0, pair]).any():
        return report, 1
    # What the page withholds of a single stratum may still count in a mean over many.
    parts = replace(report, _min_count=0)._measured(metric).strata.items()
    names = [name for name, part in parts if not np.isnan(part.span[0, pair]).any()]
    if not names or None in names:
        return None, 0
    kept = replace(report.within(strata=names), _reference=report.reference_group)
    return kept, kept._measurer.rows.sum() / report._measurer.rows.sum()


def is_doubted(report: AuditReport) -> bool:
    """Return whether the figures assume missing at random, and the data reject it."""
    p_value = report.nonresponse_p_value
    return report.method == "doubly_robust" and p_value is not None and p_value < nonresponse.LEVEL


def _lead(report: AuditReport) -> list[str]:
    """Return what a reader must know before any single figure."""
    if is_doubted(report):
        finding = nonresponse.FINDING.format(report.nonresponse_p_value)
        sentences = _span(report.using("range"), "If it does, the")
        advice = "Passing nonresponse='by_group' gives that answer throughout."
        return [finding, *sentences, advice, "The other figures assume that it does not."]
    return _span(report, "The") if report.method in ("range", "bounds") else []


def _span(report: AuditReport, start: str) -> list[str]:
    """Return a sentence on the range or the bounds of the first gap that has any."""
    kind = "is in the range from" if report.method == "range" else "has bounds from"
    return [
        f"{start} {in_words(gap.Index)} gap {kind} {number(gap.low)} to {number(gap.high)}."
        for gap in report.gaps.dropna(subset="low")[:1].itertuples()
    ]


def basis(report: AuditReport) -> list[str]:
    """Return the sentences on what the figures rest on."""
    estimator, rows = report._estimator, report._measurer.rows
    known, clusters = estimator.known[rows], estimator.clusters
    n_rows, n_known = len(known), int(known.sum())
    counts = f"This rests on {n_rows:,} rows, of which {n_known:,} have their group on record"
    counts += f" and {n_rows - n_known:,} do not." if 0 < n_known < n_rows else "."
    if clusters is not None:
        counts += f" They form {len(np.unique(clusters[rows])):,} clusters."
    if (labelled := report._outcomes.labelled) is not None:
        counts += (
            f" {(~labelled[rows]).sum():,} have no label, and count only where none is needed."
        )
    cautions = {
        "No known row checks the evidence.": not known.any(),
        "Not answering may depend on the group.": known.any() and report.method == "range",
        "The probabilities given were not used: too few known rows have any, or they were learnt "
        "from those rows.": estimator.ignores_external,
        f"No row is on record for these declared categories: {preview(estimator.declared)}. If "
        "nobody is in them, remove them from the column's categories.": bool(estimator.declared),
    }
    is_robust = report.method == "doubly_robust" and not known.all()
    return [
        counts,
        *filter(cautions.get, cautions),
        describe_method(report),
        *[_RANDOM] * is_robust,
    ]


def describe_method(report: AuditReport) -> str:
    """Return what kind of figures a report holds."""
    estimator = report._estimator
    if report.method == "bounds":
        return _METHODS["worst" if estimator.has_known else "sharp"]
    if report.method == "range":
        stated = "features" if estimator.is_from_features else "unstated"
        return _METHODS[stated if estimator.likelihood is None else "likelihood"]
    if report.method in _METHODS:
        return _METHODS[report.method]
    kind = "observed" if estimator.known.all() else "doubly robust estimates"
    scope = "the population that the rows come from" if estimator.population else "these rows"
    return f"The figures are {kind}, with {100 * report.confidence_level:g}% intervals for {scope}."


def assumptions(report: AuditReport) -> list[str]:
    """Return all that the figures take for granted."""
    estimator = report._estimator
    some = estimator.has_known and not estimator.known.all()
    robust = some and report.method == "doubly_robust"
    unit = "Rows" if estimator.clusters is None else "Clusters"
    statements = {
        f"{unit} are independent, and the model was not trained or chosen on them.": True,
        "The recorded groups are right.": estimator.has_known,
        "The unknown rows belong to the groups shown, and to no other.": some,
        "Whether a row's group is on record may depend on its features, label and prediction, but "
        f"beyond those not on the group itself. {_test_result(report)}": robust,
        "Either the group model or the chances of being on record are about right.": robust,
        "Those chances are taken to differ by label and decision at most.": (
            robust and np.ptp(estimator.propensity) == 0
        ),
        "The probabilities are calibrated. No known row confirms it.": (
            not estimator.has_known and estimator.likelihood is None
        ),
        "The likelihoods are about right for these people, whether or not they answered.": (
            report.method == "range" and estimator.likelihood is not None
        ),
        "Metrics that need a label describe only the rows that have one.": (
            report._outcomes.labelled is not None
        ),
        "The controls are legitimate grounds for a difference. Any bias that runs through them is "
        "taken out with them.": bool(report.strata),
        "A gap's interval holds over all groups at once; every other interval holds singly.": (
            report.method == "doubly_robust"
        ),
    }
    return list(filter(statements.get, statements))


def _test_result(report: AuditReport) -> str:
    if (p_value := report.nonresponse_p_value) is None:
        return "The data cannot test this."
    verdict = "reject" if p_value < nonresponse.LEVEL else "do not reject"
    return f"The likelihoods {verdict} this (p = {p_value:.1g})."


def notes(*tables: pd.DataFrame) -> list[str]:
    """Return why figures are missing or say little, unless the summary says so."""
    names: dict[str, dict[str, None]] = {}
    for table in tables:
        for name, reasons in zip(table.index.get_level_values(0), table["reason"], strict=True):
            for reason in reasons.split("; "):
                if reason not in ("", UNVALIDATED, BOUNDS_ONLY):
                    names.setdefault(reason, {})[name] = None
    return [f"{title(', '.join(concerned))}: {reason}." for reason, concerned in names.items()]


def in_words(metric: str) -> str:
    """Return a metric's name as it stands in a sentence."""
    return title(metric) if metric == "roc_auc" else metric.replace("_", " ")


def number(value: float, largest: float | None = None) -> str:
    """Return a number with three decimals, unless the `largest` beside it calls for others."""
    if np.isinf(value):
        return "infinity"
    if 1e-12 < (abs(value) if largest is None else largest) < 0.005:  # which would read as zero
        return f"{value:.2g}"
    return f"{value:z,.3f}" if abs(value) < 1000 else f"{value:,.0f}"


def figure(row: Any, scale: float = 0) -> str:
    """Return an estimate with its ends, or a range with its estimate, beside some `scale`."""
    largest = max(
        (abs(v) for v in (row.value, row.low, row.high, scale) if np.isfinite(v)), default=0
    )
    value, low, high = (
        "" if np.isnan(v) else number(v, largest) for v in (row.value, row.low, row.high)
    )
    if row.method.endswith("range") and value and low:
        return f"{low} to {high} ({value})"
    blank = WITHHELD if WITHHELD in row.reason else "no estimate"
    return (value + f" [{low}, {high}]" * bool(low)).strip() or blank
