"""The site of one censored outcome. A value between the limits is a normal observation as it stands."""

from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.planning.plan import Site
from semstan.stan.algebra import ONE, Sum, vector
from semstan.stan.columns import Columns
from semstan.stan.expressions import Name, joined
from semstan.stan.row_table import split_predictor
from semstan.stan.sites.step import Moments, Step
from semstan.stan.templates import macros


class CensoredStep(Step):
    """Only the censored rows, the `tail`, take a step of expectation propagation, which has a closed form."""

    def __init__(self, columns: Columns, site: Site, degree: int) -> None:
        super().__init__(columns, site, degree)
        self.tail = _Tail(joined(self.label, "_tail"), degree)

    def write(self, mean: Sum, variance: Sum) -> None:
        (item,), latents = self.site.items, self.site.latents
        rest, slopes = split_predictor(self.columns, item)
        slope, places = slopes[latents[0]] if len(latents) == 1 else ONE, self.tail.name("rows")
        self.code = macros("sites/censored").step(
            self,
            mean=mean.indexed(places),
            variance=variance.indexed(places),
            gap=vector(self.name("value")) - rest,
            slope=slope,
            tail_slope=slope.indexed(places),
            sd=self.cells.sd(item),
        )

    def data(self, rows: Rows, prior: Moments, cavity: Moments, posterior: Moments, order: int) -> dict[Any, Any]:
        (item,), cavity = self.site.items, cavity.standardized(prior)
        y = rows.column(item.name)
        side = self.cells.spec.family_at(item).side(y)
        exact, censored = np.isfinite(y) & (side == 0), np.flatnonzero(side)
        # A last row that counts for nothing keeps the tail from being empty, and gives the other rows their zeros.
        tail = np.append(censored, 0)
        place = np.full(len(y), len(tail))
        place[censored] = np.arange(1, len(tail))
        own = {"size": len(tail), "rows": tail + 1, "side": np.append(side[censored], 0)}
        own |= {"cavity_mean": cavity.mean[tail], "cavity_precision": 1 / cavity.variance[tail]}
        values = {self.name("value"): np.nan_to_num(y), self.name("exact"): exact, self.name("place"): place}
        return values | {self.tail.name(key): value for key, value in own.items()} | self._cavity_data(cavity)


class _Tail:
    """What the steps' common macros ask of a step."""

    def __init__(self, label: Name, degree: int) -> None:
        self.label, self.degree = label, degree

    def name(self, suffix: str) -> Name:
        return joined(self.label, "_", suffix)
