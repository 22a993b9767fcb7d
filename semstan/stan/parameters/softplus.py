"""Tuning: an SD, or a distance from a bound, as `scale * log(1 + exp(raw))`.

Above the scale that is linear in what is sampled, and below it exponential. Stan's own exp would give a value that may
be near 0 a long left tail and a steep right one.
"""

from collections.abc import Mapping

import numpy as np

from semstan.analysis.scales import row_units
from semstan.arrays import Floats
from semstan.ir.table import Node, Spec
from semstan.stan.parameters.vectors import Vector

SD_SCALE = 0.15  # times the variable's SD
GAP_SCALE = 0.05  # for the distance from a bound, in standardized units


def softplus_scale(spec: Spec, vector: Vector, sds: Mapping[Node, float]) -> Floats:
    if vector.limit:
        return GAP_SCALE * row_units(spec, dict(sds), {})[spec.holders[vector.limit.parameter][:1]]
    return SD_SCALE * np.array([sds[spec.row_of(parameter).outcome] for parameter in vector.parameters])


def inverse_softplus(value: Floats) -> Floats:
    with np.errstate(all="ignore"):  # the engine refuses the NaN of a value beyond its bound
        return value + np.log(-np.expm1(-value))
