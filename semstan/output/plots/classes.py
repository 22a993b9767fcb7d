"""Pictures of latent classes: their profiles over the outcomes, or their trajectories over time."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from semstan.arrays import Floats
from semstan.errors import SemstanError, switch
from semstan.ir.grouping import grouped
from semstan.ir.table import ROW_LEVEL
from semstan.output.classes import has_probabilities
from semstan.output.diagrams.texts import growth_factors
from semstan.output.plots.style import GREY, MOST_PANELS, band, legend, line_style, literal, panels
from semstan.results.checks.draws import evenly_spaced
from semstan.results.classes.membership import class_sizes, mean_probabilities
from semstan.results.classes.profiles import class_profiles
from semstan.results.fitted import Fitted
from semstan.results.quantities import group_number

MARKERS = "os^Dv<>"
MOST_LINES = 120  # of single rows, behind the trajectories
UNLIKE_SDS, UNLIKE_MEANS = 3.0, 4.0  # a ratio of SDs, and a gap between means in SDs, that suggest different units
DODGE = 0.05  # between the classes' marks, so that their intervals don't hide each other
FIGURES = ["median", "lower", "upper"]


class _Panel(NamedTuple):
    """The lines of `class_profiles` in one panel, and their column that runs along the axis, at `times` if any."""

    table: pd.DataFrame
    along: str
    label: str
    times: dict[str, float] | None = None


def plot_classes(
    fit: Fitted, names: list[str] | None, group: str | None, standardized: bool | None, prob: float
) -> Figure:
    if standardized is not None:
        switch("standardized", standardized)
    spec, table, chosen = fit.spec, class_profiles(fit, names, prob), group_number(fit.spec, group)
    found = [
        (number, panel)
        for number, name in enumerate(spec.user_groups or [""])
        for panel in _panels(fit, table[table["group"] == name] if name else table, number, standardized)
        if chosen in (None, number)
    ]
    if not found:
        raise SemstanError("This group has none of those outcomes.")
    shown = found[:MOST_PANELS] if names is None else found
    most = max(panel.table[panel.along].nunique() for _, panel in shown)
    size = (float(np.clip(0.45 * most, 6.0, 12)), 4.0) if len(shown) == 1 else (float(np.clip(0.4 * most, 3.4, 6)), 2.8)
    figure, grid = panels(len(shown), size=size)
    marks: dict[int, Any] = {}
    for axes, (number, panel) in zip(grid, shown, strict=True):
        marks |= _drawn(axes, panel, spec.classes)
        if panel.times and has_probabilities(fit):
            _single_rows(axes, fit, number, panel.times)
        title = [*panel.table["name"][:1]] if panel.along == "category" else []
        axes.set_title(literal(", ".join([*title, *spec.user_groups[number : number + 1]])), fontsize=10)
    labels = [f"Class {number}" for number in marks]
    if len(groups := {number for number, _ in shown}) == 1 and fit.datasets:
        shares = class_sizes(fit, prob)["median"].to_numpy().reshape(-1, spec.classes)[groups.pop()]
        labels = [f"Class {number} ({shares[number - 1]:.0%})" for number in marks]
    legend(figure, list(marks.values()), labels, loc="outside lower center", ncols=min(len(marks), 4))
    if len(shown) < len(found):
        figure.suptitle(f"The first {len(shown)} of {len(found)} panels", fontsize=10)
    return figure


def _panels(fit: Fitted, table: pd.DataFrame, group: int, standardized: bool | None) -> list[_Panel]:
    """One for each series of waves, one for all other means, one for binary items, and one for each other item."""
    is_single = table.groupby("name")["category"].transform("nunique") == 1
    single, found = table[is_single], []
    for times in _series(fit, group):
        if (own := single[single["name"].isin(list(times))])["name"].nunique() > 1:
            label = "Probability" if own["category"].iloc[0] else "Mean"
            found.append(_Panel(own, "name", label, {name: times[name] for name in own["name"]}))
            single = single.drop(own.index)
    if len(means := single[single["category"] == ""]):
        found.append(_means(fit, means, standardized))
    if len(binary := single[single["category"] != ""]):
        if binary["category"].nunique() == 1:
            found.append(_Panel(binary, "name", f"Probability of {binary['category'].iloc[0]}"))
        else:
            found.append(_Panel(binary.assign(name=binary["name"] + " = " + binary["category"]), "name", "Probability"))
    return found + [_Panel(own, "category", "Probability") for _, own in table[~is_single].groupby("name", sort=False)]


def _series(fit: Fitted, group: int) -> list[dict[str, float]]:
    """The waves of each growth curve with their time scores, or with their places where no slope gives an order."""
    spec, growth, cell = fit.spec, {node.name for node in growth_factors(fit.spec)}, fit.spec.cell(group, 0)
    rows = ((i, row) for i, row in enumerate(spec.rows) if row.op == "=~" and row.group == cell and row.lhs in growth)
    by_factor = grouped((row.lhs, (row.rhs, float(np.median(fit.posterior.values[..., i])))) for i, row in rows)
    loadings, found = list(map(dict, by_factor.values())), []
    for waves in (own for own in loadings if set(own.values()) == {1}):
        slopes = ([own.get(name, 0.0) for name in waves] for own in loadings if own.keys() <= waves.keys())
        times = next((own for own in slopes if (np.diff(own) > 0).all()), list(map(float, range(len(waves)))))
        found.append(dict(zip(waves, times, strict=True)))
    return found


def _means(fit: Fitted, table: pd.DataFrame, standardized: bool | None) -> _Panel:
    if not fit.datasets or standardized is False:
        return _Panel(table, "name", "Mean")
    dataset = fit.datasets[0]
    places = [dataset.names.index(name) for name in table["name"]]
    mean = dataset.sample.mean[places] + [dataset.centres.get(name, 0.0) for name in table["name"]]
    sd = dataset.sample.sd[places]
    if not (standardized or sd.max() > UNLIKE_SDS * sd.min() or np.ptp(mean) > UNLIKE_MEANS * sd.max()):
        return _Panel(table, "name", "Mean")
    return _Panel(table.assign(**{key: (table[key] - mean) / sd for key in FIGURES}), "name", "Standardized mean")


def _drawn(axes: Axes, panel: _Panel, classes: int) -> dict[int, Any]:
    ticks = panel.times or {name: float(k) for k, name in enumerate(dict.fromkeys(panel.table[panel.along]))}
    marks = {}
    for number in range(1, classes + 1):
        own = panel.table[panel.table["latent_class"] == number]
        x: Floats = own[panel.along].map(ticks).to_numpy(float)
        style: dict[str, Any] = line_style(number - 1) | {
            "marker": MARKERS[(number - 1) % len(MARKERS)],
            "markersize": 4.5,
        }
        if panel.times:
            marks[number] = band(axes, x, own, **style)
        else:
            x = x + DODGE * (number - (classes + 1) / 2)
            axes.vlines(x, own["lower"], own["upper"], color=style["color"], linewidth=1.2)
            (marks[number],) = axes.plot(x, own["median"], linewidth=1.3, **style)
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if len("".join(ticks)) > 28 else {}
    axes.set_xticks(list(ticks.values()), list(map(literal, ticks)), **slant)
    axes.set_ylabel(literal(panel.label))
    axes.margins(x=0.03 if panel.times else 0.08)
    if panel.label.startswith("Probability"):
        axes.set_ylim(-0.02, 1.02)
    elif panel.label.startswith("Standardized"):
        axes.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    return marks


def _single_rows(axes: Axes, fit: Fitted, group: int, times: dict[str, float]) -> None:
    """Some rows' own values, in the colour of their likeliest class."""
    spec, dataset = fit.spec, fit.datasets[0]
    if spec.class_level != ROW_LEVEL or any(name in spec.categories for name in times):
        return
    rows, likeliest = np.flatnonzero(dataset.group == group), mean_probabilities(fit).argmax(axis=0)
    values = dataset.columns(list(times)) + [dataset.centres.get(name, 0.0) for name in times]
    for row in rows[evenly_spaced(len(rows), min(len(rows), MOST_LINES))]:
        seen, colour = ~np.isnan(values[row]), line_style(int(likeliest[row]))["color"]
        axes.plot(np.array([*times.values()])[seen], values[row, seen], color=colour, alpha=0.13, lw=0.6, zorder=0)
