"""The moments of a series' states over the posterior, and its scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.ir.table import Node, Spec
from semstan.numerics.cost import BUDGET
from semstan.numerics.series.cost import smoother_cost
from semstan.numerics.series.grid import Grid
from semstan.numerics.series.smoother import Smoothed
from semstan.numerics.series.states import Given, grids, row_posterior
from semstan.results.checks.draws import draw_count, evenly_spaced
from semstan.results.fitted import Fitted
from semstan.results.persons import Chosen

FEWEST_DRAWS, MOST_DRAWS = 50, 1000
SAMPLED_DRAWS = 400  # at least, where each gives one value of a state and not its distribution


class Moments(NamedTuple):
    """Nodes × cells. `error` is the Monte Carlo variance of the mean."""

    mean: Floats
    variance: Floats
    error: Floats


def state_draws(fit: Fitted, rows: Ints, draws: int | None, rng: np.random.Generator) -> list[Chosen]:
    """As many draws as a smoother of these rows can afford, with all that it needs."""
    persons, dataset = fit.persons, fit.datasets[0]
    nodes = [*persons.inherited, *persons.states]
    cost = persons.cost(nodes) + smoother_cost(fit.spec, dataset) * len(rows) / len(dataset)
    count = draw_count(draws, cost, BUDGET, SAMPLED_DRAWS if persons.states else FEWEST_DRAWS, MOST_DRAWS)
    return persons.chosen(persons.spaced(count), nodes, rng)


def states_given(given: Given, rng: np.random.Generator | None, moments: bool = True) -> Smoothed:
    """Equations that are not linear have no smoother. There a state is what the fit kept or the data hold, or NaN."""
    if not given.grid.form.nonlinear:
        return given.smoothed(rng, moments)
    known, shape = given.known | given.observed_predictors(), (len(given.values), len(given.grid))
    own = np.array([np.broadcast_to(known.get(node, np.nan), shape) for node in given.grid.form.measured])
    return Smoothed(own, 0 * own, own)


def averaged(grid: Grid, chosen: Sequence[Chosen], nodes: Sequence[Node]) -> Moments:
    """Over the draws of all frames, which have the same grid. Outcomes have their cluster parts added."""
    places, count = [grid.form.measured.index(node) for node in nodes], sum(len(own.values) for own in chosen)
    sums, origin = np.zeros((3, len(nodes), len(grid))), None
    for own in chosen:
        for _, given in Given(Grid(grid.form, own.dataset, grid.rows), own.values, own.drawn).in_runs():
            found = states_given(given, None)
            means = np.array([found.mean[k] + given.cluster_parts(n) for k, n in zip(places, nodes, strict=True)])
            origin = means[:, :1].copy() if origin is None else origin
            means -= origin
            sums += means.sum(axis=1), np.square(means).sum(axis=1), found.variance[places].sum(axis=1)
    assert origin is not None
    shift, squares, variance = sums / count
    among = (squares - shift**2).clip(0)
    return Moments(origin[:, 0] + shift, variance + among, among / count)


def series_scores(
    fit: Fitted, nodes: list[Node], level: int, plausible: int, draws: int | None, rng: np.random.Generator
) -> tuple[Moments, list[Floats]]:
    """For the `nodes` of one level: their moments by row or cluster, and plausible values as units × nodes."""
    spec, persons, dataset = fit.spec, fit.persons, fit.datasets[0]
    own = [node for node in nodes if node.level == level]
    above = list(dict.fromkeys([*(node for node in nodes if not node.is_row_level), *persons.inherited]))
    places = evenly_spaced(persons.available, -(-plausible // fit.frames))
    frames = persons.chosen(places, [*above, *persons.states], rng) if plausible else []
    each = [_plausible(spec, frame, own, rng) for frame in frames]
    drawn = [each[turn % fit.frames][turn // fit.frames] for turn in range(plausible)]
    if not own[0].is_row_level or persons.states:
        cost = persons.cost(own) + len(dataset.unit_ids(level)) * len(own)
        chosen = persons.chosen(persons.spaced(draw_count(draws, cost, BUDGET, 2 * FEWEST_DRAWS, 4000)), own, rng)
        many = np.concatenate([[one.drawn[node] for node in own] for one in chosen], axis=1)
        return Moments(many.mean(axis=1), many.var(axis=1), many.var(axis=1) / many.shape[1]), drawn
    found, chosen = np.empty((3, len(own), len(dataset))), state_draws(fit, np.arange(len(dataset)), draws, rng)
    for grid in grids(spec, dataset):
        found[..., grid.rows] = np.array(averaged(grid, chosen, own))[..., grid.cells]
    return Moments(*found), drawn


def _plausible(spec: Spec, chosen: Chosen, nodes: list[Node], rng: np.random.Generator) -> Floats:
    """Draws × units × nodes."""
    if nodes[0] in chosen.drawn:
        return np.stack([chosen.drawn[node] for node in nodes], axis=-1)
    return row_posterior(spec, chosen.values, chosen.dataset, chosen.drawn, nodes, rng, moments=False)["draw"]
