"""The log prior density of draws, less a constant, with each prior on the scale on which it was stated."""

from typing import Any

import numpy as np

from semstan.analysis.priors.coordinates import prior_coordinates
from semstan.analysis.priors.covariances import covariance_blocks
from semstan.arrays import Floats
from semstan.ir.prior import JOINT, Prior
from semstan.ir.shared import Shared
from semstan.ir.table import Node, Row

POWERS = {"sd": 0.5, "var": 1.0, "prec": -1.0}


def distribution(prior: Prior) -> Any:
    """SciPy's version of a prior on one number."""
    from scipy import stats

    makers: dict[str, Any] = {
        "normal": stats.norm,
        "student_t": stats.t,
        "cauchy": stats.cauchy,
        "beta": stats.beta,
        "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
        "gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
        "inv_gamma": lambda shape, scale: stats.invgamma(shape, scale=scale),
        "exponential": lambda rate: stats.expon(scale=1 / rate),
        "uniform": lambda low, high: stats.uniform(low, high - low),
    }
    return makers[prior.family](*prior.arguments)


def log_prior(shared: Shared, values: Floats) -> Floats:
    spec = shared.full
    density, values = np.zeros(values.shape[:-1]), prior_coordinates(shared, values)
    for parameter, holders in spec.holders.items():
        row = spec.row_of(parameter)
        if row.prior and row.prior.family not in JOINT:
            stated = _as_stated(shared, row, row.prior, values[..., holders[0]], values)
            density += distribution(row.prior).logpdf(stated)
    for block in covariance_blocks(shared):
        prior = shared.rows(next(iter(block.pairs.values())))[0].prior
        if prior and prior.family in JOINT:
            for group in range(spec.n_groups):
                density += _joint(prior, values[..., shared.covariance_rows(block.nodes, group)])
    for similar in spec.similar:
        alike = values[..., [spec.holders[parameter][0] for parameter in similar.parameters]]
        density -= alike.shape[-1] * alike.var(axis=-1) / similar.sd**2
    return density


def _as_stated(shared: Shared, row: Row, prior: Prior, value: Floats, values: Floats) -> Floats:
    if row.is_covariance:
        cells = shared.covariance_rows([row.outcome, Node(row.rhs, row.level)], row.group)
        value = value / np.sqrt(values[..., cells[0, 0]]) / np.sqrt(values[..., cells[1, 1]])
        return (value + 1) / 2 if prior.family == "beta" else value
    return value ** POWERS[prior.scale] if prior.scale else value


def _joint(prior: Prior, cov: Floats) -> Floats:
    first, *diagonal = prior.arguments
    log_det = np.linalg.slogdet(cov)[1]
    if prior.family == "lkj":
        return (first - 1) * (log_det - np.log(np.diagonal(cov, axis1=-2, axis2=-1)).sum(axis=-1))
    trace = (np.diagonal(np.linalg.inv(cov), axis1=-2, axis2=-1) * (np.array(diagonal) if diagonal else 1)).sum(axis=-1)
    return -(first + cov.shape[-1] + 1) / 2 * log_det - trace / 2
