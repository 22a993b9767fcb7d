"""Density and forest plots, under the user's names."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from semstan.arrays import Floats
from semstan.errors import SemstanError, listed
from semstan.inference.convergence import varies
from semstan.ir.table import Spec
from semstan.language.names import Names
from semstan.output.plots.style import COLOURS, GREY, MOST_PANELS, density_axes, literal, panels
from semstan.results import added, quantities
from semstan.results.fitted import Fitted
from semstan.results.intervals import describe

type Choice = Sequence[str] | str | None

RELATIONS = ("loadings", "regressions", "covariances", "defined")


def plot_density(fit: Fitted, names: Choice, standardized: bool, prob: float) -> Figure:
    from arviz_stats.base import array_stats

    places, remark = shown_places(fit, names, standardized)
    labels, table = quantities.names(fit.spec), fit.reported(standardized)
    figure = titled_panels([labels[place] for place in places], remark, (2.6, 1.6))
    for axes, draws in zip(figure.axes, (table[..., place] for place in places), strict=True):
        finite = draws[np.isfinite(draws)]
        figures = describe(finite[:, None], prob).iloc[0]
        x, density, _ = array_stats.kde(finite)
        axes.plot(x, density, color=COLOURS[0], linewidth=1.4)
        inside = (x >= figures["lower"]) & (x <= figures["upper"])
        axes.fill_between(x, density, where=inside, color=COLOURS[0], alpha=0.2, linewidth=0)
        axes.vlines(figures["median"], 0, np.interp(figures["median"], x, density), color=COLOURS[0], linewidth=1)
        density_axes(axes)
    figure.supxlabel(f"Medians and {100 * prob:g}% intervals", fontsize=10)
    return figure


def plot_forest(fit: Fitted, names: Choice, standardized: bool, prob: float) -> Figure:
    spec = fit.spec
    draws = fit.reported(standardized)
    places = chosen_places(fit, names, draws)
    if names is None:
        kinds = _kinds(fit.spec)
        places = [place for place in places if kinds[place] in RELATIONS] or places
    wide, narrow = (describe(draws[..., places], each) for each in (prob, 0.5))
    figure, (axes,) = panels(1, size=(6.5, 1 + 0.24 * len(places)))
    heights, labels = -np.arange(len(places)), quantities.names(spec)
    axes.axvline(0, color=GREY, linewidth=0.8, linestyle="--")
    axes.hlines(heights, wide["lower"], wide["upper"], color=COLOURS[0], linewidth=1)
    axes.hlines(heights, narrow["lower"], narrow["upper"], color=COLOURS[0], linewidth=3)
    axes.plot(wide["median"], heights, "o", color=COLOURS[0], markerfacecolor="white", markersize=5)
    axes.set_yticks(heights, [literal(labels[place]) for place in places])
    what = "Standardized median" if standardized else "Median"
    axes.set(xlabel=f"{what}, with 50% and {100 * prob:g}% intervals", ylim=(heights[-1] - 0.7, 0.7))
    axes.tick_params("y", length=0)
    axes.grid(axis="y", color="#eeeeee")
    axes.set_axisbelow(True)
    axes.spines["left"].set_visible(False)
    return figure


def shown_places(fit: Fitted, names: Choice, standardized: bool, most: int = MOST_PANELS) -> tuple[list[int], str]:
    """The chosen quantities, and a remark for the figure's title. Unasked, a large model shows those that mix worst."""
    places, remarks = chosen_places(fit, names, fit.reported(standardized)), ["Standardized"] if standardized else []
    if names is None and len(places) > most:
        remarks.append(f"The {most} of {len(places)} parameters with the least effective sample size")
        ess = fit.convergence(standardized).ess_bulk[places]
        places = sorted(places[index] for index in np.argsort(ess)[:most])
    return places, ". ".join(remarks)


def titled_panels(titles: Sequence[str], remark: str, size: tuple[float, float]) -> Figure:
    figure, grid = panels(len(titles), columns=round(10.5 / size[0]), size=size)
    for axes, title in zip(grid, titles, strict=True):
        axes.set_title(literal(title), fontsize=10)
    if remark:
        figure.suptitle(remark, fontsize=10)
    return figure


def _kinds(spec: Spec) -> list[str]:
    return [quantities.kind(row) for row in quantities.visible_rows(spec)] + ["defined"] * len(spec.definitions)


def chosen_places(fit: Fitted, names: Choice, draws: Floats) -> list[int]:
    """The places of the named quantities that vary."""
    spec, kinds, index = fit.spec, _kinds(fit.spec), Names(fit.spec)
    rows = {row: place for place, row in enumerate(quantities.visible(spec))}
    definitions = {each.name: place for place, each in enumerate(spec.definitions, len(rows))}

    def find(name: str) -> list[int]:
        if name in definitions:
            return [definitions[name]]
        if own := [definitions[one] for one in added.elements(fit.posterior, name) if one in definitions]:
            return own
        if name in kinds and name not in index.labels:
            return [place for place, kind in enumerate(kinds) if kind == name]
        return [rows[row] for row in index.select(name, others=(*definitions, *dict.fromkeys(kinds)))]

    wanted = listed("names", names)
    named = range(len(kinds)) if wanted is None else dict.fromkeys(place for name in wanted for place in find(name))
    moving = varies(np.nan_to_num(draws))
    if not (places := [place for place in named if moving[place]]):
        raise SemstanError(f"There is nothing to plot, since no draws vary for {names}.")
    return places
