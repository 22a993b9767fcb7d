"""Pictures of an interaction, with a panel for each group."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from semstan.output.plots.style import COLOURS, GREY, band, legend, line_style, literal, outcome_label, panels
from semstan.results.intervals import describe
from semstan.results.slopes import Moderation

PANEL = (4.8, 3.6)
POINTS = 61
CREDIBLE: dict[str, Any] = {"color": COLOURS[4], "alpha": 0.12, "linewidth": 0}


def plot_simple_slopes(found: list[Moderation], at: Sequence[float | str] | None, prob: float) -> Figure:
    figure, grid = _panels(found)
    for axes, each in zip(grid, found, strict=True):
        x = np.linspace(*each.predictor.limits, POINTS)
        draw = _curve_with_tangents if each.predictor.node == each.moderator.node else _lines
        draw(axes, each, x, each.moderator.chosen(at), prob)
        axes.set(xlabel=literal(each.predictor.node.name), ylabel=_outcome(each))
    return figure


def _lines(axes: Axes, each: Moderation, x: np.ndarray, values: np.ndarray, prob: float) -> None:
    lines = [band(axes, x, describe(each.expected(x, v), prob), **line_style(k)) for k, v in enumerate(values)]
    labels = list(map(str, each.moderator.shown(values))) if each.moderator.levels else _rounded(values)
    legend(axes, lines, labels, each.moderator.node.name)


def _curve_with_tangents(axes: Axes, each: Moderation, x: np.ndarray, values: np.ndarray, prob: float) -> None:
    """A variable that moderates itself has one curve, and its simple slopes are tangents to it."""
    band(axes, x, describe(each.expected(x, 0.0), prob), color=GREY)
    heights, slopes = (np.median(draws, axis=(0, 1)) for draws in (each.expected(values, 0.0), each.slopes(values)))
    reach = np.ptp(x) / 8 * np.array([-1, 0, 1])
    lines = [
        axes.plot(value + reach, height + slope * reach, marker="o", markevery=[1], **line_style(k))[0]
        for k, (value, height, slope) in enumerate(zip(values, heights, slopes, strict=True))
    ]
    legend(axes, lines, _rounded(values), "Slope at")


def plot_johnson_neyman(found: list[Moderation], between: Sequence[float] | None, prob: float) -> Figure:
    figure, grid = _panels(found)
    for axes, each in zip(grid, found, strict=True):
        x = each.grid(between)
        band(axes, x, describe(each.slopes(x), prob), color=COLOURS[0])
        axes.axhline(0, color="black", linewidth=0.8)
        regions = list(each.regions(prob, between))
        for start, end, verdict in regions:
            if verdict != "uncertain":
                axes.axvspan(start, end, **CREDIBLE)
        cuts = [start for start, _, _ in regions[1:]]
        for cut in cuts:
            axes.axvline(cut, color=GREY, linewidth=0.8, linestyle="--")
        top = axes.secondary_xaxis("top")
        crowded = (np.diff(cuts) < np.ptp(x) / 8).any()
        top.set_xticks(cuts, _rounded(cuts), fontsize=9, rotation=45 if crowded else 0)
        top.spines["top"].set_visible(False)
        slope = f"Slope of {_outcome(each)} on {literal(each.predictor.node.name)}"
        axes.set(xlabel=literal(each.moderator.node.name), ylabel=slope)
    legend(figure, [Patch(**CREDIBLE)], [f"The {100 * prob:g}% interval excludes zero"], loc="outside lower center")
    return figure


def _panels(found: list[Moderation]) -> tuple[Figure, list[Axes]]:
    figure, grid = panels(len(found), size=PANEL, sharey=True)
    for axes, each in zip(grid, found, strict=True):
        axes.set_title(literal(each.key.get("group", "")))
    return figure, grid


def _outcome(each: Moderation) -> str:
    return outcome_label(each.spec, each.outcome.name)


def _rounded(values: Sequence[float] | np.ndarray) -> list[str]:
    """To three digits of the largest, or of the gaps between them where those are small beside it, as with years."""
    size = np.ptp(values) / 2 if len(values) > 1 else np.abs(values).sum()
    digits = max(2 - int(np.floor(np.log10(size))), 0) if size else 0
    digits = 0 if all(float(value).is_integer() for value in values) else digits
    return [f"{value:z.{digits}f}".replace("-", "−") for value in values]
