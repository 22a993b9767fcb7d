"""The variables at every occasion given all of a series' data: moments, joint draws, and each occasion left out."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from semstan.arrays import Flags, Floats
from semstan.ir.table import Node
from semstan.numerics.batches import product_of, signed_root
from semstan.numerics.series.filter import Step, filtered
from semstan.numerics.series.grid import Grid
from semstan.numerics.series.space import Measurement, StateSpace
from semstan.numerics.series.stretches import Stretches

NO_VARIANCE = 1e-12  # a smaller share of a variable's variance is rounding error

type Known = Mapping[Node, Floats]  # draws × cells, or one row for all draws; NaN, in all draws alike, where unknown


class Smoothed(NamedTuple):
    """Measured variables × draws × cells. What was not asked for is empty."""

    mean: Floats
    variance: Floats
    draw: Floats


class _Backward(NamedTuple):
    """What a step's data and all later ones say of its state: a score and its variance (Durbin and Koopman's r and N).

    `errors` and `precision` are the same for the step's own measurements, in the order of its updates.
    """

    step: Step
    score: Floats
    information: Floats
    errors: list[Floats]
    precision: dict[tuple[int, int], Floats]


def noise_root(cov: Floats) -> Floats:
    """A root that adds nothing to a variable that the others determine."""
    own = np.arange(len(cov))
    floors = NO_VARIANCE * np.abs(cov[own, own]) + 1e-300
    root = signed_root(cov, floors)[0]
    return root * (root[own, own] ** 2 > 2 * floors)


def _stretches(grid: Grid, known: Known) -> tuple[Stretches, Flags]:
    nothing = np.full((1, len(grid)), np.nan)
    values = np.array(np.broadcast_arrays(*(known.get(node, nothing) for node in grid.form.measured)))
    seen = ~np.isnan(values[:, 0])
    return Stretches.whole(grid, np.where(seen[:, None], values, 0)[:, None], seen), seen


def measured(one: Measurement, state: Floats, inputs: Floats, count: int | None) -> Floats:
    """Without its own noise, for the first `count` series."""
    return sum((own[..., :count] * inputs[known] for (_, known), own in one.offsets.items()), one.of(state, count))


def simulated(space: StateSpace, data: Stretches, draws: int, rng: np.random.Generator) -> Floats:
    """New values of the measured variables: variables × draws × cells."""
    found, size = np.empty((len(space.measurements), draws, data.inputs.shape[-1])), len(space.noise)
    mean, root, later = space.steady_mean(data.differences), noise_root(space.start.cov), noise_root(space.noise)
    for step, count in enumerate(data.active.tolist()):
        cells = data.starts[:count] + step
        inputs = data.inputs[:, cells]
        if step:
            mean = product_of(space.transition[..., :count], mean[: space.carried, ..., :count]) + space.drift(
                inputs, 1, count
            )
            root = later[..., :count]
        mean = mean + product_of(root, rng.standard_normal((size, 1, draws, count)))
        for place, one in enumerate(space.measurements):
            noise = (
                np.sqrt(one.variance[..., :count]) * rng.standard_normal((draws, count)) if one.variance.any() else 0
            )
            found[place][:, cells] = measured(one, mean[:, 0], inputs, count) + noise
    return found


def smoothed(
    space: StateSpace, grid: Grid, known: Known, draws: int, rng: np.random.Generator | None, moments: bool = True
) -> Smoothed:
    """A draw, if there is an `rng`, is new data moved by the smoothed mean of what the known values differ from it."""
    data, seen = _stretches(grid, known)
    space, values, nothing = space.take(data.person), data.values[:, 0], np.empty(0)
    draw = simulated(space, data, draws, rng) if rng else nothing
    if not moments and not seen.any():
        return Smoothed(nothing, nothing, draw)
    if rng:
        data = Stretches.whole(grid, np.stack(np.broadcast_arrays(values, values - draw), axis=1), seen)
    mean: Floats = np.empty((len(seen), draws, len(grid))) if moments else nothing
    variance: Floats = np.empty_like(mean)
    for step, score, information, _, _ in _backward(space, data, moments):
        count, state = len(step.cells), step.mean + product_of(step.cov, score)
        cov = step.cov - product_of(product_of(step.cov, information), step.cov) if moments else step.cov
        for place, one in enumerate(space.measurements):
            if rng:
                draw[place][:, step.cells] += one.of(state[:, 1], count)
            if moments:
                mean[place][:, step.cells] = measured(one, state[:, 0], data.inputs[:, step.cells], count)
                variance[place][:, step.cells] = one.of(one.of(cov, count), count) + one.variance[..., :count]
    for array, exact in ((mean, values), (variance, 0.0), (draw, values)):
        if array.size:
            np.copyto(array, exact, where=seen[:, None])
    return Smoothed(mean, variance.clip(0), draw)


def _backward(space: StateSpace, data: Stretches, variances: bool, deletions: bool = False) -> Iterator[_Backward]:
    steps = list(filtered(space, data, redundant=True))
    size, carried, (_, width, *batch, _) = len(space.noise), space.carried, steps[0].mean.shape
    score, information = np.zeros((size, width, *batch, 0)), np.zeros((size, size, *batch, 0))
    for step in reversed(steps):
        count, going = len(step.cells), score.shape[-1]
        back = space.transition[..., : max(going, 1)].swapaxes(0, 1)
        later, score = score, np.zeros((size, width, *batch, count))
        score[:carried, ..., :going] = product_of(back, later)
        if variances:
            later, information = information, np.zeros((size, size, *batch, count))
            information[:carried, :carried, ..., :going] = product_of(product_of(back, later), back.swapaxes(0, 1))
        errors, precision, passed = list[Floats](), dict[tuple[int, int], Floats](), dict[int, Floats]()
        for number, update in reversed(list(enumerate(step.updates))):
            loadings = np.zeros((size, *batch, count))
            for place, own in space.measurements[update.place].loadings.items():
                loadings[place] = 1 if own is None else own[..., :count]
            errors.insert(0, update.weight * update.error - (update.gain[:, None] * score).sum(axis=0))
            score = score + loadings[:, None] * errors[0]
            if variances:
                pulled = (information * update.gain).sum(axis=1)
                precision[number, number] = update.weight + (update.gain * pulled).sum(axis=0)
                for other in passed:
                    precision[number, other] = -(update.gain * passed[other]).sum(axis=0)
                    passed[other] = passed[other] + loadings * precision[number, other]
                own = loadings * precision[number, number] - pulled
                information = information + loadings[:, None] * own - pulled[:, None] * loadings
                passed |= {number: own} if deletions else {}
        yield _Backward(step, score, information, errors, precision)


def left_out(space: StateSpace, grid: Grid, known: Known, nodes: list[Node], draws: int) -> Floats:
    """The log density of each occasion's values of `nodes`, given all other known values: draws × cells."""
    data, seen = _stretches(grid, known)
    found = np.zeros((draws, len(grid)))
    for step, _, _, errors, precision in _backward(space.take(data.person), data, True, deletions=True):
        own = [k for k, update in enumerate(step.updates) if grid.form.measured[update.place] in nodes]
        has = {k: seen[step.updates[k].place, step.cells] for k in own}
        scores, density = {k: errors[k][0] for k in own}, np.zeros(())
        for k in own:  # by elimination; a missing value has no precision and no error
            pivot = np.where(has[k], precision[k, k], 1.0)
            density = density + (np.log(pivot) - scores[k] ** 2 / pivot - has[k] * np.log(2 * np.pi)) / 2
            for i in (i for i in own if i > k):
                scores[i] = scores[i] - precision[k, i] / pivot * scores[k]
                for j in (j for j in own if j >= i):
                    precision[i, j] = precision[i, j] - precision[k, i] * precision[k, j] / pivot
        found[:, step.cells] = density
    return found
