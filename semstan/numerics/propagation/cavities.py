"""The cavities at which expectation propagation settles, which a Stan program takes as its adaptation."""

from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.table import Spec
from semstan.numerics.blocks import Units, blocks
from semstan.numerics.equations import linear_predictor, lookup
from semstan.numerics.propagation.rows import Rows, mixed
from semstan.planning.plan import Plan

SETTLED = 1e-2  # in a cavity's SDs; it moves by more than that over the posterior


class Marginal(NamedTuple):
    mean: Floats
    variance: Floats


class Cavities(NamedTuple):
    """Arrays are draws × rows × sites, or × the latents of products that the plan conditions on.

    A prior is given only the row's covariates and normal outcomes, with products of latents at 0. A cavity is given all
    but the site's own items. The variable of an item with several latents is the sum of the terms that hold them.
    """

    prior: Marginal
    cavity: Marginal
    posterior: Marginal
    conditioned_prior: Marginal
    conditioned_mean: Floats
    conditioned_cov: Floats


def cavities(spec: Spec, values: Floats, dataset: Dataset, plan: Plan) -> Cavities:
    values, sites, conditioned = np.atleast_2d(values), len(plan.sites), len(plan.quadrature)
    moments = np.zeros((3, 2, sites + conditioned, len(values), len(dataset)))
    cov = np.empty((conditioned, conditioned, len(values), len(dataset)))
    for units in blocks(spec, dataset):
        moments[..., units.places], cov[..., units.places] = _of_block(units, values, plan)
    prior, cavity, posterior = np.moveaxis(moments, 2, -1)
    return Cavities(
        Marginal(*prior[..., :sites]),
        Marginal(*cavity[..., :sites]),
        Marginal(*posterior[..., :sites]),
        Marginal(*prior[..., sites:]),
        posterior[0][..., sites:],
        cov.transpose(2, 3, 0, 1),
    )


def _of_block(units: Units, values: Floats, plan: Plan) -> tuple[Floats, Floats]:
    rows, sites = Rows(units, plan.sites, plan.quadrature).at(values), len(plan.sites)
    step, regression = rows.settled(settled=SETTLED), rows.regression
    posterior = rows.prior.given(step.precision, step.information)
    shares, explicit = rows.summed(posterior.log_mass)[1], len(regression.explicit)

    found = np.zeros((3, 2, len(rows.nodes), len(values), len(units)))
    variance = (regression.root[explicit:] ** 2).sum(axis=1) + np.moveaxis(np.diagonal(regression.rest), -1, 0)
    found[0] = regression.mean[explicit:], variance[..., units.patterns.pattern]
    found[1, :, :sites] = step.cavities
    found[2] = mixed(posterior.mean, posterior.variance, shares)
    for place, site in enumerate(plan.sites):
        if len(site.latents) > 1:
            equation = units.structure.system[site.items[0]]
            found[:, 0, place] -= linear_predictor(equation, lookup(values), lambda node: units.known.get(node, 0.0))

    apart = posterior.mean - found[2, 0, :, None]
    spread = np.concatenate([apart[None], np.broadcast_to(posterior.root, (len(posterior.root), *apart.shape))])[
        :, sites:
    ]
    return found, np.einsum("riq...,rjq...->ij...", spread * shares, spread)
