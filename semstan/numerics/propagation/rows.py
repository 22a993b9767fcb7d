"""Expectation propagation for the rows of a model with one level."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from semstan.arrays import Floats
from semstan.ir.table import ROW_LEVEL, Node
from semstan.numerics.batches import positive_root
from semstan.numerics.blocks import Units
from semstan.numerics.integrand import Adaptation, Integrand, Integrator
from semstan.numerics.integration import evaluate, locate
from semstan.numerics.propagation.fixed_point import SETTLED, Moments, Step, propagate
from semstan.numerics.propagation.measures import variable
from semstan.numerics.propagation.normal import Normal
from semstan.numerics.propagation.tilted import measure
from semstan.numerics.regression import Regression
from semstan.numerics.rules import Quadrature
from semstan.planning.choice import integrated_plans
from semstan.planning.plan import Plan, Site

PRODUCT_NODES = 7  # at first, for each latent that a product conditions on


def normal_plan(units: Units) -> Plan:
    """How a block is integrated once pseudo-observations stand in for its non-normal outcomes."""
    return integrated_plans(units.structure, units.known, sited=True)[ROW_LEVEL]


class Rows:
    """A block's rows `at` some draws. The variables are those of the sites, and then those that are `asked` for.

    Their `prior` is given all but the sites' items, at each node of the `rule`. Without a product there is one node.
    """

    def __init__(self, units: Units, sites: Sequence[Site], asked: Sequence[Node] = ()) -> None:
        self.sites, self.nodes = sites, (*map(variable, sites), *asked)
        self.units = replace(units, plan=normal_plan(units))
        self.units.linked = [node for node in units.linked if not any(node in site.items for site in sites)]
        self.measures = [measure(units.structure, site, units.data, units.known, np.empty(0)) for site in sites]
        self.rule = Quadrature((PRODUCT_NODES,) * self.units.plan.dimensions, guarded=False)
        self._integrator = Integrator(self.units, tolerance=1.0, moments=True)
        self._adaptation: Adaptation | None = None

    def at(self, values: Floats) -> "Rows":
        self.regression = Regression(self.units, values, {ROW_LEVEL: self.nodes})
        draw, unit = np.arange(len(values))[:, None], np.arange(len(self.units))
        self._integrand = Integrand(self.regression, self._integrator, draw, unit, (len(draw), len(unit)))
        for own in self.measures:
            own.at(values)
        self._standard, self._log_weights = np.empty((0, 1, 1, 1)), np.zeros((1, 1, 1))
        if self.rule.sizes:
            self._standard, self._log_weights = self.rule.nodes((1, 1), self._integrator.rng)
            self._adaptation = self._adaptation or locate(self._integrand.take((0 * unit, unit)))
        self.prior = self.normal_at(self._standard)
        return self

    def normal_at(self, standard: Floats) -> Normal:
        """The prior at some standardized values of the conditioned latents."""
        return Normal.of(evaluate(self._integrand, self._adaptation.points(standard) if self._adaptation else None))

    def settled(self, settled: float = SETTLED, follow: bool = True) -> Step:
        """With a product, one pseudo-observation serves all nodes, which may `follow` the mass."""
        return propagate(partial(self._marginals, follow), self.measures, settled=settled)

    def summed(self, log_heights: Floats) -> tuple[Floats, Floats]:
        """The log integral over the nodes, and each one's share."""
        if self._adaptation is None:
            return log_heights[0], np.ones((1, 1, 1))
        shares = log_heights + self._log_weights
        top = shares.max(axis=0)
        shares = np.exp(shares - top)
        return top + np.log(shares.sum(axis=0)) + self._adaptation.log_volume, shares / shares.sum(axis=0)

    def rule_errors(self, shares: Floats) -> Floats:
        """Axes × draws × rows."""
        return self.rule.errors(shares, self._standard, self._log_weights)

    def _marginals(self, follow: bool, precision: Floats, information: Floats) -> Moments:
        posterior = self.prior.first(len(self.sites)).given(precision, information)
        shares = self.summed(posterior.log_mass)[1]
        if follow and self._adaptation:
            self._follow(self._adaptation, np.nan_to_num(shares).mean(axis=1))
        return mixed(posterior.mean, posterior.variance, shares)

    def _follow(self, before: Adaptation, shares: Floats) -> None:
        standard = self._standard[:, :, 0, 0]
        centre = standard @ shares
        cov = np.einsum("iq,jq,qn->ijn", standard, standard, shares) - centre[:, None] * centre
        root = positive_root(cov, floor=0.25)  # mass between two nodes says only that they are too far apart
        log_volume = before.log_volume + np.log(np.diagonal(root)).sum(axis=-1)
        self._adaptation = Adaptation(before.points(centre), np.einsum("ijn,jkn->ikn", before.scale, root), log_volume)
        self.prior = self.normal_at(self._standard)


def mixed(means: Floats, variances: Floats, shares: Floats) -> Moments:
    """The moments of a mixture along the second axis."""
    if len(shares) == 1:
        return means[:, 0], np.broadcast_to(variances, means.shape)[:, 0]
    mean = (means * shares).sum(axis=1)
    return mean, ((variances + (means - mean[:, None]) ** 2) * shares).sum(axis=1)
