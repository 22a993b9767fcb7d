"""The site of one probit item, in closed form for each row or each case."""

from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.numerics.pooling import pooled_cavities
from semstan.stan.algebra import ONE, ZERO, Sum, scalar, vector
from semstan.stan.row_table import split_predictor
from semstan.stan.sites.cases import CaseStep, mean_over_rows, over_rows, patterns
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


class ProbitCaseStep(CaseStep):
    """An item without observed predictors. It needs no grid, and so holds however large its loadings are."""

    def write(self, mean: Sum, variance: Sum) -> None:
        (item,), latents = self.site.items, self.site.latents
        (rest, slopes), noise = split_predictor(self.columns, item), self.cells.sd(item)
        slope = slopes[latents[0]] if len(latents) == 1 else ONE
        self.code = macros("sites/probit").case_step(
            self,
            mean,
            mean_over_rows(variance),
            offset=rest + slope * scalar("site_centre"),
            slope=slope * scalar("site_scale"),
            noise=noise * noise,
            thresholds=self.cells.thresholds(item),
            cuts=self._categories + 1,
        )

    def data(self, rows: Rows, prior: Moments, cavity: Moments, posterior: Moments, order: int) -> dict[Any, Any]:
        shared, pattern = over_rows(prior), patterns(rows, self.site.items)[1]
        cavity, posterior = cavity.standardized(shared), posterior.standardized(shared)
        case, mean, variance = pooled_cavities(pattern, *cavity, posterior.variance, order)
        first, values = self._case_data(rows, case)
        answer = rows.outcomes(self.site.items)[first, 0]
        values[self.name("below")] = np.nan_to_num(answer, nan=1).astype(int)
        values[self.name("above")] = np.nan_to_num(answer, nan=self._categories).astype(int) + 1
        values[self.name("cavity_variance")] = variance
        return values | self._cavity_data(Moments(mean, variance))

    @property
    def _categories(self) -> int:
        return len(self.cells.system[self.site.items[0]].thresholds) + 1
