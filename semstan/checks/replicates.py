"""New data from draws of a fit, with the data's own covariates, groups, clusters and holes."""

from collections.abc import Iterator

import numpy as np

from semstan.arrays import Floats
from semstan.checks.units import own_outcomes
from semstan.data.dataset import Dataset
from semstan.ir.table import Node, Spec
from semstan.numerics.generate import generate
from semstan.numerics.hidden import covariate_model
from semstan.numerics.latents import latent_posterior
from semstan.numerics.linear import chunks
from semstan.numerics.structure import structure


def replicates(spec: Spec, values: Floats, dataset: Dataset, rng: np.random.Generator) -> Iterator[Floats]:
    """Tables of draws × the dataset's columns × rows, a few draws at a time."""
    outcomes, holes = own_outcomes(spec), np.isnan(dataset.values.T)
    for draws in chunks(len(values), len(dataset) * len(structure(spec).system)):
        columns = generated(spec, values[draws], dataset, rng)
        table = np.repeat(dataset.values.T[None], draws.stop - draws.start, axis=0)
        for name in outcomes:
            table[:, dataset.names.index(name)] = columns[name]
        table[:, holes] = np.nan
        yield table


def generated(spec: Spec, values: Floats, dataset: Dataset, rng: np.random.Generator) -> dict[str, Floats]:
    """Each outcome, draws × rows, without holes."""
    with np.errstate(over="ignore", invalid="ignore"):
        given = _covariates(spec, values, dataset, rng)
        return generate(spec, values, dataset, rng, given).columns


def _covariates(spec: Spec, values: Floats, dataset: Dataset, rng: np.random.Generator) -> dict[Node, Floats]:
    """Covariates that have a hidden model keep their values; only their holes and their levels' parts are drawn."""
    model = covariate_model(spec)
    if model is None:
        return {}
    nodes = structure(model.spec).system
    levels = latent_posterior(model.spec, values[:, model.rows], dataset, nodes, rng, covariances=False)
    found: dict[Node, Floats] = {}
    for level in levels.values():
        assert level.draw is not None
        found.update(zip(level.nodes, np.moveaxis(level.draw, -1, 0), strict=True))
    return found
