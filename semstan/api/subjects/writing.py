"""A fit in a paper. `labels` map variables, groups and `:=` names to words, or name a file that does."""

from typing import TYPE_CHECKING

from semstan.api.subjects.core import FitCore
from semstan.output.files import PathLike
from semstan.output.labels import LabelsLike, labels_for

if TYPE_CHECKING:
    from semstan.output.manuscript.methods import Methods
    from semstan.output.manuscript.page import Part
    from semstan.output.manuscript.style import Subject
    from semstan.output.manuscript.table import JournalTable


class Writing(FitCore):
    def table(
        self,
        kind: str,
        labels: LabelsLike = None,
        standardized: bool = True,
        intervals: bool | None = None,
        prob: float = 0.95,
        digits: int = 2,
        title: str | None = None,
        note: str = "",
    ) -> "JournalTable":
        """The "loadings", "paths", "correlations", "variances", "fit", "classes" or "membership" for a journal.

        Without `intervals`, loadings and correlations are a matrix of medians. `note` goes before the table's own.
        """
        from semstan.output.manuscript.kinds import table
        from semstan.output.manuscript.things import retitled

        return retitled(table(self._subject(labels, prob, digits, standardized, intervals), kind), title, note)

    def methods(self, labels: LabelsLike = None, prob: float = 0.95) -> "Methods":
        """A paragraph on the model, the data, the priors, any approximation, the sampler and its diagnostics."""
        from semstan.output.manuscript.methods import methods

        return methods(self._subject(labels, prob), self.model.priors, self.versions)

    def write_up(self, path: PathLike, labels: LabelsLike = None, prob: float = 0.95, digits: int = 2) -> None:
        """Write the methods paragraph, the tables that suit the model and its diagram to a .docx, .tex or .md file."""
        from semstan.output.manuscript.writing import document_format, write

        document_format(path)
        write(self._parts(labels, prob, digits), path)

    def _parts(self, labels: LabelsLike, prob: float, digits: int) -> "list[Part]":
        from semstan.output.manuscript.kinds import figures, tables

        subject = self._subject(labels, prob, digits)
        return [str(self.methods(labels, prob)), *tables(subject), *figures(subject)]

    def _subject(
        self, labels: LabelsLike, prob: float, digits: int = 2, standardized: bool = True, intervals: bool | None = None
    ) -> "Subject":
        from semstan.output.manuscript.style import Style, Subject, with_dummies

        words = with_dummies(labels_for(labels, self.fitted.datasets), self.fitted)
        return Subject(self.fitted, self.diagnostics, Style(words, prob, digits, standardized, intervals))
