"""The quadrature nodes that a Stan program gets as data: rules on a standardized scale, and each unit's adaptation.

The program computes part of a unit's centre and scale anew at each draw. The adaptation corrects that part, on average
over some draws. It affects the number of nodes that is needed, and not the posterior.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from semstan.arrays import Floats
from semstan.data.completions import filled
from semstan.data.dataset import Dataset
from semstan.ir.table import ROW_LEVEL, Node, Spec

MOST_HERMITE = 11  # nodes; a unit that needs more is far from normal, and is better served by an even spacing
TOLERANCE = 1e-3  # of the integrals behind an adaptation, which need only be rough


def unit_rule(nodes: int, dimensions: int) -> tuple[Floats, Floats]:
    """Nodes (node × dimension) for a density of mean 0 and variance 1, the central one first, and their log weights."""
    if (nodes, dimensions) == (3, 2):  # a centre and a hexagon are as exact as the 3 × 3 grid
        angles = np.arange(6) * np.pi / 3
        hexagon = np.vstack([[0, 0], 2 * np.c_[np.cos(angles), np.sin(angles)]])
        return hexagon, np.r_[np.log(1 / 2), [np.log(1 / 12) + 2] * 6]
    if nodes <= MOST_HERMITE:
        points, weights = np.polynomial.hermite_e.hermegauss(nodes)
        weights = weights * np.exp(points**2 / 2)
    else:  # this reaches far, for the small second mode that a square can give
        points, weights = _trapezoid(nodes, reach=nodes**0.6, stretch=1.5)
    places = np.array(list(product(range(nodes), repeat=dimensions)))
    places = places[np.argsort((points[places] ** 2).sum(axis=1), kind="stable")]
    return points[places], np.log(weights[places]).sum(axis=1)


def grid(nodes: int) -> tuple[Floats, Floats]:
    """Nodes and their spacing for all persons alike, in SDs of the factor.

    A finer grid also reaches further, so that comparing two tests the range as well.
    """
    return _trapezoid(nodes, reach=2.0 + 0.85 * np.log(nodes), stretch=3.0)


def _trapezoid(nodes: int, reach: float, stretch: float) -> tuple[Floats, Floats]:
    """The trapezoid rule on a scale whose spacing has grown by √2 at `stretch` from the centre."""
    end = stretch * np.arcsinh(reach / stretch)
    even, step = np.linspace(-end, end, nodes, retstep=True)
    return stretch * np.sinh(even / stretch), step * np.cosh(even / stretch)


def row_adaptation(
    spec: Spec,
    values: Floats,
    dataset: Dataset,
    latents: Sequence[Node],
    products: Collection[int],
    inflation: Mapping[Node, float],
) -> tuple[Floats, Floats]:
    """Each row's posterior mean and Cholesky factor, standardized by its mean and SD in the model's linear part.

    That part lacks the table's rows of `products` and the non-normal outcomes, and has some variances inflated.
    """
    mean, cov = _moments(spec, values, dataset, latents)
    linear = tuple(
        replace(row, value=0.0, parameter=None)
        if place in products or (row.is_coefficient and row.outcome.name in spec.families)
        else row
        for place, row in enumerate(spec.rows)
    )
    inflated = values * [inflation.get(row.outcome, 1) if row.is_variance else 1 for row in spec.rows]
    centre, linear_cov = _moments(replace(spec, rows=linear), inflated, filled(spec, dataset), latents)
    sd = np.sqrt(_variances(linear_cov))
    offset = (mean - centre) / sd
    apart = offset - offset.mean(axis=0)
    over_draws = cov / (sd[..., None] * sd[..., None, :]) + apart[..., None] * apart[..., None, :]
    return offset.mean(axis=0), np.linalg.cholesky(over_draws.mean(axis=0))


def cluster_adaptation(spec: Spec, values: Floats, dataset: Dataset, latents: Sequence[Node]) -> tuple[Floats, Floats]:
    """The precision and the information (precision times mean) that each cluster's rows add for each latent."""
    dataset = filled(spec, dataset)
    of_rows = np.isin(dataset.names, spec.level(ROW_LEVEL).outcomes)
    without_rows = replace(dataset, values=np.where(of_rows, np.nan, dataset.values))
    (mean, cov), (prior_mean, prior_cov) = (_moments(spec, values, own, latents) for own in (dataset, without_rows))
    prior = 1 / _variances(prior_cov)
    precision = np.maximum(1 / _variances(cov), prior)
    return (precision - prior).mean(axis=0), (precision * mean - prior * prior_mean).mean(axis=0)


def _moments(spec: Spec, values: Floats, dataset: Dataset, latents: Sequence[Node]) -> tuple[Floats, Floats]:
    """For each draw and unit, the posterior mean and covariance of some latents of one level."""
    from semstan.numerics.latents import latent_posterior  # slow to import, and not needed to write a program

    found = latent_posterior(spec, np.atleast_2d(values), dataset, latents, tolerance=TOLERANCE)[latents[0].level]
    assert found.cov is not None
    return found.mean, found.cov


def _variances(cov: Floats) -> Floats:
    return np.diagonal(cov, axis1=-2, axis2=-1)
