"""Smoothed states: each latent variable and outcome at every occasion, given all of the data."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from semstan.arrays import Floats, Ints
from semstan.errors import SemstanError
from semstan.ir.hidden import hidden_variables
from semstan.ir.table import BETWEEN, Node, Spec
from semstan.numerics.cost import BUDGET
from semstan.numerics.series.cost import smoother_cost
from semstan.numerics.series.form import all_forms
from semstan.numerics.series.grid import Grid
from semstan.numerics.series.smoother import Smoothed
from semstan.numerics.series.states import Given, grids, row_posterior
from semstan.results.checks.draws import draw_count, evenly_spaced, generator, require_posterior
from semstan.results.checks.new_rows import frame_of
from semstan.results.checks.units import own_outcomes
from semstan.results.fitted import Fitted
from semstan.results.intervals import tails, with_prob
from semstan.results.quantities import unused
from semstan.results.series.coefficients import rows_of
from semstan.results.series.persons import Chosen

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


def shown_nodes(fit: Fitted) -> list[Node]:
    """The rows' latents and the user's outcomes."""
    spec, hidden = fit.spec, hidden_variables(fit.spec)
    nodes = [node for node in all_forms(spec)[0].system if node.name not in hidden]
    latents = [node for node in nodes if spec.is_latent(node)]
    return [*(node for node in nodes if node.name in own_outcomes(spec)), *latents]


def require_time(fit: Fitted, what: str) -> None:
    if not fit.spec.has_lags:
        raise SemstanError(f"{what} are for a model with time= and lag(). Use fit.scores() or fit.predict(data).")
    require_posterior(fit, "a state or a forecast")


def occasion_index(fit: Fitted, grid: Grid, cells: Ints) -> pd.DataFrame:
    """The cluster or group and the time of some cells."""
    dataset, rows = grid.dataset, grid.latest[cells]
    assert dataset.clock is not None
    keys: dict[str, Any] = {}
    if fit.spec.multilevel:
        keys[str(dataset.unit_ids(BETWEEN).name)] = dataset.unit_ids(BETWEEN)[dataset.unit(BETWEEN)[rows]]
    elif fit.options.group:
        keys[fit.options.group] = fit.spec.groups[dataset.group[rows[0]]]
    return pd.DataFrame(keys | {unused(dataset.clock.column, keys): dataset.clock.later(rows, grid.since[cells])})


def indexed(keys: pd.DataFrame) -> pd.Index:
    return pd.MultiIndex.from_frame(keys) if keys.shape[1] > 1 else pd.Index(keys.iloc[:, 0])


def unknown_cells(grid: Grid, node: Node) -> Ints:
    """Where a variable depends on a covariate that has no value there."""
    structure = grid.form.structure
    covariates = (one.name for one in structure.upstream([node]) if one.is_row_level and one not in structure.system)
    return np.flatnonzero(np.isnan([grid.covariate(name) for name in covariates]).reshape(-1, len(grid)).any(axis=0))


def states(fit: Fitted, clusters: Any, prob: float, draws: int | None, seed: int | None) -> pd.DataFrame:
    """For each variable `f` its mean `f`, `f_sd`, `f_lower` and `f_upper`, by cluster and time. `has_row` is False at a
    skipped occasion. Intervals are normal ones. An ordinal item is there, as its latent response, if that predicts."""
    require_time(fit, "States")
    spec, dataset, reach = fit.spec, fit.datasets[0], ndtri(tails(prob)[1])
    nodes = [node for node in shown_nodes(fit) if node.name not in spec.families or node in fit.persons.states]
    if not nodes:
        raise SemstanError("This model has no latent variables and no normal outcomes. See fit.forecast().")
    rows, parts = rows_of(spec, dataset, clusters), []
    chosen = state_draws(fit, rows, draws, generator(fit, seed))
    for grid in grids(spec, dataset, rows=rows):
        columns = [*_columns(spec, grid, nodes, averaged(grid, chosen, nodes), reach), ("has_row", grid.since == 0)]
        parts.append(frame_of(columns, indexed(occasion_index(fit, grid, np.arange(len(grid))))))
    return with_prob(pd.concat(parts), prob)


def _columns(spec: Spec, grid: Grid, nodes: list[Node], found: Moments, reach: float) -> Iterator[tuple[str, Floats]]:
    for node, mean, variance in zip(nodes, found.mean, found.variance, strict=True):
        mean[unknown_cells(grid, node)] = np.nan
        if (grid.form.structure.group, node.name) in spec.absent:
            mean[:] = np.nan
        mean, sd = mean + grid.dataset.centres.get(node.name, 0.0), np.sqrt(variance) + 0 * mean
        figures = {"": mean, "_sd": sd, "_lower": mean - reach * sd, "_upper": mean + reach * sd}
        yield from ((node.name + end, own) for end, own in figures.items())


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
