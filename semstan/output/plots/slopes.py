"""Pictures of an interaction, with a panel for each group, and of moderated effects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from semstan.errors import SemstanError
from semstan.ir.table import Row
from semstan.output.plots.style import (
    COLOURS,
    GREY,
    MOST_PANELS,
    band,
    legend,
    line_style,
    literal,
    outcome_label,
    panels,
)
from semstan.results.effects.regions import ModeratedEffect
from semstan.results.intervals import describe
from semstan.results.quantities import cell_name
from semstan.results.slopes import Moderated, Moderation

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
        _regions(axes, each, between, prob)
        axes.set_ylabel(f"Slope of {_outcome(each)} on {literal(each.predictor.node.name)}")
    return _with_legend(figure, prob)


def plot_effects(found: list[ModeratedEffect], between: Sequence[float] | None, prob: float) -> Figure:
    """A panel for each effect: a curve with its regions, or an interval at each level or each of two values."""
    if len(found) > MOST_PANELS:
        raise SemstanError(f'There are {len(found)} effects to plot. Choose one kind, as in effect="total indirect".')
    figure, grid = panels(len(found), size=PANEL, sharey=True)
    own = found[0].moderator
    is_curve = between is not None or not (own.levels or len(own.typical) == 2)
    for axes, each in zip(grid, found, strict=True):
        if is_curve:
            _regions(axes, each, between, prob)
        else:
            _intervals(axes, each, prob)
        spec, pair, effect = each.of.fit.spec, each.of.pair, each.effect
        title = effect.kind.capitalize() + (f", via {effect.via.replace(' -> ', ' → ')}" if effect.via else "")
        places = spec.place_names(Row("", "", group=pair.graph.group, level=pair.predictor.level))
        axes.set_title(literal(title + (f" ({', '.join(places)})" if places else "")), fontsize=10)
        word = "Standardized effect" if each.of.standardized else "Effect"
        axes.set_ylabel(f"{word} of {literal(pair.predictor.name)} on {outcome_label(spec, pair.outcome.name)}")
        axes.tick_params(labelleft=True)
    return _with_legend(figure, prob) if is_curve else figure


def _regions(axes: Axes, each: Moderated, between: Sequence[float] | None, prob: float) -> None:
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
    axes.set_xlabel(literal(each.moderator.node.name))


def _intervals(axes: Axes, each: Moderated, prob: float) -> None:
    own = each.moderator
    figures, places = describe(each.slopes(own.typical), prob), np.arange(len(own.typical))
    axes.vlines(places, figures["lower"], figures["upper"], color=COLOURS[0])
    axes.plot(places, figures["median"], "o", color=COLOURS[0])
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set_xticks(places, list(map(literal, own.levels)) or _rounded(own.typical))
    axes.set(xlabel=literal(own.node.name), xlim=(-0.5, len(places) - 0.5))


def _with_legend(figure: Figure, prob: float) -> Figure:
    legend(figure, [Patch(**CREDIBLE)], [f"The {100 * prob:g}% interval excludes zero"], loc="outside lower center")
    return figure


def _panels(found: list[Moderation]) -> tuple[Figure, list[Axes]]:
    figure, grid = panels(len(found), size=PANEL, sharey=True)
    for axes, each in zip(grid, found, strict=True):
        axes.set_title(literal(cell_name(each.key)))
    return figure, grid


def _outcome(each: Moderation) -> str:
    return outcome_label(each.spec, each.outcome.name)


def _rounded(values: Sequence[float] | np.ndarray) -> list[str]:
    """To three digits of the largest, or of the gaps between them where those are small beside it, as with years."""
    size = np.ptp(values) / 2 if len(values) > 1 else np.abs(values).sum()
    digits = max(2 - int(np.floor(np.log10(size))), 0) if size else 0
    digits = 0 if all(float(value).is_integer() for value in values) else digits
    return [f"{value:z.{digits}f}".replace("-", "−") for value in values]
