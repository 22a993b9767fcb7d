"""The completely standardized solution, draw by draw."""

import numpy as np

from semstan.arrays import Floats
from semstan.ir.table import Node, Row, Spec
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
                result[..., index] = _standardized(spec, row, values[..., index], scales)
    result[np.isinf(result)] = np.nan
    return result


def coefficient_unit(spec: Spec, row: Row, scales: Scales) -> Floats:
    """What a coefficient of 1 is when standardized."""
    predictors = [scales.predicting[row.group][spec.node(name, row.level)] for name in row.predictors]
    return np.sqrt(np.prod(predictors, axis=0) / scales.variance[row.group][row.outcome])


def _standardized(spec: Spec, row: Row, value: Floats, scales: Scales) -> Floats:
    variance, residual = scales.variance[row.group], scales.residual[row.group]
    if row.is_coefficient:
        return value * coefficient_unit(spec, row, scales)
    if row.is_variance:
        return residual[row.outcome] / variance[row.outcome]
    if row.is_covariance:
        return value / np.sqrt(residual[row.outcome] * residual[Node(row.rhs, row.level)])
    if row.op == "~1" or row.is_threshold:
        return value / np.sqrt(variance[row.outcome])
    return value
