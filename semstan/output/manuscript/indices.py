"""The table of a fit's indices."""

from contextlib import suppress
from dataclasses import replace

from semstan.errors import SemstanError
from semstan.inference.posterior import Change
from semstan.output.manuscript.columns import INDICES, PPP
from semstan.output.manuscript.frames import for_readers
from semstan.output.manuscript.style import Subject
from semstan.output.manuscript.table import JournalTable, Line
from semstan.output.manuscript.text import literal, number, probability
from semstan.results.checks.indices import fit_indices, ppp
from semstan.results.edits import require_unchanged


def indices(subject: Subject) -> JournalTable:
    """With their means, as comparisons have them."""
    fit, style = subject.fit, replace(subject.style, digits=max(subject.style.digits, 3))
    require_unchanged(fit.posterior, Change.LIKELIHOOD, "A table of fit indices")
    p, lines, notes = ppp(fit, None, None), [], []
    if fit.options.is_survey:
        notes.append("The chi-square behind these figures was scaled for the sampling design.")
    with suppress(SemstanError):  # the indices are given only where they are valid
        found = fit_indices(fit, style.prob, None)
        notes += for_readers(found.attrs.get("notes", ()))
        for name, figures in found.iterrows():
            values = (number(figures[key], style.digits, True) for key in ("mean", "lower", "upper"))
            lines.append(Line([literal(name), *values]))
            notes += [f"{index} = {meaning}." for index, meaning in INDICES.items() if index in str(name)]
    lines.append(Line(["PPP", probability(p), *[""] * (2 if lines else 0)]))
    if len(lines) == 1:
        return JournalTable("Model Fit", [("Index",), ("Estimate",)], lines, subject.note(PPP))
    note = subject.note("The estimate of an index is its posterior mean.", *notes, PPP, style.limits)
    return JournalTable("Model Fit", [("Index",), *style.heads(sd=False, centre="Estimate")], lines, note)
