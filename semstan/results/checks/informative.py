"""The parameters that priors or inequalities hold, so that they are not free to fit the data."""

import numpy as np

from semstan.arrays import Floats
from semstan.ir.prior import CENTRED, FLAT, ORTHOGONALIZED
from semstan.ir.table import Row, Spec

LARGEST_SHARE = 0.1  # of a parameter's posterior precision, for its prior to count as weak
WITH_SCALE = ("normal", "student_t", "cauchy", "double_exponential", "logistic")  # as their last argument
WEAKEST_SHAPE = 2  # a beta or LKJ prior with a larger one pulls correlations in


def held_parameters(spec: Spec, values: Floats) -> set[int]:
    """`values` are draws × rows."""
    held = {number for one in spec.similar for number in one.parameters}
    held |= {number for one in spec.inequalities for number in one.inputs}
    return held | {
        number for number, rows in spec.holders.items() if not _is_weak(spec.row_of(number), values[:, rows[0]])
    }


def _is_weak(row: Row, draws: Floats) -> bool:
    prior = row.prior
    if row.shrunk:
        return False
    if prior is None or prior.family == FLAT or prior.on in (CENTRED, ORTHOGONALIZED):  # only defaults have a basis
        return True
    if prior.family in WITH_SCALE and prior.on is None and not row.is_covariance:
        power = {"sd": 0.5, "prec": -1}.get(prior.scale or "", 1)
        return bool(np.var(draws**power) < LARGEST_SHARE * prior.arguments[-1] ** 2)
    return prior.family.startswith(("beta", "lkj")) and max(prior.arguments) <= WEAKEST_SHAPE
