"""Lay an audit out as tables of text, for the terminal, the notebook and the page."""

import textwrap
from collections.abc import Hashable, Iterable
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairlearn_partial._parameters import preview
from fairlearn_partial._plotting import title
from fairlearn_partial.auditing import wording
from fairlearn_partial.auditing.wording import figure, in_words, number

if TYPE_CHECKING:
    from fairlearn_partial.auditing.change import Change
    from fairlearn_partial.auditing.report import AuditReport

_WIDTH = 100


def as_text(report: AuditReport) -> str:
    """Return the findings, what they rest on, and the tables."""
    sentences = wording.findings(report) + wording.basis(report)
    blocks = [textwrap.fill(" ".join(sentences), _WIDTH)]
    blocks += [_printed(table, name) for name, table in overview(report).items()]
    notes = [textwrap.fill(note, _WIDTH) for note in wording.notes(report.estimates, report.gaps)]
    return "\n\n".join([*blocks, "\n".join(notes)]).rstrip()


def change_as_text(change: Change) -> str:
    """Return the main changes, and who gains and loses."""
    tables = [_printed(table, name) for name, table in change_tables(change).items()]
    notes = [textwrap.fill(note, _WIDTH) for note in change_notes(change)]
    opening = [f"From {change.names[1]} to {change.names[0]}.", *wording.change_findings(change)]
    return "\n\n".join([textwrap.fill(" ".join(opening), _WIDTH), *tables, *notes])


def change_tables(change: Change) -> dict[str, pd.DataFrame]:
    """Return the tables of a change, by their headings."""
    tables = {"": _changes(change.unadjusted())}
    if change.before.strata:
        tables["With the controls: standardised ratios, and the worst strata"] = _changes(change)
    tables["Who gains or loses the positive decision"] = _moves(change)
    return {heading: table for heading, table in tables.items() if table.size}


def change_notes(change: Change) -> list[str]:
    """Return why any of those changes is missing, or says little."""
    table = change.table
    figures, metrics = (table.index.get_level_values(level) for level in ("figure", "metric"))
    ratios = (figures == "ratio") & (metrics == change.before._headline)
    return wording.notes(table[ratios | figures.isin(["gap", "overall"])].droplevel("figure"))


def overview(report: AuditReport) -> dict[str, pd.DataFrame]:
    """Return the tables of a printed report, by their headings. A range leads with the gaps."""
    name, reference = in_words(report._headline), report.reference_group
    gap_tables = {gaps_heading(report): gaps(report), PARTIAL: partial_gaps(report)}
    tables = {"": both_answers(report)} | (gap_tables if report.method == "range" else {})
    tables[f"{title(name)}, compared with {reference}"] = against(report.unadjusted(), reference)
    if report.strata:
        tables[f"Ratio of the {name} to {reference}, with the controls"] = controls(report)
    if report.periods:
        tables[f"Ratio of the {name} to {reference}, by period"] = ratios(report, "periods")
    if len(report.metrics) > 1 or report.strata:
        tables["By group" + ", standardised" * bool(report.strata)] = by_group(report.estimates)
    return {heading: table for heading, table in (tables | gap_tables).items() if table.size}


PARTIAL = "Among the groups that have an estimate; over all groups, the gaps are at least as large"


def gaps_heading(report: AuditReport) -> str:
    """Return the heading of the table of gaps."""
    return "Gaps" + ", each in its worst stratum" * bool(report.strata)


def against(report: AuditReport, reference: Hashable) -> pd.DataFrame:
    """Return each group's first metric, with its difference from a reference and its ratio."""
    metric, rows = report._headline, {}
    for group in report.groups:
        rate, is_other = report.rate(metric, group), group != reference
        contrasts = {"Ratio": report.ratio, "Difference": report.difference}
        rows[group] = {"Known rows": _count(rate.n_known, rate.reason), title(metric): figure(rate)}
        for name, contrast in contrasts.items():
            rows[group][name] = figure(contrast(metric, group, reference)) if is_other else ""
    table = _frame(rows)
    return table if report._estimator.has_known else table.drop(columns="Known rows")


def by_group(estimates: pd.DataFrame) -> pd.DataFrame:
    """Return a column for each metric, from a table with a row for each metric and group."""
    rows: dict[Hashable, dict[str, str]] = {}
    for row in estimates.itertuples():
        rows.setdefault(row.Index[1], {})[title(row.Index[0])] = figure(row)
    return _frame(rows)


def gaps(report: AuditReport) -> pd.DataFrame:
    """Return each gap, with the rows that count."""
    return _frame({title(name): _gap(report, name, None) for name in report.gaps.index})


def partial_gaps(report: AuditReport) -> pd.DataFrame:
    """Return each gap that some groups leave without an estimate, among the other groups."""
    rows = {}
    for name in report.gaps.index:
        parts = report._parts(name, None, report._by_stratum)
        lacks = np.isnan([part.span[0] for part in parts]).sum(axis=0) > 0
        left_out, rest = (list(compress(report.groups, chosen)) for chosen in (lacks, ~lacks))
        if left_out and len(rest) > 1:
            rows[title(name)] = _gap(report, name, rest) | {"Left out": preview(left_out, 20)}
    return _frame(rows)


def both_answers(report: AuditReport) -> pd.DataFrame:
    """Return the gaps with and without missing at random, if the data reject it."""
    if not wording.is_doubted(report):
        return pd.DataFrame()
    plain = report.unadjusted()
    reports = {"If it depends on the group": plain.using("range"), "If it does not": plain}
    columns = {name: list(map(figure, r.gaps.itertuples())) for name, r in reports.items()}
    return pd.DataFrame(columns, [f"{title(name)} gap" for name in report.gaps.index])


def controls(report: AuditReport) -> pd.DataFrame:
    """Return each ratio before and after standardising, over the strata that allow it."""
    metric, reference, rows = report._headline, report.reference_group, {}
    for group in report._others(reference):
        kept, share = wording.shared(report, group)
        left_out = [s for s in report.strata if kept is not None and s not in kept.strata]
        rows[group] = {
            "Without controls": figure(report.unadjusted().ratio(metric, group, reference)),
            "Standardised": figure((kept or report).ratio(metric, group, reference)),
            "Strata left out": f"{preview(left_out)}: {1 - share:.0%} of rows" * bool(left_out),
        }
    table = _frame(rows)
    return table.loc[:, (table != "").any()]


def ratios(report: AuditReport, divided_by: str) -> pd.DataFrame:
    """Return each group's ratio in each of the "strata" or "periods", and the latter's change."""
    metric, reference, names = report._headline, report.reference_group, getattr(report, divided_by)
    sources: dict[str, AuditReport | Change]
    sources = {str(name): report.within(**{divided_by: name}) for name in names}
    if divided_by == "periods" and len(names) > 1:
        sources["Last less first"] = report.change(names[-1], names[0])
    others = report._others(reference)
    return _frame(
        {
            name: {group: figure(source.ratio(metric, group, reference)) for group in others}
            for name, source in sources.items()
        }
    )


def _changes(change: Change) -> pd.DataFrame:
    """Return the changes in the first metric's ratios, in the gaps, and over everybody."""
    table, metric, rows = change.table, change.before._headline, {}
    for row in table.itertuples():
        kind, name, group = row.Index
        labels = {"gap": f"{title(name)} gap"}
        if not change.before.strata:
            labels["overall"] = f"Overall {in_words(name)}"
        if name == metric:
            labels["ratio"] = f"{title(name)}, {group} to {change.reference_group}"
        if kind in labels:
            sides = {"Before": row.before, "After": row.after}
            scale = table.loc[table.index.isin([name], "metric"), "before"].abs().max()
            values = {side: "" if np.isnan(v) else number(v, scale) for side, v in sides.items()}
            rows[labels[kind]] = values | {"Change": figure(row, scale)}
    return _frame(rows)


def _moves(change: Change) -> pd.DataFrame:
    """Return how many of each group gain and lose the positive decision."""
    rows: dict[Hashable, dict[str, str]] = {}
    if change._is_of_models and "selection_rate" in change.before._outcomes.terms:
        for row in change.moves.itertuples():
            move, group = row.Index
            count = "" if np.isnan(row.n_rows) else f"{row.n_rows:,.0f}"
            cells = {f"Share that {move}": figure(row), f"Rows that {move[:-1]}": count}
            rows[group] = rows.get(group, {}) | cells
    return _frame(rows)


def in_pieces(table: pd.DataFrame, n_columns: int) -> Iterable[pd.DataFrame]:
    """Yield a wide table as several of about equal width, each with at most some columns."""
    for columns in np.array_split(range(table.shape[1]), max(-(-table.shape[1] // n_columns), 1)):
        yield table.iloc[:, columns]


def _gap(report: AuditReport, name: str, groups: list[Hashable] | None) -> dict[str, str]:
    gap = report.gap(name, groups=groups)
    counts = {"Known": f"{gap.n_known:,}", "Unknown": f"{gap.n_unknown:,}"}
    return {"Largest minus smallest": figure(gap)} | counts


def _count(n_known: int, reason: str) -> str:
    return "" if wording.WITHHELD in reason else f"{n_known:,}"


def _frame(rows: dict) -> pd.DataFrame:
    index = pd.Index(list(rows), dtype=object, tupleize_cols=False)
    return pd.DataFrame(list(rows.values()), index)


def _printed(table: pd.DataFrame, heading: str) -> str:
    is_wide = len(table.to_string().partition("\n")[0]) > _WIDTH
    pieces = [piece.to_string() for piece in in_pieces(table, 3 if is_wide else table.shape[1])]
    return "\n".join([heading] * bool(heading) + pieces)
