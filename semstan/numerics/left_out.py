"""The log density of one unit's outcomes given all other data and all covariates, with every latent integrated out.

A unit is left out with all that is nested in it. Its density is the harmonic mean, over the posterior of z, of its
density given z, which has a closed form where all is normal.
"""

from collections.abc import Collection, Iterator

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.patterns import split_rows
from semstan.errors import SemstanError
from semstan.ir.hidden import with_covariates_as_outcomes, without_auxiliaries
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.numerics.blocks import MANY_DRAWS
from semstan.numerics.covariates import covariate_model
from semstan.numerics.levels.crossed import Crossed
from semstan.numerics.levels.hierarchy import Hierarchy, hierarchies
from semstan.numerics.levels.linear import Linear
from semstan.numerics.levels.nested import Gaussian, Nested, Terms
from semstan.numerics.levels.quadratic import Quadratic
from semstan.numerics.levels.sampling import Weighted, posteriors
from semstan.numerics.likelihood import LogLikelihood

MOST_AMONG = 6000  # coordinates of the largest crossed level, for a dense matrix of their covariances
MOST_REFITS = 200  # units that are each left out by integrating all others again
ROW_COST = 3000  # what that takes for each cell, in the time of a multiplication of dense matrices


def left_out(spec: Spec, values: Floats, dataset: Dataset, level: int, tolerance: float) -> LogLikelihood:
    """Draws × the units of a level. With nested levels, those of the top one are `pointwise`'s."""
    covariates, spec = covariate_model(spec), without_auxiliaries(spec)
    values, given = values[:, : len(spec.rows)], covariates.spec.outcomes if covariates else ()
    inside = [own for own in spec.level_numbers if own == level or level in spec.levels_above(own)]
    masked = [spec.node(name) for name in spec.outcomes if name not in given and spec.node(name).level in inside]
    value, error = np.zeros((2, len(values), len(dataset.unit_ids(level))))
    sufficient = level != ROW_LEVEL and len(values) >= MANY_DRAWS
    for hierarchy, blank in _with_masked(spec, dataset, sufficient, masked if covariates else ()):
        places = hierarchy.places[level]
        reach: _Reach | None = None
        for draws, linear, normal, weighted in posteriors(hierarchy, values, tolerance):
            if weighted:
                value[draws, places], error[draws, places] = _weighted(linear, normal, weighted, level)
                continue
            covariates_only = Linear(blank, linear.values) if blank else None
            if level != ROW_LEVEL and isinstance(normal, Crossed):
                reach = reach or _Reach(normal, level, inside)
                own = {
                    k: linear.terms[k].minus(covariates_only.terms[k]) if covariates_only else linear.terms[k]
                    for k in inside
                }
                value[draws, places] = (
                    reach.left_out(normal, own) if reach.is_small else _refitted(linear, normal, own, level)
                )
            else:
                value[draws, places] = _normal(linear, covariates_only, normal, level)
        if covariates and hierarchy.leaves:  # the other units' outcomes say next to nothing about its covariates
            model, part = with_covariates_as_outcomes(covariates.spec), dataset.take(hierarchy.places[ROW_LEVEL])
            value[:, places] -= left_out(model, values[:, covariates.rows], part, level, tolerance).value
    return LogLikelihood(value, error)


def _with_masked(
    spec: Spec, dataset: Dataset, sufficient: bool, masked: Collection[Node]
) -> Iterator[tuple[Hierarchy, Hierarchy | None]]:
    """Each group, and the same with only its covariates' density, by which that of a unit is divided."""
    blank = hierarchies(spec, dataset, sufficient=sufficient, masked=masked) if masked else iter(())
    return ((hierarchy, next(blank, None)) for hierarchy in hierarchies(spec, dataset, sufficient=sufficient))


def _normal(linear: Linear, blank: Linear | None, normal: Gaussian, level: int) -> Floats:
    if level == ROW_LEVEL:
        solved, cell = linear.solved[level], linear.solved[level].layer.cell
        density, inputs = solved.in_inputs, linear.inputs(solved.layer).moments(*normal.moments(level))
        density = density.minus(blank.solved[level].in_inputs) if blank else density
        return density.left_out(*(array.take(cell, axis=1) for array in inputs))
    assert isinstance(normal, Nested)
    density, later = normal.messages[level], slice(linear.hierarchy.columns[level].stop, None)
    if blank:
        density = density.minus(Nested(blank.hierarchy, blank.terms, blank.signs).messages[level])
    mean, cov = normal.moments(level)
    density = Quadratic(density.constant, density.gradient[..., later], density.precision[..., later, later])
    return density.left_out(mean[..., later], cov[..., later, later])


class _Reach:
    """All the z that each unit's cells have. Its density is a quadratic in them, and alike sizes are done together."""

    def __init__(self, normal: Crossed, level: int, inside: list[int]) -> None:
        hierarchy, self.is_largest = normal.hierarchy, level == normal.largest
        self.unit = unit = np.concatenate([hierarchy.cells[k][level] for k in inside])
        index = unit[:, None] * normal.size + np.vstack([normal.index(k) for k in inside])
        keys, place = np.unique(index, return_inverse=True)
        self.sizes = sizes = np.bincount(keys // normal.size, minlength=hierarchy.count(level))
        self.index, self.place = keys % normal.size, place.ravel()
        self.starts, self.corners = sizes.cumsum() - sizes, (sizes**2).cumsum() - sizes**2
        local = place.reshape(index.shape) - self.starts[unit, None]
        self.cells = (self.corners[unit, None, None] + (local * sizes[unit, None])[..., None] + local[:, None]).ravel()
        refits = len(sizes) * (ROW_COST * len(unit) + (normal.size - normal.split) ** 3 / 10)
        self.is_small = np.sum(sizes**3.0) <= refits and (self.is_largest or normal.split <= MOST_AMONG)

    def left_out(self, normal: Crossed, own: Terms) -> Floats:
        constant, gradient, precision = (
            np.concatenate(each, axis=1).ravel() for each in zip(*own.values(), strict=True)
        )
        constant, gradient = np.bincount(self.unit, constant), np.bincount(self.place, gradient)
        precision, found = np.bincount(self.cells, precision, np.sum(self.sizes**2)), np.empty((1, len(self.sizes)))
        for size, units in ((size, units) for size, units in enumerate(split_rows(self.sizes)) if len(units)):
            places = self.starts[units, None] + np.arange(size)
            matrices = precision[self.corners[units, None] + np.arange(size**2)].reshape(1, len(units), size, size)
            density = Quadratic(constant[None, units], gradient[None, places], matrices)
            found[:, units] = density.left_out(*normal.moments_at(self.index[places], self.is_largest))
        return found


def _refitted(linear: Linear, normal: Crossed, own: Terms, level: int) -> Floats:
    hierarchy, name = linear.hierarchy, linear.hierarchy.spec.level_name
    if hierarchy.count(level) > MOST_REFITS:
        raise SemstanError(
            f"The data are too large to leave out each {name(level)}. "
            f'Use level="{name(ROW_LEVEL)}" or level="{name(normal.largest)}".'
        )
    found = np.empty((1, hierarchy.count(level)))
    for unit in range(hierarchy.count(level)):
        terms = dict(linear.terms)
        for k, (constant, gradient, precision) in own.items():
            its = hierarchy.cells[k][level] == unit
            terms[k] = terms[k].minus(
                Quadratic(constant * its, gradient * its[:, None], precision * its[:, None, None])
            )
        found[:, unit] = (normal.log_integral - Crossed(hierarchy, terms, linear.signs).log_integral)[0]
    return found


def _weighted(linear: Linear, normal: Gaussian, weighted: Weighted, level: int) -> tuple[Floats, Floats]:
    """The closed form for the approximation, corrected by the ratio of the two harmonic means over the points."""
    from scipy.special import logsumexp

    hierarchy, axes = linear.hierarchy, tuple(range(len(weighted.stages)))
    error: Floats = np.zeros(())
    if level == ROW_LEVEL:
        leaf = next((leaf for leaf in weighted.leaves if leaf.layer.level == level), None)
        layer = leaf.layer if leaf else hierarchy.layers[level]
        density, inputs, cell = (
            leaf.of_units if leaf else linear.solved[level].in_inputs,
            linear.inputs(layer),
            layer.cell,
        )
        found = density.left_out(*(array.take(cell, axis=1) for array in inputs.moments(*normal.moments(level))))
        rough = density.at(inputs.at(hierarchy.local(weighted.z, level)).take(cell, axis=-2))
        weights, even = (weighted.of_cells(level, even).take(cell, axis=-1) for even in (False, True))
        exact, errors = weighted.densities[leaf] if leaf else (rough, error)
        error = weighted.averaged(weights * errors)
    elif isinstance(normal, Nested):
        axis, density = weighted.stage_of(level), normal.messages[level]
        found, parent = density.left_out(*normal.moments(level)), weighted.stages[axis].parent
        rough = density.at(hierarchy.local(weighted.z, level + 1).take(parent, axis=-2))
        weights, even = (weighted.weights(axis - 1, even).take(parent, axis=-1) for even in (False, True))
        exact, error = rough + weighted.log_ratios[axis], weighted.errors[axis]
    else:
        raise SemstanError(
            "With crossed levels, whole units can be left out only where the model is linear and normal. "
            f'Leave out rows, with level="{hierarchy.spec.level_name(ROW_LEVEL)}".'
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        exact, rough = (-logsumexp(np.log(w) - own, axis=axes) for w, own in ((weights, exact), (even, rough)))
    return exact + np.nan_to_num(found - rough), error
