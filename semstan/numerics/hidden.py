"""The hidden model of the covariates that are incomplete, or split into two levels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.hidden import auxiliaries, hidden_variables
from semstan.ir.table import BETWEEN, Level, Node, Spec
from semstan.numerics.latents import plausible_values
from semstan.numerics.structure import kept_with_spec, structure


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
        levels=tuple(Level(among(level.latents), among(level.outcomes), level.covariates) for level in spec.levels),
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
    nodes = structure(covariates.spec).system
    return plausible_values(covariates.spec, values[..., covariates.rows], dataset, nodes, rng)


def fill_hidden(spec: Spec, values: Floats, dataset: Dataset) -> Floats:
    """A copy of `values` with the covariate model's maximum likelihood estimates in its rows."""
    from semstan.numerics.maximum import maximum_likelihood  # which needs the likelihood, as that needs this file

    filled, covariates = np.array(values), covariate_model(spec)
    if covariates:
        filled[..., covariates.rows] = maximum_likelihood(covariates.spec, dataset)
        _move_means_between(spec, filled)
    return filled


def _move_means_between(spec: Spec, values: Floats) -> None:
    """The data tell only the sum of a split covariate's two intercepts. A hidden constraint says how it is shared."""
    intercepts = {(row.outcome, row.group): index for index, row in enumerate(spec.rows) if row.op == "~1"}
    for constraint in set(spec.constraints) - set(spec.visible_constraints):
        within = spec.holders[constraint.parameter][0]
        row = spec.rows[within]
        if row.level == BETWEEN:  # a cluster part, whose origin nothing depends on
            continue
        wanted = sum(weight * values[..., spec.holders[other][0]] for other, weight in constraint.weights)
        values[..., intercepts[Node(row.lhs, BETWEEN), row.group]] += values[..., within] - wanted
        values[..., within] = wanted
