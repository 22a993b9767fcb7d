"""Rows, clusters and covariates for the prior predictive draws of a model that has no data."""

from dataclasses import replace

import numpy as np
import pandas as pd

from semstan.data.dataset import Clusters, Dataset
from semstan.ir.classes import pooled
from semstan.results.checks.draws import generator, require_rows
from semstan.results.checks.units import own_outcomes
from semstan.results.fitted import Fitted

ROWS, CLUSTER_SIZE = 300, 10  # in each group


def with_design(fit: Fitted, seed: int | None, what: str) -> Fitted:
    """The fit itself if it has rows. Otherwise covariates are standard normal, and outcomes are 1 where they exist."""
    if fit.datasets:
        require_rows(fit, what)
        return fit
    spec, rng = pooled(fit.spec), generator(fit, seed).spawn(1)[0]
    rows = np.arange(ROWS * spec.n_groups)
    clusters = Clusters(rows // CLUSTER_SIZE, pd.RangeIndex(len(rows) // CLUSTER_SIZE))
    values, index = np.ones((len(rows), len(spec.observed))), pd.RangeIndex(len(rows))
    design = Dataset(spec.observed, values, rows // ROWS, index, (clusters,) * len(spec.cluster_levels))
    outcomes = own_outcomes(spec)
    for name in (name for name in spec.observed if name not in outcomes):
        level = next(level for level in spec.level_numbers if name in spec.level(level))
        design.column(name)[:] = rng.standard_normal(len(rows))[design.unit(level)]
    for group, name in spec.absent:
        design.column(name)[design.group == group] = np.nan
    return replace(fit, datasets=(design,))
