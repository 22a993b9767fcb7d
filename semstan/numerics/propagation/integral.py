"""Each row's likelihood and posterior from its normal approximation, corrected by the series in `expansion`.

With a product, that is done at each node of a rule for the latents that it conditions on.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from semstan.arrays import Flags, Floats
from semstan.ir.table import Node
from semstan.numerics.batches import chunks
from semstan.numerics.blocks import Units
from semstan.numerics.propagation.draws import drawn
from semstan.numerics.propagation.expansion import DEGREE, Expansion
from semstan.numerics.propagation.fixed_point import Moments, propagate
from semstan.numerics.propagation.rows import Rows, mixed, normal_plan
from semstan.numerics.propagation.tilted import measure
from semstan.planning.plan import Site

AT_ONCE = 2**12  # rows times draws times nodes: their grids then stay in the processor's cache
MOVE, LONGEST_MOVE = 300.0, 0.3  # after a move of so many tolerances or SDs, a cavity needs only one more step
MOST_NODES = 200  # of a product's rule

quietly = np.errstate(all="ignore")  # values without a density give NaN


class Integrals:
    """Some rows of a block. Their nodes and cavities at the `middle` values are where each draw starts.

    `error` is each row's there.
    """

    @quietly
    def __init__(
        self,
        units: Units,
        sites: Sequence[Site],
        asked: Sequence[Node],
        middle: Floats,
        tolerance: float,
        allowed: float = np.inf,
        settled: float = LONGEST_MOVE,
    ) -> None:
        self.allowed = allowed
        conditioned = set(normal_plan(units).conditioned)
        self.units, self.free = units, sum(not conditioned.issuperset(site.latents) for site in sites)
        # The items of conditioned latents need no approximation.
        self.rows = rows = Rows(units, sorted(sites, key=lambda site: conditioned.issuperset(site.latents)), asked)
        self.measures, self.start = rows.measures, None
        self.settled = min(MOVE * tolerance, settled)
        if conditioned:
            rows.at(middle).settled()
            self.measures = [measure(units.structure, site, units.data, units.known, middle) for site in rows.sites]
        for own in self.measures:
            own.tolerance = min(own.tolerance, tolerance / (2 * len(sites)))
        found = Integral(self, middle)
        while (rough := np.nanmean(found.rule_errors, axis=(1, 2)) > tolerance).any():
            if not (finer := rows.rule.finer(rough)) or finer.size > MOST_NODES:
                break
            rows.rule = finer
            found = Integral(self, middle)
        self.start, self.error = found.step.cavities, found.error[0]

    def runs(self, count: int) -> Iterator[slice]:
        """Of so many draws."""
        return chunks(count, len(self.units) * self.rows.rule.size, AT_ONCE)


class Integral:
    """At some draws. Arrays are draws × rows, or inside have each node's draws end to end."""

    @quietly
    def __init__(self, integrals: Integrals, values: Floats) -> None:
        self._rows = rows = integrals.rows.at(values)
        self.units, self._settled, self._allowed = integrals.units, integrals.settled, integrals.allowed
        self._batch, free, nodes = rows.prior.log_mass.shape, integrals.free, rows.rule.size
        prior, tiled = rows.prior.flat(), np.tile(values, (nodes, 1))
        measures = [own.at(tiled) for own in integrals.measures]

        def marginals(precision: Floats, information: Floats) -> Moments:
            given = sites.given(precision, information)
            return given.mean, given.variance

        sites, start = prior.first(free), integrals.start
        if start is not None:
            start = start[0].repeat(len(values), axis=1), start[1].repeat(len(values), axis=1)
        self.step = propagate(marginals, measures[:free], start, integrals.settled, DEGREE)
        self._posterior = prior.given(self.step.precision, self.step.information)
        self._expansion = Expansion(self._posterior.root[:, :free], self.step.shape)
        self._log_ratio = self._expansion.log_ratio
        heights = self._posterior.log_mass + self.step.log_height.sum(axis=0) + self._log_ratio
        for place in range(free, len(measures)):
            heights = heights + measures[place].log_likelihood(prior.mean[place][None])[0]
        self.log_integral, self._shares = rows.summed(heights.reshape(self._batch))

    @property
    def rule_errors(self) -> Floats:
        return self._rows.rule_errors(self._shares)

    @cached_property
    @quietly
    def next_terms(self) -> Floats:
        """Parts of what the series leaves out."""
        return (self._expansion.next_terms.reshape(-1, *self._batch) * self._shares).sum(axis=1)

    @cached_property
    def error(self) -> Floats:
        """Of the series, the product's rule, the sites' grids, and cavities that have not quite settled."""
        of_step = self.step.error.sum(axis=0) + self._settled**2 * np.abs(self._log_ratio)
        found = np.abs(self.next_terms).sum(axis=0) + self.rule_errors.sum(axis=0)
        return found + (of_step.reshape(self._batch) * self._shares).sum(axis=0) + 0 * self.log_integral

    @cached_property
    def passes(self) -> Flags:
        """The rows whose error is allowed at all these draws."""
        return (self.error <= self._allowed).all(axis=0)

    @quietly
    def draw(self, rng: np.random.Generator) -> Floats:
        """Of the asked variables, which are the last axis."""
        # With a product, proposals lie between the nodes, and need pseudo-observations that serve them all.
        return drawn(
            self._rows, self._rows.settled(self._settled, follow=False) if self._rows.rule.sizes else self.step, rng
        )

    @quietly
    def moments(self, covariances: bool) -> dict[str, Floats]:
        """Of the asked variables, which are the last axes."""
        posterior, sites = self._posterior, len(self._rows.sites)
        root, (shift, beyond) = posterior.root[:, sites:], self._expansion.moments()
        means = (posterior.mean[sites:] + np.einsum("rk...,r...->k...", root, shift)).reshape(-1, *self._batch)
        half = root + np.einsum("rs...,sk...->rk...", beyond, root)
        mean, variance = mixed(means, (half * root).sum(axis=0).reshape(means.shape), self._shares)
        found = {"mean": np.moveaxis(mean, 0, -1), "variance": np.moveaxis(variance, 0, -1).clip(0)}
        if covariances:
            gaps = means - mean[:, None]
            cov = np.einsum("rk...,rl...->kl...", half, root).reshape(len(means), *means.shape) + gaps[:, None] * gaps
            found["cov"] = (cov * self._shares).sum(axis=2).transpose(2, 3, 0, 1)
        return found
