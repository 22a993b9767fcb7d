"""Latent classes. They count from 1, and belong to the rows or to the clusters."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from semstan.api.subjects.core import FitCore, Names
from semstan.errors import listed
from semstan.output.classes import Distal
from semstan.output.tables import Columns
from semstan.results.checks.draws import require_posterior
from semstan.results.classes import membership
from semstan.results.classes.distal import distal
from semstan.results.classes.distal_columns import distal_outcomes
from semstan.results.classes.profiles import class_profiles
from semstan.results.intervals import tails

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Classes(FitCore):
    def class_sizes(self, prob: float = 0.95) -> pd.DataFrame:
        """Each class's share of its group: the mean probability of membership, given the covariates."""
        return membership.class_sizes(self.fitted, prob)

    def class_probabilities(self, data: Any = None, draws: int | None = None) -> pd.DataFrame:
        """Each unit's probability of each class and the `likeliest` one, for the fitted rows or for new `data`."""
        return membership.class_probabilities(self.fitted, data, draws)

    def entropy(self) -> float:
        """Relative entropy: 1 if every unit's class is certain, and 0 if all classes are equally likely for all."""
        return membership.entropy(self.fitted)

    def classification(self) -> pd.DataFrame:
        """The units by their likeliest class: how many there are, and their mean probability of each class."""
        return membership.classification(self.fitted)

    def class_profiles(self, names: Names = None, prob: float = 0.95) -> pd.DataFrame:
        """Each outcome's mean in each class, or the probabilities of its categories."""
        return class_profiles(self.fitted, listed("names", names), prob)

    def plot_classes(
        self, names: Names = None, group: str | None = None, standardized: bool | None = None, prob: float = 0.95
    ) -> "Figure":
        """The profiles, or a growth model's trajectories. Means are `standardized` by default if their units differ."""
        from semstan.output.plots.classes import plot_classes

        return plot_classes(self.fitted, listed("names", names), group, standardized, prob)

    def class_odds(self, reference: int = 1, prob: float = 0.95) -> pd.DataFrame:
        """The odds ratios of the predictors in `class ~ ...`, for each class against the `reference`."""
        return membership.class_odds(self.fitted, reference, prob)

    def distal(
        self,
        outcomes: Any,
        data: Any = None,
        categorical: Names = None,
        prob: float = 0.95,
        draws: int | None = None,
        seed: int | None = None,
    ) -> Distal:
        """How the classes differ in outcomes that had no part in forming them, allowing for errors of classification.

        `outcomes` are columns of the fitted data or of `data`, or are a frame; rows are matched by their index.
        `categorical` names those whose numbers stand for categories.
        """
        fit, source = self.fitted, self.model.source if data is None else data
        tails(prob)
        membership.require_classes(fit, "distal outcomes")
        require_posterior(fit, "a distal outcome")
        columns = distal_outcomes(fit.spec, fit.options, fit.datasets, source, outcomes, categorical)
        means, differences, notes = distal(fit, columns, prob, draws, seed)
        surplus = (f"{one} So do not rely on these comparisons." for one in self.diagnostics.surplus)
        return Distal(means, differences, (*surplus, *notes), Columns(prob))
