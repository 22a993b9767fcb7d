"""The lagged network: an arrow from each variable to those that it predicts at a later occasion."""

from collections.abc import Mapping
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.path import Path

from semstan.arrays import Floats
from semstan.data.column import as_text
from semstan.errors import SemstanError
from semstan.ir.table import Row
from semstan.output.plots.style import COLOURS, GREY, legend, literal, panels
from semstan.results.fitted import Fitted
from semstan.results.implied import random_mean
from semstan.results.intervals import describe
from semstan.results.quantities import group_number
from semstan.results.series.coefficients import person_values, rows_of

RADIUS = 0.25  # of a node; their centres lie on a circle whose radius is at least 1
BEND = 0.13  # of an arrow, as a share of its length, which keeps it apart from the one that goes back
POSITIVE, NEGATIVE = COLOURS[:2]
MOST_LABELLED = 3  # nodes; with more, uncertain arrows have no number


class Edge(NamedTuple):
    row: Row
    median: float
    is_clear: bool


def plot_network(
    fit: Fitted, cluster: Any, group: str | None, standardized: bool, prob: float, labels: Mapping[str, str]
) -> Figure:
    """A panel for each lag and group."""
    spec, number = fit.spec, group_number(fit.spec, group)
    indices = [k for k, row in enumerate(spec.rows) if len(row.lags) == 1 and not row.hidden and not row.is_zero]
    if not indices:
        raise SemstanError("This model has no lagged effect of one variable on another, so it has no network.")
    if cluster is None:
        chosen = (index for index in indices if number in (None, spec.rows[index].group))
        found = {index: _average(fit, index, standardized) for index in chosen}
        title = "Average within clusters" if spec.multilevel else ""
    elif np.ndim(cluster):
        raise SemstanError("A network is that of one cluster, or else the average. Give cluster= a single id.")
    else:
        found = person_values(fit, indices, standardized, rows_of(spec, fit.datasets_or_blank[0], cluster))
        title = f"{fit.datasets_or_blank[0].unit_ids(2).name} {as_text(cluster)}"
    edges = []
    for index, draws in found.items():
        figures = describe(draws.reshape(-1, 1), prob).iloc[0]
        edges.append(Edge(spec.rows[index], figures["median"], figures["lower"] > 0 or figures["upper"] < 0))
    names = list(dict.fromkeys([*(edge.row.lhs for edge in edges), *(edge.row.factors[0] for edge in edges)]))
    keys, ring = sorted({(edge.row.group, edge.row.lags[0]) for edge in edges}), max(1.0, len(names) ** 0.5 / 1.6)
    angles = (np.pi if len(names) == 2 else np.pi / 2) - 2 * np.pi * np.arange(len(names)) / len(names)
    outwards = dict(zip(names, np.c_[np.cos(angles), np.sin(angles)], strict=True))
    centres = {name: ring * (len(names) > 1) * own for name, own in outwards.items()}
    reach = np.array([*centres.values(), *(own + 3.2 * RADIUS * outwards[name] for name, own in centres.items())])
    low, high = reach.min(axis=0) - 1.5 * RADIUS, reach.max(axis=0) + 1.5 * RADIUS
    figure, grid = panels(len(keys), 2, (1.6 * (high - low)[0], 1.6 * (high - low)[1] + 0.4))
    figure.set_size_inches(max(figure.get_figwidth(), 5.6), figure.get_figheight() + 0.7)
    largest = np.nanmax([0.5, *(abs(edge.median) for edge in edges)])
    for axes, key in zip(grid, keys, strict=True):
        for edge in (edge for edge in edges if (edge.row.group, edge.row.lags[0]) == key and np.isfinite(edge.median)):
            _arrow(axes, edge, centres, outwards[edge.row.lhs], largest)
        for name, centre in centres.items():
            _node(axes, centre, labels.get(name, name))
        axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
        axes.set_axis_off()
        axes.set_title(literal(", ".join([*spec.groups[key[0] : key[0] + 1], f"lag {key[1]}"])), fontsize=10)
    kind = "standardized" if standardized else "unstandardized"
    figure.suptitle(literal(f"{title}: {kind} medians" if title else f"{kind.capitalize()} medians"), fontsize=10)
    marks = [Line2D([], [], color=POSITIVE), Line2D([], [], color=NEGATIVE, linestyle="--")]
    words = ["Positive", "Negative", f"Its {100 * prob:g}% interval includes 0"]
    legend(figure, [*marks, Line2D([], [], color=GREY, alpha=0.35)], words, loc="outside lower center", ncols=3)
    return figure


def _average(fit: Fitted, index: int, standardized: bool) -> Floats:
    row = fit.spec.rows[index]
    return random_mean(fit, row, standardized) if row.random else fit.values(standardized)[..., index]


def _node(axes: Axes, centre: Floats, label: str) -> None:
    axes.add_patch(Circle((centre[0], centre[1]), RADIUS, facecolor="white", edgecolor="black", zorder=3))
    text = fill(label, 12)
    size = min(10.0, 88 / max(map(len, text.splitlines() or [" "])), 36 / (text.count("\n") + 1))
    axes.text(centre[0], centre[1], literal(text), ha="center", va="center", fontsize=size, zorder=4)


def _arrow(axes: Axes, edge: Edge, centres: Mapping[str, Floats], outwards: Floats, largest: float) -> None:
    tail, head = centres[edge.row.factors[0]], centres[edge.row.lhs]
    if edge.row.factors[0] == edge.row.lhs:
        side = np.array([-outwards[1], outwards[0]])
        points = head + RADIUS * np.array([[0.9, 0.45], [3.1, 1.5], [3.1, -1.5], [0.9, -0.45]]) @ [outwards, side]
        spot = head + 3.3 * RADIUS * outwards
    else:
        gap = head - tail
        middle = (tail + head) / 2 + BEND * np.array([-gap[1], gap[0]])
        start, end = (own + 1.05 * RADIUS * (middle - own) / np.linalg.norm(middle - own) for own in (tail, head))
        points = np.array([start, (start + 2 * middle) / 3, (end + 2 * middle) / 3, end])
        spot = np.array([0.275, 0.444, 0.239, 0.042]) @ points  # a third of the way, where fewer arrows cross
    colour = (POSITIVE if edge.median > 0 else NEGATIVE) if edge.is_clear else GREY
    path, width = Path(points, [Path.MOVETO, *[Path.CURVE4] * 3]), 0.6 + 3.4 * abs(edge.median) / largest
    style: dict[str, Any] = {"color": colour, "alpha": 1.0 if edge.is_clear else 0.35, "mutation_scale": 12 + 2 * width}
    dashes = "--" if edge.median < 0 else "-"
    axes.add_patch(FancyArrowPatch(path=path, arrowstyle="-|>", linewidth=width, linestyle=dashes, **style))
    if edge.is_clear or len(centres) <= MOST_LABELLED:
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1, "alpha": 0.85}
        text = f"{edge.median:z.2f}".replace("-", "\N{MINUS SIGN}")
        axes.text(spot[0], spot[1], text, ha="center", va="center", fontsize=8.5, color=colour, bbox=box, zorder=5)
