"""A single time series, or one in each group."""

from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.planning.plan import Plan
from semstan.stan.code import Code
from semstan.stan.columns import Columns
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.parameters.cells import Cells
from semstan.stan.series.density import Series
from semstan.stan.templates import render


class SeriesLikelihood(Likelihood):
    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        self.series, lines = Series(Columns(cells, "N"), {}), list[Code]()
        density = (self.series.form(lines).entry(None, None) * -0.5).summed(1)
        self.code = render("likelihoods/series", declarations=self.series.code(), lines=lines, density=density)

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[str, Any]:
        return self.series.data(rows, np.zeros(len(rows), dtype=np.intp))
