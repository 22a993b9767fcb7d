"""Rows, clusters and covariates for the prior predictive draws of a model that has no data."""

from dataclasses import replace

import numpy as np
import pandas as pd

from semstan.arrays import Ints
from semstan.data.dataset import Clusters, Dataset
from semstan.ir.classes import pooled
from semstan.ir.table import Spec
from semstan.results.checks.draws import generator, require_rows
from semstan.results.checks.units import own_outcomes
from semstan.results.fitted import Fitted

ROWS, CLUSTER_SIZE = 300, 10  # in each group
OUTERMOST, NESTED = 12, 3  # with more levels: units in a group, and in a parent


def with_design(fit: Fitted, seed: int | None, what: str) -> Fitted:
    """The fit itself if it has rows. Otherwise covariates are standard normal, and outcomes are 1 where they exist."""
    if fit.datasets:
        require_rows(fit, what)
        return fit
    spec, rng = pooled(fit.spec), generator(fit, seed).spawn(1)[0]
    rows = np.arange(ROWS * spec.n_groups)
    units = _shuffled(spec, rows // ROWS, rng) if len(spec.levels) > 2 else [rows // CLUSTER_SIZE] * spec.multilevel
    clusters = tuple(Clusters(unit, pd.RangeIndex(unit.max() + 1)) for unit in units)
    values, index = np.ones((len(rows), len(spec.observed))), pd.RangeIndex(len(rows))
    design = Dataset(spec.observed, values, rows // ROWS, index, clusters)
    outcomes = own_outcomes(spec)
    for name in (name for name in spec.observed if name not in outcomes):
        level = next(level for level in spec.level_numbers if name in spec.level(level))
        design.column(name)[:] = rng.standard_normal(len(rows))[design.unit(level)]
    for group, name in spec.absent:
        design.column(name)[design.group == group] = np.nan
    return replace(fit, datasets=(design,))


def _shuffled(spec: Spec, group: Ints, rng: np.random.Generator) -> list[Ints]:
    """Each row's unit at every level of clusters, dealt at random inside its parent, so that others cross it."""
    units: dict[int | None, Ints] = {None: group}
    for level in reversed(spec.cluster_levels):
        parent = spec.level(level).parent
        count = NESTED if parent else OUTERMOST
        rank = np.lexsort([rng.random(len(group)), units[parent]]).argsort()
        units[level] = np.unique(units[parent] * count + rank % count, return_inverse=True)[1]
    return [units[level] for level in spec.cluster_levels]
