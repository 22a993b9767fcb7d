"""How much the priors matter, by power scaling."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from semstan.analysis.priors.density import log_prior
from semstan.inference.convergence import varies
from semstan.ir.shared import shared
from semstan.numerics.likelihood import log_likelihood
from semstan.results import quantities
from semstan.results.checks.draws import affordable, enough, require_posterior, spread, thinned
from semstan.results.checks.linear import why_not_linear
from semstan.results.checks.power_scaling import Figures, power_scaled
from semstan.results.fitted import Fitted

NOTABLE = 0.05
FALSE_ALARMS = 0.005  # the chance that Monte Carlo error alone earns any parameter a diagnosis
DRAWS = 4000
FEWEST_DRAWS = 100
TOLERANCE = 1e-2  # only a hundredth of the log-likelihood's error reaches the weights


def sensitivity(fit: Fitted, draws: int | None) -> pd.DataFrame:
    """How far each posterior moves as the `prior` or the `likelihood` gains weight.

    Above 0.05 is notable, if it also stands out from Monte Carlo error. `shift` is how far, in posterior SDs, the mean
    would move if the priors counted twice, and `mcse` its Monte Carlo standard error.
    """
    require_posterior(fit, "a sensitivity analysis", FEWEST_DRAWS)
    spec = fit.spec
    # The likelihood is the dear part, except in a linear model, where it costs the same for any number of rows.
    units, most = (len(fit.datasets[0].unit_ids(spec.top_level)), 1000) if why_not_linear(spec) else (1, DRAWS // 2)
    count = enough(affordable(draws, units, 5e5, FEWEST_DRAWS, most), FEWEST_DRAWS, "A sensitivity analysis")
    places, frames = np.array(quantities.estimated(spec)), thinned(fit, max(count, DRAWS) * fit.frames)
    reported = [quantities.reported(spec, values)[:, places] for _, values in frames]
    usable = np.all([np.isfinite(each).all(axis=0) & varies(each[None]) for each in reported], axis=0)
    by_frame = []
    for (dataset, values), own in zip(frames, reported, strict=True):
        some, parameters = spread(len(values), min(count, len(values))), [rows[0] for rows in spec.holders.values()]
        likelihood = log_likelihood(spec, values[some], dataset, TOLERANCE).value
        by_frame.append(
            power_scaled(own[:, usable], values[:, parameters], log_prior(shared(spec), values), some, likelihood)
        )
    mean, root = Figures(*(np.mean(each, axis=0) for each in zip(*by_frame, strict=True))), np.sqrt(len(frames))
    informative = (mean.prior >= NOTABLE) & (root * np.abs(mean.z).max(axis=1) > -ndtri(FALSE_ALARMS / 2 / mean.z.size))
    verdicts = ["prior and data may conflict", "the prior says more than the data"]
    names = pd.Index(quantities.names(spec), name="parameter")[places]
    columns = {"prior": mean.prior, "likelihood": mean.likelihood, "shift": mean.shift, "mcse": mean.mcse / root}
    table = pd.DataFrame(columns, np.flatnonzero(usable))
    table["diagnosis"] = np.select([informative & (mean.likelihood >= NOTABLE), informative], verdicts, "")
    return table.reindex(range(len(names))).fillna({"diagnosis": ""}).set_axis(names)
