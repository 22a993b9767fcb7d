"""The range of each parameter on the scale on which it is sampled: an SD, a correlation, or the value itself."""

from math import inf, sqrt

from semstan.ir.families import FAMILIES
from semstan.ir.prior import JOINT, Prior
from semstan.ir.table import Row, Spec


def prior_range(row: Row) -> tuple[float, float]:
    """Where the row's prior has mass; for a covariance, as a correlation."""
    prior = row.prior if row.prior and row.prior.family not in JOINT else Prior("normal", (0, 1))
    low, high = prior.support
    if row.is_covariance:
        return (-1.0, 1.0) if prior.family == "beta" else (max(low, -1.0), min(high, 1.0))
    if not row.is_variance:
        return low, high
    low = max(low, 0.0)
    if prior.scale == "prec":
        return high**-0.5, low**-0.5 if low else inf
    return (sqrt(low), sqrt(high)) if prior.scale == "var" else (low, high)


def value_range(spec: Spec, parameter: int) -> tuple[float, float]:
    """The range of a parameter on the table's scale, in all the rows that hold it."""
    ranges = []
    for row in (spec.rows[index] for index in spec.holders[parameter]):
        low, high = sampled_range(spec, row, as_covariance=row.is_covariance)
        ranges.append((low**2, high**2) if row.is_variance else (low, high))
    return max(low for low, _ in ranges), min(high for _, high in ranges)


def sampled_range(spec: Spec, row: Row, as_covariance: bool = False) -> tuple[float, float]:
    """The prior's range within the user's bounds."""
    low, high = prior_range(row)
    if as_covariance:
        low, high = 0.0 if low >= 0 else -inf, 0.0 if high <= 0 else inf
    if row.is_variance:
        return max(low, sqrt(max(row.lower, 0))), min(high, sqrt(row.upper))
    if row.op == "|" and not row.is_threshold:
        low = max(low, FAMILIES[spec.families[row.lhs]].extra_lower)
    return max(low, row.lower), min(high, row.upper)
