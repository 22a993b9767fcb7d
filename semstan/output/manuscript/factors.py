"""Tables of the measurement model: loadings by factor, and the factors' correlations with their reliabilities."""

from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np

from semstan.errors import SemstanError
from semstan.ir.grouping import grouped
from semstan.ir.table import Row
from semstan.output.manuscript.methods_model import rotation_sentence
from semstan.output.manuscript.methods_priors import shrinkage_sentences
from semstan.output.manuscript.style import Subject, rows_at, stacked, under, varies, within_one
from semstan.output.manuscript.table import Head, JournalTable, Line
from semstan.output.manuscript.text import DASH, bold, italic, number, sentences, series
from semstan.results.fitted import Fitted
from semstan.results.implied import moments_in_batches, r_squared
from semstan.results.intervals import describe
from semstan.results.quantities import place
from semstan.results.reliability import reliability

SALIENT = 0.3  # the usual bound above which a standardized loading is set in bold
MOST_SIDE_BY_SIDE = 2  # groups; more would need a smaller type
MOST_WITH_INTERVALS = 6  # latent variables in a table of correlations, for the same reason

type Estimate = tuple[Row, Any]  # a row with its figures


def loadings(subject: Subject) -> JournalTable:
    """A list by factor with intervals; or a matrix, if most items load on several factors."""
    fit, style = subject.fit, subject.style
    places = [index for index, row in enumerate(fit.spec.rows) if row.op == "=~" and not row.hidden]
    places = [index for index in places if fit.posterior.values[..., index].any()]
    if not places:
        raise SemstanError('This model has no loadings (=~). Try the table "paths".')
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
    parts = [rotation_sentence(spec, subject.style), *shrinkage_sentences(spec)]
    within = [word for word, has in (("group", spec.groups), ("level", spec.multilevel)) if has]
    if subject.style.standardized and within:
        parts.append(f"Variables are standardized within each {series(within)}.")
        if len({row.parameter for row, _ in found if row.free}) < sum(row.free for row, _ in found):
            parts.append("Loadings that are held equal can therefore differ.")
    if any(row.rhs in spec.categories for row, _ in found):
        parts.append("The loadings of ordinal items are those of their latent responses.")
    return sentences(parts)


def correlations(subject: Subject) -> JournalTable:
    """Those that the model implies, so that they exist for latent variables with predictors too."""
    fit, style, spec = subject.fit, subject.style, subject.fit.spec
    _ = fit.scales  # refuses an edited likelihood
    matrices, omegas = _latent_correlations(subject), None
    if not matrices:
        raise SemstanError('This model has no latent variables to correlate. Try the table "paths".')
    with suppress(SemstanError):  # as for growth factors and random coefficients
        omegas = reliability(fit, style.prob, "observed")
    most = max(len(names) for names, _ in matrices.values())
    intervals = most <= MOST_WITH_INTERVALS if style.intervals is None else style.intervals
    panels, size = {}, most if most > 1 else 0
    for (group, level), (names, figures) in sorted(matrices.items()):
        lines = []
        for i, name in enumerate(names):
            below = [figures[i * len(names) + j] for j in range(i)]
            omega = [] if omegas is None else rows_at(omegas, factor=name, **place(spec, group, level))[:1] or [None]
            medians = [number(own.median, style.digits, True) if own else "" for own in omega]
            medians += [
                number(own.median, style.digits, True) if intervals else style.starred(own, True) for own in below
            ]
            rest = [DASH, *[""] * (size - i - 1)] if size else []
            lines.append(Line([f"{i + 1}. {style.name(name)}" if size else style.name(name), *medians, *rest]))
            limits = [style.bracketed(own, True) if own else "" for own in (*omega, *below)]
            if intervals and any(limits):
                lines.append(Line(["", *limits, *[""] * len(rest)], "interval"))
        panels[subject.place(group, level)] = lines
    heads = [("Latent variable",), *([] if omegas is None else [("ω",)]), *((str(k + 1),) for k in range(size))]
    if len(heads) == 1:
        raise SemstanError("This model has one latent variable and no reliability, so there is nothing to tabulate.")
    brackets = f", with {style.percent}equal-tailed credible intervals in brackets" if intervals else ""
    parts = [f"Entries are {subject.distribution} medians{brackets}."]
    parts += ["The correlations are those that the model implies."] if size else []
    if omegas is not None:
        parts.append("ω = McDonald's omega, the share of variance in the sum of a factor's items that is due to it.")
        if turned := dict.fromkeys(name for names in omegas["reversed"] if names for name in names.split(", ")):
            parts.append(f"Reversed for that sum: {'; '.join(map(style.name, turned))}.")
    what = series([*(["Correlations"] if size else []), *([] if omegas is None else ["Reliabilities"])])
    note = subject.note(*parts, last=style.star if size and not intervals else "")
    return JournalTable(f"{what} of the Latent Variables", heads, stacked(panels), note)


def _latent_correlations(subject: Subject) -> dict[tuple[int, int], tuple[list[str], list[Any]]]:
    """By group and level: the latent variables that vary, and the figures of their matrix, row after row."""
    spec, batches = subject.fit.spec, []
    written = {name for row in spec.rows if not row.hidden for name in (row.lhs, row.random)}
    names: dict[tuple[int, int], list[str]] = {}
    for _, moments in moments_in_batches(subject.fit):
        for key, each in moments.items():
            assert each.cov is not None
            latents = (k for k, node in enumerate(each.nodes) if node.name in spec.level(key[1]).latents)
            own = [k for k in latents if each.nodes[k].name in written and each.variance[:, k].any()]
            if own:
                names[key], sd = [each.nodes[k].name for k in own], np.sqrt(each.variance[:, own])
                matrix = each.cov[:, own][:, :, own] / (sd[:, :, None] * sd[:, None, :])
                batches.append((key, matrix.reshape(len(matrix), -1)))
    return {
        key: (names[key], list(describe(np.concatenate(own), subject.style.prob).itertuples()))
        for key, own in grouped(batches).items()
    }
