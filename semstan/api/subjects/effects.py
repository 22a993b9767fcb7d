"""Direct, indirect and total effects, and how they change with moderators."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from semstan.api.subjects.core import FitCore, Numbers
from semstan.results.effects.conditions import Conditional
from semstan.results.effects.regions import moderated_effects
from semstan.results.effects.table import effect_table
from semstan.results.slopes import johnson_neyman

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Effects(FitCore):
    def effects(
        self,
        outcome: str | None = None,
        predictor: str | None = None,
        at: Mapping[str, Sequence[float | str] | float | str] | None = None,
        standardized: bool = False,
        specific: bool = True,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """The direct, each indirect (if `specific`), the total indirect and the total effect of mediated pairs.

        A moderated effect has a row `at` each value of its moderators (their means ± 1 SD), and an indirect one an
        index of moderated mediation.
        """
        return effect_table(Conditional.each(self.fitted, outcome, predictor, standardized, specific), at, prob)

    def effect_regions(
        self,
        outcome: str,
        predictor: str,
        moderator: str | None = None,
        effect: str | None = None,
        between: Numbers = None,
        hold: Mapping[str, float | str] | None = None,
        standardized: bool = False,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """The stretches of the moderator over which each effect is negative, uncertain or positive."""
        found = Conditional.each(self.fitted, outcome, predictor, standardized)
        regions = johnson_neyman(moderated_effects(found, moderator, effect, hold), between, prob)
        return regions.rename(columns={"slope": "sign"})

    def plot_effects(
        self,
        outcome: str,
        predictor: str,
        moderator: str | None = None,
        effect: str | None = None,
        between: Numbers = None,
        hold: Mapping[str, float | str] | None = None,
        standardized: bool = False,
        prob: float = 0.95,
    ) -> "Figure":
        """Each effect against the moderator, with the stretches marked where its interval excludes zero."""
        from semstan.output.plots.slopes import plot_effects

        found = Conditional.each(self.fitted, outcome, predictor, standardized)
        return plot_effects(moderated_effects(found, moderator, effect, hold), between, prob)
