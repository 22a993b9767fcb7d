"""One group's data level by level, and what each level takes from the others.

The unknowns z are a few standard normal coordinates for each unit of each level of clusters. Rows with the same unit at
every level make a *cell*, and a unit of a higher level is a cell by itself. A cell's own z has the coordinates of one
unit of every level, innermost first; those of a level that it doesn't depend on have no effect.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.patterns import split_rows
from semstan.errors import SemstanError
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.numerics.blocks import Units, known_values, row_units
from semstan.numerics.levels.layers import Layer, unknown_products
from semstan.planning.plan import Plan
from semstan.planning.searches import Sources
from semstan.planning.structure import Structure, structure_of


class Hierarchy:
    """`layers` are linear and normal given z, and `leaves` are not. `places` are the units' numbers in the dataset.

    The `asked` variables of the rows are worked out for the dataset's first so many, which are `scored`. If
    `sufficient`, sigma points replace a cell's rows wherever that is exact. `masked` outcomes have no density.
    """

    def __init__(
        self,
        structure: Structure,
        dataset: Dataset,
        rows: Ints,
        asked: Mapping[int, Sequence[Node]],
        sufficient: bool,
        scored: int,
        masked: Collection[Node],
    ) -> None:
        self.structure, self.spec, self.asked = structure, structure.spec, asked
        levels, self.places, self._unit = self.spec.cluster_levels, {ROW_LEVEL: rows}, dict[int, Ints]()
        first: dict[int, Ints] = {}
        for level in levels:
            found = np.unique(dataset.unit(level)[rows], return_index=True, return_inverse=True)
            self.places[level], first[level], self._unit[level] = found
        covariates = [
            Node(name, level) for level in self.spec.level_numbers for name in self.spec.level(level).covariates
        ]
        data = {node: dataset.column(node.name)[rows] for node in (*covariates, *structure.outcomes)}
        cell, self._cells = self._unit[levels[0]], first[levels[0]]
        for level in levels[1:] if self.spec.is_crossed else ():
            codes = cell * len(first[level]) + self._unit[level]
            _, self._cells, cell = np.unique(codes, return_index=True, return_inverse=True)
        every = [self._rows(data, cell, np.arange(len(rows)), sufficient and 2 * len(self._cells) < len(rows))]
        for level in levels:
            every += self._clusters(data, level, first[level])
        kept = np.flatnonzero(rows < scored)
        self.scored = self._rows(data, cell, kept, False) if len(kept) and ROW_LEVEL in asked else None
        self.layers = {layer.level: layer for layer in every if not layer.is_leaf}
        self.leaves = [layer for layer in every if layer.is_leaf]
        inputs = [node for layer in (*every, self.scored) if layer for own in layer.inputs for node in own]
        inputs += [node for layer in self.leaves for node in layer.factors]
        self.wanted = {level: self._plan(self.layers[level], inputs) for level in levels}
        edges = accumulate((len(self.layers[level].units.plan.explicit) for level in levels), initial=0)
        self.columns = {level: slice(*ends) for level, ends in zip(levels, pairwise(edges), strict=True)}
        self.size = self.columns[levels[-1]].stop
        for layer in self.layers.values() if masked else ():
            own = {node: np.nan * column if node in masked else column for node, column in layer.units.data.items()}
            layer.units = replace(layer.units, data=own)

    def _rows(self, data: dict[Node, Floats], cell: Ints, rows: Ints, sufficient: bool) -> Layer:
        own = {node: column[rows] for node, column in data.items()}
        units = row_units(self.structure, rows, own, cell[rows], None, sufficient)
        equations = [equation for node, equation in self.structure.system.items() if node.is_row_level]
        is_leaf = any(one.node in self.structure.families or unknown_products(units, one) for one in equations)
        above = {level: unit[self._cells] for level, unit in self._unit.items()}
        return Layer(units, equations, cell[units.places], above, is_leaf)

    def _clusters(self, data: dict[Node, Floats], level: int, first: Ints) -> Iterator[Layer]:
        structure, places = self.structure, np.arange(len(first))
        own = {node: column[first] for node, column in data.items() if node.level in self.chain(level)}
        plan = Plan("clusters", "", level)
        units = Units(structure, plan, places, own, known_values(structure, own), np.ones(len(first)))
        above = {other: unit[first] for other, unit in self._unit.items()}
        normal = [one for node, one in structure.system.items() if node.level == level and node not in units.linked]
        lacking = (node for node in structure.linked_predictors if node.level == level and node not in units.known)
        exact = (one.node for one in normal if one.variance is None and unknown_products(units, one))
        reasons = [f"missing values of {node.name}, which predicts by its value" for node in lacking]
        for reason in reasons + [f"no residual variance of {node.name}, which depends on a product" for node in exact]:
            raise SemstanError(
                f"This needs the latent variables integrated out, which can't be done at the "
                f"{self.spec.level_name(level)} level with {reason}."
            )
        yield Layer(units, normal, places, above)
        if factors := {node: None for one in normal for own in unknown_products(units, one) for node in own}:
            yield Layer(units, normal, places, above, is_leaf=True, factors=tuple(factors))
        if units.linked:
            yield Layer(units, [structure.system[node] for node in units.linked], places, above, is_leaf=True)

    def _plan(self, layer: Layer, inputs: list[Node]) -> list[Node]:
        """Gives a level the fewest coordinates that determine what others take from it. Returns all that is needed."""
        taken = list(dict.fromkeys(node for node in inputs if node.level == layer.level))
        wanted = list(dict.fromkeys([*self.asked.get(layer.level, ()), *taken]))
        # Beside products, a variable is linear in z only if z determines it.
        has_products = any(leaf.factors and leaf.level == layer.level for leaf in self.leaves)
        sources = Sources(self.structure, layer.units.known)(wanted if has_products else taken)
        explicit = [node for node in sources if node.level == layer.level and node not in layer.units.linked]
        layer.units.plan = replace(
            layer.units.plan, explicit=tuple(explicit if has_products or len(explicit) < len(taken) else taken)
        )
        return wanted

    def chain(self, level: int) -> tuple[int, ...]:
        """The levels whose z a level depends on."""
        return self.spec.levels_above(level) if level == ROW_LEVEL else (level, *self.spec.levels_above(level))

    def count(self, level: int) -> int:
        return len(self.places[level])

    def width(self, level: int) -> int:
        """How many coordinates a unit has."""
        return self.columns[level].stop - self.columns[level].start

    @cached_property
    def cells(self) -> dict[int, dict[int, Ints]]:
        """For each level, the `above` of its cells."""
        return {layer.level: layer.above for layer in (*self.layers.values(), *self.leaves)}

    def local(self, z: Mapping[int, Floats], level: int) -> Floats:
        """The z of a level's cells, from each level's own: (..., units, coordinates)."""
        above, chain = self.cells[level], self.chain(level)
        found = np.zeros((*np.broadcast_shapes(*(z[own].shape[:-2] for own in chain)), len(above[chain[0]]), self.size))
        for own in chain:
            found[..., self.columns[own]] = z[own].take(above[own], axis=-2)
        return found

    @cached_property
    def numbers_per_draw(self) -> int:
        """About the size of the largest arrays."""
        layers = [layer for layer in (*self.layers.values(), self.scored) if layer]
        each = (len(one.units) * (len(one.inputs) + len(one.units.normal) + 1) ** 2 for one in layers)
        asked = sum(self.count(level) * len(nodes) * self.size for level, nodes in self.asked.items())
        return sum(each) + asked + len(self._cells) * self.size**2 + len(self.structure.system) ** 2


def hierarchies(
    spec: Spec,
    dataset: Dataset,
    asked: Mapping[int, Sequence[Node]] | None = None,
    sufficient: bool = False,
    scored: int = 0,
    masked: Collection[Node] = (),
) -> Iterator[Hierarchy]:
    """One for each group that has rows."""
    others = {
        "lags or random variances": any(row.lags or (row.random and not row.is_coefficient) for row in spec.rows),
        "latent classes": spec.classes > 1,
        "sampling weights": dataset.weights is not None,
        "missing values of a categorical covariate": bool(spec.categorical),
    }
    for feature in (feature for feature, found in others.items() if found):
        raise SemstanError(
            f"This needs the latent variables integrated level by level, which can't be done with {feature}."
        )
    for group, rows in enumerate(split_rows(dataset.group)):
        if len(rows):
            yield Hierarchy(structure_of(spec, group), dataset, rows, asked or {}, sufficient, scored, masked)


def is_normal(spec: Spec, dataset: Dataset) -> bool:
    """Whether all unknowns are jointly normal, given the parameters and these data."""
    try:
        return not any(hierarchy.leaves for hierarchy in hierarchies(spec, dataset))
    except SemstanError:
        return False
