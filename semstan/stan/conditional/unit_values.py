"""Every variable as a vector over the units of its level, whether it is read from the data, sampled or computed."""

from collections.abc import Mapping
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from semstan.analysis.scales import Typical
from semstan.ir.table import ROW_LEVEL, Node
from semstan.stan.algebra import ZERO, Sum, total, vector
from semstan.stan.code import Code
from semstan.stan.columns import Columns, linear_predictor
from semstan.stan.conditional.units import Units
from semstan.stan.expressions import Name, at
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import macros

type Block = tuple[Node, ...]  # variables whose residuals covary, or a single one
type Like = Block | tuple[float, float]  # the variables that a parameter holds, or else its rough mean and SD


class UnitValues:
    """Declares what a value needs when the program first asks for it."""

    def __init__(self, cells: Cells) -> None:
        self.structure, self.spec, self.cells, self.system = cells.structure, cells.spec, cells, cells.system
        self.units = Units(self.spec)
        self.columns = {level: Columns(cells, self.size(level)) for level in self.spec.level_numbers}
        self.sampled: list[Code] = []
        self.jacobians: list[Code] = []
        self.write = macros("likelihoods/conditional")
        self._like: dict[Name, Like] = {}
        self._derived: dict[Name, Code] = {}
        self._vectors: dict[Node, Sum] = {}

    def size(self, level: int) -> Name | str:
        return self.units.size(level)

    def sample(self, declaration: Code, like: Like = (0.0, 1.0)) -> Name:
        self.sampled.append(declaration)
        self._like[declaration.name] = like
        return declaration.name

    def define(self, definition: Code) -> Name:
        self._derived[definition.name] = definition
        return definition.name

    def derived(self) -> list[Code]:
        """The definitions, each after those that it uses."""
        self._derived |= self.columns[ROW_LEVEL].varying.definitions
        uses = {name: [n for n in self._derived if n in own.names and n != name] for name, own in self._derived.items()}
        return [self._derived[name] for name in TopologicalSorter(uses).static_order()]

    def typical(self, typical: Typical) -> Mapping[Name, tuple[Any, Any]]:
        return {name: self._typical(like, typical) for name, like in self._like.items()}

    def name(self, node: Node) -> Name:
        """Of the variable that holds a latent."""
        return self.cells.variable(node)

    def is_column(self, node: Node) -> bool:
        return self.structure.is_outcome(node) or self.spec.is_covariate(node)

    def variable(self, node: Node) -> Sum:
        """A variable at its own level. For an outcome that is split over levels, this is the sum of its parts."""
        if node not in self._vectors:
            self._vectors[node] = self._column(node) if self.is_column(node) else self._latent(node)
        return self._vectors[node]

    def value(self, node: Node, level: int) -> Sum:
        """A variable as it enters an equation of `level`: a split outcome by its part, unless it has no residual."""
        value = self.variable(node)
        if self.spec.family_at(node).normal_residual:
            value -= self._parts_above(node)
        return value if node.level == level else vector(at(value, self.units.index(level, node.level)))

    def mean(self, node: Node) -> Sum:
        return linear_predictor(self.cells, node, lambda factor: self._factor(factor, node.level))

    def predictor(self, node: Node) -> Sum:
        """The linear predictor of `variable`: the equation's mean plus any random intercepts."""
        return self.mean(node) + self._parts_above(node)

    def logits(self, node: Node) -> list[Sum]:
        return [self.predictor(own.node) for own in self.system[node].logits]

    def residual(self, node: Node) -> Sum:
        return self.value(node, node.level) - self.mean(node)

    def _factor(self, node: Node, level: int) -> Sum:
        value = self.value(node, level)
        return value if value.is_simple else vector(value.factor)

    def _parts_above(self, node: Node) -> Sum:
        if not self.structure.is_outcome(node):
            return ZERO
        return total(self.value(part, node.level) for part in self.spec.parts_above(node))

    def _column(self, node: Node) -> Sum:
        """A probit item's latent response, or the data with a parameter for each missing value."""
        columns, write = self.columns[node.level], self.write
        name, size = columns.name(node.name), columns.size
        if self.structure.has_latent_response(node):
            code = write.latent_response(name, size, columns.answers(node), self.cells.thresholds(node))
            position, definition, jacobian = code.split()
            self.sample(position, like=(0.5, 0.2))
            self.jacobians.append(jacobian)
        elif node.name in self.structure.incomplete:
            missing, definition = self._imputed(node)
            self.sample(missing, like=(node,))
        else:
            return columns.known(node)
        return vector(self.define(definition))

    def _imputed(self, node: Node) -> tuple[Code, Code]:
        columns = self.columns[node.level]
        missing, definition = self.write.imputed(
            columns.name(node.name), columns.size, *columns.to_impute(node)
        ).split()
        return missing, definition

    def _latent(self, node: Node) -> Sum:
        return vector(self.name(node))

    def _typical(self, like: Like, typical: Typical) -> tuple[Any, Any]:
        nodes = [node for node in like if isinstance(node, Node)]
        if not nodes:
            return like[0], like[1]
        if len(nodes) > 1:
            return 0.0, np.array([typical.scale[node] / 2 for node in nodes])
        (node,) = nodes
        parts = self.spec.parts(node.name) if self.structure.is_outcome(node) else nodes
        return sum(typical.mean[part] for part in parts), typical.scale[node] / 2
