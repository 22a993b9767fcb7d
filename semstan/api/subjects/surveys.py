"""Survey designs."""

import pandas as pd

from semstan.api.subjects.core import FitCore
from semstan.results.design_effects import design_effects


class Surveys(FitCore):
    def design_effects(self, standardized: bool = False) -> pd.DataFrame:
        """Each estimate's `sd`, the `srs_sd` that a simple random sample would give, and their squared ratio `deff`.

        `attrs` has the design's `strata`, `psus`, `df` and `kish_size`.
        """
        return design_effects(self.fitted, standardized).reset_index(drop=True)
