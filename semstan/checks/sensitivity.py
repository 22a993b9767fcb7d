"""How much the priors matter: by scaling their power a little, and by setting them beside the posterior."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.checks.draws import affordable, prior_fit, require_posterior, thinned
from semstan.checks.linear import why_not_linear
from semstan.numerics.likelihood import log_likelihood
from semstan.results import quantities
from semstan.results.convergence import varies

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from semstan.results.fit import Fit

POWERS = (0.99, 1.01)
NOTABLE = 0.05
FEWEST_DRAWS = 100
PRIOR_DRAWS = 4000
TOLERANCE = 1e-2  # only a hundredth of the log-likelihood's error reaches the weights


def sensitivity(fit: "Fit", draws: int | None = None) -> pd.DataFrame:
    """How far each posterior moves as the `prior` or the `likelihood` gains weight (Kallioinen et al., 2024).

    Above 0.05 is notable. `shift` is how far, in posterior SDs, the mean would move if the priors counted twice.
    """
    require_posterior(fit, "a sensitivity analysis", FEWEST_DRAWS)
    spec = fit.model.spec
    count = max(affordable(draws, 1, 1000 if why_not_linear(spec) else 2000, 0, 4000), FEWEST_DRAWS)
    places, frames = quantities.estimated(spec), []
    for dataset, values in thinned(fit, count * fit.frames):
        prior, likelihood = fit.model.log_prior(values), log_likelihood(spec, values, dataset, TOLERANCE).value
        frames.append(_figures(quantities.reported(spec, values)[:, places], prior, likelihood))
    names = pd.Index(quantities.names(spec), name="parameter")[places]
    table = pd.DataFrame(np.mean(frames, axis=0), names, ["prior", "likelihood", "shift"])
    informative, learned = table["prior"] >= NOTABLE, table["likelihood"] >= NOTABLE
    verdicts = ["prior and data may conflict", "the prior says more than the data"]
    return table.assign(diagnosis=np.select([informative & learned, informative], verdicts, ""))


def _figures(draws: Floats, prior: Floats, likelihood: Floats) -> Floats:
    found = np.full((draws.shape[1], 3), np.nan)
    usable = np.isfinite(draws).all(axis=0) & varies(draws[None])
    # The distance that ArviZ takes between distribution functions does not depend on the units.
    standard = (draws[:, usable] - draws[:, usable].mean(axis=0)) / draws[:, usable].std(axis=0)
    shift = (prior - prior.mean()) @ standard / len(prior)
    found[usable] = np.column_stack([_moved(standard.T, prior), _moved(standard.T, likelihood), shift])
    return found


def _moved(draws: Floats, log_density: Floats) -> Floats:
    from arviz_stats.base import array_stats

    if np.ptp(log_density) < 1e-9:  # flat priors
        return np.zeros(len(draws))
    weights = [np.exp(array_stats.power_scale_lw(log_density[None], power, axis=(0, 1))) for power in POWERS]
    return np.array([array_stats.power_scale_sense(each[None], *weights, *POWERS) for each in draws])


def plot_prior_posterior(fit: "Fit", names: Sequence[str] | str | None = None, seed: int | None = None) -> "Figure":
    """Each parameter's posterior density over its prior's. `names` are labels, parameters or kinds."""
    from semstan.checks.charts import prior_and_posterior
    from semstan.plots.parameters import MOST_PANELS, _chosen

    require_posterior(fit, "a plot of prior against posterior", FEWEST_DRAWS)
    spec = fit.model.spec
    posterior = quantities.reported(spec, fit.posterior.values)
    places, title = _chosen(fit, names, posterior), ""
    prior = quantities.reported(spec, prior_fit(fit, seed, PRIOR_DRAWS).posterior.values)
    if names is None and len(places) > MOST_PANELS:
        title = f"The {MOST_PANELS} of {len(places)} parameters whose priors are narrowest beside their posteriors"
        wide, narrow = (np.ptp(np.nanquantile(each, (0.25, 0.75), axis=(0, 1)), axis=0) for each in (prior, posterior))
        places = sorted(sorted(places, key=lambda place: wide[place] / narrow[place])[:MOST_PANELS])
    labels = quantities.names(spec)
    return prior_and_posterior({labels[k]: (prior[..., k].ravel(), posterior[..., k].ravel()) for k in places}, title)
