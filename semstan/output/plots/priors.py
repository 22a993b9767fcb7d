"""Priors against posteriors, with the likelihoods between them."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from semstan.errors import SemstanError
from semstan.output.plots.parameters import Choice, chosen_places
from semstan.output.plots.style import COLOURS, GREY, MOST_PANELS, density_axes, legend, literal, panels
from semstan.results import quantities
from semstan.results.checks.draws import require_posterior
from semstan.results.checks.prior_likelihood import Curves, curves, prior_quantiles
from semstan.results.checks.prior_margins import PriorMargins
from semstan.results.checks.survey.scope import OPTIONS
from semstan.results.fitted import Fitted
from semstan.results.unrotated import unrotated_places

FEWEST_DRAWS = 100
QUARTILES = 0.25, 0.75


def plot_prior_posterior(fit: Fitted, names: Choice, seed: int | None, likelihood: bool) -> Figure:
    """Each parameter's posterior density over its prior's. `names` are labels, parameters or kinds."""
    require_posterior(fit, "a plot of prior against posterior", FEWEST_DRAWS)
    if likelihood and fit.options.is_survey:
        raise SemstanError(f"With {OPTIONS}, the posterior is not the prior times a likelihood. Drop likelihood=True.")
    places, title = chosen_places(fit, names, fit.reported()), ""
    places, fit = unrotated_places(fit.spec, places, "plot_prior_posterior()", names is not None), fit.unrotated
    draws, margins = fit.reported(), PriorMargins(fit, seed)
    if names is None and len(places) > MOST_PANELS:
        title = f"The {MOST_PANELS} of {len(places)} parameters whose priors are narrowest beside their posteriors"
        narrow = np.ptp(np.nanquantile(draws, QUARTILES, axis=(0, 1)), axis=0)
        ratios = {place: np.ptp(prior_quantiles(margins, place, QUARTILES)) / narrow[place] for place in places}
        places = sorted(sorted(places, key=ratios.__getitem__)[:MOST_PANELS])
    found = [curves(margins, place, draws[..., place].ravel(), likelihood) for place in places]
    figure, grid = panels(len(places), columns=4, size=(2.6, 1.7) if len(places) > 2 else (4.4, 2.9))
    labels, lines = quantities.names(fit.spec), dict[str, Line2D]()
    for axes, place, own in zip(grid, places, found, strict=True):
        lines |= _draw(axes, own)
        axes.set_title(literal(labels[place]), fontsize=10)
    if title:
        figure.suptitle(title, fontsize=10)
    shown = [label for label in ("Prior", "Likelihood, scaled", "Posterior") if label in lines]
    legend(figure, [lines[label] for label in shown], shown, loc="outside lower center", ncols=3)
    return figure


def _draw(axes: Axes, found: Curves) -> dict[str, Line2D]:
    (x, prior), lines = found.prior, {}
    (lines["Prior"],) = axes.plot(x, prior, color=COLOURS[1], linestyle="--", linewidth=1.4)
    (lines["Posterior"],) = axes.plot(*found.posterior, color=COLOURS[0], linewidth=1.4)
    axes.fill_between(*found.posterior, color=COLOURS[0], alpha=0.16, linewidth=0)
    # The prior of a variance may have a pole at 0, which must not flatten the rest.
    peaks = [prior[len(x) // 20 :].max(), found.posterior[1].max()]
    if found.likelihood:
        (lines["Likelihood, scaled"],) = axes.plot(*found.likelihood, color=COLOURS[2], linestyle="-.", linewidth=1.6)
        peaks.append(found.likelihood[1].max())
    density_axes(axes, xlim=(x[0], x[-1]))
    axes.set_ylim(top=1.06 * max(peaks))
    if found.remark:
        axes.set_xlabel(found.remark, fontsize=7.5, color=GREY)
    return lines
