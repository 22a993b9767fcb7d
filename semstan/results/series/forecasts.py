"""Forecasts: each series run on from a draw of its last state, at draws of the parameters and of its own effects."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.ir.families import Ordinal
from semstan.ir.table import Node
from semstan.numerics.batches import chunks
from semstan.numerics.equations import lookup, response_of
from semstan.numerics.series.generation import NewSeries, new_series
from semstan.numerics.series.grid import Grid
from semstan.numerics.series.states import Given, grids
from semstan.results.checks.draws import draw_count, generator
from semstan.results.checks.new_rows import frame_of, with_categories
from semstan.results.checks.prediction import figures_of
from semstan.results.checks.smoothing import state_draws, states_given
from semstan.results.fitted import Fitted
from semstan.results.intervals import tails, with_prob
from semstan.results.persons import Chosen
from semstan.results.series.coefficients import rows_of
from semstan.results.series.future import Future, future_covariates
from semstan.results.series.states import indexed, occasion_index, require_time, shown_nodes

FEWEST_PATHS, MOST_PATHS = 1000, 20_000  # simulated futures of each series
CELLS = 3e6  # in all of those together


def forecast(
    fit: Fitted, steps: int, covariates: Future, clusters: Any, prob: float, draws: int | None, seed: int | None
) -> pd.DataFrame:
    """By cluster and time: the `step`, and for each outcome and latent variable the columns of `predict`."""
    require_time(fit, "Forecasts")
    spec, dataset, ends, rng = fit.spec, fit.datasets[0], tails(prob), generator(fit, seed)
    rows, nodes, parts = rows_of(spec, dataset, clusters), shown_nodes(fit), []
    futures = future_covariates(spec, fit.options, dataset, steps, covariates, rows)
    chosen = state_draws(fit, rows, draws, rng)
    paths = draw_count(None, len(np.unique(dataset.series[rows])) * (steps + 1), CELLS, FEWEST_PATHS, MOST_PATHS)
    copies = -(-paths // sum(len(own.values) for own in chosen))
    for whole_grid in grids(spec, dataset, rows=rows):
        for some in chunks(len(whole_grid.persons), paths * (steps + 1) * len(whole_grid.form.system), 2**24):
            own = whole_grid.rows_of(some)
            each = [_paths(Grid(whole_grid.form, one.dataset, own), one, steps, futures, copies, rng) for one in chosen]
            grid, drawn = each[0][0], {node: np.concatenate([one[node] for _, one in each]) for node in nodes}
            columns = [("step", np.tile(np.arange(steps) + 1, len(grid.persons))), *_columns(fit, drawn, ends)]
            parts.append(frame_of(columns, indexed(occasion_index(fit, grid, grid.ahead.ravel()))))
    return with_prob(pd.concat(parts), prob)


def _columns(fit: Fitted, drawn: Mapping[Node, Floats], ends: tuple[float, float]) -> Iterator[tuple[str, Any]]:
    for (name, _), own in drawn.items():
        for end, column in figures_of(fit.spec, name, own + fit.datasets[0].centres.get(name, 0.0), ends):
            yield name + end, column if end else with_categories(fit.spec, name, column)


def _paths(
    past: Grid, chosen: Chosen, steps: int, futures: Mapping[str, Floats], copies: int, rng: np.random.Generator
) -> tuple[Grid, dict[Node, Floats]]:
    """A grid of the series' ends, and each variable's values at its occasions ahead: paths × cells."""
    form, last = past.form, past.starts + past.lengths - 1
    # The last `order` occasions carry the whole past. Without a smoother, earlier ones bridge gaps among them.
    first = np.maximum(last + 1 - form.order * (10 if form.nonlinear else 1), past.starts).clip(max=last)
    first -= past.since[first]
    grid = Grid(form, past.dataset, past.rows[past.cells >= first[past.person[past.cells]]], steps)
    grid.future = {name: own[past.dataset.series[grid.latest[grid.starts]]] for name, own in futures.items()}
    cells, given = np.setdiff1d(np.arange(len(grid)), grid.ahead), Given(grid, chosen.values, chosen.drawn)
    carried = list(dict.fromkeys(one.node for one in form.carried))
    known = {node: np.full((len(chosen.values), len(grid)), np.nan) for node in carried}
    told = {*futures, *past.dataset.schedules}
    known |= {node: own + np.zeros((len(chosen.values), 1)) for node, own in given.known.items() if node.name in told}
    before = cells + (first - grid.starts)[grid.person[cells]]
    for draws, run in Given(past, chosen.values, chosen.drawn).in_runs():
        drawn = states_given(run, rng, moments=False).draw
        for node in carried:
            known[node][draws, cells] = drawn[form.measured.index(node)][:, before]
    many = given.repeated(copies)
    found: dict[Node, list[Floats]] = {node: [] for node in form.system}
    for draws, run in many.in_runs():
        own = {node: each[np.arange(draws.start, draws.stop) // copies] for node, each in known.items()}
        with np.errstate(over="ignore", invalid="ignore"):
            new = new_series(grid, run.values, run.effects, own, rng)
            for node in found:
                found[node].append(_observed(run, new, node, rng))
    return grid, {node: np.concatenate(parts) for node, parts in found.items()}


def _observed(given: Given, new: NewSeries, node: Node, rng: np.random.Generator) -> Floats:
    grid, cells = given.grid, given.grid.ahead.ravel()
    structure, equation = grid.form.structure, grid.form.system[node]

    def whole_value(one: Node) -> Floats:
        return (new.nodes[one] + given.cluster_parts(one))[:, cells]

    if (structure.group, node.name) in structure.spec.absent:
        return np.full((len(given.values), len(cells)), np.nan)
    if node in new.observed:
        return new.observed[node][:, cells]
    if node not in structure.families or node.name in structure.spec.owners:
        return whole_value(node)
    effects = {part: given.effects[part][:, grid.person[cells]] for part in equation.log_variance_parts}
    logits = [whole_value(own.node) for own in equation.logits]
    response = response_of(equation, lookup(given.values), whole_value(node), logits, effects)
    if (family := structure.families[node]).latent_response:
        return Ordinal.category(response.predictor, response.thresholds)
    return family.draw(rng, response)
