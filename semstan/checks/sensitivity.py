"""How much the priors matter: by scaling their power a little, and by setting them beside the posterior."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.checks.draws import affordable, enough, prior_fit, require_posterior, thinned
from semstan.checks.linear import why_not_linear
from semstan.checks.units import unit_ids
from semstan.numerics.likelihood import log_likelihood
from semstan.results import quantities
from semstan.results.convergence import varies

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from semstan.results.fit import Fit

POWERS = (0.99, 1.01)
NOTABLE = 0.05
DRAWS = 2000
FEWEST_DRAWS = 100
PRIOR_DRAWS = 4000
TOLERANCE = 1e-2  # only a hundredth of the log-likelihood's error reaches the weights


def sensitivity(fit: "Fit", draws: int | None = None) -> pd.DataFrame:
    """How far each posterior moves as the `prior` or the `likelihood` gains weight.

    Above 0.05 is notable. `shift` is how far, in posterior SDs, the mean would move if the priors counted twice.
    """
    require_posterior(fit, "a sensitivity analysis", FEWEST_DRAWS)
    spec = fit.model.spec
    # The likelihood is the dear part, except in a linear model, where it costs the same for any number of rows.
    units, most = (len(unit_ids(fit.model.datasets[0])), 1000) if why_not_linear(spec) else (1, DRAWS)
    count = enough(affordable(draws, units, 5e5, FEWEST_DRAWS, most), FEWEST_DRAWS, "A sensitivity analysis")
    places, frames = quantities.estimated(spec), []
    many, few = (thinned(fit, each * fit.frames) for each in (max(count, DRAWS), count))
    for (dataset, values), (_, some) in zip(many, few, strict=True):
        prior, shift = _figures(quantities.reported(spec, values)[:, places], fit.model.log_prior(values))
        density = log_likelihood(spec, some, dataset, TOLERANCE).value
        frames.append([prior, _figures(quantities.reported(spec, some)[:, places], density)[0], shift])
    names = pd.Index(quantities.names(spec), name="parameter")[places]
    table = pd.DataFrame(np.mean(frames, axis=0).T, names, ["prior", "likelihood", "shift"])
    informative, learned = table["prior"] >= NOTABLE, table["likelihood"] >= NOTABLE
    verdicts = ["prior and data may conflict", "the prior says more than the data"]
    return table.assign(diagnosis=np.select([informative & learned, informative], verdicts, ""))


def _figures(draws: Floats, log_density: Floats) -> Floats:
    """For each column of draws, its sensitivity to the power of a density, and the slope of its standardized mean."""
    from arviz_stats.base import array_stats

    usable = np.isfinite(draws).all(axis=0) & varies(draws[None])
    found = np.tile(np.where(usable, 0.0, np.nan), (2, 1))
    if np.ptp(log_density) > 1e-9:  # a flat prior is the same at any power
        standard = (draws[:, usable] - draws[:, usable].mean(axis=0)) / draws[:, usable].std(axis=0)
        lower, upper = (np.exp(array_stats.power_scale_lw(log_density[None], power, axis=(0, 1))) for power in POWERS)
        found[0, usable] = [array_stats.power_scale_sense(each[None], lower, upper, *POWERS) for each in standard.T]
        found[1, usable] = (log_density - log_density.mean()) @ standard / len(standard)
    return found


def plot_prior_posterior(fit: "Fit", names: Sequence[str] | str | None = None, seed: int | None = None) -> "Figure":
    """Each parameter's posterior density over its prior's. `names` are labels, parameters or kinds."""
    from semstan.checks.charts import prior_and_posterior
    from semstan.plots.parameters import MOST_PANELS, chosen_places

    require_posterior(fit, "a plot of prior against posterior", FEWEST_DRAWS)
    spec = fit.model.spec
    posterior = quantities.reported(spec, fit.posterior.values)
    places, title = chosen_places(fit, names, posterior), ""
    prior = quantities.reported(spec, prior_fit(fit, seed, PRIOR_DRAWS).posterior.values)
    if names is None and len(places) > MOST_PANELS:
        title = f"The {MOST_PANELS} of {len(places)} parameters whose priors are narrowest beside their posteriors"
        wide, narrow = (np.ptp(np.nanquantile(each, (0.25, 0.75), axis=(0, 1)), axis=0) for each in (prior, posterior))
        places = sorted(sorted(places, key=lambda place: wide[place] / narrow[place])[:MOST_PANELS])
    labels = quantities.names(spec)
    return prior_and_posterior({labels[k]: (prior[..., k].ravel(), posterior[..., k].ravel()) for k in places}, title)
