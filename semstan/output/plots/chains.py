"""Trace and autocorrelation plots, of parameters and of sampled latents."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from semstan.arrays import Floats
from semstan.errors import SemstanError, listed, whole
from semstan.output.plots.parameters import Choice, chosen_places, shown_places, titled_panels
from semstan.output.plots.style import COLOURS, GREY, MOST_PANELS, legend
from semstan.results import quantities
from semstan.results.fitted import Fitted
from semstan.results.latent_draws import LatentUnit, latent_units

SHADE = "#e8e8e8"
FEW_DRAWS = 300  # of a chain; up to here single steps can be told apart, and get a thicker line
REACH = 8.0  # ranges of the usual draws: how far the axis goes out for the warmup's wildest
REACH_AT_FIRST = 100.0  # the same, where the first draws are what was asked for
ALWAYS_SHOWN = 0.05, 0.95  # quantiles of each chain's warmup


class _Chosen(NamedTuple):
    """Quantities of the table of estimates by their place, and latents of single units."""

    entries: list[int | LatentUnit]
    standardized: bool

    def draws(self, fit: Fitted) -> list[Floats]:
        with np.errstate(all="ignore"):  # a warmup's draws may lie anywhere
            table = fit.reported(self.standardized)
        return [table[..., one] if isinstance(one, int) else one.draws(fit) for one in self.entries]


def plot_trace(
    fit: Fitted, names: Choice, standardized: bool, warmup: bool, first: int | None, most: int = MOST_PANELS
) -> Figure:
    figure, chosen = _panels(fit, names, standardized, (3.6, 1.6), most)
    parts = [fit.warmup, fit] if warmup and fit.warmup else [fit]
    end = None if first is None else whole("first", first, 2)
    burn_in = parts[0].posterior.values.shape[1] if len(parts) > 1 else 0
    diverged = burn_in + np.nonzero(fit.posterior.sample_stats["diverging"])[1]  # in warmup they are no fault
    diverged = diverged[diverged < (end or np.inf)]
    key: dict[str, Any] = {}
    for axes, *each in zip(figure.axes, *map(chosen.draws, parts), strict=True):
        draws = np.concatenate(each, axis=1)[:, :end]
        width = 0.9 if draws.shape[1] <= FEW_DRAWS else 0.4
        for chain, values in enumerate(draws):
            axes.plot(values, color=_colour(chain), linewidth=width, alpha=0.7, rasterized=True)
        if burn_in:
            key["Warmup"] = axes.axvspan(0, min(burn_in, draws.shape[1] - 1), color=SHADE, linewidth=0, zorder=0)
            _limit(axes, each[0], each[1], REACH if end is None else REACH_AT_FIRST)
        if len(diverged):
            (key["Divergence"],) = axes.plot(diverged, 0 * diverged + 0.04, "|k", transform=axes.get_xaxis_transform())
        axes.set_xlim(-0.015 * draws.shape[1], draws.shape[1] - 0.5)  # the first steps stay clear of the axis
    _finish(figure, fit, "Draw", key)
    return figure


def plot_autocorrelation(fit: Fitted, names: Choice, standardized: bool, lags: int) -> Figure:
    count = fit.posterior.values.shape[1]
    if count < 3:
        raise SemstanError("An autocorrelation needs at least 3 draws a chain. Raise draws=.")
    lags = min(whole("lags", lags, 1), count - 1)
    figure, chosen = _panels(fit, names, standardized, (2.7, 1.7))
    key: dict[str, Any] = {}
    for axes, draws in zip(figure.axes, chosen.draws(fit), strict=True):
        found = autocorrelation(draws, lags)
        for chain, values in enumerate(found):
            axes.plot(values, color=_colour(chain), linewidth=1.1, alpha=0.85)
        chance = 1.96 / np.sqrt(count)
        key["Chance (95%)"] = axes.axhspan(-chance, chance, color=SHADE, linewidth=0, zorder=0)
        axes.axhline(0, color=GREY, linewidth=0.6, zorder=1)
        axes.set(xlim=(0, lags), ylim=(np.nanmin(found, initial=-0.25) - 0.05, 1.05))
        axes.locator_params("x", integer=True, nbins=4)
    for axes in figure.axes[:: _columns(figure)]:
        axes.set_ylabel("Autocorrelation", fontsize=9)
    _finish(figure, fit, "Lag", key)
    return figure


def autocorrelation(draws: Floats, lags: int) -> Floats:
    """Chain × lag, from lag 0. NaN for a chain that never moves."""
    from arviz_stats.base import array_stats

    with np.errstate(divide="ignore", invalid="ignore"):
        found = array_stats.autocorr(draws, axis=-1)[:, : lags + 1]
    return np.where(np.ptp(draws, axis=1, keepdims=True) > 0, found, np.nan)


def _panels(
    fit: Fitted, names: Choice, standardized: bool, size: tuple[float, float], most: int = MOST_PANELS
) -> tuple[Figure, _Chosen]:
    units = {name: latent_units(fit, name) for name in listed("names", names) or ()}
    entries: list[int | LatentUnit] = []
    if not any(units.values()):
        places, remark = shown_places(fit, names, standardized, most)
        entries += places
    elif standardized:
        raise SemstanError("A unit's latent variable is plotted as it was sampled. Leave out standardized=True.")
    else:
        table, remark = fit.reported(), ""
        entries += dict.fromkeys(one for name, own in units.items() for one in own or chosen_places(fit, name, table))
    labels = quantities.names(fit.spec)
    titles = [labels[one] if isinstance(one, int) else one.name for one in entries]
    return titled_panels(titles, remark, size), _Chosen(entries, standardized)


def _limit(axes: Axes, warmup: Floats, kept: Floats, reach: float) -> None:
    """The first steps can be thousands of SDs out, and would flatten all else."""
    if not (np.isfinite(kept).all() and np.isfinite(warmup).all()):
        return
    usual = np.quantile(warmup, ALWAYS_SHOWN, axis=1)
    low, high = min(kept.min(), usual.min()), max(kept.max(), usual.max())
    if high > low:
        bottom, top = np.clip(axes.get_ylim(), low - reach * (high - low), high + reach * (high - low))
        axes.set_ylim((bottom, top) if top > bottom else None)


def _colour(chain: int) -> str:
    return COLOURS[chain % len(COLOURS)]


def _columns(figure: Figure) -> int:
    grid = figure.axes[0].get_gridspec()
    return grid.ncols if grid else 1


def _finish(figure: Figure, fit: Fitted, axis: str, key: dict[str, Any]) -> None:
    """Label the lowest panels' axes, and give the chains' numbers as long as each has a colour of its own."""
    columns = _columns(figure)
    for axes in figure.axes[-columns:]:
        axes.set_xlabel(axis, fontsize=9)
    chains = len(fit.posterior.values)
    if 1 < chains <= len(COLOURS):
        key = {f"Chain {chain}": Line2D([], [], color=_colour(chain)) for chain in range(chains)} | key
    if key:
        across = min(len(key), 2 if columns == 1 else 5)
        figure.set_figheight(figure.get_figheight() + 0.3 + 0.2 * -(-len(key) // across))
        legend(figure, list(key.values()), list(key), loc="outside lower center", ncols=across)
