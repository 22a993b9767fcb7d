"""A mixture in a paper: the tables of its classes and of what predicts them, and its sentences of the methods."""

from collections.abc import Iterator
from typing import Any

from semstan.inference.mixture.numbering import is_labelled
from semstan.inference.posterior import Change
from semstan.ir.classes import exchangeable
from semstan.ir.grouping import grouped
from semstan.ir.table import ROW_LEVEL, Spec
from semstan.output.classes import has_probabilities
from semstan.output.manuscript.style import Style, Subject, stacked, under
from semstan.output.manuscript.table import JournalTable, Line
from semstan.output.manuscript.text import DASH, italic, literal, number, series, some
from semstan.results import quantities
from semstan.results.classes import membership
from semstan.results.classes.profiles import class_profiles
from semstan.results.edits import require_unchanged
from semstan.results.fitted import Fitted

KINDS = {"regressions": "regression coefficients", "moderations": "moderation effects", "shapes": "shape parameters"}


def classes(subject: Subject) -> JournalTable:
    """The classes side by side: their sizes, and the means and probabilities of the outcomes."""
    fit, style, spec = subject.fit, subject.style, subject.fit.spec
    require_unchanged(fit.posterior, Change.LIKELIHOOD, "A table of classes")
    sizes = membership.class_sizes(fit, style.prob).assign(name="", category="")
    lines = [*sizes.itertuples(), *class_profiles(fit, None, style.prob).itertuples()]
    panels = {}
    for group, own in grouped((getattr(line, "group", ""), line) for line in lines).items():
        sections: dict[str, list[list[str]]] = {"": [], "Means": [], "Probabilities": []}
        for (name, category), by_class in grouped(((line.name, line.category), line) for line in own).items():
            stub = style.name(name) + (f" = {literal(category)}" if category else "") if name else "Share"
            heading = "Probabilities" if category else "Means" if name else ""
            sections[heading].append([stub, *_cells(style, by_class, spec.classes, heading != "Means")])
        shares = map(Line, sections.pop(""))
        panels[style.place(group, "")] = [*shares, *(line for pair in sections.items() for line in under(*pair))]
    columns = (italic("Mdn"), f"{style.percent}CrI")
    heads = [("Variable",), *((f"Class {k}", column) for k in range(1, spec.classes + 1) for column in columns)]
    separation = f"Entropy = {number(membership.entropy(fit), 2, True)}." if has_probabilities(fit) else ""
    legend = f"{italic('Mdn')} = {subject.distribution} median; CrI = equal-tailed credible interval."
    return JournalTable(
        "Sizes and Profiles of the Latent Classes", heads, stacked(panels), subject.note(separation, legend)
    )


def _cells(style: Style, lines: list[Any], count: int, bounded: bool) -> list[str]:
    cells = [DASH, ""] * count
    for line in lines:
        median = style.cells(line, bounded, sd=False)[0]
        cells[2 * line.latent_class - 2 : 2 * line.latent_class] = median, style.bracketed(line, bounded)
    return cells


def odds_ratios(subject: Subject) -> JournalTable:
    style, panels = subject.style, dict[str, list[Line]]()
    require_unchanged(subject.fit.posterior, Change.LIKELIHOOD, "A table of odds ratios")
    lines: list[Any] = list(membership.class_odds(subject.fit, 1, style.prob).itertuples())
    for (group, k), own in grouped(((getattr(line, "group", ""), line.latent_class), line) for line in lines).items():
        rows = [[style.name(line.predictor), *style.cells(line, sd=False)] for line in own]
        panels.setdefault(style.place(group, ""), []).extend(under(f"Class {k} against class 1", rows))
    meaning = f"{italic('OR')} = {subject.distribution} median of the odds ratio for one unit of the predictor."
    heads = [("Predictor",), *style.heads(sd=False, centre=italic("OR"))]
    return JournalTable("Predictors of Class Membership", heads, stacked(panels), subject.note(meaning, style.limits))


def class_sentences(fit: Fitted, style: Style) -> Iterator[str]:
    """What differs between the classes is read off the table, since the text may overrule the options."""
    spec = fit.spec
    if spec.classes == 1:
        return
    ways = _ways(spec)
    differ, equal = ([kind for kind, own in ways.items() if own == {way}] for way in (True, False))
    differ += [f"some {kind}" for kind, own in ways.items() if len(own) > 1]
    units = "cases" if spec.class_level == ROW_LEVEL else "clusters"
    held = f", and the {series(equal)} were held equal" if equal else ""
    yield f"The {units} fell into {spec.classes} latent classes, between which the {series(differ)} differed{held}."
    names = (row.rhs for row in spec.rows if spec.is_membership(row) and row.op == "~" and not row.hidden)
    if predictors := list(dict.fromkeys(names)):
        yield f"Membership was regressed on {some(map(style.name, predictors))} by a multinomial logit."
    yield "The class was summed out of the likelihood."
    if is_labelled(fit.posterior) and not fit.posterior.prior_only:
        labels = ", and the draws were relabelled against label switching" if exchangeable(spec) else ""
        yield f"The chains started at the best mode that a search from many starts found{labels}."
    if has_probabilities(fit):
        sizes = membership.class_sizes(fit, style.prob)["median"]
        shares = series(f"{100 * size:.1f}%" for size in sizes) if not spec.user_groups else ""
        opening = f"The classes held {shares} of the {units}, and the" if shares else "The"
        yield f"{opening} relative entropy was {number(membership.entropy(fit), 2, True)}."


def _ways(spec: Spec) -> dict[str, set[bool]]:
    """For each kind of free parameter, whether its members differ between classes."""
    rows = (row for row in quantities.visible_rows(spec) if not spec.is_membership(row))
    found: dict[str, set[bool]] = {}
    for own in grouped(((spec.group_of(row.group), row.slot), row) for row in rows).values():
        if any(row.free for row in own):
            kind = KINDS.get(quantities.kind(own[0]), quantities.kind(own[0]))
            kind = "latent means" if kind == "intercepts" and spec.is_latent(own[0].outcome) else kind
            found.setdefault(kind, set()).add(len(own) < spec.classes or len({row.parameter for row in own}) > 1)
    return found
