"""Expectation propagation for the rows of a model with one level."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from semstan.arrays import Floats
from semstan.ir.table import ROW_LEVEL, Node
from semstan.numerics.batches import positive_root
from semstan.numerics.blocks import Units
from semstan.numerics.integrand import Adaptation, Integrand, Integrator
from semstan.numerics.integration import evaluate, locate
from semstan.numerics.propagation.fixed_point import SETTLED, Moments, Step, propagate
from semstan.numerics.propagation.normal import Normal
from semstan.numerics.propagation.tilted import measure, variable
from semstan.numerics.regression import Regression
from semstan.numerics.rules import Quadrature
from semstan.planning.choice import integrated_plans
from semstan.planning.plan import Site

PRODUCT_NODES = 7  # for each factor that a product conditions on; they only place the cavities


class Rows:
    """A block's rows `at` some draws. The variables are those of the sites, and then those that are `asked` for."""

    def __init__(self, units: Units, sites: Sequence[Site], asked: Sequence[Node] = ()) -> None:
        self.sites, self.nodes = sites, (*(variable(site) for site in sites), *asked)
        self.units = replace(units, plan=integrated_plans(units.structure, units.known, sited=True)[ROW_LEVEL])
        self.units.linked = []
        self._integrator = Integrator(self.units, tolerance=1.0, moments=True)
        self.measures = [measure(units.structure, site, units.data, units.known, np.empty(0)) for site in sites]
        dimensions = self.units.plan.dimensions
        self._standard, self._log_weights = np.empty((0, 1, 1, 1)), np.zeros((1, 1, 1))
        if dimensions:
            rule = Quadrature((PRODUCT_NODES,) * dimensions, guarded=False)
            self._standard, self._log_weights = rule.nodes((1, 1), self._integrator.rng)
        self._adaptation: Adaptation | None = None

    def at(self, values: Floats) -> "Rows":
        self.regression = regression = Regression(self.units, values, {ROW_LEVEL: self.nodes})
        draw, unit = np.arange(len(values))[:, None], np.arange(len(self.units))
        self._integrand = Integrand(regression, self._integrator, draw, unit, (len(draw), len(unit)))
        for own in self.measures:
            own.at(values)
        if self.units.plan.dimensions and self._adaptation is None:
            self._adaptation = locate(self._integrand.take((0 * unit, unit)))
        self._place()
        return self

    def settled(self, start: Moments | None = None, settled: float = SETTLED) -> Step:
        return propagate(self._marginals, self.measures, start, settled)

    def _place(self) -> None:
        points = self._adaptation.points(self._standard) if self._adaptation else None
        self.prior = Normal.of(evaluate(self._integrand, points))

    def shares(self, posterior: Normal) -> Floats:
        """Each node's share of the mass. Without a product there is one."""
        shares = posterior.log_mass + self._log_weights
        shares = np.exp(shares - shares.max(axis=0))
        return shares / shares.sum(axis=0)

    def _marginals(self, precision: Floats, information: Floats) -> Moments:
        """With a product they are those of a mixture over its nodes, which then move to where the mass is."""
        posterior, sites = self.prior.given(precision, information), len(self.sites)
        shares = self.shares(posterior)
        mean, variance = mixed(posterior.mean[:sites], posterior.variance[:sites], shares)
        if self._adaptation:
            self._follow(self._adaptation, np.nan_to_num(shares).mean(axis=1))
        return mean, variance

    def _follow(self, before: Adaptation, shares: Floats) -> None:
        standard = self._standard[:, :, 0, 0]
        centre = standard @ shares
        cov = np.einsum("iq,jq,qn->ijn", standard, standard, shares) - centre[:, None] * centre
        root = positive_root(cov, floor=0.25)  # mass between two nodes says only that they are too far apart
        log_volume = before.log_volume + np.log(np.diagonal(root)).sum(axis=-1)
        scale = np.einsum("ijn,jkn->ikn", before.scale, root)
        self._adaptation = Adaptation(before.points(centre), scale, log_volume)
        self._place()


def mixed(means: Floats, variances: Floats, shares: Floats) -> Moments:
    """The moments of a mixture along the second axis."""
    if len(shares) == 1:
        return means[:, 0], np.broadcast_to(variances, means.shape)[:, 0]
    mean = (means * shares).sum(axis=1)
    return mean, ((variances + (means - mean[:, None]) ** 2) * shares).sum(axis=1)
