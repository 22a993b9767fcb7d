"""A fit at a glance: the verdict first, then the model, the data, the estimates and the priors."""

import pandas as pd

from semstan.inference.diagnostics import Diagnostics
from semstan.output.description import data_section, model_section, priors_section, run_line
from semstan.output.document import Document, Paragraph, Section
from semstan.output.tables import Columns, estimate_sections, icc_sections
from semstan.results.fitted import Fitted


def summary(fit: Fitted, diagnostics: Diagnostics, priors: pd.DataFrame, columns: Columns) -> Document:
    opening = verdict_section(fit, diagnostics), model_section(fit), data_section(fit)
    return Document.of(
        [*opening, *icc_sections(fit, columns), *estimate_sections(fit, columns), priors_section(priors)]
    )


def verdict_section(fit: Fitted, found: Diagnostics) -> Section:
    verdict = Paragraph(found.verdict, "good" if found.converged else "warning")
    paragraphs = [verdict, *(Paragraph(f"Note: {note}") for note in found.notes), Paragraph(run_line(fit))]
    if fit.posterior.prior_only:
        paragraphs.insert(1, Paragraph("Prior only: these draws come from the priors, not the data.", "warning"))
    return Section("", paragraphs)
