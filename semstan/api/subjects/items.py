"""Item response theory. `at` has values of moderators, as in {"age": [20, 60]}, or names one for typical values."""

from typing import TYPE_CHECKING

import pandas as pd

from semstan.api.subjects.core import FitCore, Names, Numbers
from semstan.results import curves
from semstan.results.items import item_parameters
from semstan.results.moderation import At

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Items(FitCore):
    def item_parameters(self, prob: float = 0.95, at: At = None) -> pd.DataFrame:
        """Discrimination and difficulty, for a factor with mean 0 and SD 1."""
        return item_parameters(self.fitted, prob, at)

    def item_curves(
        self, items: Names = None, factor: str | None = None, theta: Numbers = None, prob: float = 0.95, at: At = None
    ) -> pd.DataFrame:
        """Each category's probability, or the item's expected value, along the standardized factor."""
        return curves.item_curves(self.fitted, items, factor, theta, prob, at)

    def item_information(
        self, items: Names = None, factor: str | None = None, theta: Numbers = None, prob: float = 0.95, at: At = None
    ) -> pd.DataFrame:
        """Each item's Fisher information along the standardized factor."""
        return curves.item_information(self.fitted, items, factor, theta, prob, at)

    def test_information(
        self, items: Names = None, factor: str | None = None, theta: Numbers = None, prob: float = 0.95, at: At = None
    ) -> pd.DataFrame:
        """The Fisher information of each factor's items together."""
        return curves.total_information(self.fitted, items, factor, theta, prob, at)

    def plot_items(self, items: Names = None, factor: str | None = None, prob: float = 0.95, at: At = None) -> "Figure":
        """Item characteristic curves with posterior bands; with `at`, each item's expected score at each value."""
        from semstan.output.plots.items import plot_by_moderator, plot_items

        if at:
            return plot_by_moderator(curves.expected_scores(self.fitted, items, factor, prob, at))
        return plot_items(self.item_curves(items, factor, prob=prob))

    def plot_information(self, items: Names = None, factor: str | None = None, prob: float = 0.95) -> "Figure":
        """Item and test information, side by side for each factor."""
        from semstan.output.plots.items import plot_information

        tables = self.item_information(items, factor, prob=prob), self.test_information(items, factor, prob=prob)
        return plot_information(*tables)
