"""What to change in a model that fits badly."""

import pandas as pd

from semstan.api.subjects.core import FitCore


class Revision(FitCore):
    def modifications(self) -> pd.DataFrame:
        """For each fixed or omitted parameter and each equality, what freeing it alone would do; the best first.

        `mi` is the expected fall in chi-square, and `epc` and `std_epc` the expected change, raw and standardized.
        `add`, `remove` and `group_partial` say how to free it.
        """
        from semstan.results.modifications.table import Modifications

        return Modifications(self.fitted, self.model.text).table().reset_index(drop=True)

    def group_differences(self, standardized: bool = False, prob: float = 0.95) -> pd.DataFrame:
        """Under `group_similar`, each group's value of a parameter less the mean of the other groups'."""
        from semstan.results.differences import group_differences

        return group_differences(self.fitted, standardized, prob)
