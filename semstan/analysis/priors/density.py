"""The priors at given values: their log density, and how much the default ones influence a posterior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from semstan.analysis.priors.coordinates import prior_coordinates
from semstan.analysis.priors.covariances import covariance_blocks
from semstan.analysis.priors.shrinkage import CrossLoadings
from semstan.analysis.priors.stated import normal_sets
from semstan.arrays import Flags, Floats
from semstan.ir.prior import FLAT, JOINT, MULTI_NORMAL, Prior
from semstan.ir.shared import Shared, shared
from semstan.ir.table import Node, Row, Spec

POWERS = {"sd": 0.5, "var": 1.0, "prec": -1.0}
NOTABLE_SHIFT = 0.25  # posterior SDs
FAR, VERY_FAR = 0.6, 4.0  # prior SDs from the prior's mean; an SD is not far out until 1
NARROW = 0.5  # a posterior's SD as a share of its prior's


def distribution(prior: Prior) -> Any:
    """SciPy's version of a proper prior on one number; of a multivariate normal, the member's margin."""
    from scipy import stats

    makers: dict[str, Any] = {
        "normal": stats.norm,
        MULTI_NORMAL: stats.norm,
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
    """Less a constant, and with each prior on the scale on which it was stated."""
    spec = shared.full
    values = prior_coordinates(shared, values) / CrossLoadings(shared).units(values)
    density = np.zeros(values.shape[:-1])
    for parameter, holders in spec.holders.items():
        row = spec.row_of(parameter)
        if row.prior and row.prior.family not in (*JOINT, FLAT, MULTI_NORMAL):
            stated = _as_stated(shared, row, row.prior, values[..., holders[0]], values)
            density += distribution(row.prior).logpdf(stated)
    for members, one in normal_sets(spec).items():
        centred = values[..., [spec.holders[parameter][0] for parameter in members]] - one.means
        density -= (centred @ np.linalg.inv(one.matrix) * centred).sum(axis=-1) / 2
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
    return value ** POWERS[prior.scale] if prior.scale in POWERS else value


def _joint(prior: Prior, cov: Floats) -> Floats:
    size, stated = cov.shape[-1], np.linalg.inv(cov) if prior.scale == "prec" else cov
    log_det = np.linalg.slogdet(stated)[1]
    if prior.family == "lkj":
        return (prior.arguments[0] - 1) * (log_det - np.log(np.diagonal(cov, axis1=-2, axis2=-1)).sum(axis=-1))
    _, df, scale = replace(prior, scale=None).on_covariance(size)
    if prior.family == "wishart":
        return (df - size - 1) / 2 * log_det - (np.linalg.inv(scale) * stated).sum(axis=(-2, -1)) / 2
    return -(df + size + 1) / 2 * log_det - (scale * np.linalg.inv(stated)).sum(axis=(-2, -1)) / 2


@dataclass(frozen=True, eq=False)
class Influence:
    """The influence of normal priors. `distance` and `spread` are the posterior's mean and SD in prior SDs.

    `shift` is how far, in posterior SDs, all these priors together move each parameter.
    """

    distance: Floats
    spread: Floats
    shift: Floats
    is_sd: Flags

    @classmethod
    def of(cls, spec: Spec, parameters: Sequence[int], mean: Floats, root: Floats) -> "Influence":
        """From the posterior's mean and a root of its covariance, both in `prior_units`."""
        spread = np.linalg.norm(root, axis=1)
        shift = np.abs(root @ (root.T @ mean)) / spread.clip(np.finfo(float).tiny)
        is_sd = np.array([row.is_variance or row.is_smooth for row in map(spec.row_of, parameters)], dtype=bool)
        return cls(np.abs(mean), spread, shift, is_sd)

    @classmethod
    def of_draws(cls, spec: Spec, parameters: Sequence[int], values: Floats) -> "Influence":
        draws = prior_units(spec, parameters, values.reshape(np.prod(values.shape[:-1]), values.shape[-1]))
        mean = draws.mean(axis=0)
        return cls.of(spec, parameters, mean, (draws - mean).T / np.sqrt(len(draws)))

    def __getitem__(self, chosen: Flags) -> "Influence":
        return Influence(self.distance[chosen], self.spread[chosen], self.shift[chosen], self.is_sd[chosen])

    @property
    def holds(self) -> Flags:
        """Where the prior shrinks the estimate or sets its width. For an SD, limiting its tail is the prior's job."""
        shrunk = (self.shift > NOTABLE_SHIFT) & (self.distance > np.where(self.is_sd, 1.0, FAR))
        return shrunk | (self.distance > VERY_FAR) | ((self.spread > NARROW) & ~self.is_sd)


def prior_units(spec: Spec, parameters: Sequence[int], values: Floats) -> Floats:
    """Each parameter's coordinate as a z-score of its normal prior."""
    rows = [spec.row_of(parameter) for parameter in parameters]
    mean, sd = np.reshape([row.prior.arguments for row in rows if row.prior], (-1, 2)).T
    found = prior_coordinates(shared(spec), values)[..., [spec.holders[parameter][0] for parameter in parameters]]
    return (np.where([row.is_variance for row in rows], np.sqrt(np.abs(found)), found) - mean) / sd
