"""Every variable as a vector over the units of its level, whether it is read from the data, sampled or computed."""

from collections.abc import Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from semstan.analysis.scales import Typical
from semstan.errors import SemstanError
from semstan.ir.dynamics import dynamic_nodes
from semstan.ir.equations import Term
from semstan.ir.table import ROW_LEVEL, Node
from semstan.planning.plan import listed
from semstan.stan.algebra import ONE, ZERO, Sum, applied, product, total, vector
from semstan.stan.code import Code
from semstan.stan.columns import Columns
from semstan.stan.conditional.lags import Deviation, Lags
from semstan.stan.conditional.units import Units
from semstan.stan.expressions import Name, at
from semstan.stan.parameters.cells import Cells
from semstan.stan.splines import term_value
from semstan.stan.templates import macros

type Block = tuple[Node, ...]  # variables whose residuals covary, or a single one
type Like = Block | Deviation | tuple[float, float]  # what a parameter holds, or else its rough mean and SD


class UnitValues:
    """Declares what a value needs when the program first asks for it."""

    columns_type: type[Columns] = Columns

    def __init__(self, cells: Cells) -> None:
        self.structure, self.spec, self.cells, self.system = cells.structure, cells.spec, cells, cells.system
        self.units = Units(self.spec)
        self.columns = {level: self.columns_type(cells, self.size(level)) for level in self.spec.level_numbers}
        for columns in self.columns.values():
            columns.varying.random_scale = self._named_scale
        self.sampled: list[Code] = []
        self.jacobians: list[Code] = []
        self.write = macros("likelihoods/conditional")
        self._like: dict[Name, Like] = {}
        self._derived: dict[Name, Code] = {}
        self._vectors: dict[Node, Sum] = {}

    @cached_property
    def lags(self) -> Lags:
        return Lags(self)

    def size(self, level: int) -> Name | str:
        return self.units.size(level)

    def sample(self, declaration: Code, like: Like = (0.0, 1.0)) -> Name:
        self.sampled.append(declaration)
        self._like[declaration.name] = like
        return declaration.name

    def sample_latent(self, node: Node) -> None:
        """As it is, or if a series carries it on, around its mean."""
        name, size = self.name(node), self.size(node.level)
        if node in dynamic_nodes(self.spec) and (centre := self.lags.centre(node)):
            deviation, definition = macros("conditional/lags").around_centre(name, size, centre).split()
            self.sample(deviation, like=Deviation(node))
            self.define(definition)
        else:
            self.sample(self.write.latent(name, size), like=(node,))

    def define(self, definition: Code, name: Name | None = None) -> Name:
        """`name` is what others use of it, if that is not its first variable."""
        self._derived[name or definition.name] = definition
        return name or definition.name

    def derived(self) -> list[Code]:
        """The definitions, each after those that it uses."""
        self._derived |= self.columns[ROW_LEVEL].varying.definitions
        uses = {name: [n for n in self._derived if n in own.names and n != name] for name, own in self._derived.items()}
        try:
            return [self._derived[name] for name in TopologicalSorter(uses).static_order()]
        except CycleError as error:  # only a lag can close a cycle
            names = listed([node for node in self.structure.latents if self.name(node) in error.args[1]])
            raise SemstanError(
                f"{names} would have to be computed from its own past, one occasion after another, since an equation "
                'has no residual. The conditional form can\'t write that: free that variance, or use form="marginal".'
            ) from None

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
        equation = self.system[node]
        return self.cells[equation.intercept] + total(self._term(node, term) for term in equation.terms)

    def random_scale(self, node: Node, level: int, power: int = 1) -> Sum:
        """What a random variance multiplies a residual by, to a power, for the units of `level`; else 1."""
        if not (parts := self.system[node].log_variance_parts):
            return ONE
        scale = applied("exp", total(self.value(part, parts[0].level) for part in parts) * (power / 2))
        return scale if parts[0].level == level else scale.indexed(self.units.index(level, parts[0].level))

    def predictor(self, node: Node) -> Sum:
        """The linear predictor of `variable`: the equation's mean plus any random intercepts."""
        return self.mean(node) + self._parts_above(node)

    def logits(self, node: Node) -> list[Sum]:
        return [self.predictor(own.node) for own in self.system[node].logits]

    def residual(self, node: Node) -> Sum:
        return self.value(node, node.level) - self.mean(node)

    def _term(self, node: Node, term: Term) -> Sum:
        if term.lags:
            return self.cells.coefficient(term) * product(self._factors(term, node.level))
        return term_value(self.cells, term, lambda factor: self._factor(factor, node.level))

    def _factors(self, term: Term, level: int) -> list[Sum]:
        pairs = term.with_lags
        return [self.lags.lagged(factor, lag) if lag else self._factor(factor, level) for factor, lag in pairs]

    def _named_scale(self, node: Node) -> Sum:
        if (scale := self.random_scale(node, node.level)) == ONE:
            return ONE
        return vector(self.define(self.write.random_sd(self.cells.variable(node), self.size(node.level), scale, node)))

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
        elif self.structure.is_imputed(node):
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
        if isinstance(like, Deviation):
            return 0.0, typical.scale[like.of] / 2
        nodes = [node for node in like if isinstance(node, Node)]
        if not nodes:
            return like[0], like[1]
        if len(nodes) > 1:
            return 0.0, np.array([typical.scale[node] / 2 for node in nodes])
        (node,) = nodes
        parts = self.spec.parts(node.name) if self.structure.is_outcome(node) else nodes
        return sum(typical.mean[part] for part in parts), typical.scale[node] / 2
