"""The site of one probit item, in closed form for each row."""

from typing import Any

from semstan.data.rows import Rows
from semstan.stan.algebra import ONE, ZERO, Sum, vector
from semstan.stan.row_table import split_predictor
from semstan.stan.sites.step import Moments, Step
from semstan.stan.templates import macros


class ProbitStep(Step):
    """An item with observed predictors, or the interval in which an answer puts its latent response.

    Each row's variable is standardized on its own, so a model with no other site is exact.
    """

    def write(self, mean: Sum, variance: Sum) -> None:
        (item,), latents, columns = self.site.items, self.site.latents, self.columns
        rest, slope, noise = ZERO, ONE, ZERO
        if not self.site.is_response:
            (rest, slopes), noise = split_predictor(columns, item), self.cells.sd(item)
            slope = slopes[latents[0]] if len(latents) == 1 else ONE
        self.code = macros("sites/probit").step(
            self,
            mean,
            variance,
            offset=rest + slope * vector("site_centre"),
            slope=slope * vector("site_scale"),
            noise=noise * noise,
            answers=columns.filled(item),
            given=columns.given(item) if item.name in self.cells.structure.incomplete else None,
            thresholds=self.cells.thresholds(item),
            cuts=len(self.cells.system[item].thresholds) + 2,
        )

    def data(self, rows: Rows, prior: Moments, cavity: Moments, posterior: Moments, order: int) -> dict[Any, Any]:
        return self._cavity_data(cavity.standardized(prior))
