"""Pictures of the clusters' regression lines: all together, or some beside their data to show shrinkage."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from semstan.errors import SemstanError
from semstan.output.plots.style import COLOURS, GREY, MOST_PANELS, band, legend, literal, outcome_label, panels
from semstan.results.cluster_lines import POINTS, ClusterLines
from semstan.results.intervals import describe

PANEL = (5.2, 3.9)
OWN, POPULATION, UNPOOLED = COLOURS[0], "black", COLOURS[1]


def plot_cluster_lines(lines: ClusterLines, clusters: Any, prob: float) -> Figure:
    figure = _together(lines, prob) if clusters is None else _apart(lines, clusters, prob)
    for axes in figure.axes:
        axes.set(xlabel=literal(lines.predictor.name))
        if (spot := axes.get_subplotspec()) and spot.is_first_col():
            axes.set(ylabel=outcome_label(lines.fit.spec, lines.outcome.name))
    return figure


def _together(lines: ClusterLines, prob: float) -> Figure:
    """A panel for each group. Each cluster's line spans its own data."""
    spec = lines.fit.spec
    figure, grid = panels(spec.n_groups, size=PANEL, sharey=True)
    for group, axes in enumerate(grid):
        own = np.flatnonzero(lines.groups == group).tolist()
        grids = map(lines.grid, own)
        segments = [np.c_[x, lines.line(j, x)[0].mean(axis=0)] for j, x in zip(own, grids, strict=True)]
        alpha = float(np.clip(3 / np.sqrt(len(own)), 0.05, 0.7))
        axes.add_collection(LineCollection(segments, colors=OWN, linewidths=0.8, alpha=alpha, zorder=1))
        x = np.linspace(*lines.limits(group), 3 * POINTS)
        population = band(axes, x, describe(lines.population(group, x), prob), color=POPULATION)
        axes.set_title(literal(spec.groups[group]) if spec.groups else "")
    labels = [f"Each {lines.dataset.unit_ids(lines.level).name}", f"The population, with its {100 * prob:g}% interval"]
    legend(figure, [Line2D([], [], color=OWN), population], labels, loc="outside lower center", ncols=2)
    return figure


def _apart(lines: ClusterLines, clusters: Any, prob: float) -> Figure:
    ids, places = lines.dataset.unit_ids(lines.level), lines.places(clusters)
    if len(places) > 4 * MOST_PANELS:
        raise SemstanError(f"{len(places)} clusters are too many for a panel each. Without clusters= they share one.")
    figure, grid = panels(len(places), columns=3 if len(places) <= 9 else 4, sharex=True, sharey=True)
    figure.set_figwidth(max(figure.get_figwidth(), 6.4))  # room for the legend
    drawn: dict[str, Line2D] = {}
    for cluster, axes in zip(places, grid, strict=True):
        group, rows = int(lines.groups[cluster]), lines.dataset.unit(lines.level) == cluster
        x = np.linspace(*lines.limits(group), POINTS)
        table = lines.table([ids[cluster]], list(x), prob).rename(columns={"mean": "median"})
        drawn[f"Partly pooled, with its {100 * prob:g}% interval"] = band(axes, x, table, color=OWN)
        average = lines.population(group, x).mean(axis=(0, 1))
        (drawn["The population"],) = axes.plot(x, average, color=POPULATION, linewidth=1.1, linestyle=":")
        if unpooled := _data(axes, lines, rows):
            drawn["Its own data alone"] = unpooled
        axes.set_title(literal(f"{ids.name} {ids[cluster]} (n = {rows.sum()})"), fontsize=10)
    legend(figure, list(drawn.values()), list(drawn), loc="outside lower center", ncols=3)
    return figure


def _data(axes: Axes, lines: ClusterLines, rows: np.ndarray) -> Line2D | None:
    """A cluster's points and their least-squares line, where they are on the scale of the lines."""
    if lines.x is None or lines.fit.spec.family(lines.outcome.name).discrete:
        return None
    points = np.c_[lines.x, lines.dataset.column(lines.outcome.name)][rows]
    x, y = points[~np.isnan(points).any(axis=1)].T
    axes.scatter(x, y, s=14, color=GREY, linewidths=0, zorder=3)
    if len(set(x)) < 2:
        return None
    ends = np.array([x.min(), x.max()])
    fitted = np.polynomial.Polynomial.fit(x, y, 1)(ends)
    return axes.plot(ends, fitted, color=UNPOOLED, linewidth=1.3, linestyle="--")[0]
