"""Pictures of time series: one with its states and forecasts, and the data's lagged correlations against replicates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from semstan.data.column import as_text
from semstan.errors import SemstanError, one_of
from semstan.ir.dynamics import lagged_nodes, residual_latents
from semstan.ir.table import BETWEEN
from semstan.output.plots.style import COLOURS, GREY, MOST_PANELS, band, legend, literal, panels
from semstan.results.checks.statistics import Comparison
from semstan.results.fitted import Fitted
from semstan.results.series.coefficients import rows_of
from semstan.results.series.forecasts import forecast
from semstan.results.series.future import Future
from semstan.results.series.states import require_time, shown_nodes, states

SHOWN_CLUSTERS, SHOWN_VARIABLES = 3, 4  # unless the user names them
MOST_CROSSED = 5  # variables; with more, only their autocorrelations are drawn
STATE, FORECAST = COLOURS[:2]


def plot_series(
    fit: Fitted, names: list[str] | None, clusters: Any, steps: int, covariates: Future, prob: float, seed: int | None
) -> Figure:
    """A row of panels for each variable, and a column for each cluster or group."""
    require_time(fit, "Plots of a series")
    spec, dataset = fit.spec, fit.datasets[0]
    if clusters is None and spec.multilevel:
        clusters = list(dataset.unit_ids(BETWEEN)[:SHOWN_CLUSTERS])
    series = np.unique(dataset.series[rows_of(spec, dataset, clusters)])
    carrying = lagged_nodes(spec).keys() - residual_latents(spec, 0).keys()
    nodes = sorted(shown_nodes(fit), key=lambda node: node not in carrying)
    known = [node.name for node in nodes if not spec.family(node.name).discrete or node in fit.persons.states]
    names = [
        one_of(name, known, "a latent variable or a continuous outcome") for name in names or known[:SHOWN_VARIABLES]
    ]
    if not names or len(names) * len(series) > MOST_PANELS:
        raise SemstanError(
            f"A plot of series needs a latent or continuous variable, and has room for {MOST_PANELS} panels."
        )
    past = states(fit, clusters, prob, None, seed)
    future = forecast(fit, steps, covariates, clusters, prob, None, seed) if steps else None
    figure, grid = panels(len(names) * len(series), len(series), (max(9.6 / len(series), 3.6), 2.1), sharey="row")
    figure.set_figheight(figure.get_figheight() + 0.6)
    ids, drawn = dataset.unit_ids(BETWEEN) if spec.multilevel else pd.Index(spec.groups, name=fit.options.group), {}
    assert dataset.clock is not None
    for axes, (name, number) in zip(grid, ((name, number) for name in names for number in series), strict=True):
        rows, percent = dataset.series == number, f"with its {100 * prob:g}% interval"
        own, ahead = (table if table is None or not len(ids) else table.xs(ids[number]) for table in (past, future))
        assert own is not None
        if name in own:
            drawn[f"Smoothed, {percent}"] = _band(axes, own, name, STATE)
        if name in spec.outcomes and name not in spec.categories:
            values = (dataset.column(name) + dataset.centre(name))[rows]
            (drawn["Data"],) = axes.plot(_times(dataset.clock.times[rows]), values, ".k", markersize=3)
        if ahead is not None and f"{name}_lower" in ahead:
            drawn[f"Forecast, {percent}"] = _band(
                axes, pd.concat([own.tail(1), ahead]) if name in own else ahead, name, FORECAST
            )
        if isinstance(_times(own.index), pd.DatetimeIndex):
            axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=6))
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        axes.set_ylabel(literal(name) if number == series[0] else "")
        axes.set_xlabel(literal(dataset.clock.column) if name == names[-1] else "")
        axes.set_title(
            literal(f"{ids.name} {as_text(ids[number])}") if len(ids) and name == names[0] else "", fontsize=10
        )
    legend(figure, list(drawn.values()), list(drawn), loc="outside lower center", ncols=3)
    return figure


def _times(times: pd.Index) -> pd.Index:
    if isinstance(times, pd.TimedeltaIndex):
        return times / pd.Timedelta(hours=1)
    return times.to_timestamp() if isinstance(times, pd.PeriodIndex) else times


def _band(axes: Axes, table: pd.DataFrame, name: str, colour: str) -> Any:
    figures = {
        key: table[name + end].astype(float) for key, end in (("median", ""), ("lower", "_lower"), ("upper", "_upper"))
    }
    line = band(axes, _times(table.index), figures, color=colour)
    line.set_linewidth(1.0)
    return line


def lagged_correlations(found: Comparison, names: Sequence[str], ends: tuple[float, float]) -> tuple[Figure, list[Any]]:
    """A panel for each of these outcomes with each earlier variable, or with its own past if they are many."""
    has = np.isfinite(found.in_data).any(axis=0)
    later = [k for k, name in enumerate(found.names) if name in names and has[k].any()]
    earlier = np.flatnonzero(has[later].any(axis=0)).tolist()
    crossed = max(len(later), len(earlier)) <= MOST_CROSSED
    pairs = [(i, j) for i in later for j in (earlier if crossed else [i])][:MOST_PANELS]
    if not pairs:
        raise SemstanError("Too few rows follow one another for lagged correlations of these outcomes.")
    figure, grid = panels(len(pairs), len(earlier) if crossed else 4, (2.7, 2.1), sharey=True)
    figure.set_size_inches(max(figure.get_figwidth(), 4.8), figure.get_figheight() + 0.8)
    lags = np.arange(len(found.in_data)) + 1
    for axes, (i, j) in zip(grid, pairs, strict=True):
        lower, median, upper = np.quantile(found.replicated[..., i, j], (ends[0], 0.5, ends[1]), axis=0)
        axes.axhline(0, color=GREY, linewidth=0.5)
        axes.vlines(lags, lower, upper, color=COLOURS[0], linewidth=1.3)
        (dots,) = axes.plot(lags, median, "o", color=COLOURS[0], markersize=3.5)
        (crosses,) = axes.plot(lags, found.in_data[:, i, j], "xk", markersize=6)
        axes.set(xticks=lags[:: -(-len(lags) // 8)], xlim=(0.5, len(lags) + 0.5), xlabel="Lag")
        axes.set_title(literal(f"{found.names[i]} with earlier {found.names[j]}"), fontsize=9)
    figure.supylabel("Correlation", fontsize=10)
    return figure, [crosses, dots]
