"""Saved fits, reports and spreadsheets."""

from semstan.api.subjects.core import FitCore
from semstan.output import spreadsheets
from semstan.output.files import PathLike
from semstan.output.labels import LabelsLike, labels_for
from semstan.output.summary import Provenance


class Files(FitCore):
    def save(self, path: PathLike) -> None:
        """Write one netCDF file, for `semstan.load` and for ArviZ. It holds the data too."""
        from semstan.output.saved.storage import save

        save(self.fitted, self._provenance, path)

    def report(self, path: PathLike, prob: float = 0.95, labels: LabelsLike = None) -> None:
        """Write one self-contained HTML page. `labels` are for its diagram and its methods paragraph."""
        from semstan.output.manuscript.style import Style
        from semstan.output.report import report

        style, model = Style(labels_for(labels, self.fitted.datasets), prob), self.model
        report(self.fitted, self.diagnostics, self._provenance, model.equations(), model.stan_code, path, style)

    def save_tables(self, path: PathLike, prob: float = 0.95) -> None:
        """Write raw and standardized estimates to .csv, or with R², ICCs and priors to .xlsx."""
        spreadsheets.save_tables(self.fitted, self.model.priors, path, prob)

    @property
    def _provenance(self) -> Provenance:
        return Provenance(self.model.text, self.stan_code, self.model.priors, self.versions)
