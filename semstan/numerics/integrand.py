"""A unit's joint density of its data and its conditioned variables, with everything else integrated out.

The coordinates are standardized given the normal outcomes (see `regression`), so that a model with no products or
links has a standard normal integrand. A cluster's integrand holds the integrals of its rows.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from semstan.arrays import Floats, Ints
from semstan.ir.moderation import by_unit, moderators_from
from semstan.ir.polynomials import Polynomial
from semstan.ir.table import Node
from semstan.numerics.batches import apply, keep_freed_memory
from semstan.numerics.blocks import Units
from semstan.numerics.grid import Grid
from semstan.numerics.regression import Regression, numbers_per_draw
from semstan.numerics.rules import SETS, SIZES, Quadrature, Rule, Sampling

NODES_AT_ONCE = 2**15  # an array of so many stays in the processor's cache
PIECES_AT_ONCE = 8  # the few units of each that fail are tried again together


@dataclass
class Adaptation:
    """The centre and scale of adaptive quadrature: a node x stands at `centre + scale @ x`. Batch axes come last."""

    centre: Floats
    scale: Floats
    log_volume: Floats

    @classmethod
    def standard(cls, dimensions: int, count: int) -> "Adaptation":
        return cls(np.zeros((dimensions, count)), np.eye(dimensions)[..., None].repeat(count, axis=-1), np.zeros(count))

    def __getitem__(self, index: np.ndarray | slice) -> "Adaptation":
        return Adaptation(self.centre[:, index], self.scale[:, :, index], self.log_volume[index])

    def __setitem__(self, index: np.ndarray, other: "Adaptation") -> None:
        self.centre[:, index], self.scale[:, :, index] = other.centre, other.scale
        self.log_volume[index] = other.log_volume

    def points(self, standard: Floats) -> Floats:
        points = apply(self.scale, standard)
        points += np.expand_dims(self.centre, tuple(range(1, 1 + standard.ndim - self.centre.ndim)))
        return points


class Integrator:
    """For one level of a block: each unit's adaptation, and the rule that earlier draws needed.

    Both are kept from one batch of draws to the next, and every integral is still checked. Random numbers are seeded.
    """

    def __init__(self, units: Units, tolerance: float, moments: bool) -> None:
        self.tolerance, self.is_sampled = tolerance, units.is_sampled
        # A coarse rule's own estimate of its error is rough, so a smaller tolerance starts from a finer one.
        step, axes = (tolerance < 5e-4) + (tolerance < 5e-5), units.plan.conditioned
        # A non-normal outcome is no polynomial in its coordinate, so its moments need more nodes than its density.
        sizes = tuple(SIZES[3 if moments and node in units.structure.families else step] for node in axes)
        self.rule: Rule = Quadrature(sizes, guarded=units.may_have_modes)
        if units.is_sampled:
            self.rule = Sampling(len(axes), SETS * 4 ** (1 + step), matched=moments)
        self.adaptation = Adaptation.standard(units.plan.dimensions, len(units))
        self.placed = np.zeros(len(units), dtype=bool)
        # Many discrete rows make a cluster's posterior narrow, so that it moves off the nodes of another draw.
        self.recentres = bool(units.members and units.members.linked) and not units.may_have_modes
        self.rng = np.random.default_rng(int(units.places[0]))
        # Rows need be no more exact than their cluster's sampling error lets show.
        for_rows = max(tolerance, self.rule.allowed(tolerance) / 3)
        self.below = {rows: Integrator(rows, for_rows, moments) for rows in units.levels[1:]}
        shares_a_grid = units.plan.method == "grid" and units.patterns.count == 1 and not units.structure.spec.varying
        self.grid = Grid(units, tolerance) if shares_a_grid else None

    def learn(self, failures: Floats) -> Rule | None:
        """Start finer from now on along the axes where this large a share failed; returns the rule if it is new."""
        finer = self.rule.finer(failures > 1 / 3) if (failures > 1 / 3).any() else None
        self.rule = finer or self.rule
        return finer


@dataclass(frozen=True, eq=False)
class Integrand:
    """A batch of (draw, unit) pairs: a full table, or a list. The unit varies along the last axis.

    Rows have their clusters' variables in `outer`, as numbers (which may add axes in front) or as polynomials.
    """

    regression: Regression
    integrator: Integrator
    draw: Ints
    unit: Ints
    shape: tuple[int, ...]
    outer: Mapping[Node, Any] = field(default_factory=dict)

    @property
    def units(self) -> Units:
        return self.regression.units

    def take(self, index: tuple) -> "Integrand":
        def pick(array: Any) -> Any:
            return np.broadcast_to(array, self.shape)[index]

        outer = {node: _mapped(value, pick) for node, value in self.outer.items()}
        return replace(self, draw=pick(self.draw), unit=pick(self.unit), shape=index[-1].shape, outer=outer)

    def run(self, draws: slice) -> "Integrand":
        """Some draws of a table of draws × units. Unlike a list, it holds what a draw's units share only once."""
        return replace(self, draw=self.draw[draws], shape=(draws.stop - draws.start, len(self.unit)))

    @property
    def dimensions(self) -> int:
        return self.units.plan.dimensions

    @cached_property
    def cost(self) -> float:
        """How many numbers an array holds for one node of one unit."""
        if self.units.series:
            return self.units.series.cost
        return max((float(rows.sizes[self.unit].mean()) for rows in self.units.levels[1:]), default=1.0)

    def by_pattern(self, array: NDArray[Any]) -> Floats:
        """The batch's entries of an array that ends in draws × missingness patterns."""
        pattern = self.units.pattern[self.unit] if array.shape[-1] > 1 else np.zeros(1, dtype=np.intp)
        if self.draw.ndim == 1:
            return _at(array, self.draw if array.shape[-2] > 1 else 0, pattern)
        return self.by_unit(array).take(pattern, axis=-1) if array.shape[-1] > 1 else self.by_unit(array)

    def by_unit(self, array: Floats) -> Floats:
        """The batch's entries of an array that ends in draws × units."""
        if self.draw.ndim == 1:
            return _at(array, self.draw, self.unit)
        return array[..., self.draw[0, 0] : self.draw[-1, 0] + 1, :] if array.shape[-2] > 1 else array

    def row(self, index: int) -> Floats:
        moderators = moderators_from(lambda name: self.units.known[Node(name)][self.unit])
        return by_unit(self.units.structure.spec, self._in_table, moderators)(index)

    def _in_table(self, index: int) -> Floats:
        values = self.regression.values[:, index]
        return values if len(values) == 1 else values[self.draw]

    @cached_property
    def terms(self) -> dict[str, Floats]:
        by_unit = "log_density", "mean", "score"
        by_pattern = "information", "shift", "whitened_shift", "root", "signs"
        found = {name: self.by_unit(getattr(self.regression, name)) for name in by_unit}
        return found | {name: self.by_pattern(getattr(self.regression, name)) for name in by_pattern}

    def owner(self, rows: Regression) -> Ints:
        """For each of those rows of the batch's clusters, the place of its cluster in the batch."""
        return np.repeat(np.arange(len(self.unit)), rows.units.sizes[self.unit])

    def places(self, rows: Regression) -> tuple[Ints, Ints]:
        """The draw and the unit of each of those rows of the batch's clusters."""
        sizes, owner = rows.units.sizes, self.owner(rows)
        unit = np.arange(len(owner)) + (sizes.cumsum()[self.unit] - sizes[self.unit].cumsum())[owner]
        return self.draw if self.draw.ndim == 2 else self.draw[owner], unit

    def below(self, rows: Regression, between: Mapping[Node, Any], nodes: int) -> "Integrand":
        """The clusters' member rows or scored rows, given the clusters' variables at each of so many nodes."""
        owner, (draw, unit) = self.owner(rows), self.places(rows)

        def on_rows(array: Any) -> Any:
            return array.take(owner, axis=-1) if np.shape(array)[-1:] > (1,) else array

        outer = {node: _mapped(value, on_rows) for node, value in between.items()}
        shape = (nodes, *self.shape[:-1], len(unit))
        return Integrand(rows, self.integrator.below[rows.units], draw, unit, shape, outer)


def _at(array: Floats, first: Ints | int, second: Ints) -> Floats:
    """`array[..., first, second]`, but with the last axis contiguous, as the arithmetic on it needs."""
    *front, rows, columns = array.shape
    return array.reshape(*front, rows * columns).take(first * columns + second, axis=-1)


def _mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    return value.mapped(function) if isinstance(value, Polynomial) else function(value)


def integrands(
    units: Units, values: Floats, asked: Mapping[int, Sequence[Node]], tolerance: float
) -> Iterator[tuple[slice, Integrand]]:
    """A block's integrands for one run of draws after another, so that memory doesn't grow with the draws."""
    keep_freed_memory()
    integrator, start = Integrator(units, tolerance, moments=bool(asked)), 0
    # Polynomials in many variables need longer arrays to outweigh Python's cost for each term.
    longest = 2**18 * min(1 + len(units.plan.eliminated) ** 2 // 16, 32) // numbers_per_draw(units, asked)
    while start < len(values):
        count = longest
        if any(level.plan.dimensions for level in units.levels):
            rows, grid = max(map(len, units.levels)), integrator.grid
            if grid and grid.sizes:
                count = NODES_AT_ONCE // (grid.width * min(rows, 128))
            else:
                count = NODES_AT_ONCE // (integrator.rule.size * rows) * PIECES_AT_ONCE
            count = min(longest, count, 4 * start)  # short at first, while the rule is being chosen
        draws = slice(start, start + max(count, 1))
        regression = Regression(units, values[draws], asked)
        draw, unit = np.arange(len(regression.values))[:, None], np.arange(len(units))
        yield draws, Integrand(regression, integrator, draw, unit, (len(draw), len(unit)))
        start = draws.stop
