"""Some equations in the units of one level, and the unknowns that they take from elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from semstan.arrays import Ints
from semstan.ir.equations import Equation
from semstan.ir.grouping import grouped
from semstan.ir.table import Node
from semstan.numerics.blocks import Units
from semstan.numerics.levels.quadratic import Sum


@dataclass(eq=False)
class Layer:
    """Some `equations` in the `units` of one level. `above` has, by level, each cell's unit."""

    units: Units
    equations: list[Equation]
    cell: Ints
    above: dict[int, Ints]
    is_leaf: bool = False  # whether its log density is no quadratic in z
    factors: tuple[Node, ...] = ()  # the unknowns of a level of clusters' products, where its leaf is those

    @property
    def level(self) -> int:
        return self.units.level

    @cached_property
    def by_cell(self) -> Sum:
        return Sum(self.cell, self.units.weights)

    @cached_property
    def inputs(self) -> list[tuple[Node, ...]]:
        """The unknowns that it depends on, as sums of those that it can't tell apart: the parts of a random effect."""
        spec, own = self.units.structure.spec, {equation.node for equation in self.equations}
        roles: list[tuple[Node, object]] = []
        for equation in self.equations:
            for term in equation.terms:
                for place, node in enumerate(term.factors):
                    roles.append((node, (equation.node, term.row, term.factors[:place], term.factors[place + 1 :])))
            if not spec.is_cluster_part(equation.node):
                roles += [(part, equation.node) for part in spec.parts_above(equation.node)]
        by_node = grouped(role for role in roles if role[0] not in own and role[0] not in self.units.known)
        return [tuple(nodes) for nodes in grouped((tuple(alike), node) for node, alike in by_node.items()).values()]


def is_linear(units: Units, regressor: Sequence[Node]) -> bool:
    """Whether it is known, but for at most one variable of a higher level."""
    unknown = [node for node in regressor if node not in units.known]
    return len(unknown) < 2 and all(node.level != units.level for node in unknown)


def unknown_products(units: Units, equation: Equation) -> list[list[Node]]:
    """The unknown factors of each product that is not linear."""
    found = (term.factors for term in equation.terms if len(term.factors) > 1 and not is_linear(units, term.factors))
    return [[node for node in factors if node not in units.known] for factors in found]
