"""Pictures of smooth terms: a panel for each, with a curve for each group."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from semstan.analysis.smooths import predicts_by_value
from semstan.data.rows import as_predictor
from semstan.ir.grouping import grouped
from semstan.output.plots.style import GREY, band, legend, line_style, literal, outcome_label, panels
from semstan.results.quantities import node_name
from semstan.results.smooths import Curve

PANEL = (4.8, 3.6)
MOST_POINTS = 2000  # of one group


def plot_smooths(found: list[Curve], prob: float) -> Figure:
    spec, smooths = found[0].fit.spec, grouped((each.row.slot, each) for each in found)
    figure, grid = panels(len(smooths), size=PANEL)
    for axes, own in zip(grid, smooths.values(), strict=True):
        lines = []
        for each in own:
            table, style = each.table(None, prob), line_style(each.row.group)
            lines.append(band(axes, table["at"], table, **style))
            _data(axes, each, style["color"] if spec.groups else GREY)
        if spec.groups:
            legend(axes, lines, [spec.groups[each.row.group] for each in own])
        axes.set(xlabel=literal(node_name(spec, own[0].predictor)), ylabel=outcome_label(spec, own[0].row.lhs))
    return figure


def _data(axes: Axes, curve: Curve, colour: str) -> None:
    """The observations where they are on the curve's scale, and otherwise a rug of an observed predictor."""
    spec, row = curve.fit.spec, curve.row
    if not curve.fit.datasets or not predicts_by_value(spec, curve.predictor):
        return
    dataset = curve.fit.datasets[0]
    units = dataset.group[dataset.unit_rows(row.level)] == row.group
    table = dataset.unit_means(row.level)[units][:: -(-units.sum() // MOST_POINTS)]
    x = as_predictor(spec, curve.predictor.name, table[:, dataset.names.index(curve.predictor.name)])
    if spec.is_latent(row.outcome) or spec.family(row.lhs).discrete:
        axes.plot(x, np.full(len(x), 0.015), "|", color=colour, alpha=0.3, transform=axes.get_xaxis_transform())
    else:
        axes.scatter(x, table[:, dataset.names.index(row.lhs)], s=8, color=colour, alpha=0.3, linewidths=0, zorder=0)
