"""Show an audit as text, in a notebook, or as a page."""

import base64
import io
import textwrap
from collections.abc import Callable, Hashable
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairlearn_partial._parameters import preview
from fairlearn_partial.auditing.plots import panel_sizes, plot_calibration, title
from fairlearn_partial.groups import nonresponse
from fairlearn_partial.groups.quality import calibration_bins
from fairlearn_partial.inference.means import UNVALIDATED, GroupMeanEstimator

if TYPE_CHECKING:
    from fairlearn_partial.auditing.report import AuditReport

BOUNDS_ONLY = "bounds have no single value"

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
    "worst": "Worst-case bounds for these rows, which hold whoever the unknown rows are.",
}


def calibration(estimator: GroupMeanEstimator, min_count: int) -> pd.DataFrame:
    """Return the known rows' mean probability and share of each group, in ten bins."""
    known = estimator.take(estimator.known & (estimator.quality is not None))
    (n_known, n_groups), clusters = known.proba.shape, known.clusters
    rows = pd.DataFrame(
        {
            "predicted": known.out_of_fold.ravel(),
            "observed": known.proba.ravel(),
            "cluster": (np.arange(n_known) if clusters is None else clusters).repeat(n_groups),
        }
    )
    bins = rows.groupby((calibration_bins(known.out_of_fold) + 10 * np.arange(n_groups)).ravel())
    table = bins[["predicted", "observed"]].mean().assign(n_known=bins.size())
    table.insert(0, "group", [known.groups[k] for k in table.index // 10])
    n_people = np.minimum(bins["cluster"].nunique(), known.count(known.known)[table.index // 10])
    return table[n_people >= min_count].reset_index(drop=True)


def as_text(report: "AuditReport") -> str:
    """Return the tables of rates and gaps, with what they rest on."""
    blocks = [textwrap.fill(" ".join(_summary(report)), 100)]
    partial = _partial_gaps(report).rename_axis("gap without some groups")
    tables = [report.estimates, report.gaps]
    if report.method == "range":
        tables.reverse()
    if (doubted := _both_answers(report)) is not None:
        blocks.append(doubted.to_string())
    for table in tables + [partial] * (not partial.empty):
        cells = table[["n_known", "n_unknown"]].map("{:,}".format)
        cells.insert(0, "estimate", [_figure(row) for row in table.itertuples()])
        if "left_out" in table:
            cells["left_out"] = table["left_out"]
        blocks.append(
            cells.rename_axis([None] * table.index.nlevels)
            .rename_axis(columns=table.index.names[0])
            .to_string()
        )
    return "\n\n".join([*blocks, "\n".join(_notes(report.estimates, report.gaps))]).rstrip()


def as_notebook(report: "AuditReport") -> str:
    """Return the same as a piece of HTML."""
    return _render("notebook.html", report)


def as_page(report: "AuditReport", heading: str, reference: Hashable) -> str:
    """Return a page with the tables, plots, assumptions and calibration."""
    estimator, n_metrics = report._estimator, len(report.metrics)
    # Bounds move with each unknown row, and would give away the values of very few.
    bounded = estimator.count(~estimator.known).sum() + 1e-6 >= report._min_count
    others = ["bounds"] * int(bounded) if estimator.has_known else [*estimator.methods, "bounds"]
    others = ["range"] * _is_doubted(report) + others
    is_robust = report.method != "range" and estimator.has_known
    gaps = report.gaps.index[report.gaps["low"].notna() & bounded & is_robust]
    curves = [report.sensitivity(name) for name in gaps[:2]]
    size = panel_sizes(n_metrics, len(report.groups))
    return _render(
        "page.html",
        report,
        heading=heading,
        reference=reference,
        comparisons=report.compare(reference),
        others=[(_method(r), r) for r in map(report.using, others) if r.method != report.method],
        assumptions=_assumptions(report),
        some_known=estimator.has_known and not estimator.known.all(),
        quality=estimator.quality,
        rates_plot=_image(size, lambda axes: report.plot(ax=axes), n_metrics),
        curves=[(curve, _image((5.4, 3.2), curve.plot)) for curve in curves],
        calibration_plot=len(report.calibration)
        and _image(
            (5.4, 4 + len(report.groups) / 12), lambda ax: plot_calibration(report.calibration, ax)
        ),
    )


def _partial_gaps(report: "AuditReport") -> pd.DataFrame:
    """Return each gap that some groups leave without an estimate, among the other groups."""
    blank, rows = report.estimates[["value", "low"]].isna().all(axis=1), {}
    for name in report.gaps.index:
        lacks = np.any([blank.loc[m] for m in report._shown(name)], axis=0)
        left_out, rest = (list(compress(report.groups, chosen)) for chosen in (lacks, ~lacks))
        if left_out and len(rest) > 1:
            rows[name] = vars(report.gap(name, groups=rest)) | {"left_out": preview(left_out, 20)}
    return pd.DataFrame.from_dict(rows, orient="index")


def _is_doubted(report: "AuditReport") -> bool:
    """Return whether the figures assume missing at random, and the data reject it."""
    p_value = report.nonresponse_p_value
    return report.method == "doubly_robust" and p_value is not None and p_value < nonresponse.LEVEL


def _both_answers(report: "AuditReport") -> pd.DataFrame | None:
    """Return the gaps with and without missing at random, if the data reject it."""
    if not _is_doubted(report):
        return None
    reports = {"if it depends on the group": report.using("range"), "if it does not": report}
    columns = {name: list(map(_figure, r.gaps.itertuples())) for name, r in reports.items()}
    return pd.DataFrame(columns, report.gaps.index.rename(None)).rename_axis(columns="gap")


def _lead(report: "AuditReport") -> list[str]:
    """Return what a reader must know before any figure."""
    if _is_doubted(report):
        finding = nonresponse.FINDING.format(report.nonresponse_p_value)
        return [finding, "Both answers follow; nonresponse='by_group' gives the first throughout."]
    if report.method != "range" or (gaps := report.gaps[report.gaps["low"].notna()]).empty:
        return []
    name, first = gaps.index[0].replace("_", " "), gaps.iloc[0]
    return [f"The {name} gap is in the range from {first.low:,.3f} to {first.high:,.3f}."]


def _summary(report: "AuditReport") -> list[str]:
    estimator = report._estimator
    known, clusters = estimator.known, estimator.clusters
    counts = f"{len(known):,} rows, of which {known.sum():,} have their group on record."
    if clusters is not None:
        counts += f" They form {clusters.max() + 1:,} clusters."
    if (labelled := report._outcomes.labelled) is not None:
        counts += f" {(~labelled).sum():,} have no label, and count only where none is needed."
    cautions = {
        "No known row checks the evidence.": not known.any(),
        "Not answering may depend on the group.": known.any() and report.method == "range",
        "The probabilities given were not used: too few known rows have any, or they were learnt "
        "from those rows.": estimator.ignores_external,
        f"No row is on record for these declared categories: {preview(estimator.declared)}. If "
        "nobody is in them, remove them from the column's categories.": bool(estimator.declared),
    }
    return [*_lead(report), counts, *filter(cautions.get, cautions), _method(report)]


def _method(report: "AuditReport") -> str:
    estimator = report._estimator
    if report.method == "bounds":
        return _METHODS["worst" if estimator.has_known else "sharp"]
    if report.method == "range":
        stated = "features" if estimator.is_from_features else "unstated"
        return _METHODS[stated if estimator.likelihood is None else "likelihood"]
    if report.method in _METHODS:
        return _METHODS[report.method]
    kind = "Observed rates" if estimator.known.all() else "Doubly robust estimates"
    scope = "the population that the rows come from" if estimator.population else "these rows"
    return f"{kind}, with {100 * report.confidence_level:g}% intervals for {scope}."


def _assumptions(report: "AuditReport") -> list[str]:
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
        "A gap's interval holds over all groups at once; every other interval holds singly.": (
            report.method == "doubly_robust"
        ),
    }
    return list(filter(statements.get, statements))


def _test_result(report: "AuditReport") -> str:
    if (p_value := report.nonresponse_p_value) is None:
        return "The data cannot test this."
    verdict = "reject" if p_value < nonresponse.LEVEL else "do not reject"
    return f"The likelihoods {verdict} this (p = {p_value:.1g})."


def _notes(*tables: pd.DataFrame) -> list[str]:
    """Return why figures are missing, unless the summary says so."""
    names: dict[str, dict[str, None]] = {}
    for table in tables:
        for name, reasons in zip(table.index.get_level_values(0), table["reason"], strict=True):
            for reason in reasons.split("; "):
                if reason not in ("", UNVALIDATED, BOUNDS_ONLY):
                    names.setdefault(reason, {})[name] = None
    return [f"{title(', '.join(concerned))}: {reason}." for reason, concerned in names.items()]


def _figure(row: Any) -> str:
    largest = max((abs(v) for v in (row.value, row.low, row.high) if np.isfinite(v)), default=0)

    def number(value: float) -> str:
        if 1e-12 < largest < 0.005:  # which would read as zero
            return f"{value:.2g}"
        return f"{value:,.3f}" if abs(value) < 1000 else f"{value:,.0f}"

    value = "" if np.isnan(row.value) else number(row.value)
    ends = "" if np.isnan(row.low) else f"[{number(row.low)}, {number(row.high)}]"
    if row.method.endswith("range") and value and ends:
        return f"{number(row.low)} to {number(row.high)} ({value})"
    return f"{value} {ends}".strip() or "no estimate"


def _image(size: tuple[float, float], draw: Callable[[Any], Any], n_panels: int = 1) -> str:
    """Return a drawing as a data address, without touching pyplot."""
    from matplotlib.figure import Figure

    figure, picture = Figure(size, layout="constrained"), io.BytesIO()
    draw(figure.subplots(1, n_panels))
    figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()


def _render(template: str, report: "AuditReport", **context: Any) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("fairlearn_partial", "auditing"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": _figure, "heading": title}
    context |= {"partial_gaps": _partial_gaps(report), "both_answers": _both_answers(report)}
    return environment.get_template(template).render(
        report=report, summary=_summary(report), notes=_notes, **context
    )
