"""Missing outcomes filled in from the posterior, where being missing depends on other outcomes.

Replicates can't drop out as the data did, so statistics of the observed values would show the selection as misfit.
Completed data can be compared with complete replicates (Gelman et al., 2005), at some cost in power.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.patterns import split_rows
from semstan.ir.table import Spec
from semstan.numerics.batches import chunks
from semstan.results.checks.new_rows import incomplete_predictors
from semstan.results.checks.prediction import predictive_draws
from semstan.results.checks.units import own_outcomes

SIGNIFICANCE = 0.01  # over all pairs of variables


def is_selective(spec: Spec, dataset: Dataset) -> bool:
    """Whether, within groups, the rows that lack an outcome differ in another; and the outcomes can be predicted."""
    missing = np.isnan(dataset.columns(own_outcomes(spec)))
    if not missing.any() or incomplete_predictors(spec, dataset):
        return False
    table = dataset.columns(spec.outcomes)
    gaps, variances = np.zeros((2, table.shape[1], missing.shape[1]))
    for rows in split_rows(dataset.group):
        seen, lacking = ~np.isnan(table[rows]), missing[rows].astype(float)
        counts, filled = seen.sum(axis=0).clip(1)[:, None], np.nan_to_num(table[rows])
        centred, both = (filled - filled.sum(axis=0) / counts.T) * seen, seen.T @ lacking
        gaps += centred.T @ lacking
        variances += np.square(centred).sum(axis=0)[:, None] / counts * both * (1 - both / counts)
    z = np.abs(gaps[variances > 0]) / np.sqrt(variances[variances > 0])
    return bool(len(z) and z.max() > -ndtri(SIGNIFICANCE / 2 / len(z)))


def completions(spec: Spec, values: Floats, dataset: Dataset, rng: np.random.Generator) -> Iterator[Floats]:
    """Tables of draws × the dataset's columns × rows, a few draws at a time."""
    names = [name for name in own_outcomes(spec) if np.isnan(dataset.column(name)).any()]
    for draws in chunks(len(values), dataset.values.size):
        table = np.tile(dataset.values.T, (draws.stop - draws.start, 1, 1))
        for name, layers in predictive_draws(spec, values[draws], dataset, len(dataset), names, rng).items():
            table[:, dataset.names.index(name)] = layers[0]
        yield table
