"""Tuning: an SD, or a distance from a bound, as `scale * log(1 + exp(sharpness * raw))`.

Above the scale that is linear in what is sampled, and below it exponential. Stan's own exp would give a value that may
be near 0 a long left tail and a steep right one. So does a scale above the posterior's width, which is why it shrinks
as the data grow. The sharpness makes up for that, so that `raw` keeps its unit.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from semstan.analysis.scales import Typical, row_units
from semstan.arrays import Floats
from semstan.ir.table import ROW_LEVEL, Spec
from semstan.stan.parameters.vectors import Vector

SD_SCALE = 0.15  # times the variable's SD
GAP_SCALE = 0.05  # for the distance from a bound, in standardized units
BEND = 0.2  # the greatest scale of an SD, as a share of the least SD that the data could tell from 0
FEW = 40  # rows or clusters at which that share is doubled: with few, an SD has a long right tail, which a log suits


class Softplus(NamedTuple):
    scale: Floats
    sharpness: Floats

    @classmethod
    def of(cls, spec: Spec, vector: Vector, typical: Typical) -> "Softplus":
        if vector.limit:
            unit = row_units(spec, dict(typical.scale), {})[spec.holders[vector.limit.parameter][:1]]
            return cls(GAP_SCALE * unit, np.ones(1))
        nodes = [spec.row_of(parameter).outcome for parameter in vector.parameters]
        shares = np.array([_share(typical.counts, node.level) for node in nodes])
        return cls(shares * [typical.scale[node] for node in nodes], SD_SCALE / shares)

    def inverse(self, value: Floats) -> Floats:
        return inverse_softplus(value / self.scale) / self.sharpness


def inverse_softplus(value: Floats) -> Floats:
    with np.errstate(all="ignore"):  # the engine refuses the NaN of a value beyond its bound
        return value + np.log(-np.expm1(-value))


def _share(counts: Mapping[int, float], level: int) -> float:
    """An SD's scale over its variable's SD."""
    if not counts:
        return SD_SCALE
    # The standard error of a variance that is 0, if each unit's mean has the noise of its rows
    error = counts[level] / counts[ROW_LEVEL] * (2 / counts[level]) ** 0.5
    return min(SD_SCALE, BEND * (1 + FEW / counts[level]) * error**0.5)
