"""Plots of the data against predictive replicates."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from semstan.arrays import Floats
from semstan.data.column import as_text
from semstan.errors import SemstanError, did_you_mean
from semstan.ir.classes import pooled
from semstan.ir.table import Spec
from semstan.output.plots import prior_predictive
from semstan.output.plots.series import lagged_correlations
from semstan.output.plots.style import COLOURS, GREY, MOST_PANELS, legend, literal, panels
from semstan.results.checks.draws import FEWEST_REPLICATES, PriorSampler, draw_count, evenly_spaced, generator, thinned
from semstan.results.checks.lagged import LAGS
from semstan.results.checks.made_up_design import with_design
from semstan.results.checks.replicates import CELLS, replicate_tables, source_of
from semstan.results.checks.sample_statistics import CORRELATIONS
from semstan.results.checks.statistics import Comparison, comparisons, completions, is_selective
from semstan.results.checks.survey.scope import OPTIONS
from semstan.results.checks.units import chosen_outcomes
from semstan.results.fitted import Fitted
from semstan.results.intervals import tails
from semstan.results.quantities import group_number

type Ends = tuple[float, float]

BINS = 14
QUANTILES = 2000
MANY_ROWS = 200_000  # with more, the replicates' intervals are hardly longer than their dots
MOST_PAIRS = 30
MOST_BLOCKS = 12  # panels of correlations, one for each group and level


def plot_predictive(
    fit: Fitted,
    names: list[str] | None,
    kind: str,
    prior: PriorSampler | None,
    group: str | None,
    prob: float,
    draws: int | None,
    seed: int | None,
) -> Figure:
    """The data against replicates: each outcome's distribution, or with `kind="correlations"` each pair's."""
    if kind not in (kinds := ("distributions", CORRELATIONS, "lags")):
        raise SemstanError(
            f'kind must be "distributions", "correlations" or "lags", not {kind!r}.{did_you_mean(kind, kinds)}'
        )
    if kind == "lags" and not (fit.datasets and fit.options.time):
        raise SemstanError('kind="lags" needs data, and time= to order them.')
    if fit.options.is_survey and not (prior or fit.posterior.prior_only):
        raise SemstanError(
            f"A posterior predictive plot is not available with {OPTIONS}, since replicates have neither the sample's "
            "selection nor its clustering. Use fit.residuals(), or plot a fit without the design."
        )
    has_data, fit = bool(fit.datasets), with_design(fit, seed, "predictive plots")
    spec, dataset, ends = pooled(fit.spec), fit.datasets[0], tails(prob)
    chosen, number = chosen_outcomes(spec, names), group_number(spec, group)
    fewest = FEWEST_REPLICATES if (dataset.group == (number or 0)).sum() > MANY_ROWS else 2 * FEWEST_REPLICATES
    count = draw_count(draws, dataset.values.size, CELLS, fewest, 400)
    source = source_of(fit, prior, count, seed)
    title = f"{'Prior' if source.posterior.prior_only else 'Posterior'} predictive check"
    if not has_data:
        return _without_data(fit, chosen, kind, number, ends, count, seed)
    if kind == CORRELATIONS:
        found = comparisons(source, count, generator(fit, seed))
        found = [each for each in found if each.check == CORRELATIONS and number in (None, each.group)]
        return _correlations(spec, found, chosen, ends, title)
    if kind == "lags":
        found = comparisons(source, count, generator(fit, seed))
        own = next(each for each in found if (each.check, each.group) == (LAGS, number or 0))
        figure, marks = lagged_correlations(own, chosen, ends)
        _title_and_legend(figure, title + (f", group {spec.groups[own.group]}" if spec.groups else ""), marks, ends)
        return figure
    if number is not None:
        title += f", group {group}"
    if names is None and len(chosen) > MOST_PANELS:
        title, chosen = f"{title}: the first {MOST_PANELS} of {len(chosen)} outcomes", chosen[:MOST_PANELS]
    rows = slice(None) if number is None else dataset.group == number
    complete, observed = not source.posterior.prior_only and is_selective(fit.spec, dataset), dataset.values.T
    if complete:
        observed = next(completions(fit.spec, thinned(fit, 1)[0][1], dataset, generator(fit, seed)))[0]
        title += ", with missing values imputed"
    observed = observed[[dataset.names.index(name) for name in chosen]]
    replicated = (table[..., rows] for table in replicate_tables(source, chosen, count, seed, complete))
    return _distributions(spec, chosen, observed[:, rows], replicated, ends, title)


def _without_data(
    fit: Fitted, chosen: list[str], kind: str, group: int | None, ends: Ends, count: int, seed: int | None
) -> Figure:
    spec, design = pooled(fit.spec), fit.datasets[0]
    rows = design.group == (group or 0)
    title = "Prior predictive" + (f", group {spec.groups[group or 0]}" if spec.groups else "")
    present = [name for name in spec.observed if (group or 0, name) not in spec.absent]
    if not (shown := [name for name in chosen if name in present]):
        raise SemstanError(f"This group has no values of {', '.join(chosen)}.")
    if kind != CORRELATIONS and len(shown) > MOST_PANELS:
        title, shown = f"{title}: the first {MOST_PANELS} of {len(shown)} outcomes", shown[:MOST_PANELS]
    names = present if kind == CORRELATIONS else shown
    tables = np.concatenate([table[..., rows] for table in replicate_tables(fit, names, count, seed)])
    if kind == CORRELATIONS:
        return prior_predictive.correlations(names, shown, tables, ends, title)
    return prior_predictive.distributions(spec, names, tables, title)


def _distributions(
    spec: Spec, names: list[str], observed: Floats, replicates: Iterable[Floats], ends: Ends, title: str
) -> Figure:
    """Each outcome's frequencies. `observed` is outcomes × rows, and the replicates come in runs of such tables."""
    kept = [(k, name) for k, name in enumerate(names) if not np.isnan(observed[k]).all()]
    if not kept:
        raise SemstanError(f"This group has no values of {', '.join(names)}.")
    seen = ~np.isnan(observed)
    ordered = [[_order_statistics(tables[:, k][:, seen[k]]) for k, _ in kept] for tables in replicates]
    figure, grid = panels(len(kept), size=(3.2, 2.2))
    for place, (axes, (k, name)) in enumerate(zip(grid, kept, strict=True)):
        replicated = np.concatenate([each[place] for each in ordered])
        marks = _frequencies(axes, spec, name, observed[k, seen[k]], replicated, ends)
        axes.set_title(literal(name), fontsize=10)
    figure.supylabel("Share of values", fontsize=10)
    _title_and_legend(figure, title, marks, ends)
    return figure


def _order_statistics(rows: Floats) -> Floats:
    """Each replicate sorted. Where it has many rows, evenly spaced quantiles take their place."""
    return np.sort(rows)[:, evenly_spaced(rows.shape[1], min(rows.shape[1], QUANTILES))]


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
    elif name in spec.outcome_logits:
        bars[0].set_hatch("//")
        bars[0].set_edgecolor("white")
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
    width, distinct = (high - low or 1.0) / (BINS + 6 if high - low > 1.5 * span else BINS), np.unique(observed)
    # Where values lie on a grid, as sum scores do, every bin must hold equally many of its points.
    unit = float(np.median(np.diff(distinct)) if 1 < len(distinct) < len(observed) / 2 else width)
    unit = 1.0 if spec.family(name).counts else unit
    step, first = unit * max(round(width / unit), 1), least - unit * (np.floor((least - low) / unit) + 0.5)
    if name in spec.outcome_logits:  # the zeros have a bar of their own
        first = np.float64(0.5 if spec.family(name).counts else 1e-9 * step) - step
    return first + step * np.arange(2 + (high - first) // step)


def _correlations(spec: Spec, found: list[Comparison], names: list[str], ends: Ends, title: str) -> Figure:
    """For each group and level, the pairs with one of `names`; the least well reproduced, if there are many."""
    pairs = [(each, own) for each in found if (own := _pairs(each, names))]
    if not pairs:
        raise SemstanError("There are no pairs of variables whose correlation the model predicts.")
    if len(pairs) > MOST_BLOCKS:
        raise SemstanError(f'There are {spec.n_groups} groups. Choose one, as in group="{spec.groups[0]}".')
    longest = max(len(own) for _, own in pairs)
    figure, grid = panels(len(pairs), columns=2, size=(5.0, 1.5 + 0.2 * min(longest, MOST_PAIRS)))
    for axes, (each, own) in zip(grid, pairs, strict=True):
        marks = _intervals(axes, each, own[:MOST_PAIRS], ends)
        place = [spec.groups[each.group]] if spec.groups else []
        place += [spec.level_name(each.level)] if spec.multilevel else []
        place += [f"the {MOST_PAIRS} worst of {len(own)} pairs"] if len(own) > MOST_PAIRS else []
        axes.set_title(literal(", ".join(place)), fontsize=10)
    _title_and_legend(figure, title, marks, ends)
    return figure


def _pairs(comparison: Comparison, names: list[str]) -> list[tuple[int, int]]:
    """The pairs with one of `names`, by falling size of their standardized residual."""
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


def _title_and_legend(figure: Figure, title: str, marks: list[Any], ends: Ends) -> None:
    figure.suptitle(literal(title), fontsize=10)
    labels = ["Data", f"Replicates, {100 * (ends[1] - ends[0]):.6g}% interval"]
    legend(figure, marks, labels, loc="outside lower center", ncols=2)
