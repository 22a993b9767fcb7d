"""The prior of one quantity, with all others integrated out: by its formula where it has one, or else from draws."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from semstan.analysis.priors.covariances import covariance_blocks
from semstan.analysis.priors.density import POWERS, distribution
from semstan.analysis.priors.stated import improper_parameters, normal_sets
from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.inference.problem import Problem
from semstan.inference.sampling import sample
from semstan.inference.settings import Settings
from semstan.ir.prior import FLAT, WISHARTS, Prior
from semstan.ir.ranges import sampled_range
from semstan.ir.shared import shared
from semstan.ir.table import Row, Spec
from semstan.numerics.prior_draws import prior_draws
from semstan.results import quantities
from semstan.results.checks.draws import draw_count, generator
from semstan.results.fitted import Fitted

CELLS = 4e6  # in all prior draws together
LEAST_SHARE = 0.1  # of the proposals that must pass for rejection to be the quicker way
ALL_BUT_FLAT = 1e3  # the SD of a prior that stands in for a flat one, over the largest value in the posterior
NEAREST = 0.1  # the least share of the draws that a density is estimated from


class PriorMargins:
    def __init__(self, fit: Fitted, seed: int | None) -> None:
        self.fit, self.spec, self.rng = fit, fit.spec, generator(fit, seed)

    def row_with_formula(self, place: int) -> Row | None:
        """A quantity's row, with its marginal prior, if that is a known distribution."""
        spec, rows = self.spec, quantities.visible_rows(self.spec)
        if place >= len(rows) or (number := rows[place].parameter) is None:
            return None
        row = spec.row_of(number)
        if row.prior is None or row.prior.on or row.is_covariance or row.shrunk:
            return None
        if row.prior.family in WISHARTS:
            return replace(row, prior=self._wishart_margin(row, row.prior))
        members = next((members for members in normal_sets(spec) if number in members), (number,))
        bounded = any(np.isfinite(sampled_range(spec, spec.row_of(one))).any() for one in members if one != number)
        return None if bounded or self._entangled.intersection(members) else row

    @cached_property
    def draws(self) -> Floats:
        """Draws × quantities. A flat prior leaves next to no draws anywhere, for all that depends on it."""
        wide = 0.0, ALL_BUT_FLAT * float(np.abs(self.fit.posterior.values).max())
        flat = {number: self.spec.row_of(number).is_variance for number in improper_parameters(self.spec)}
        spec = with_changes(self.spec, {n: Prior("normal", wide, "sd" if is_sd else None) for n, is_sd in flat.items()})
        try:
            count = draw_count(None, len(spec.rows), CELLS, 4000, 40000)
            values = prior_draws(spec, self.rng, count, orient=False, least_share=LEAST_SHARE)
        except SemstanError:  # Stan can draw from what rejection can't, or only slowly
            values = self.resampled(spec, prior_only=True).reshape(-1, len(spec.rows))
        return quantities.reported(spec, values)

    def resampled(self, spec: Spec, prior_only: bool = False) -> Floats:
        """Chain × draw × row, for the same model and data under other priors."""
        fit = self.fit
        settings = Settings(seed=int(self.rng.integers(2**31)), prior_only=prior_only, backend=fit.posterior.backend)
        return sample(Problem.of(spec, fit.options, fit.datasets), settings)[1].values

    def _wishart_margin(self, row: Row, prior: Prior) -> Prior:
        nodes = next(block.nodes for block in covariance_blocks(shared(self.spec)) if row.outcome in block.nodes)
        family, df, scale = prior.on_covariance(len(nodes))
        own = float(scale.diagonal()[nodes.index(row.outcome)])
        if family == "wishart":
            return Prior("gamma", (df / 2, 0.5 / own), "var")
        return Prior("inv_gamma", ((df - len(nodes) + 1) / 2, own / 2), "var")

    @cached_property
    def _entangled(self) -> set[int | None]:
        """The parameters whose priors are truncated or weighted by the values of others."""
        spec, structure = self.spec, shared(self.spec)
        direct = {node for block in covariance_blocks(structure) if block.direct for node in block.nodes}
        ordered = {node for node, equation in structure.system.items() if len(equation.thresholds) > 1}
        rows = (r for r in spec.rows if r.outcome in (direct if r.is_variance else ordered if spec.is_cut(r) else ()))
        return {*spec.linked, *(row.parameter for row in rows)}


def with_changes(spec: Spec, priors: dict[int, Prior]) -> Spec:
    """With other priors on some parameters."""
    return replace(
        spec, rows=tuple(replace(r, prior=priors[r.parameter]) if r.parameter in priors else r for r in spec.rows)
    )


def stated_density(spec: Spec, row: Row, x: Floats) -> Floats:
    """Of a row's value, or for a variance of its SD. That of a flat prior is right but for a factor."""
    assert row.prior is not None
    power, (low, high) = 2 * POWERS[row.prior.scale or "sd"], sampled_range(spec, row)
    with np.errstate(divide="ignore", invalid="ignore"):
        density, mass = np.abs(power * x ** (power - 1)), np.ptp(ends := np.array([low, high]) ** power)
        if row.prior.family != FLAT:
            law = distribution(row.prior)
            density, mass = density * law.pdf(x**power), max(np.ptp(law.cdf(ends)), np.ptp(law.sf(ends)))
    return np.where((low <= x) & (x <= high) & np.isfinite(density), density, 0.0) / (mass if mass < np.inf else 1.0)


def stated_quantiles(row: Row, probabilities: tuple[float, ...]) -> Floats:
    """On the table's scale, and before any truncation. Those of a flat prior are infinite."""
    assert row.prior is not None
    if row.prior.family == FLAT:
        return np.copysign(np.inf, np.subtract(probabilities, 0.5))
    stated = distribution(row.prior).ppf(probabilities)
    with np.errstate(divide="ignore", over="ignore"):
        return np.sort(stated.clip(0) ** (1 / POWERS[row.prior.scale])) if row.prior.scale else stated


def estimated_density(draws: Floats, x: Floats) -> Floats:
    """From the draws near `x` alone, so that heavy tails don't blur it."""
    from arviz_stats.base import array_stats

    finite = draws[np.isfinite(draws)]
    distance = np.abs(finite - (x.min() + x.max()) / 2)
    near = finite[distance <= max(np.ptp(x), np.quantile(distance, NEAREST))]
    grid, density, _ = array_stats.kde(near, bw="silverman")
    inside = (near.min() <= x) & (x <= near.max())
    return np.interp(x, grid, density) * inside * len(near) / len(draws)
