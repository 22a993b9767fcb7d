"""A fit at a glance: the verdict first, then the model, the data, the estimates and the priors."""

from typing import TYPE_CHECKING

from semstan.output.description import data_section, model_section, priors_section, run_line
from semstan.output.document import Document, Paragraph, Section
from semstan.output.tables import Columns, estimate_sections, icc_sections

if TYPE_CHECKING:
    from semstan.api.fit import Fit


def summary(fit: "Fit", columns: Columns) -> Document:
    return Document.of(
        [
            verdict_section(fit),
            model_section(fit),
            data_section(fit),
            *icc_sections(fit, columns),
            *estimate_sections(fit, columns),
            priors_section(fit),
        ]
    )


def verdict_section(fit: "Fit") -> Section:
    found = fit.diagnostics
    verdict = Paragraph(found.verdict, "good" if found.converged else "warning")
    paragraphs = [verdict, *(Paragraph(f"Note: {note}") for note in found.notes), Paragraph(run_line(fit))]
    if fit.posterior.prior_only:
        paragraphs.insert(1, Paragraph("Prior only: these draws come from the priors, not the data.", "warning"))
    return Section("", paragraphs)
