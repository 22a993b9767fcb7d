"""The centre and scale of adaptive quadrature for each unit, which a Stan program gets as data.

The program computes part of a unit's centre and scale anew at each draw. The adaptation corrects that part, on average
over some draws. It affects the number of nodes that is needed, and not the posterior.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from semstan.arrays import Floats
from semstan.data.completions import filled
from semstan.data.dataset import Dataset
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.numerics.batches import diagonal

TOLERANCE = 1e-3  # of the integrals behind an adaptation, which need only be rough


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
    return pooled_placement(mean, cov, centre, diagonal(linear_cov))


def pooled_placement(mean: Floats, cov: Floats, centre: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """The mean and Cholesky factor over all draws, each standardized by its `centre` and `variance`."""
    sd = np.sqrt(variance)
    offset = (mean - centre) / sd
    apart = offset - offset.mean(axis=0)
    over_draws = cov / (sd[..., None] * sd[..., None, :]) + apart[..., None] * apart[..., None, :]
    return offset.mean(axis=0), np.linalg.cholesky(over_draws.mean(axis=0))


def cluster_adaptation(spec: Spec, values: Floats, dataset: Dataset, latents: Sequence[Node]) -> tuple[Floats, Floats]:
    """The precision and the information (precision times mean) that each cluster's rows add for each latent.

    That is with any other latents at their means: what the rows say of those would pass through their correlation, and
    count enormously where a variance is near 0. Several are taken at the draws' mean, which is far from singular.
    """
    dataset, values = filled(spec, dataset), np.atleast_2d(values).mean(axis=0) if len(latents) > 1 else values
    of_rows = np.isin(dataset.names, spec.level(ROW_LEVEL).outcomes)
    without_rows = replace(dataset, values=np.where(of_rows, np.nan, dataset.values))
    (mean, cov), (prior_mean, prior_cov) = (_moments(spec, values, own, latents) for own in (dataset, without_rows))
    prior = np.linalg.inv(prior_cov)
    precision = np.maximum(diagonal(np.linalg.inv(cov) - prior), 0)
    slope = (prior @ (mean - prior_mean)[..., None])[..., 0]  # of the log likelihood, at the posterior mean
    return precision.mean(axis=0), (precision * mean + slope).mean(axis=0)


def _moments(spec: Spec, values: Floats, dataset: Dataset, latents: Sequence[Node]) -> tuple[Floats, Floats]:
    """For each draw and unit, the posterior mean and covariance of some latents of one level."""
    from semstan.numerics.latents import latent_posterior  # slow to import, and not needed to write a program

    found = latent_posterior(spec, np.atleast_2d(values), dataset, latents, tolerance=TOLERANCE)[latents[0].level]
    assert found.cov is not None
    return found.mean, found.cov
