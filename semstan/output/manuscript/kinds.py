"""A fit's tables by name, and those that its write-up holds."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from semstan.errors import SemstanError, one_of
from semstan.inference.posterior import Change
from semstan.output.diagrams import diagram
from semstan.output.manuscript.classes import classes, odds_ratios
from semstan.output.manuscript.correlations import correlations
from semstan.output.manuscript.indices import indices
from semstan.output.manuscript.loadings import loadings
from semstan.output.manuscript.page import Figure
from semstan.output.manuscript.paths import paths, variances
from semstan.output.manuscript.style import Subject
from semstan.output.manuscript.table import JournalTable
from semstan.output.manuscript.text import literal
from semstan.results.edits import has_changed

MOST_DIAGRAMS = 4
KINDS = {
    "fit": indices,
    "classes": classes,
    "membership": odds_ratios,
    "loadings": loadings,
    "correlations": correlations,
    "paths": paths,
    "variances": variances,
}


def table(subject: Subject, kind: str) -> JournalTable:
    if not subject.fit.datasets or has_changed(subject.fit.posterior, Change.LIKELIHOOD):
        subject = replace(subject, style=replace(subject.style, standardized=False))  # and the table says so
    return KINDS[one_of(kind, KINDS, "a kind of table")](subject)


def tables(subject: Subject) -> Iterator[JournalTable]:
    """Those that have something to say: not a growth model's fixed loadings, nor a factor's arbitrary variance."""
    spec = subject.fit.spec
    rows = [row for row in spec.rows if row.free and not row.hidden]
    is_about = {
        "loadings": any(row.op == "=~" for row in rows),
        "variances": spec.multilevel or any(row.op == "~1" and spec.is_latent(row.outcome) for row in rows),
    }
    for kind in KINDS:
        if is_about.get(kind, True):
            with suppress(SemstanError):  # the model has nothing of that kind
                yield table(subject, kind)


def figures(subject: Subject) -> Iterator[Figure]:
    """A diagram for each of the first groups, if pygraphviz is installed."""
    fit, style = subject.fit, subject.style
    if diagram.available():
        standardized = not has_changed(fit.posterior, Change.LIKELIHOOD)
        for number, group in enumerate(fit.spec.groups[:MOST_DIAGRAMS] or [None]):
            drawn = diagram.diagram(fit, diagram.View(group, style.labels), standardized, style.prob)
            title = "Path Diagram" + (f": {subject.place(number, None)}" if group else "")
            yield Figure(title, subject.note(literal(drawn.caption)), drawn.render)
