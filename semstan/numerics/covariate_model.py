"""The hidden model of the covariates that are incomplete, or split into two levels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.hidden import auxiliaries, hidden_variables
from semstan.ir.table import Node, Spec
from semstan.numerics.latents import plausible_values
from semstan.planning.structure import kept_with_spec, structure_of


class CovariateModel(NamedTuple):
    """A model of its own, and the places of its rows in the full table."""

    spec: Spec
    rows: list[int]


@kept_with_spec
def covariate_model(spec: Spec) -> CovariateModel | None:
    names = {row.lhs for row in spec.rows if row.hidden and row.free and row.is_variance}
    names = names.union(hidden_variables(spec)).difference(auxiliaries(spec))
    rows = [index for index, row in enumerate(spec.rows) if row.hidden and row.lhs in names]
    if not rows:
        return None

    def among(own: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in own if name in names)

    model = replace(
        spec,
        rows=tuple(spec.rows[index] for index in rows),
        levels=tuple(
            replace(level, latents=among(level.latents), outcomes=among(level.outcomes)) for level in spec.levels
        ),
        absent=tuple(pair for pair in spec.absent if pair[1] in names),
        definitions=(),
        constraints=(),
        inequalities=(),
        similar=(),
        families={},
        categories={},
    )
    return CovariateModel(model, rows)


def draw_covariates(spec: Spec, values: Floats, dataset: Dataset, rng: np.random.Generator) -> dict[Node, Floats]:
    """The modelled covariates given their observed values: completed, and split into their parts."""
    covariates = covariate_model(spec)
    if not covariates:
        return {}
    nodes = structure_of(covariates.spec).system
    return plausible_values(covariates.spec, values[..., covariates.rows], dataset, nodes, rng)
