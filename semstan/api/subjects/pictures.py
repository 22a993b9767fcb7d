"""Pictures. `names` are labels, parameters, or kinds such as "loadings"."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from semstan.api.subjects.core import FitCore, Names
from semstan.errors import listed
from semstan.output.diagrams.diagram import Diagram, View, diagram
from semstan.output.files import PathLike
from semstan.output.labels import LabelsLike
from semstan.results.fitted import Fitted

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Pictures(FitCore):
    def plot_trace(
        self, names: Names = None, standardized: bool = False, warmup: bool = True, first: int | None = None
    ) -> "Figure":
        """Each chain's draws in order, or the `first` so many, after any `warmup` draws that the fit holds.

        A name may also be a sampled latent with a row's or a cluster's id, as in "visual[3]".
        """
        from semstan.output.plots.chains import plot_trace

        return plot_trace(self._showing(names), names, standardized, warmup, first)

    def plot_autocorrelation(self, names: Names = None, standardized: bool = False, lags: int = 30) -> "Figure":
        """How strongly each chain's draws correlate with those up to `lags` earlier. Names are as in `plot_trace`."""
        from semstan.output.plots.chains import plot_autocorrelation

        return plot_autocorrelation(self._showing(names), names, standardized, lags)

    def plot_density(self, names: Names = None, standardized: bool = False, prob: float = 0.95) -> "Figure":
        """Posterior densities with their medians and intervals."""
        from semstan.output.plots.parameters import plot_density

        return plot_density(self._showing(names), names, standardized, prob)

    def plot_forest(self, names: Names = None, standardized: bool = False, prob: float = 0.95) -> "Figure":
        """Medians with 50% and `prob` intervals; by default of loadings, regressions, covariances and `:=`."""
        from semstan.output.plots.parameters import plot_forest

        return plot_forest(self._showing(names), names, standardized, prob)

    def diagram(
        self,
        path: PathLike | None = None,
        standardized: bool = True,
        group: str | None = None,
        prob: float = 0.95,
        labels: LabelsLike = None,
        positions: Mapping[str, tuple[float, float]] | None = None,
        min_loading: float | None = None,
        latent_class: int | None = None,
    ) -> Diagram:
        """A path diagram with posterior medians, written to a .svg, .png or .pdf `path` if one is given.

        `labels` and `positions` are by variable. Loadings below `min_loading`, standardized, are left out.
        """
        view = View(group, labels, positions, latent_class)
        return diagram(self.fitted, view, standardized, prob, min_loading).saved(path)

    def _showing(self, names: Names) -> Fitted:
        return self.fitted.with_added if names is None else self.fitted.showing(listed("names", names) or ())
