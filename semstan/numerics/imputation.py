"""Missing categories filled in from their posterior, for what is defined on complete covariates."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.table import Node, Spec
from semstan.numerics.completed import Completed
from semstan.numerics.latents import completion_probabilities
from semstan.numerics.regressors import Covariates

DRAWS = 8  # over which the categories' posterior probabilities are averaged
TOLERANCE = 1e-2


def covariate_samples(spec: Spec, values: Floats, dataset: Dataset) -> dict[tuple[int, int], Covariates]:
    """The covariates by (group, level). A missing category counts as each category, by its posterior probability."""
    weights: dict[int, Floats] = {}
    if spec.categorical:
        completed, some = Completed(spec, dataset), np.unique(np.linspace(0, len(values) - 1, DRAWS).astype(np.intp))
        shares = completion_probabilities(spec, values[some], completed, TOLERANCE)
        dataset, weights = completed.dataset, {level: own.mean(axis=0) for level, own in shares.items()}
    found = {}
    for number, level in enumerate(spec.levels, 1):
        rows, nodes = dataset.unit_rows(number), [Node(name, number) for name in level.covariates]
        table = dataset.columns(level.covariates)
        for group in range(spec.n_groups):
            own = dataset.group[rows] == group
            found[group, number] = Covariates(nodes, table[rows[own]], weights[number][own] if weights else None)
    return found


def imputations(spec: Spec, values: Floats, dataset: Dataset, rng: np.random.Generator) -> Iterator[Dataset]:
    """For a model of one level and each draw, the data with the missing categories drawn given that draw."""
    completed = Completed(spec, dataset)
    for shares in completed.shares(spec, values, TOLERANCE):
        chosen = np.flatnonzero(completed.units.drawn(shares, rng))
        yield replace(dataset, values=completed.dataset.values.T[:, chosen].T)
