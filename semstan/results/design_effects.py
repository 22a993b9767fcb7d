"""How much the sampling design widens each estimate."""

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.design_variance import degrees_of_freedom, kish_size, used
from semstan.errors import SemstanError
from semstan.inference.convergence import varies
from semstan.ir.values import parameter_frame
from semstan.results import quantities
from semstan.results.checks.draws import require_posterior
from semstan.results.fitted import Fitted


def design_effects(fit: Fitted, standardized: bool) -> pd.DataFrame:
    """By the quantities' names. Variances are those within imputed frames, which leaves out what imputation adds."""
    if not fit.options.is_survey:
        raise SemstanError("Design effects need a survey design. Fit the model with weights=, strata= or psu=.")
    require_posterior(fit, "a design effect")
    sampled = fit.unscaled.reported(standardized)
    after, before = (_variances(draws, fit.frames) for draws in (fit.reported(standardized), sampled))
    kept = varies(sampled) & np.isfinite(before)
    table = (
        parameter_frame(fit.spec).drop(columns=["free", "value", "prior"]).set_axis(quantities.names(fit.spec))[kept]
    )
    table = table.assign(sd=np.sqrt(after[kept]), srs_sd=np.sqrt(before[kept]), deff=after[kept] / before[kept])
    table.attrs = design_figures(fit.datasets[0])
    return table


def design_figures(dataset: Dataset) -> dict[str, float]:
    """The counts are of strata and PSUs that have rows. Kish's size is that of the rows' total weights."""
    assert dataset.design is not None
    strata, psus = used(dataset.design)
    size = len(dataset) if dataset.weights is None else kish_size(dataset.weights)
    return {"strata": strata, "psus": psus, "df": degrees_of_freedom(dataset.design), "kish_size": size}


def _variances(draws: Floats, frames: int) -> Floats:
    return draws.reshape(frames, -1, draws.shape[-1]).var(axis=1, ddof=1).mean(axis=0)
