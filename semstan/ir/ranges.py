"""The range of each parameter on the scale on which it is sampled: an SD, a correlation, or the value itself."""

from math import inf, sqrt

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
    for row in spec.rows_of(parameter):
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
    return max(low, row.lower, natural_floor(spec, row)), min(high, row.upper)


def _prior_support(row: Row) -> tuple[float, float]:
    """The same as `prior_range`, on the table's scale. For a covariance only the sign can be told."""
    if row.prior is None:
        return -inf, inf
    low, high = row.prior.support
    if row.is_covariance:
        if row.prior.family == "beta":
            return -inf, inf
        return (inf if low >= 1 else 0 if low >= 0 else -inf), (-inf if high <= -1 else 0 if high <= 0 else inf)
    if row.prior.scale is None or row.shrunk:
        return low, high
    low, high = max(low, 0.0), max(high, 0.0)
    if row.prior.scale == "prec":
        return 1 / high if high else inf, 1 / low if low else inf
    return (low * low, high * high) if row.prior.scale == "sd" else (low, high)


def allowed_range(spec: Spec, row: Row) -> tuple[float, float]:
    """What a row's bounds and its prior's support leave, on the table's scale."""
    low, high = _prior_support(row)
    return max(row.lower, natural_floor(spec, row), low), min(row.upper, high)


def natural_floor(spec: Spec, row: Row) -> float:
    """The lower bound that a row has by definition."""
    if row.is_extra:
        return spec.family(row.lhs).extra_lower
    return 0.0 if row.is_variance else -inf
