"""The completely standardized solution, draw by draw."""

import numpy as np

from semstan.arrays import Floats
from semstan.ir.table import Node, Row, Spec
from semstan.numerics.structure import structure
from semstan.results.scales import Scales


def standardize(spec: Spec, values: Floats, scales: Scales) -> Floats:
    """Each row as if every variable had variance 1 in its group and at its level.

    A product's coefficient is scaled by the SD of each factor, not of the product. A covariance becomes the
    correlation of the two residuals. A row that needs a variable without variance is NaN, unless it is 0.
    """
    result = np.zeros_like(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        for index, row in enumerate(spec.rows):
            if not row.is_zero:
                result[..., index] = _standardized(spec, index, values, scales)
    result[np.isinf(result)] = np.nan
    return result


def coefficient_unit(spec: Spec, row: Row, scales: Scales) -> Floats:
    """What a coefficient of 1 is when standardized."""
    predictors = [scales.of_predictor(row, spec.node(name, row.level)) for name in row.predictors]
    return np.sqrt(np.prod(predictors, axis=0) / scales.variance[row.group][row.outcome])


def _standardized(spec: Spec, index: int, values: Floats, scales: Scales) -> Floats:
    row, value = spec.rows[index], values[..., index]
    variance, residual = scales.variance[row.group], scales.residual[row.group]
    if row.is_coefficient:
        return value * coefficient_unit(spec, row, scales)
    if row.is_variance:
        return residual[row.outcome] / variance[row.outcome]
    if row.is_covariance:
        system = structure(spec, row.group).system
        own = [system[Node(name, row.level)].variance for name in (row.lhs, row.rhs)]
        return value / np.sqrt(np.prod([0 * value if k is None else values[..., k] for k in own], axis=0))
    if row.op == "~1" or row.is_threshold:
        return value / np.sqrt(variance[row.outcome])
    return value
