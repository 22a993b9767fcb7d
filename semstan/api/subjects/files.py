"""Saved fits, reports and spreadsheets."""

from semstan.api.subjects.core import FitCore
from semstan.output import spreadsheets
from semstan.output.files import PathLike
from semstan.output.summary import Provenance


class Files(FitCore):
    def save(self, path: PathLike) -> None:
        """Write one netCDF file, for `semstan.load` and for ArviZ. It holds the data too."""
        from semstan.output.saved.storage import save

        save(self.fitted, self._provenance, path)

    def report(self, path: PathLike, prob: float = 0.95) -> None:
        """Write one self-contained HTML page."""
        from semstan.output.report import report

        report(
            self.fitted, self.diagnostics, self._provenance, self.model.equations(), self.model.stan_code, path, prob
        )

    def save_tables(self, path: PathLike, prob: float = 0.95) -> None:
        """Write raw and standardized estimates to .csv, or with R², ICCs and priors to .xlsx."""
        spreadsheets.save_tables(self.fitted, self.model.priors, path, prob)

    @property
    def _provenance(self) -> Provenance:
        return Provenance(self.model.text, self.stan_code, self.model.priors, self.versions)
