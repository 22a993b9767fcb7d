"""Comparing fits by cross-validation."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from semstan.api.fit import Fit
from semstan.errors import SemstanError
from semstan.results.checks.comparison import comparison


def compare(*fits: Fit | Mapping[str, Fit], level: str | int | Fit | None = None, **named: Fit) -> pd.DataFrame:
    """The best model first. Fits are given by name, as a mapping, or in a row, which numbers them.

    `elpd_diff` and its standard error `dse` are against the best; `weight` is for stacking; `high_k` counts the units
    whose Pareto k is too high. `p_worse` is the probability of predicting worse than the best. `diag_diff` is ArviZ's
    caution that it and `dse` are unreliable, with few units or a small difference. `dse` leaves out each fit's
    `monte_carlo_error` and `integration_error`. `level` says what is left out, as in `fit.loo`.
    """
    if isinstance(level, Fit):  # a fit may have any name
        named = {"level": level, **named}
        level = None
    pairs: list[tuple[str, Any]] = []
    for each in fits[0] if len(fits) == 1 and isinstance(fits[0], list | tuple) else fits:
        pairs += each.items() if isinstance(each, Mapping) else [(f"model {len(pairs) + 1}", each)]
    pairs += named.items()
    for name, fit in pairs:
        if not isinstance(fit, Fit):
            raise SemstanError(f"compare takes what semstan.fit returns, but {name} is of type {type(fit).__name__}.")
    if len(dict(pairs)) < max(len(pairs), 2):
        raise SemstanError("compare needs two or more fits with different names, as in compare(one=a, three=b).")
    return comparison({name: fit.fitted for name, fit in pairs}, level)
