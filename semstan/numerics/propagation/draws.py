"""Draws from each row's exact posterior, by Metropolis steps whose proposals come from its normal approximation."""

import numpy as np

from semstan.arrays import Floats
from semstan.numerics.propagation.fixed_point import Step
from semstan.numerics.propagation.rows import Rows

PROPOSALS = 6  # in a round. Nearly all are accepted, unless a latent response falls outside its interval
SPREAD = 1.1  # how much wider they are in one dimension, since an extreme answer leaves a long tail
MOST_ROUNDS = 200


def drawn(rows: Rows, step: Step, rng: np.random.Generator) -> Floats:
    """The asked variables: draws × rows × variables. Any pseudo-observations will do as the `step`."""
    batch, sites, dimensions = rows.prior.log_mass.shape[1:], len(rows.sites), rows.units.plan.dimensions
    found, log_weight = np.full((len(rows.nodes) - sites, *batch), np.nan), np.full(batch, -np.inf)
    rounds = 1 + dimensions + sum(site.is_response for site in rows.sites)
    for count in range(1, MOST_ROUNDS):
        if dimensions or count == 1:
            standard = rng.standard_normal((dimensions, PROPOSALS, *batch))
            normal = rows.normal_at(SPREAD**2 * standard).given(step.precision, step.information)
        noise, informed = rng.standard_normal((len(normal.root), PROPOSALS, *batch)), normal.informed(sites)
        spread = 1 + (SPREAD - 1) / np.sqrt(max(informed, 1))
        log_weights = (standard**2).sum(axis=0) / 2 - (spread**2 - 1) * (noise[:informed] ** 2).sum(axis=0) / 2
        log_weights += normal.log_mass
        noise[:informed] *= spread
        points = normal.mean[:sites] + np.einsum("rk...,r...->k...", normal.root[:informed, :sites], noise[:informed])
        for own, point, precision, information in zip(
            rows.measures, points, step.precision, step.information, strict=True
        ):
            log_weights += own.log_likelihood(point) - point * (information - precision / 2 * point)
        chosen = np.full(batch, -1)
        for number, proposed in enumerate(log_weights):
            moves = proposed + rng.exponential(size=batch) > log_weight
            chosen, log_weight = np.where(moves, number, chosen), np.where(moves, proposed, log_weight)
        mean, root, noise = (_picked(own, chosen) for own in (normal.mean[sites:], normal.root[:, sites:], noise))
        found = np.where(chosen < 0, found, mean + np.einsum("rk...,r...->k...", root, noise))
        if count >= rounds and np.isfinite(log_weight).all():
            break
    return np.moveaxis(found, 0, -1)


def _picked(array: Floats, chosen: np.ndarray) -> Floats:
    """Along the proposals, which are the third axis from the end."""
    if array.shape[-3] > 1:
        array = np.take_along_axis(array, chosen.reshape((1,) * (array.ndim - 2) + chosen.shape), axis=-3)
    return array[..., 0, :, :]
