"""Every variable as a vector over rows or clusters, whether it is read from the data, sampled or computed."""

from collections.abc import Mapping
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from semstan.analysis.priors.typical import Typical
from semstan.ir.table import BETWEEN, WITHIN, Node
from semstan.stan.algebra import ZERO, Sum, product, total, vector
from semstan.stan.columns import Columns
from semstan.stan.declarations import Declaration
from semstan.stan.names import identifiers
from semstan.stan.parameters.cells import Cells

SIZES = {WITHIN: "N", BETWEEN: "J"}

type Like = tuple[Node, ...] | tuple[float, float]  # the variables that a parameter holds, or else its mean and SD


class UnitValues:
    """Declares what a value needs when the program first asks for it."""

    def __init__(self, cells: Cells) -> None:
        self.structure, self.cells, self.system = cells.structure, cells, cells.system
        self.columns = {level: Columns(cells, size) for level, size in SIZES.items()}
        self.sampled: dict[str, Declaration] = {}
        self.jacobians: list[str] = []
        self._like: dict[str, Like] = {}
        self._derived: dict[str, Declaration] = {}
        self._whole: dict[Node, Sum] = {}

    def sample(self, kind: str, name: str, remark: str = "", like: Like = (0.0, 1.0)) -> str:
        self.sampled[name], self._like[name] = Declaration(kind, name, remark), like
        return name

    def derive(self, declaration: Declaration) -> None:
        self._derived[declaration.name] = declaration

    def define(self, node: Node, name: str, value: str, remark: str = "") -> Sum:
        """Derive a vector over the units of a node's level."""
        self.derive(Declaration(f"vector[{SIZES[node.level]}]", name, remark, value))
        return vector(name)

    def derived(self) -> list[Declaration]:
        """Each after those that it uses."""
        uses = {name: sorted(identifiers(d.value) & set(self._derived), key=str) for name, d in self._derived.items()}
        return [self._derived[name] for name in TopologicalSorter(uses).static_order()]

    def typical(self, typical: Typical) -> Mapping[str, tuple[Any, Any]]:
        return {name: self._typical(like, typical) for name, like in self._like.items()}

    def is_column(self, node: Node) -> bool:
        return self.structure.is_outcome(node) or self.structure.spec.is_covariate(node)

    def whole(self, node: Node) -> Sum:
        """A variable at its own level; for an outcome of both levels, the sum of its parts."""
        if node not in self._whole:
            self._whole[node] = self._column(node) if self.is_column(node) else vector(self.cells.variable(node))
        return self._whole[node]

    def value(self, node: Node, level: int) -> Sum:
        """A variable as it enters an equation of `level`."""
        whole, family = self.whole(node), self.structure.family(node)
        if node.level != level:
            return vector(f"{whole}[cluster]")
        by_value = family and not self.structure.has_latent_response(node)
        return whole if by_value else whole - self._between_part(node)

    def mean(self, node: Node) -> Sum:
        """An equation without its residual."""
        equation = self.system[node]
        terms = (
            self.cells.coefficient(term) * product(self._factor(factor, node.level) for factor in term.factors)
            for term in equation.terms
        )
        return self.cells[equation.intercept] + total(terms)

    def predictor(self, node: Node) -> Sum:
        """What the model expects of `whole`: the equation's mean, and whatever the between level adds."""
        return self.mean(node) + self._between_part(node)

    def residual(self, node: Node) -> Sum:
        return self.value(node, node.level) - self.mean(node)

    def _factor(self, node: Node, level: int) -> Sum:
        value = self.value(node, level)
        return value if value.is_simple else vector(f"({value})")

    def _between_part(self, node: Node) -> Sum:
        split = node.level == WITHIN and self.structure.spec.is_split(node.name)
        return self.value(Node(node.name, BETWEEN), WITHIN) if split else ZERO

    def _column(self, node: Node) -> Sum:
        """A probit item's latent response, or the data with a parameter in each hole."""
        if self.structure.has_latent_response(node):
            return self._latent_response(node)
        columns, name, names = self.columns[node.level], node.name, self.cells.names
        if name not in self.structure.incomplete:
            return columns.known(node)
        seen, count, order = columns.apart(node)
        holes = self.sample(f"vector[{count}]", names(f"{name}_missing", key=node), like=(node,))
        return self.define(node, str(columns.name(name)), f"append_row({seen}, {holes})[{order}]")

    def _latent_response(self, node: Node) -> Sum:
        columns, name = self.columns[node.level], node.name
        y = columns.answers(node)
        position = self.sample(
            f"vector<lower=0, upper=1>[{columns.size}]",
            self.cells.variable(node, "_position"),
            "where the latent response lies within its category",
            like=(0.5, 0.2),
        )
        arguments = f"{position}, {y}, {self.cells.thresholds(node)}"
        self.jacobians.append(f"target += latent_response_log_slope({arguments});")
        return self.define(node, self.cells.names(f"{name}_star", key=node), f"latent_response({arguments})")

    def _typical(self, like: Like, typical: Typical) -> tuple[Any, Any]:
        nodes = [node for node in like if isinstance(node, Node)]
        if not nodes:
            return like[0], like[1]
        if len(nodes) > 1:
            return 0.0, np.array([typical.scale[node] / 2 for node in nodes])
        (node,) = nodes
        parts = [n for n in self.system if n.name == node.name] if self.structure.is_outcome(node) else nodes
        return sum(typical.mean[part] for part in parts), typical.scale[node] / 2
