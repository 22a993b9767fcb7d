"""Pictures of the data against replicates, and of priors against posteriors."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from semstan.arrays import Floats
from semstan.data.column import as_text
from semstan.errors import SemstanError
from semstan.ir.families import FAMILIES
from semstan.ir.table import Spec
from semstan.output.plots.style import COLOURS, GREY, legend, literal, panels
from semstan.results.checks.draws import spread
from semstan.results.checks.statistics import Comparison
from semstan.results.quantities import level_name

type Ends = tuple[float, float]

BINS = 14
QUANTILES = 2000
MOST_PAIRS = 30
MOST_PANELS = 12


def distributions(
    spec: Spec, names: list[str], observed: Floats, replicates: Iterable[Floats], ends: Ends, title: str
) -> Figure:
    """Each outcome's frequencies. `observed` is outcomes × rows, and the replicates come in runs of such tables."""
    kept = [(k, name) for k, name in enumerate(names) if not np.isnan(observed[k]).all()]
    if not kept:
        raise SemstanError(f"This group has no values of {', '.join(names)}.")
    seen = ~np.isnan(observed)
    sketches = [[_sketch(tables[:, k][:, seen[k]]) for k, _ in kept] for tables in replicates]
    figure, grid = panels(len(kept), size=(3.2, 2.2))
    for place, (axes, (k, name)) in enumerate(zip(grid, kept, strict=True)):
        replicated = np.concatenate([each[place] for each in sketches])
        marks = _frequencies(axes, spec, name, observed[k, seen[k]], replicated, ends)
        axes.set_title(literal(name), fontsize=10)
    figure.supylabel("Share of values", fontsize=10)
    _frame(figure, title, marks, ends)
    return figure


def _sketch(rows: Floats) -> Floats:
    """Each replicate in order. Where it has many rows, evenly spaced quantiles take their place."""
    return np.sort(rows)[:, spread(rows.shape[1], min(rows.shape[1], QUANTILES))]


def _frequencies(axes: Axes, spec: Spec, name: str, observed: Floats, replicated: Floats, ends: Ends) -> list[Any]:
    edges = _edges(spec, name, observed, replicated)
    middles, width = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    shares = [np.diff(np.searchsorted(each, edges)) / len(each) for each in replicated]
    lower, median, upper = np.quantile(shares, (ends[0], 0.5, ends[1]), axis=0)
    bars = axes.bar(middles, np.histogram(observed, edges)[0] / len(observed), 0.9 * width, color="#cfcfcf")
    axes.vlines(middles, lower, upper, color=COLOURS[0], linewidth=1.3)
    (dots,) = axes.plot(middles, median, "o", color=COLOURS[0], markersize=3.5)
    if name in spec.categories:
        labels = [literal(as_text(category)) for category in spec.categories[name]]
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if len("".join(labels)) > 28 else {}
        axes.set_xticks(middles, labels, **slant)
    outside = np.mean((replicated < edges[0]) | (replicated >= edges[-1]))
    if outside >= 0.02:
        axes.set_xlabel(f"{outside:.0%} of replicated values lie outside", fontsize=8, color=GREY)
    return [bars, dots]


def _edges(spec: Spec, name: str, observed: Floats, replicated: Floats) -> Floats:
    """Wide enough for most replicated values, but never so wide that the data's shape is lost."""
    if name in spec.categories:
        return np.arange(len(spec.categories[name]) + 1) + 0.5
    least, most, span = observed.min(), observed.max(), np.ptp(observed) or 1.0
    low, high = np.quantile(replicated, (0.02, 0.98))
    low, high = np.clip(low, least - span, least), np.clip(high, most, most + span)
    width, distinct = (high - low or 1.0) / (BINS + 6 * (high - low > 1.5 * span)), np.unique(observed)
    # Where values lie on a grid, as sum scores do, every bin must hold equally many of its points.
    unit = float(np.median(np.diff(distinct)) if 1 < len(distinct) < len(observed) / 2 else width)
    unit = 1.0 if name in spec.families and FAMILIES[spec.families[name]].counts else unit
    step, first = unit * max(round(width / unit), 1), least - unit * (np.floor((least - low) / unit) + 0.5)
    return first + step * np.arange(2 + (high - first) // step)


def correlations(spec: Spec, found: list[Comparison], names: list[str], ends: Ends, title: str) -> Figure:
    """For each group and level, the pairs with one of `names`; the least well reproduced, if there are many."""
    pairs = [(each, own) for each in found if (own := _pairs(each, names))]
    if not pairs:
        raise SemstanError("There are no pairs of variables whose correlation the model predicts.")
    if len(pairs) > MOST_PANELS:
        raise SemstanError(f'There are {spec.n_groups} groups. Choose one, as in group="{spec.groups[0]}".')
    longest = max(len(own) for _, own in pairs)
    figure, grid = panels(len(pairs), columns=2, size=(5.0, 1.5 + 0.2 * min(longest, MOST_PAIRS)))
    for axes, (each, own) in zip(grid, pairs, strict=True):
        marks = _intervals(axes, each, own[:MOST_PAIRS], ends)
        place = [spec.groups[each.group]] if spec.groups else []
        place += [level_name(each.level)] * spec.two_level
        place += [f"the {MOST_PAIRS} worst of {len(own)} pairs"] * (len(own) > MOST_PAIRS)
        axes.set_title(literal(", ".join(place)), fontsize=10)
    _frame(figure, title, marks, ends)
    return figure


def _pairs(comparison: Comparison, names: list[str]) -> list[tuple[int, int]]:
    """The worst first."""
    gap, asked = np.abs(comparison.z()), np.isin(comparison.names, names)
    pairs = np.argwhere(np.triu(np.isfinite(comparison.in_data) & (asked | asked[:, None]), 1))
    return sorted(((int(i), int(j)) for i, j in pairs), key=lambda pair: -gap[pair])


def _intervals(axes: Axes, comparison: Comparison, pairs: list[tuple[int, int]], ends: Ends) -> list[Any]:
    first, second = np.transpose(pairs)
    lower, median, upper = np.nanquantile(comparison.replicated[:, first, second], (ends[0], 0.5, ends[1]), axis=0)
    heights, names = -np.arange(len(pairs)), comparison.names
    axes.hlines(heights, lower, upper, color=COLOURS[0], linewidth=1.3)
    (dots,) = axes.plot(median, heights, "o", color=COLOURS[0], markersize=3.5)
    (crosses,) = axes.plot(comparison.in_data[first, second], heights, "xk", markersize=5)
    axes.set_yticks(heights, [literal(f"{names[i]}, {names[j]}") for i, j in pairs])
    axes.set(xlabel="Correlation", ylim=(heights[-1] - 0.7, 0.7))
    axes.grid(axis="y", color="#eeeeee")
    axes.set_axisbelow(True)
    return [crosses, dots]


def _frame(figure: Figure, title: str, marks: list[Any], ends: Ends) -> None:
    figure.suptitle(literal(title), fontsize=10)
    labels = ["Data", f"Replicates, {100 * (ends[1] - ends[0]):.6g}% interval"]
    legend(figure, marks, labels, loc="outside lower center", ncols=2)


def prior_and_posterior(draws: Mapping[str, tuple[Floats, Floats]], title: str) -> Figure:
    """Around each posterior. A weak prior is a low, flat line there."""
    figure, grid = panels(len(draws), columns=4, size=(2.6, 1.7))
    for axes, (name, (prior, posterior)) in zip(grid, draws.items(), strict=True):
        low, high = np.nanquantile(posterior, (0.002, 0.998))
        span, (least, most) = high - low, np.nanquantile(prior, (0.05, 0.95))
        window = np.clip(least, low - span, low - span / 5), np.clip(most, high + span / 5, high + span)
        (before,) = axes.plot(*_density(prior, window), color=COLOURS[1], linestyle="--", linewidth=1.4)
        x, density = _density(posterior, (low - span / 5, high + span / 5))
        (after,) = axes.plot(x, density, color=COLOURS[0], linewidth=1.4)
        axes.fill_between(x, density, color=COLOURS[0], alpha=0.16, linewidth=0)
        axes.set_title(literal(name), fontsize=10)
        axes.set(yticks=[], ylim=(0, None), xlim=window)
        axes.locator_params("x", nbins=4)
        axes.spines["left"].set_visible(False)
    if title:
        figure.suptitle(title, fontsize=10)
    legend(figure, [before, after], ["Prior", "Posterior"], loc="outside lower center", ncols=2)
    return figure


def _density(draws: Floats, window: tuple[float, float]) -> tuple[Floats, Floats]:
    """From the draws near the window alone, so that heavy tails don't blur it."""
    from arviz_stats.base import array_stats

    near = draws[np.abs(draws - np.mean(window)) < np.ptp(window)]
    if len(np.unique(near)) < 50:
        return np.array(window), np.full(2, len(near) / len(draws) / (2 * np.ptp(window)))
    x, density, _ = array_stats.kde(near)
    return x, density * len(near) / len(draws)
