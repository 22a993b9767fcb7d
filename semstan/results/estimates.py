"""The parameter table with its posterior."""

from typing import TYPE_CHECKING

import pandas as pd

from semstan.errors import SemstanError
from semstan.results.intervals import describe
from semstan.results.quantities import reported
from semstan.results.scales import Scales
from semstan.results.standardized import standardized_quantities

if TYPE_CHECKING:
    from semstan.api.fit import Fit


def estimates(fit: "Fit", standardized: bool, prob: float, mode: bool) -> pd.DataFrame:
    table = fit.model.parameters.join(describe(fit.reported(standardized), prob))
    table = table.assign(**fit.convergence(standardized)._asdict())
    if mode:
        table.insert(list(table.columns).index("sd"), "mode", _mode(fit, standardized))
    return table


def _mode(fit: "Fit", standardized: bool) -> pd.Series:
    model, mode = fit.model, fit.posterior.mode
    if mode is None:
        raise SemstanError("This fit has no posterior mode: none was found or sought. Use the median instead.")
    values = mode[None, None]
    if standardized:
        scales = Scales.of(model.spec, fit.datasets[:1], values)
        return pd.Series(standardized_quantities(model.spec, values, scales)[0, 0])
    return pd.Series(reported(model.spec, values)[0, 0])
