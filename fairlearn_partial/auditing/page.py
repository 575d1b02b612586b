"""Show an audit as HTML: in a notebook, or as a page of its own."""

import base64
import datetime
import io
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from importlib import metadata
from typing import TYPE_CHECKING, Any

import pandas as pd

from fairlearn_partial._plotting import title
from fairlearn_partial._statistics import Ranking
from fairlearn_partial.auditing import display, plots, wording
from fairlearn_partial.auditing.change import Change
from fairlearn_partial.auditing.wording import figure, in_words

if TYPE_CHECKING:
    from fairlearn_partial.auditing.report import AuditReport

_MAX_COLUMNS = 4  # of estimates, on a sheet of paper
_WIDE = 7.4  # inches


@dataclass(frozen=True)
class Heading:
    """What a page says of itself."""

    title: str
    model_name: Hashable | None
    date: datetime.date | str


@dataclass(frozen=True)
class Extras:
    """The answers that a page is handed, beside those that its report can work out."""

    drivers: list[pd.DataFrame]
    changes: list[Change]
    frontier: Any

    @classmethod
    def read(cls, report: AuditReport, drivers: Any, comparison: Any, frontier: Any) -> Extras:
        """Check the arguments of `to_html`, and withhold from them what the report does."""
        tables = (
            [] if drivers is None else drivers if isinstance(drivers, list | tuple) else [drivers]
        )
        if not all("groups" in getattr(table, "attrs", ()) for table in tables):
            raise ValueError("drivers is not what report.drivers returns. Pass that, or a list.")
        if frontier is not None and not hasattr(frontier, "baselines"):
            raise ValueError("frontier is not what fairness_frontier returns. Pass that.")
        others = (
            dict(comparison)
            if hasattr(comparison, "change") and hasattr(comparison, "keys")
            else {}
        )
        own = others.pop(report._name, None)
        if comparison is not None and (own is None or own._outcomes is not report._outcomes):
            raise ValueError(
                "comparison must be the result of compare_models that this report is from, as in "
                "both['current'].to_html(comparison=both)."
            )
        changes = [
            Change(replace(report, _outcomes=other._outcomes), report, (name, report._name))
            for name, other in others.items()
        ]
        return cls(list(tables), changes, frontier)


@dataclass(frozen=True)
class Image:
    """A drawing as a data address, with the text that stands in for it."""

    source: str
    text: str
    caption: str = ""


@dataclass(frozen=True)
class Section:
    """A heading, then paragraphs, lists, tables and images. A tuple holds a table's caption."""

    heading: str
    blocks: list[Any] = field(default_factory=list)


def as_notebook(report: AuditReport) -> str:
    """Return the printed report as a piece of HTML."""
    blocks = [*display.overview(report).items(), wording.notes(report.estimates, report.gaps)]
    return _render("notebook.html", report, blocks=blocks)


def as_page(report: AuditReport, heading: Heading, extras: Extras) -> str:
    """Return a page with a section for each question that was asked."""
    sections = [
        *_groups(report),
        *_marginals(report),
        *_controls(report),
        *(_drivers(report, table) for table in extras.drivers),
        *_periods(report),
        *_scores(report),
        *map(_comparison, extras.changes),
        *([] if extras.frontier is None else [_frontier(extras.frontier)]),
        *_metrics(report),
        Section("Assumptions", [wording.assumptions(report)]),
        *_doubts(report),
        *_group_model(report),
    ]
    try:
        version = metadata.version("fairlearn_partial")
    except metadata.PackageNotFoundError:  # as in a clone that was not installed
        version = ""
    context = {"heading": heading, "version": version, "answers": display.both_answers(report)}
    return _render("page.html", report, sections=sections, **context)


def _groups(report: AuditReport) -> Iterator[Section]:
    plain, reference = report.unadjusted(), report.reference_group
    metric, n_others = report._headline, len(report.groups) - 1
    blocks: list[Any] = [display.against(plain, reference)]
    if plain._ratios(metric, reference)[["value", "low"]].notna().any(axis=None):
        caption = plots.FOUR_FIFTHS * (metric == "selection_rate")
        size = _WIDE, 1 + 0.27 * n_others
        blocks.append(_image(size, lambda ax: plain.plot_ratios(ax=ax), "The ratios", caption))
    blocks.append(wording.notes(plain.estimates.loc[[metric]]))
    yield Section(f"{title(metric)}, compared with {reference}", blocks)


def _marginals(report: AuditReport) -> Iterator[Section]:
    for column in report._fitting.columns if report._fitting else []:
        heading = f"By {'column ' * isinstance(column, int)}{column} alone"
        try:
            own = report.marginal(column)
        except ValueError as refusal:
            yield Section(heading, [str(refusal)])
            continue
        sentences = " ".join(wording.findings(own) + wording.basis(own)[:1])
        yield Section(heading, [sentences, display.against(own.unadjusted(), own.reference_group)])


def _controls(report: AuditReport) -> Iterator[Section]:
    if not report.strata:
        return
    name, reference = in_words(report._headline), report.reference_group
    text = (
        f"These are ratios of the {name} to {reference}. A standardised ratio compares the groups "
        f"within each of the {len(report.strata)} strata of the controls, and gives every group "
        "everybody's mix of strata. A stratum in which either group has no estimate is left out, "
        "and named."
    )
    by_stratum = "By stratum", display.ratios(report, "strata")
    yield Section("Among similar people", [text, display.controls(report), by_stratum])


def _drivers(report: AuditReport, table: pd.DataFrame) -> Section:
    first, second = table.attrs["groups"]
    heading = f"What drives the difference between {first} and {second}"
    if report._measurer.too_few(report._measurer.rows)[list(report._pair(first, second))].any():
        return Section(heading, ["This is withheld, as too few rows of a group count."])
    if table["value"].isna().all():
        return Section(heading, [wording.notes(table.set_axis(["drivers"] * len(table)))])
    text = (
        f"The mean score of {first} less that of {second} is {wording.number(table['value'].sum())}"
        f"{' among similar people' * bool(report.strata)}, on the scale of the contributions. Each "
        "feature's part shows what the difference runs through in this model, not what causes it."
    )
    largest, scale = plots.largest_drivers(table), table["value"].abs().max()
    cells = pd.DataFrame(
        {"Part": [figure(row, scale) for row in largest.itertuples()]}, largest.index
    )
    size = _WIDE, 0.9 + 0.27 * len(largest)
    image = _image(size, lambda ax: plots.plot_drivers(table, ax), "Each feature's part")
    return Section(heading, [text, image, cells])


def _periods(report: AuditReport) -> Iterator[Section]:
    if report.periods and len(report.groups) > 1:
        text = (
            f"These are ratios of the {in_words(report._headline)} to {report.reference_group}"
            f"{', standardised within each period' * bool(report.strata)}."
        )
        image = _image((_WIDE, 3.3), lambda ax: report.plot_periods(ax=ax), "The ratios over time")
        yield Section("Over time", [text, image, display.ratios(report, "periods")])


def _scores(report: AuditReport) -> Iterator[Section]:
    terms, blocks = report._outcomes.terms, []
    if {"mean_score", "selection_rate"} <= terms.keys() and len(report.groups) > 1:
        caption = (
            "The ratio of selection rates if everybody from a cut-off up were selected"
            f"{', standardised' * bool(report.strata)}."
        )
        blocks.append(
            _image((_WIDE, 3.5), lambda ax: report.plot_cutoffs(ax=ax), "The ratios", caption)
        )
    if "calibration" in report.metrics and isinstance(terms.get("roc_auc"), Ranking):
        caption = "On the dashed line, a score means the same chance in every group."
        blocks.append(
            _image((_WIDE, 3.5), lambda ax: report.plot_score_bands(ax=ax), "Outcomes", caption)
        )
    if blocks:
        yield Section("The score", blocks)


def _comparison(change: Change) -> Section:
    after, before = change.names
    text = f"Each change is the figure of {after} less that of {before}, on the same rows."
    text = " ".join([*wording.change_findings(change), text])
    blocks = [text, *display.change_tables(change).items(), display.change_notes(change)]
    return Section(f"From {before} to {after}", blocks)


def _frontier(frontier: Any) -> Section:
    text = (
        "Each model is measured on rows that it was not trained on, which need not be those of "
        "this audit. The bars and brackets are the intervals of its change from the plain model."
    )
    table, image = (
        frontier.summary(),
        _image((_WIDE, 3.9), frontier.plot, "The models of the search"),
    )
    blocks = [text, image, table.rename(columns=title)]
    return Section("The search for a less discriminatory model", blocks)


def _metrics(report: AuditReport) -> Iterator[Section]:
    reference, n_metrics = report.reference_group, len(report.metrics)
    blocks: list[Any] = ["These are standardised to everybody's mix of strata."] * bool(
        report.strata
    )
    shape, size = plots.panel_layout(n_metrics, len(report.groups))

    def draw(axes: Any) -> None:
        report.plot(ax=plots.first_panels(axes, n_metrics))

    caption = "A dashed line is the figure of everybody together."
    blocks += [
        _image(size, draw, "The rates by group", caption, shape),
        display.by_group(report.estimates),
    ]
    explained = [report.estimates]
    if len(comparisons := report.compare()):
        blocks.append(
            (f"Differences from {reference}", display.by_group(comparisons.loc["difference"]))
        )
        ratios = comparisons.loc["ratio"]
        ratios = ratios[~ratios.index.isin(["calibration"], "metric")]  # which has a sign
        blocks.append((f"Ratios to {reference}", display.by_group(ratios)))
        explained.append(ratios)
    yield Section("Every metric", [*blocks, wording.notes(*explained)])
    partial = display.PARTIAL, display.partial_gaps(report)
    yield Section(
        display.gaps_heading(report), [display.gaps(report), wording.notes(report.gaps), partial]
    )


def _doubts(report: AuditReport) -> Iterator[Section]:
    """Yield what the figures would be under weaker assumptions."""
    estimator, plain = report._estimator, report.unadjusted()
    # Bounds move with each unknown row, and would give away the values of very few.
    n_unknown = estimator.count(~estimator.known & report._measurer.rows).sum()
    bounded = bool(n_unknown + 1e-6 >= report._min_count)
    aside = ["These leave the controls aside."] * bool(report.strata)
    if bounded and estimator.has_known and report.method != "range":
        names = plain.gaps.index[plain.gaps["low"].notna() & (plain.gaps.index != "roc_auc")]
        curves = [plain.sensitivity(name) for name in names[:2]]
        images = [_image((4.2, 2.9), c.plot, f"The {c.name}", c.verdict) for c in curves]
        if images:
            yield Section("If not answering depends on the group", [*aside, *images])
    methods = ["bounds"] * bounded if estimator.has_known else [*estimator.methods, "bounds"]
    for method in ["range"] * wording.is_doubted(report) + methods:
        if method != report.method:
            other = plain.using(method)
            text = wording.describe_method(other)
            heading = "Ranges" if method == "range" else " ".join(text.split()[:2]).strip(",")
            tables = display.gaps(other), display.by_group(other.estimates)
            yield Section(
                heading, [" ".join([text, *aside]), *tables, wording.notes(other.estimates)]
            )


def _group_model(report: AuditReport) -> Iterator[Section]:
    estimator, calibration = report._estimator, report.calibration
    if quality := estimator.quality:
        text = (
            "On {n_known:,} known rows that it did not learn from, its ROC AUC is {roc_auc:.3f} "
            "and its calibration error {calibration_error:.3f}. Its log loss is {log_loss:.3f}, "
            "against {baseline_log_loss:.3f} from the groups' shares alone. A weak group model "
            "widens the intervals."
        )
        blocks: list[Any] = [text.format(**quality)]
        if len(calibration):
            size = _WIDE, 3.2 + len(report.groups) / 12
            blocks.append(
                _image(size, lambda ax: plots.plot_calibration(calibration, ax), "Its calibration")
            )
        yield Section("The group model", blocks)
    elif estimator.has_known and not estimator.known.all() and report.method != "bounds":
        text = (
            "No model was found to do better than the groups' shares among known rows with the "
            "same label and decision, or there was too little to fit one on."
        )
        yield Section("The group model", [text])


def _image(
    size: tuple[float, float],
    draw: Callable[[Any], Any],
    text: str,
    caption: str = "",
    shape: tuple[int, int] = (1, 1),
) -> Image:
    """Return a drawing, without touching pyplot."""
    from matplotlib.figure import Figure

    canvas, picture = Figure(size, layout="constrained"), io.BytesIO()
    draw(canvas.subplots(*shape))
    canvas.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
    return Image(source, text, caption)


def _render(template: str, report: AuditReport, **context: Any) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("fairlearn_partial", "auditing"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["in_pieces"] = lambda table: display.in_pieces(table, _MAX_COLUMNS)
    environment.tests["instance"] = lambda block, kind: type(block).__name__ == kind
    opening = {"findings": wording.findings(report), "basis": wording.basis(report)}
    return environment.get_template(template).render(**opening, **context)
