"""Plots of prior against posterior densities."""

from collections.abc import Mapping

import numpy as np
from arviz_stats.base import array_stats
from matplotlib.figure import Figure

from semstan.arrays import Floats
from semstan.output.plots.parameters import Choice, chosen_places
from semstan.output.plots.style import COLOURS, MOST_PANELS, density_axes, legend, literal, panels
from semstan.results import quantities
from semstan.results.checks.draws import PriorSampler, require_posterior, with_prior_draws
from semstan.results.fitted import Fitted

FEWEST_DRAWS, PRIOR_DRAWS = 100, 4000


def plot_prior_posterior(fit: Fitted, sample_prior: PriorSampler, names: Choice, seed: int | None) -> Figure:
    """Each parameter's posterior density over its prior's. `names` are labels, parameters or kinds."""

    require_posterior(fit, "a plot of prior against posterior", FEWEST_DRAWS)
    posterior = fit.reported()
    places, title = chosen_places(fit, names, posterior), ""
    prior = with_prior_draws(fit, sample_prior, seed, PRIOR_DRAWS).reported()
    if names is None and len(places) > MOST_PANELS:
        title = f"The {MOST_PANELS} of {len(places)} parameters whose priors are narrowest beside their posteriors"
        wide, narrow = (np.ptp(np.nanquantile(each, (0.25, 0.75), axis=(0, 1)), axis=0) for each in (prior, posterior))
        places = sorted(sorted(places, key=lambda place: wide[place] / narrow[place])[:MOST_PANELS])
    labels = quantities.names(fit.spec)
    return _densities({labels[k]: (prior[..., k].ravel(), posterior[..., k].ravel()) for k in places}, title)


def _densities(draws: Mapping[str, tuple[Floats, Floats]], title: str) -> Figure:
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
        density_axes(axes, xlim=window)
    if title:
        figure.suptitle(title, fontsize=10)
    legend(figure, [before, after], ["Prior", "Posterior"], loc="outside lower center", ncols=2)
    return figure


def _density(draws: Floats, window: tuple[float, float]) -> tuple[Floats, Floats]:
    """From the draws near the window alone, so that heavy tails don't blur it."""
    near = draws[np.abs(draws - np.mean(window)) < np.ptp(window)]
    if len(np.unique(near)) < 50:
        return np.array(window), np.full(2, len(near) / len(draws) / (2 * np.ptp(window)))
    x, density, _ = array_stats.kde(near)
    return x, density * len(near) / len(draws)
