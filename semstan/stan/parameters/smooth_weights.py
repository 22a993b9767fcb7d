"""Tuning: the smooths' weights are sampled along the axes of their information, each over its posterior SD.

Standard normal weights times an SD suit a direction of which the data say little, and give a funnel in one of which
they say much. Every smooth has both kinds. Scaling by 1 / sqrt(1 + information × SD²) is non-centred in the first and
centred in the second.
"""

import numpy as np

from semstan.arrays import Floats
from semstan.stan.expressions import Expression, at, call, infix, joined
from semstan.stan.literals import appended
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.step import Step
from semstan.stan.templates import render


class SmoothWeights:
    """`vector` is None if there is nothing to scale. A smooth whose SD is fixed or constrained is only rotated."""

    def __init__(self, cells: Cells) -> None:
        self.cells, self.spec = cells, cells.parameters.spec
        weights = (one for one in cells.parameters.vectors if one.symbol == "smooth_weights")
        self.vector = next(weights, None) if cells.parameters.informed else None
        self.parameters = self.vector.parameters if self.vector else ()
        self.axes, self.information = np.eye(len(self.parameters)), np.zeros(len(self.parameters))
        sds = {(row.outcome, row.factors, row.group): row.parameter for row in self.spec.rows if row.is_smooth}
        rows = map(self.spec.row_of, self.parameters)
        self.sds = [sds[row.outcome, row.factors, row.group] for row in rows]
        self.sds = [None if sd in self.spec.constrained else sd for sd in self.sds]
        self._distinct = list(dict.fromkeys(self.sds))
        for one in self.spec.information if self.vector else ():
            places = [*map(self.parameters.index, one.weights)]
            self.axes[np.ix_(places, places)], self.information[places] = one.axes, one.amounts

    def step(self) -> Step:
        if not self.vector:
            return Step(render("parameters/smooth_weights", name=None))
        name, places = self.vector.name, [self._distinct.index(sd) + 1 for sd in self.sds]
        code = render("parameters/smooth_weights", name=name, size=len(places), sds=self._sd_vector(fixed=0))
        return Step(code, {f"{name}_axes": self.axes, f"{name}_information": self.information, f"{name}_sd": places})

    @property
    def changes_of_slope(self) -> Expression:
        """The weights times their SDs, through which alone both bear on a likelihood."""
        assert self.vector
        return infix(self.vector.name, ".*", at(self._sd_vector(fixed=1), joined(self.vector.name, "_sd")))

    def _sd_vector(self, fixed: float) -> Expression:
        sds = [fixed if sd is None else self.cells.references[sd] for sd in self._distinct]
        return appended("row", [call("rep_vector", sd, 1) for sd in sds])

    def sampled(self, values: Floats, weights: Floats) -> Floats:
        sds = np.array([0.0 if sd is None else values[self.spec.holders[sd][0]] for sd in self.sds])
        return weights @ self.axes * np.sqrt(1 + self.information * sds**2)
