"""Which priors are narrow enough to identify a parameter."""

from math import exp, inf, sqrt

from semstan.ir.table import Row

WIDEST = 3.0  # as an SD, or a quarter of the prior's centre if that is more: normal(500, 50) says something
WIDEST_CORRELATION = 0.35


def is_informative(row: Row) -> bool:
    if row.prior is None:
        return False
    centre, spread = _centre_and_spread(row.prior.family, *row.prior.arguments)
    if row.is_covariance:
        return spread * (2 if row.prior.family == "beta" else 1) <= WIDEST_CORRELATION
    return spread <= max(WIDEST, abs(centre) / 4)


def _centre_and_spread(family: str, a: float, b: float = 0.0, c: float = 0.0) -> tuple[float, float]:
    """The mean and SD, or something like them where the tails are too heavy to have any."""
    match family:
        case "normal":
            return a, b
        case "cauchy":
            return a, 2 * b
        case "student_t":
            return b, c * (1 + 1 / a)
        case "lognormal":
            return (exp(a), exp(a + b) - exp(a)) if max(a, b) < 300 else (0.0, inf)
        case "gamma":
            return a / b, sqrt(a) / b
        case "inv_gamma":
            return (b / (a - 1), b / (a - 1) / sqrt(max(a - 2, 0.25))) if a > 1 else (0.0, inf)
        case "exponential":
            return 1 / a, 1 / a
        case "uniform":
            return (a + b) / 2, (b - a) / sqrt(12)
        case "beta":
            return a / (a + b), sqrt(a / (a + b) * b / (a + b) / (a + b + 1))
        case "lkj":
            return 0.0, 1 / sqrt(2 * a + 1)
    return 0.0, 1 / sqrt(a)  # a correlation under inv_wishart
