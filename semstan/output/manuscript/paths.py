"""Tables of the structural model: its paths, and the means and variances of growth and multilevel models."""

from collections.abc import Callable
from typing import Any

from semstan.errors import SemstanError
from semstan.inference.posterior import Change
from semstan.ir.expressions import names as names_in
from semstan.ir.grouping import grouped
from semstan.ir.table import Node, Row
from semstan.numerics.series.form import is_series
from semstan.output.manuscript.style import AT_ZERO, Subject, rows_at, stacked, under, within_one
from semstan.output.manuscript.table import JournalTable, Line
from semstan.output.manuscript.text import italic, literal, series
from semstan.output.occasions import beside_random_variances
from semstan.results import added
from semstan.results.edits import has_changed
from semstan.results.implied import r_squared, random_coefficients
from semstan.results.intervals import describe
from semstan.results.quantities import place, visible_rows

R_SQUARED = f"{italic('R')}²"
SECTIONS = {"~": "Paths", ":~": "Moderation of parameters", "~~": "Covariances"}


class _Estimates:
    """Each reported quantity's figures, raw and standardized, as the cells of a line."""

    def __init__(self, subject: Subject, standardized: bool) -> None:
        fit, self.style = subject.fit.with_added, subject.style
        self.standardized = standardized and not has_changed(fit.posterior, Change.LIKELIHOOD)
        raw, scaled = (describe(fit.reported(own), self.style.prob).itertuples() for own in (False, self.standardized))
        pairs, rows = list(zip(raw, scaled, strict=True)), visible_rows(fit.spec)
        self.rows = [(row, *pair) for row, pair in zip(rows, pairs, strict=False)]
        self.rows = [each for each in self.rows if not fit.spec.is_membership(each[0])]  # it has tables of its own
        self.defined = [(one, *pair) for one, pair in zip(fit.spec.definitions, pairs[len(rows) :], strict=True)]
        # An edited program's arrays, such as log_lik, would swamp the table.
        self.defined = [each for each in self.defined if each[0].text != added.TEXT or "[" not in each[0].name]
        self.bounded = within_one(own for row, _, own in self.rows if row.op in SECTIONS)
        self.bounded &= within_one(own for _, _, own in self.defined)

    @property
    def blank(self) -> list[str]:
        return [""] * (len(self.style.heads()) + self.standardized * len(self.style.heads(sd=False)))

    def cells(self, name: str, raw: Any, scaled: Any) -> list[str]:
        return [
            name,
            *self.style.cells(raw),
            *(self.style.cells(scaled, self.bounded, sd=False) if self.standardized else []),
        ]

    def table(self, subject: Subject, title: str, panels: dict[str, list[Line]], *notes: str) -> JournalTable:
        style, lines = self.style, stacked(panels)
        heads = (
            style.heads("Unstandardized") + style.heads("Standardized", sd=False)
            if self.standardized
            else style.heads()
        )
        note = subject.note(*notes, style.legend(subject.distribution), lines=lines)
        return JournalTable(title, [("Parameter",), *heads], lines, note)


def paths(subject: Subject) -> JournalTable:
    """The covariances of factors without predictors are left to the table of correlations."""
    fit, spec, style = subject.fit, subject.fit.spec, subject.style
    found = _Estimates(subject, style.standardized)
    predicted = {row.outcome for row in spec.rows if row.op == "~" and not row.hidden and not row.is_zero}

    def is_shown(row: Row) -> bool:
        if row.is_covariance:
            nodes = Node(row.lhs, row.level), Node(row.rhs, row.level)
            return not all(node.name in spec.level(row.level).latents and node not in predicted for node in nodes)
        return row.op in SECTIONS and not row.is_variance

    shown = [
        each
        for each in found.rows
        if is_shown(each[0]) and (each[0].random or each[0].column or each[1].median or each[1].sd)
    ]
    shown = [each for each in shown if not (each[0].shrunk and each[1].lower < 0 < each[1].upper)]
    if not shown and not found.defined:
        raise SemstanError('This model has no regressions, residual covariances or := lines. Try the table "loadings".')
    is_plain = not has_changed(fit.posterior, Change.LIKELIHOOD)
    explained, random = (each(fit, style.prob) if is_plain else None for each in (r_squared, random_coefficients))

    def cells(row: Row, raw: Any, scaled: Any) -> list[str]:
        if row.column:
            return [f"{style.row(row)} (fixed at {style.name(row.column)})", *found.blank]
        if not row.random:
            return found.cells(style.row(row), raw, scaled)
        own = rows_at(random, name=row.random, **place(spec, row.group, row.level))
        name = f"{style.row(row)} (mean of {style.name(row.random)})"
        return found.cells(name, own[0], own[2]) if own else [name, *found.blank]

    panels = {}
    for (group, level), own in sorted(grouped(((e[0].group, e[0].level), e) for e in shown).items()):
        lines = []
        for op, heading in SECTIONS.items():
            lines += under(heading, [cells(*each) for each in own if each[0].op == op])
        shares = [one for one in rows_at(explained, **place(spec, group, level)) if Node(one.name, level) in predicted]
        if found.standardized:
            blank = [""] * len(style.heads())
            rows = [[style.name(one.name), *blank, *style.cells(one, True, sd=False)] for one in shares]
        else:
            rows = [[style.name(one.name), *style.cells(one, True)] for one in shares]
        panels[subject.place(group, level)] = lines + under(f"Variance explained ({R_SQUARED})", rows)
    defined = under("Defined parameters", [found.cells(style.name(one.name), *pair) for one, *pair in found.defined])
    whole = "Whole model" if spec.groups or spec.multilevel else ""
    panels[whole] = [*panels.get(whole, []), *defined]
    rows_shown = [row for row, *_ in shown]
    has = {
        "Path Coefficients": any(row.op != "~~" for row in rows_shown),
        "Covariances": any(row.op == "~~" for row in rows_shown),
        "Defined Parameters": bool(found.defined),
    }
    title = series(name for name, present in has.items() if present)
    return found.table(subject, title, panels, *_remarks(subject, rows_shown, found.standardized))


def _remarks(subject: Subject, rows: list[Row], standardized: bool) -> list[str]:
    spec, style, remarks = subject.fit.spec, subject.style, []
    if any(row.op == "~~" for row in rows):
        remarks.append("↔ is a covariance, of the residuals where variables have predictors")
        remarks[-1] += "; standardized, it is their correlation." if standardized else "."
    for (lhs, rhs), fixed in {(row.lhs, row.rhs): one for row, one in beside_random_variances(spec, rows)}.items():
        factor = f" times the residual standard deviation of {style.name(fixed)}" if fixed else ""
        pair = f"{style.name(lhs)} ↔ {style.name(rhs)}"
        remarks.append(f"As a variance is random, the unstandardized {pair} within clusters is a correlation{factor}.")
    if standardized and is_series(spec):
        sds = "stationary standard deviations" if spec.has_lags else "standard deviations"
        how = (
            f"each cluster's own {sds} at the within level, and are averaged"
            if spec.multilevel
            else f"the implied {sds}"
        )
        remarks.append(f"Standardized estimates take {how}.")
    if any(row.moderation for row in spec.rows if not row.hidden):
        remarks.append(f"A moderation is the change for one unit of its moderator. {AT_ZERO}")
    if any(row.shrunk and row.is_covariance for row in spec.rows):
        remarks.append("Residual covariances with a shrinkage prior are listed only if their interval excludes zero.")
    outcomes = dict.fromkeys(row.lhs for row in rows if row.op == "~" and not spec.family(row.lhs).additive)
    for family, names in grouped((spec.families[name], name) for name in outcomes).items():
        own = spec.family(names[0]).link_scale
        scale = f"scale of the {own}" if own else f"{family if names[0] in spec.categories else 'log'} scale"
        remarks.append(f"Effects on {series(map(style.name, names))} are on the {scale}.")
    used = {one.name: one for one in spec.definitions}
    if used:
        labelled = {row.label: row for row in reversed(spec.rows) if row.label and not row.hidden}
        formulas = [f"{style.name(name)} = {literal(one.text)}" for name, one in used.items()]
        needed = dict.fromkeys(name for one in used.values() for name in names_in(one.expression) if name in labelled)
        keys = [f"{literal(name)} is {_located(subject, labelled[name])}" for name in needed]
        remarks.append(f"Defined as: {'; '.join(formulas)}{', where ' if keys else ''}{series(keys)}.")
    return remarks


def _located(subject: Subject, row: Row) -> str:
    where = subject.place(row.group, row.level)
    return subject.style.row(row) + (f" ({where})" if where else "")


def variances(subject: Subject) -> JournalTable:
    """Of every variable that is no indicator. They are in the data's units, since standardizing would hide them."""
    spec, style, found = subject.fit.spec, subject.style, _Estimates(subject, False)
    indicators = {row.outcome for row in spec.rows if row.op == "=~" and not spec.is_latent(row.outcome)}
    predicted = {(row.group, row.outcome) for row in spec.rows if row.is_coefficient and not row.is_zero}
    items = {node.name for node in indicators}
    sections: dict[str, Callable[[Row], bool]] = {
        "Means": lambda row: row.op == "~1" and (row.group, row.outcome) not in predicted,
        "Intercepts": lambda row: row.op == "~1" and (row.group, row.outcome) in predicted,
        "Variances": lambda row: row.is_variance and (row.group, row.outcome) not in predicted,
        "Residual variances": lambda row: row.is_variance and (row.group, row.outcome) in predicted,
    }
    estimated = {row.slot for row in spec.rows if row.free}
    shown = [each for each in found.rows if each[0].slot in estimated and each[0].lhs not in items]
    panels = {}
    for (group, level), own in sorted(grouped(((e[0].group, e[0].level), e) for e in shown).items()):
        panels[subject.place(group, level)] = [
            line
            for heading, holds in sections.items()
            for line in under(heading, [found.cells(style.name(row.lhs), *pair) for row, *pair in own if holds(row)])
        ]
    if not any(panels.values()):
        raise SemstanError("This model estimates no mean or variance but those of indicators. See fit.estimates().")
    return found.table(
        subject,
        "Means and Variances",
        panels,
        "Estimates are unstandardized.",
        AT_ZERO if any(row.moderation for row, *_ in found.rows) else "",
    )
