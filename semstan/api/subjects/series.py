"""Time series. `clusters` are ids of persons; by default all count."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from semstan.api.subjects.core import FitCore, Names
from semstan.errors import listed
from semstan.output.labels import LabelsLike, labels_for

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from semstan.results.series.future import Future


class TimeSeries(FitCore):
    def stationarity(self, prob: float = 0.95, by_cluster: bool = False) -> pd.DataFrame:
        """The share of persons whose series is not stationary. For one series or `by_cluster`, the probability."""
        from semstan.results.series.coefficients import stationarity

        return stationarity(self.fitted, prob, by_cluster)

    def states(
        self, clusters: Any = None, prob: float = 0.95, draws: int | None = None, seed: int | None = None
    ) -> pd.DataFrame:
        """Each latent variable and outcome at every occasion, skipped ones too, given all the data."""
        from semstan.results.series.states import states

        return states(self.fitted, clusters, prob, draws, seed)

    def forecast(
        self,
        steps: int = 1,
        covariates: "Future" = None,
        clusters: Any = None,
        prob: float = 0.95,
        draws: int | None = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Each series so many occasions after its last row. `covariates` has future values by name, or is a frame."""
        from semstan.results.series.forecasts import forecast

        return forecast(self.fitted, steps, covariates, clusters, prob, draws, seed)

    def plot_series(
        self,
        names: Names = None,
        clusters: Any = None,
        steps: int = 0,
        covariates: "Future" = None,
        prob: float = 0.95,
        seed: int | None = None,
    ) -> "Figure":
        """The data and the smoothed states, and a forecast of so many `steps`; by default of three persons."""
        from semstan.output.plots.series import plot_series

        return plot_series(self.fitted, listed("names", names), clusters, steps, covariates, prob, seed)

    def plot_network(
        self,
        cluster: Any = None,
        group: str | None = None,
        standardized: bool = True,
        prob: float = 0.95,
        labels: LabelsLike = None,
    ) -> "Figure":
        """The lagged effects as arrows between the variables: on average, or for one `cluster`."""
        from semstan.output.plots.network import plot_network

        return plot_network(self.fitted, cluster, group, standardized, prob, labels_for(labels, self.fitted.datasets))
