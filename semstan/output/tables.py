"""The estimates in lavaan's sections, for each group, class and level."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.inference.posterior import Change
from semstan.ir.table import CLASS, Row, Spec
from semstan.output.document import Block, Paragraph, Section, Table, digits_for, number
from semstan.output.dynamics import dynamic_sections
from semstan.output.shrunk import Shrunk, shrunk_section
from semstan.results import added, quantities
from semstan.results.edits import has_changed
from semstan.results.estimates import estimates
from semstan.results.fitted import Fitted
from semstan.results.icc import icc
from semstan.results.implied import r_squared, random_coefficients
from semstan.results.intervals import tails

TITLES = {
    "loadings": "Latent Variables",
    "regressions": "Regressions",
    "covariances": "Covariances",
    "intercepts": "Intercepts",
    "thresholds": "Thresholds",
    "variances": "Variances",
    "moderations": "Moderation",
    "shapes": "Shape Parameters",
}


@dataclass(frozen=True)
class Columns:
    """Which figures a summary's tables show."""

    prob: float = 0.95
    mode: bool = False

    @property
    def header(self) -> list[str]:
        return ["Mean", "Median", "SD", *(f"{100 * tail:.6g}%" for tail in tails(self.prob))]

    def cells(self, figures: Any) -> list[str]:
        digits = digits_for(figures.sd)
        return [number(getattr(figures, name), digits) for name in ("mean", "median", "sd", "lower", "upper")]

    def table(self, keys: list[str], frame: pd.DataFrame) -> Table:
        """Any frame of intervals, under its `keys` columns."""
        rows = [[*(str(getattr(row, key)) for key in keys), *self.cells(row)] for row in frame.itertuples()]
        return Table([""] * len(keys) + self.header, rows, len(keys))


def estimate_sections(fit: Fitted, columns: Columns) -> Iterator[Section]:
    spec, rows = fit.spec, quantities.visible_rows(fit.spec)
    header, lines, table = _lines(fit.with_added, columns)
    shown: dict[tuple[int, int], dict[str, list[list[str]]]] = {}
    shrunk: dict[tuple[int, int], dict[str, list[Shrunk]]] = {}
    logits: list[list[str]] = []
    clear = (table["lower"] > 0) | (table["upper"] < 0)
    for row, line, is_clear, size in zip(rows, lines, clear, table["standardized"], strict=False):
        if spec.is_membership(row):
            logits.append([f"{line[0]} [{spec.groups[row.group]}]", *line[1:]])
        elif row.shrunk:
            shrunk.setdefault((row.group, row.level), {}).setdefault(row.op, []).append(Shrunk(line, is_clear, size))
        elif not row.is_zero or row.span or row.label or row.is_threshold:
            shown.setdefault((row.group, row.level), {}).setdefault(quantities.kind(row), []).append(line)
    standardizes = not has_changed(fit.posterior, Change.LIKELIHOOD)
    functions = {"Random Coefficients": random_coefficients, "R-Square": r_squared} if standardizes else {}
    derived = {title: function(fit, columns.prob) for title, function in functions.items()}
    count = len(rows) + len(spec.definitions)
    for (group, level), by_kind in sorted(shown.items()):
        if heading := _heading(spec, group, level):
            yield Section(heading)
        yield from (Section(title, [Table(header, by_kind[kind])]) for kind, title in TITLES.items() if kind in by_kind)
        yield from (shrunk_section(op, header, own) for op, own in shrunk.get((group, level), {}).items())
        for title, frame in derived.items():
            if len(own := _at(spec, frame, group, level)):
                yield Section(title, [columns.table([key for key in ("name", "quantity") if key in own], own)])
    yield from dynamic_sections(fit, columns.prob) if standardizes else ()
    if logits:
        yield Section("Whole model")
        yield Section("Class Membership (log odds against class 1)", [Table(header, logits)])
    if any(row.moderation for row in rows):
        note = (
            "A moderated parameter is given where its moderators are 0, and its Std.all is of its average over the "
            "rows. See fit.moderation() for other values."
        )
        yield Section("", [Paragraph(note)])
    if (spec.definitions or fit.posterior.added) and (spec.groups or spec.multilevel) and not logits:
        yield Section("Whole model")
    if spec.definitions:
        blocks: list[Block] = [Table(header, lines[len(rows) : count])]
        if standardizes and any(np.isnan(draws).all() for draws in fit.definitions(standardized=True).values()):
            blocks.append(Paragraph("Std.all is blank where no one set of SDs standardizes the expression."))
        yield Section("Defined Parameters", blocks)
    if fit.posterior.added:
        blocks = [Table(header, lines[count:])] if lines[count:] else []
        if long := added.unlisted(fit.posterior):
            blocks.append(Paragraph(f'Too long to list: {", ".join(long)}. See fit.draws("{long[0]}").'))
        yield Section("Added in the Edited Program", blocks)


def _lines(fit: Fitted, columns: Columns) -> tuple[list[str], list[list[str]], pd.DataFrame]:
    """The header, padded so that all sections line up, a line for each quantity, and the figures in those."""
    spec = fit.spec
    standardized: Floats | float = np.nan
    if not has_changed(fit.posterior, Change.LIKELIHOOD):
        with np.errstate(invalid="ignore"):
            standardized = np.median(fit.reported(standardized=True), axis=(0, 1))
    table = estimates(fit, False, columns.prob, columns.mode).assign(standardized=standardized)
    header = ["", *columns.header, *(["Mode"] if columns.mode else []), "Std.all", "R-hat", "ESS"]
    rows = [*quantities.visible_rows(spec), *[None] * len(spec.definitions)]
    titles = [_title(row) for row in rows if row] + [
        each.name if each.text == added.TEXT else f"{each.name} := {each.text}" for each in spec.definitions
    ]
    lines = [
        [title, *_figures(row, figures, columns)]
        for title, row, figures in zip(titles, rows, table.itertuples(), strict=True)
    ]
    widths = [
        max(map(len, column)) for column in zip(header, *lines[: len(lines) - len(spec.definitions)], strict=True)
    ]
    return [cell.rjust(width) for cell, width in zip(header, widths, strict=True)], lines, table


def _title(row: Row) -> str:
    remark = f"rv({row.random})" if row.random else row.label and f"({row.label})"
    remark = f"data({row.column})" if row.column else remark
    return " ".join(part for part in (row.lhs, row.op, row.rhs, remark) if part)


def _figures(row: Row | None, figures: Any, columns: Columns) -> list[str]:
    blanks = [""] * (5 if columns.mode else 4)
    if row and (row.random or row.column):
        standardized = number(figures.standardized) if row.random and figures.standardized else ""
        return ["random" if row.random else "data", *blanks, standardized, "", ""]
    if row and not row.free:
        value = number(figures.mean, digits_for(abs(figures.mean)))
        return [value, *blanks, number(figures.standardized), "", ""]
    mode = [number(figures.mode, digits_for(figures.sd))] if columns.mode else []
    ess = number(min(figures.ess_bulk, figures.ess_tail), 0)
    return [*columns.cells(figures), *mode, number(figures.standardized), number(figures.r_hat), ess]


def _heading(spec: Spec, group: int, level: int) -> str:
    parts = [f"Group {spec.user_groups[spec.group_of(group)]}"] if spec.user_groups else []
    if spec.classes > 1:
        parts.append(f"Class {spec.class_of(group) + 1}")
    if spec.multilevel:
        parts.append(f"Level {level} ({spec.level_name(level)})")
    return ", ".join(parts)


def _at(spec: Spec, frame: pd.DataFrame, group: int, level: int) -> pd.DataFrame:
    for column, value in quantities.place(spec, group, level).items():
        frame = frame[frame[column] == value]
    return frame


def icc_sections(fit: Fitted, columns: Columns) -> Iterator[Section]:
    spec = fit.spec
    try:
        iccs = icc(fit, columns.prob) if not has_changed(fit.posterior, Change.LIKELIHOOD) else pd.DataFrame()
    except SemstanError:  # the model has none
        return
    if len(iccs):
        if spec.classes > 1:
            iccs = iccs.assign(latent_class="class " + iccs["latent_class"].astype(str))
        if "level" in iccs:
            iccs = iccs.assign(level=iccs["level"].map(spec.level_name))
        blocks: list[Block] = [
            columns.table([k for k in ("group", "latent_class", "name", "level") if k in iccs], iccs)
        ]
        if "level" in iccs:
            note = "Each is a level's share of the variance. For two rows' correlation, add those that they share."
            blocks.append(Paragraph(note))
        yield Section("Intraclass Correlations (ICC)", blocks)


def standardized_table(fit: Fitted, columns: Columns) -> Table:
    """The standardized solution with its intervals, apart from what is 0 or has no standardized value."""
    frame = estimates(fit, True, columns.prob, mode=False).query("mean.notna() & mean != 0")
    texts = {key: frame[key].astype("string") for key in ("group", "level", "latent_class") if frame[key].notna().any()}
    places = {key: (f"{CLASS} " + own if key == "latent_class" else own).fillna("") for key, own in texts.items()}
    return columns.table(["lhs", "op", "rhs", *places], frame.assign(**places))
