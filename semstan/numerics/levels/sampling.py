"""The exact posterior of z as weighted points of its normal approximation, stage by stage.

Every point of a stage has all the points of the next inside it, so each unit's weights depend on its own data alone,
and stay even however many units there are. Arrays have an axis for each stage's points, then one draw, then units.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.ir.table import ROW_LEVEL
from semstan.numerics.batches import chunks
from semstan.numerics.blocks import Units
from semstan.numerics.levels.approximation import Approximation
from semstan.numerics.levels.crossed import gaussian
from semstan.numerics.levels.hierarchy import Hierarchy
from semstan.numerics.levels.leaves import Leaf
from semstan.numerics.levels.linear import Linear
from semstan.numerics.levels.nested import Gaussian, Stage
from semstan.numerics.levels.quadratic import Sum
from semstan.numerics.rules import HERMITE_SIZES, Quadrature

FEW_POINTS, USUAL_POINTS = 4, 8  # of a stage: for a draw, where a mirrored pair makes up for skewness; and otherwise
FINE = 1e-4  # a tolerance below which quadrature is worth its cost in up to three dimensions, and not only one
BUDGET = 6e7  # densities of one value at one node, over all draws, beyond which no rule is refined
MOST_NUMBERS = 2**24  # points × units
MOST_NODES = 29  # on an axis of a stage
ROW_NODES = 7  # on an axis of a row's own integral
UNEVEN = 1.0  # an SD of log weights at which a few points say less than the approximation itself


@dataclass(frozen=True)
class Pairs:
    """Mirrored random points, which serve as a `Quadrature` does."""

    dimensions: int
    size: int

    def nodes(self, batch: tuple[int, ...], rng: np.random.Generator) -> tuple[Floats, Floats]:
        half = rng.standard_normal((self.dimensions, self.size // 2, *batch))
        points = np.concatenate([half, -half], axis=1)
        return points, (points**2).sum(axis=0) / 2 - np.log(self.size)

    def errors(self, shares: Floats, points: Floats, log_weights: Floats) -> Floats:
        return np.add(*np.split(shares, 2)).std(axis=0, ddof=1)[None] * np.sqrt(self.size / 2)

    def allowed(self, tolerance: float) -> float:
        return tolerance**0.5


type Rule = Quadrature | Pairs


class Weighted:
    """`log_integral` is the exact one, up to its `error`. By stage, `shares` are the points' given the stages before,
    `even` what they would be if the approximation were exact, and `log_ratios` each unit's exact over its approximate
    integral. `densities` are the leaves' at the points.
    """

    def __init__(
        self, approximation: Approximation, normal: Gaussian, rules: Sequence[Rule], rng: np.random.Generator
    ) -> None:
        self.hierarchy, self.leaves, self.stages = approximation.hierarchy, approximation.leaves, normal.stages
        depth, nodes = len(rules), [rule.nodes((own.units,), rng) for rule, own in zip(rules, self.stages, strict=True)]
        noise, self.even = list[Floats](), list[Floats]()
        for axis, (points, log_weights) in enumerate(nodes):
            shape = [len(log_weights) if other == axis else 1 for other in range(depth + 1)]
            noise.append(np.moveaxis(points, 0, -1).reshape(*shape, points.shape[-1], len(points)))
            self.even.append(np.exp(log_weights - (points**2).sum(axis=0) / 2).reshape(*shape, -1))
        self.z = normal.points(noise)
        self.densities = {leaf: leaf.log_densities(self.inputs(leaf)) for leaf in self.leaves}
        self.shares, self.log_ratios, errors = list(self.even), list(self.even), list(self.even)
        inside: Floats = np.zeros(())
        for axis, stage in reversed(list(enumerate(self.stages))):
            for leaf in (leaf for leaf in self.leaves if self.stage_of(leaf.layer.level) == axis):
                excess = leaf.layer.by_cell(self.densities[leaf][0]) - leaf.site.at(self.inputs(leaf))
                inside = inside + Sum(stage.owner[leaf.layer.level])(excess)
            heights = inside + np.log(self.even[axis].clip(np.finfo(float).tiny))
            top = heights.max(axis=axis, keepdims=True).clip(np.finfo(float).min)
            shares = np.exp(heights - top).clip(np.finfo(float).tiny)
            integral = shares.sum(axis=axis, keepdims=True)
            self.shares[axis], self.log_ratios[axis] = shares / integral, top + np.log(integral)
            own = rules[axis].errors(np.moveaxis(self.shares[axis], axis, 0), *nodes[axis]).sum(axis=0)
            errors[axis], inside = np.expand_dims(own, axis), Sum(stage.parent)(self.log_ratios[axis])
        self.log_integral = normal.log_integral + self.log_ratios[0].reshape(1, -1)
        self.errors = [self.averaged(self.weights(axis) * own) for axis, own in enumerate(errors)]
        self.is_sampled = [isinstance(rule, Pairs) for rule in rules]
        self.error = self._error()
        if self.hierarchy.spec.is_crossed and self.is_sampled[0] and np.log(self.shares[0]).std() > UNEVEN:
            self.shares[0] = self.even[0]

    def inputs(self, leaf: Leaf) -> Floats:
        return leaf.inputs.at(self.hierarchy.local(self.z, leaf.layer.level))

    def stage_of(self, level: int) -> int:
        """The last that a level depends on."""
        return max(axis for axis, stage in enumerate(self.stages) if level in stage.owner)

    def weights(self, axis: int, even: bool = False) -> Floats:
        """The joint weights of the points up to a stage, for each of its units."""
        stage = self.stages[axis]
        own = (self.even if even else self.shares)[axis] * np.ones(stage.units)
        return own * self.weights(axis - 1, even).take(stage.parent, axis=-1) if axis else own

    def of_cells(self, level: int, even: bool = False) -> Floats:
        axis = self.stage_of(level)
        return self.weights(axis, even).take(self.stages[axis].owner[level], axis=-1)

    def averaged(self, weighted: Floats) -> Floats:
        return weighted.sum(axis=tuple(range(len(self.stages))))

    def _error(self) -> Floats:
        """For the units of the first stage. Errors of sampling are independent, and those of quadrature are added."""
        bound: Floats = np.zeros((1, self.stages[-1].units))
        variance = bound
        for leaf, (_, error) in self.densities.items():
            if error.any():  # only rows have integrals of their own
                own = self.averaged(leaf.layer.by_cell(error) * self.of_cells(leaf.layer.level))
                bound = bound + Sum(self.stages[-1].owner[leaf.layer.level])(own)
        for axis, own in reversed(list(enumerate(self.errors))):
            bound, variance = (bound, variance + own**2) if self.is_sampled[axis] else (bound + own, variance)
            if axis:
                bound, variance = map(Sum(self.stages[axis].parent), (bound, variance))
        return bound + np.sqrt(variance)

    def drawn(self, rng: np.random.Generator) -> dict[int, Floats]:
        """One point of each unit, by its weight inside the points drawn before: draws × units × coordinates."""
        chosen: list[Ints] = []
        found = {}
        for axis, stage in enumerate(self.stages):
            chosen, units = [own[stage.parent] for own in chosen], np.arange(stage.units)
            later = (0,) * (len(self.stages) - axis)
            shares: Floats = np.moveaxis(np.broadcast_to(self.shares[axis], self.weights(axis).shape), axis, -1)
            place: tuple[Ints | int, ...] = (*chosen, *later, units)
            shares = shares[place]
            chosen.append((shares.cumsum(axis=1)[:, :-1] < rng.random((stage.units, 1))).sum(axis=1))
            for level in (level for level in self.z if self.stage_of(level) == axis):
                owner = stage.owner[level]
                place = (*(own[owner] for own in chosen), *later, np.arange(len(owner)))
                found[level] = self.z[level][place][None]
        return found


def first_rule(stage: Stage, tolerance: float, for_draws: bool) -> Rule:
    if for_draws or not 0 < stage.dimensions <= (3 if tolerance < FINE else 1):
        return Pairs(stage.dimensions, FEW_POINTS if for_draws else USUAL_POINTS)
    return Quadrature((HERMITE_SIZES[0],) * stage.dimensions, guarded=False)


def point_cost(hierarchy: Hierarchy) -> int:
    """How many densities of one value at one node the leaves take at one point."""
    units = (layer.units for layer in hierarchy.leaves)
    return sum(len(own) * max(len(own.linked), 1) * ROW_NODES ** _row_dimensions(own) for own in units)


def _row_dimensions(units: Units) -> int:
    return min(units.plan.dimensions, 3) if units.level == ROW_LEVEL else 0


def posteriors(
    hierarchy: Hierarchy, values: Floats, tolerance: float, rng: np.random.Generator | None = None
) -> Iterator[tuple[slice, Linear, Gaussian, Weighted | None]]:
    """The posterior of z for runs of draws: normal, or else weighted. With an `rng` the points are fit for drawing."""
    singly = hierarchy.leaves or hierarchy.spec.is_crossed
    approximation, rules = Approximation(hierarchy, max(tolerance, 1e-8)), list[Rule]()
    own_rng, rows = rng or np.random.default_rng(int(hierarchy.places[ROW_LEVEL][0])), hierarchy.count(ROW_LEVEL)
    most = min(BUDGET / len(values) / max(point_cost(hierarchy), 1), MOST_NUMBERS / rows / (1 + hierarchy.size / 4))
    for draws in chunks(len(values), 2**20 if singly else hierarchy.numbers_per_draw, 2**20):
        linear = Linear(hierarchy, values[draws])
        if not hierarchy.leaves:
            yield draws, linear, gaussian(hierarchy, linear.terms, linear.signs), None
            continue
        normal = approximation.at(linear)
        rules = rules or [first_rule(stage, tolerance, rng is not None) for stage in normal.stages]
        weighted = Weighted(approximation, normal, rules, own_rng)
        while rng is None and (finer := _finer(rules, weighted.errors, tolerance, most)):
            rules, weighted = finer, Weighted(approximation, normal, finer, own_rng)
        yield draws, linear, normal, weighted


def _finer(rules: list[Rule], errors: list[Floats], tolerance: float, most: float) -> list[Rule] | None:
    """With more points in the stages whose typical error is too large, the worst first, up to so many in all."""
    excess = [float(error.mean()) / rule.allowed(tolerance) for rule, error in zip(rules, errors, strict=True)]
    found = list(rules)
    for axis in (axis for axis in np.argsort(excess)[::-1] if excess[axis] > 1):
        rule = rules[axis]
        if isinstance(rule, Pairs):
            finer: Rule | None = replace(rule, size=2 * rule.size)
        else:
            finer = rule.finer(np.array(rule.sizes) < MOST_NODES)
        if finer and prod(own.size for own in found) / rule.size * finer.size <= most:
            found[axis] = finer
    return found if found != rules else None
