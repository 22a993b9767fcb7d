"""Moderated parameters."""

import pandas as pd

from semstan.api.subjects.core import FitCore, Names
from semstan.results.moderation import At, moderation


class Moderated(FitCore):
    def moderation(self, labels: Names = None, at: At = None, prob: float = 0.95) -> pd.DataFrame:
        """Each parameter of a `:~` `at` values of its moderators, such as {"age": [20, 60]}; others at their means."""
        return moderation(self.fitted, labels, at, prob)
