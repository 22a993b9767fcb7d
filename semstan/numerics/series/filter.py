"""The Kalman filter, for all stretches and draws at once. It takes an occasion's measurements one after another."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.numerics.batches import product_of
from semstan.numerics.series.space import StateSpace
from semstan.numerics.series.stretches import Stretches

DETERMINED = 1e-11  # the share of a measurement's variance that is left where those before it determine it


class Update(NamedTuple):
    """A measurement's prediction `error`, by column, and that error's `variance`. `weight` is 0 where it is missing."""

    place: int
    error: Floats
    variance: Floats
    weight: Floats
    gain: Floats


class Step(NamedTuple):
    """`mean` and `cov` are the state's given earlier occasions, and `after` is its covariance given this one too."""

    cells: Ints
    mean: Floats
    cov: Floats
    updates: list[Update]
    after: Floats


def filtered(space: StateSpace, data: Stretches, redundant: bool = False) -> Iterator[Step]:
    """The space has an entry for each stretch. A `redundant` measurement may be a function of the others."""
    size, width = space.carried, max(data.values.shape[1], len(space.columns))
    mean, cov = space.steady_mean(data.differences, width), space.start.cov
    batch = np.broadcast_shapes(space.batch[:-1], data.values.shape[2:-1])
    mean = np.broadcast_to(mean, (*mean.shape[:2], *batch, len(data.starts)))
    for step, count in enumerate(data.active.tolist()):
        cells = data.starts[:count] + step
        inputs, seen = data.inputs.take(cells, axis=-1), data.seen.take(cells, axis=-1)
        if step:
            transition = space.transition[..., :count]
            mean = product_of(transition, mean[:size, ..., :count])
            for (column, known), own in space.drifts.items():
                mean[:, column] += own[..., :count] * inputs[known]
            moved = product_of(transition, cov[:size, :size, ..., :count])
            cov = product_of(moved, transition.swapaxes(0, 1)) + space.noise[..., :count]
        predicted, updates = (mean, cov), []
        for place in np.flatnonzero(seen.any(axis=1)).tolist():
            one, has = space.measurements[place], seen[place]
            shared = one.of(cov, count)
            variance = np.where(has, one.of(shared, count) + one.variance[..., :count], 1.0)
            if redundant:
                has = has & (variance > DETERMINED * one.of(one.of(predicted[1], count), count))
                variance = np.where(has, variance, 1.0)
            error = -one.of(mean, count)
            error[: data.values.shape[1]] += data.values[place].take(cells, axis=-1)
            for (column, known), own in one.offsets.items():
                error[column] -= own[..., :count] * inputs[known]
            weight = has / variance
            gain = shared * weight
            mean, cov = mean + gain[:, None] * error, cov - gain[:, None] * shared
            updates.append(Update(place, error, variance, weight, gain))
        yield Step(cells, *predicted, updates, cov)
