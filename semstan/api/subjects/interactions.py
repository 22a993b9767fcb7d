"""Slopes that vary: with a moderator, along a curve, or over clusters."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from semstan.api.subjects.core import FitCore, Held, Numbers
from semstan.results import slopes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Interactions(FitCore):
    def simple_slopes(
        self,
        outcome: str,
        predictor: str,
        moderator: str | None = None,
        at: Sequence[float | str] | None = None,
        hold: Held = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """The slope `at` values of the moderator (its mean ± 1 SD), other predictors at their means or at `hold`."""
        found = slopes.moderations(self.fitted, outcome, predictor, moderator, hold)
        return slopes.simple_slopes(found, at, prob)

    def johnson_neyman(
        self,
        outcome: str,
        predictor: str,
        moderator: str | None = None,
        between: Numbers = None,
        hold: Held = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """The stretches of the moderator over which the slope is negative, uncertain or positive."""
        found = slopes.moderations(self.fitted, outcome, predictor, moderator, hold)
        return slopes.johnson_neyman(found, between, prob)

    def plot_simple_slopes(
        self,
        outcome: str,
        predictor: str,
        moderator: str | None = None,
        at: Sequence[float | str] | None = None,
        hold: Held = None,
        prob: float = 0.95,
    ) -> "Figure":
        """The expected outcome against the predictor, with a line for each value of the moderator."""
        from semstan.output.plots.slopes import plot_simple_slopes

        found = slopes.moderations(self.fitted, outcome, predictor, moderator, hold)
        return plot_simple_slopes(found, at, prob)

    def smooth(
        self,
        outcome: str | None = None,
        predictor: str | None = None,
        at: Sequence[float] | None = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """The curve of each `s(x)` over its range or `at` these values, with the other predictors at their means."""
        from semstan.results.smooths import curves, smooth_curves

        return smooth_curves(curves(self.fitted, outcome, predictor), at, prob)

    def plot_smooth(self, outcome: str | None = None, predictor: str | None = None, prob: float = 0.95) -> "Figure":
        """Those curves with their bands, over the data."""
        from semstan.output.plots.smooths import plot_smooths
        from semstan.results.smooths import curves

        return plot_smooths(curves(self.fitted, outcome, predictor), prob)

    def cluster_lines(
        self,
        outcome: str,
        predictor: str,
        clusters: Any = None,
        at: Sequence[float] | None = None,
        prob: float = 0.95,
        draws: int | None = None,
        seed: int | None = None,
        level: str | int | None = None,
    ) -> pd.DataFrame:
        """Each cluster's regression line, over the range of its data or `at` these values. `level` is 2 by default."""
        from semstan.results.cluster_lines import ClusterLines

        return ClusterLines.of(self.fitted, outcome, predictor, draws, seed, level).table(clusters, at, prob)

    def plot_cluster_lines(
        self,
        outcome: str,
        predictor: str,
        clusters: Any = None,
        prob: float = 0.95,
        draws: int | None = None,
        seed: int | None = None,
        level: str | int | None = None,
    ) -> "Figure":
        """All those lines with the population's; or for some `clusters` a panel each, with data and unpooled line."""
        from semstan.output.plots.cluster_lines import plot_cluster_lines
        from semstan.results.cluster_lines import ClusterLines

        return plot_cluster_lines(ClusterLines.of(self.fitted, outcome, predictor, draws, seed, level), clusters, prob)

    def plot_johnson_neyman(
        self,
        outcome: str,
        predictor: str,
        moderator: str | None = None,
        between: Numbers = None,
        hold: Held = None,
        prob: float = 0.95,
    ) -> "Figure":
        """The slope against the moderator, with the stretches marked where its interval excludes zero."""
        from semstan.output.plots.slopes import plot_johnson_neyman

        found = slopes.moderations(self.fitted, outcome, predictor, moderator, hold)
        return plot_johnson_neyman(found, between, prob)
