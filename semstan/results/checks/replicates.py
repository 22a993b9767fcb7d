"""New data from draws of a fit, with the data's own covariates, groups, clusters and missingness."""

from collections.abc import Iterator

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.table import Spec
from semstan.numerics.batches import chunks
from semstan.numerics.covariate_model import draw_covariates
from semstan.numerics.generate import generate
from semstan.planning.structure import structure_of
from semstan.results.checks.units import own_outcomes


def replicates(
    spec: Spec, values: Floats, dataset: Dataset, rng: np.random.Generator, complete: bool = False
) -> Iterator[Floats]:
    """Tables of draws × the dataset's columns × rows, a few draws at a time. `complete` ones lack no outcome."""
    outcomes, missing = own_outcomes(spec), np.isnan(dataset.values.T)
    if complete:
        missing[np.isin(dataset.names, outcomes)] = False
    for draws in chunks(len(values), len(dataset) * len(structure_of(spec).system)):
        columns = generated(spec, values[draws], dataset, rng)
        table = np.empty((draws.stop - draws.start, *missing.shape))
        for place, name in enumerate(dataset.names):
            table[:, place] = columns[name] if name in outcomes else dataset.column(name)
        np.copyto(table, np.nan, where=missing)
        yield table


def generated(spec: Spec, values: Floats, dataset: Dataset, rng: np.random.Generator) -> dict[str, Floats]:
    """Each outcome, draws × rows, without missing values."""
    with np.errstate(over="ignore", invalid="ignore"):
        return generate(spec, values, dataset, rng, draw_covariates(spec, values, dataset, rng)).columns
