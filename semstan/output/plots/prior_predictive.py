"""What the priors say that data will look like, for a model that has none to compare with."""

from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from semstan.arrays import Floats
from semstan.data.column import as_text
from semstan.errors import SemstanError
from semstan.ir.table import Spec
from semstan.output.plots.style import COLOURS, GREY, legend, literal, panels

BINS = 40
LINES = 8  # data sets that are drawn one by one
MOST_PAIRS = 30


def distributions(spec: Spec, names: list[str], replicates: Floats, title: str) -> Figure:
    """All replicates together as bars, and a few as lines. `replicates` are draws × outcomes × rows."""
    figure, grid = panels(len(names), size=(3.2, 2.2) if len(names) > 1 else (4.8, 3.0))
    for place, (axes, name) in enumerate(zip(grid, names, strict=True)):
        values, edges = _binned(axes, spec, name, replicates[:, place])
        shares = np.array([np.histogram(each, edges)[0] for each in values]) / values.shape[1]
        middles = (edges[1:] + edges[:-1]) / 2
        bars = axes.bar(middles, shares.mean(axis=0), 0.9 * np.diff(edges), color="#cfcfcf")
        lines = axes.plot(middles, shares[:LINES].T, color=COLOURS[0], linewidth=0.8, alpha=0.6)
        axes.set_title(literal(name), fontsize=10)
        if name not in spec.categories:  # a narrow data set must not flatten the rest
            axes.set_ylim(0, max(1.3 * shares.mean(axis=0).max(), 1.3 * np.median(shares.max(axis=1))))
        if (outside := 1 - shares.sum(axis=1).mean()) >= 0.005:
            axes.set_xlabel(f"{outside:.0%} of values lie outside", fontsize=8, color=GREY)
    figure.supylabel("Share of values", fontsize=10)
    figure.suptitle(literal(title), fontsize=10)
    labels = [f"All {len(replicates)} data sets", "Single data sets"]
    legend(figure, [bars, lines[0]], labels, loc="outside lower center", ncols=2)
    return figure


def _binned(axes: Axes, spec: Spec, name: str, values: Floats) -> tuple[Floats, Floats]:
    """The values on the axis's scale, and the bins' edges. Large counts go on a log scale."""
    if name in spec.categories:
        labels = [literal(as_text(category)) for category in spec.categories[name]]
        axes.set_xticks(np.arange(len(labels)) + 1, labels)
        return values, np.arange(len(labels) + 1) + 0.5
    low, high = np.quantile(values[np.isfinite(values)], (0.01, 0.99))
    if not spec.family(name).counts:
        return values, np.linspace(low, high, BINS + 1)
    if high < BINS:
        return values, np.arange(high + 2) - 0.5
    powers = np.arange(np.ceil(np.log10(high)) + 1)
    step = -(-len(powers) // 6)
    ticks = powers[step::step]
    axes.set_xticks([-0.5, *ticks], ["0", *(f"$10^{{{power:.0f}}}$" for power in ticks)])
    return np.log10(values.clip(0.4)), np.arange(-0.5, powers[-1] + 0.1, 0.5)


def correlations(
    names: list[str], chosen: list[str], replicates: Floats, ends: tuple[float, float], title: str
) -> Figure:
    """The Pearson correlations of the pairs with one of `chosen`."""
    pairs = [(i, j) for i, j in combinations(range(len(names)), 2) if {names[i], names[j]} & set(chosen)]
    if not pairs:
        raise SemstanError("There are no pairs of variables whose correlation the model predicts.")
    if len(pairs) > MOST_PAIRS:
        title, pairs = f"{title}: the first {MOST_PAIRS} of {len(pairs)} pairs", pairs[:MOST_PAIRS]
    with np.errstate(all="ignore"):
        standard = (replicates - replicates.mean(axis=-1, keepdims=True)) / replicates.std(axis=-1, keepdims=True)
        found = np.array([(standard[:, i] * standard[:, j]).mean(axis=-1) for i, j in pairs])
    lower, first, median, third, upper = np.nanquantile(found, (ends[0], 0.25, 0.5, 0.75, ends[1]), axis=1)
    figure, (axes,) = panels(1, size=(5.5, 1.3 + 0.22 * len(pairs)))
    heights = -np.arange(len(pairs))
    axes.hlines(heights, lower, upper, color=COLOURS[0], linewidth=1)
    axes.hlines(heights, first, third, color=COLOURS[0], linewidth=3)
    axes.plot(median, heights, "o", color=COLOURS[0], markerfacecolor="white", markersize=5)
    axes.set_yticks(heights, [literal(f"{names[i]}, {names[j]}") for i, j in pairs])
    label = f"Correlation: median, with 50% and {100 * (ends[1] - ends[0]):.6g}% intervals"
    axes.set(xlabel=label, xlim=(-1.02, 1.02), ylim=(heights[-1] - 0.7, 0.7))
    figure.suptitle(literal(title), fontsize=10)
    return figure
