"""The table of loadings by factor."""

from collections import Counter
from typing import Any

from semstan.errors import SemstanError
from semstan.inference.posterior import Change
from semstan.ir.exploratory import SALIENT
from semstan.ir.grouping import grouped
from semstan.ir.table import Row
from semstan.output.manuscript.methods_model import rotation_sentence
from semstan.output.manuscript.methods_priors import shrinkage_sentences
from semstan.output.manuscript.style import AT_ZERO, Subject, rows_at, stacked, under, varies, within_one
from semstan.output.manuscript.table import Head, JournalTable, Line
from semstan.output.manuscript.text import bold, italic, number, sentences, series
from semstan.results.edits import has_changed
from semstan.results.fitted import Fitted
from semstan.results.implied import r_squared
from semstan.results.intervals import describe
from semstan.results.quantities import place

MOST_SIDE_BY_SIDE = 2  # groups; more would need a smaller type

type Estimate = tuple[Row, Any]  # a row with its figures


def loadings(subject: Subject) -> JournalTable:
    """A list by factor with intervals; or a matrix, if most items load on several factors."""
    fit, style = subject.fit, subject.style
    places = [index for index, row in enumerate(fit.spec.rows) if row.op == "=~" and not row.hidden]
    places = [index for index in places if not fit.spec.rows[index].is_zero and not fit.spec.rows[index].column]
    if not places:
        raise SemstanError('This model has no loadings (=~) to tabulate. Try the table "paths".')
    figures = describe(fit.values(style.standardized)[..., places], style.prob).itertuples()
    found = [(fit.spec.rows[index], own) for index, own in zip(places, figures, strict=True)]
    as_list = not is_dense(fit) if style.intervals is None else style.intervals
    bounded = style.standardized and within_one(own for _, own in found)
    title = f"{'Standardized' if style.standardized else 'Unstandardized'} Factor Loadings"
    return (_listed if as_list else _matrix)(subject, title, found, bounded)


def is_dense(fit: Fitted) -> bool:
    """Whether most items have several free loadings, as in an exploratory or a bifactor model."""
    rows = [row for row in fit.spec.rows if row.op == "=~" and not row.is_zero]
    counts = Counter((row.group, row.outcome) for row in rows if row.free)
    return 2 * sum(count > 1 for count in counts.values()) > len({(row.group, row.outcome) for row in rows})


def _listed(subject: Subject, title: str, found: list[Estimate], bounded: bool) -> JournalTable:
    spec, style = subject.fit.spec, subject.style
    beside = 1 < spec.n_groups <= MOST_SIDE_BY_SIDE
    groups = [subject.place(group, None) for group in range(spec.n_groups)]
    heads = [head for group in groups for head in style.heads(group)] if beside else style.heads()
    panels = {}
    for (group, level), own in sorted(grouped(((0 if beside else e[0].group, e[0].level), e) for e in found).items()):
        lines: list[Line] = []
        for factor, estimates in grouped((row.lhs, (row, figures)) for row, figures in own).items():
            cells = {(row.rhs, row.group): style.cells(figures, bounded) for row, figures in estimates}
            shown, blank = range(spec.n_groups) if beside else [group], [""] * len(style.heads())
            items = dict.fromkeys(row.rhs for row, _ in estimates)
            rows = [[style.name(item), *(c for k in shown for c in cells.get((item, k), blank))] for item in items]
            lines += under(style.name(factor), rows)
        panels[subject.place(None if beside else group, level)] = lines
    lines = stacked(panels)
    note = subject.note(_scale(subject, found), style.legend(subject.distribution), lines=lines)
    return JournalTable(title, [("Factor and indicator",), *heads], lines, note)


def _matrix(subject: Subject, title: str, found: list[Estimate], bounded: bool) -> JournalTable:
    spec, style = subject.fit.spec, subject.style
    factors = list(dict.fromkeys(row.lhs for row, _ in found))
    explained = r_squared(subject.fit, style.prob) if style.standardized else None

    def cell(figures: Any) -> str:
        text = "" if figures is None else style.starred(figures, bounded)
        return (
            bold(text) if text and style.standardized and round(abs(figures.median), style.digits) >= SALIENT else text
        )

    # Items stand under the factor of their largest loading, in all groups alike.
    by_size = sorted(found, key=lambda each: (-each[0].group, -each[0].level, abs(each[1].median)))
    main_factor, panels = {row.rhs: factors.index(row.lhs) if style.standardized else 0 for row, _ in by_size}, {}
    for (group, level), own in sorted(grouped(((e[0].group, e[0].level), e) for e in found).items()):
        by_pair, lines = {(row.lhs, row.rhs): figures for row, figures in own}, []
        for item in sorted(dict.fromkeys(row.rhs for row, _ in own), key=main_factor.__getitem__):
            cells = [style.name(item), *(cell(by_pair.get((factor, item))) for factor in factors)]
            if explained is not None:
                share = rows_at(explained, name=item, **place(spec, group, level))
                cells.append(number(share[0].median, style.digits, True) if share else "")
            lines.append(Line(cells))
        panels[subject.place(group, level)] = lines
    heads: list[Head] = [("Indicator",), *(("Factor", style.name(factor)) for factor in factors)]
    lines = stacked(panels)
    parts = [f"Entries are {subject.distribution} medians.", _scale(subject, found)]
    if explained is not None:
        heads.append((f"{italic('R')}²",))
        parts.append(f"Loadings of {number(SALIENT, 2, True)} or more in size are in bold.")
        parts.append(f"{italic('R')}² = share of the indicator's variance that is explained.")
    parts += ["A blank is a loading fixed at zero."] if any("" in line.cells for line in lines) else []
    starred = any(varies(figures) for _, figures in found)
    return JournalTable(title, heads, lines, subject.note(*parts, lines=lines, last=style.star if starred else ""))


def _scale(subject: Subject, found: list[Estimate]) -> str:
    spec = subject.fit.spec
    parts = [rotation_sentence(spec, subject.style)]
    parts += [] if has_changed(subject.fit.posterior, Change.PRIORS) else shrinkage_sentences(spec)
    within = [
        word
        for word, has in (("group", spec.user_groups), ("class", spec.classes > 1), ("level", spec.multilevel))
        if has
    ]
    if subject.style.standardized and within:
        parts.append(f"Variables are standardized within each {series(within)}.")
        if len({row.parameter for row, _ in found if row.free}) < sum(row.free for row, _ in found):
            parts.append("Loadings that are held equal can therefore differ.")
    changed = [spec.rows[index] for index in spec.moderations if spec.rows[index].op == "=~"]
    parts += [AT_ZERO] if any(not row.column for row in changed) else []
    parts += (
        ["Loadings that are fixed at a column's values are left out."] if any(row.column for row in changed) else []
    )
    families = [spec.family_at(row.outcome) for row, _ in found]
    if any(family.cumulative for family in families):
        parts.append("The loadings of ordinal items are those of their latent responses.")
    for name, scale in {family.name: family.link_scale for family in families if family.link_scale}.items():
        parts.append(f"The loadings of {name.replace('_', ' ')} items are on the scale of the {scale}.")
    return sentences(parts)
