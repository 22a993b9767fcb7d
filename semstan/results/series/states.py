"""Smoothed states: each latent variable and outcome at every occasion, given all of the data."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from semstan.arrays import Floats, Ints
from semstan.errors import SemstanError
from semstan.ir.hidden import hidden_variables
from semstan.ir.table import BETWEEN, Node, Spec
from semstan.numerics.series.form import all_forms
from semstan.numerics.series.grid import Grid
from semstan.numerics.series.states import grids
from semstan.results.checks.draws import generator, require_posterior
from semstan.results.checks.new_rows import frame_of
from semstan.results.checks.smoothing import Moments, averaged, state_draws
from semstan.results.checks.units import own_outcomes
from semstan.results.fitted import Fitted
from semstan.results.intervals import tails, with_prob
from semstan.results.quantities import unused
from semstan.results.series.coefficients import rows_of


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
    values = np.array([grid.covariate(name) for name in covariates]).reshape(-1, len(grid))
    return np.flatnonzero(np.isnan(values).any(axis=0))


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
