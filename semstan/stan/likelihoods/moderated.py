"""Normal outcomes with moderated parameters: each row's Gaussian integral, written in vectors over the rows.

The outcomes' residuals are linear in the latents, and those in independent standard normals, which are eliminated.
So no row needs a matrix of its own, and a latent's variance may be near 0.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from semstan.data.rows import Rows
from semstan.ir.table import ROW_LEVEL, Node
from semstan.planning.plan import Plan
from semstan.stan.algebra import ONE, ZERO, Sum, applied, scalar, vector
from semstan.stan.code import Code
from semstan.stan.columns import Columns
from semstan.stan.expressions import Name, at
from semstan.stan.integration.quadratic import Linear, Quadratic, named
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.parameters.cells import Cells
from semstan.stan.splines import term_value
from semstan.stan.templates import macros

type Block = tuple[Node, ...]


class ModeratedLikelihood(Likelihood):
    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        self.columns, self.write = Columns(cells, "N"), macros("likelihoods/moderated")
        if self.weighted:
            self.columns.weigh(ROW_LEVEL)
        self.lines: list[Code] = []
        self._roots: dict[Node, tuple[Block, list[Sum]]] = {}
        self._values: dict[Hashable, Linear] = {None: {None: ONE}}
        structure, form = self.structure, Quadratic()
        for block in filter(lambda block: structure.is_outcome(block[0]), structure.residual_blocks):
            self._add_outcomes(form, block)
        constant = form.take_constant()
        used = dict.fromkeys(one for pair in form.products() for one in pair[:2])
        form = form.substituted({one: self._in_standard_normals(one) for one in used}, "N", self.lines)
        unknowns = list(dict.fromkeys(one for pair in form.products() for one in pair[:2] if one is not None))
        for unknown in unknowns:
            # Where a value is observed, its unknown multiplies nothing and integrates to a constant.
            form.add_product(unknown, unknown, self.columns.given(unknown) if unknown in structure.system else ONE)
        deviance = ((constant + form.deviance(unknowns, "N", self.lines)) * self.columns.weight).summed("N")
        definitions = self.columns.varying.definitions.values()
        self.code = self.write.likelihood(
            self.columns.declarations.values(), definitions, self.lines, deviance, structure.latents
        )

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[Any, Any]:
        return {"N": len(rows), **self.columns.data(rows)}

    def _add_outcomes(self, form: Quadratic, block: Block) -> None:
        """Each outcome's density given the earlier ones of its block."""
        earlier: list[tuple[Linear, Sum]] = []
        for node in block:
            *shared, sd = self._root(node)[1]
            parts = [(self._observed(node), ONE), (self._mean(node), ONE * -1)]
            parts += [(own, x * applied("inv", y) * -1) for x, (own, y) in zip(shared, earlier, strict=True)]
            residual = self._named(_combined(parts), self.write.residual, node)
            given = ONE if self._is_unknown(node) else self.columns.given(node)
            weight = given * applied("inv_square", sd)
            if weight.is_vector:
                self.lines.append(self.write.weight(self.cells.variable(node), weight))
                weight = vector(self.lines[-1].name)
            form.add(residual, residual, weight)
            form.add_product(None, None, given * applied("log", sd) * 2)
            earlier.append((residual, sd))

    def _is_unknown(self, outcome: Node) -> bool:
        """Whether its missing values are integrated over. Those that nothing depends on just have no weight."""
        matters = outcome in self.structure.predictors or bool(self.structure.system[outcome].covariances)
        return matters and outcome.name in self.structure.incomplete

    def _observed(self, node: Node) -> Linear:
        if node.name not in self.structure.incomplete:
            return {None: self.columns.known(node)}
        value: dict[Hashable, Sum] = {None: vector(self.columns.filled(node))}
        return value | ({node: self.columns.lacking(node)} if self._is_unknown(node) else {})

    def _mean(self, node: Node) -> Linear:
        """Linear in the latents, and in the missing values of its predictors."""
        structure, equation = self.structure, self.structure.system[node]
        parts: list[tuple[Linear, Sum]] = [({None: ONE}, self.cells[equation.intercept])]
        for term in equation.terms:
            unknown = next(iter(structure.unknown(term)), None)
            known = {factor: ONE if factor == unknown else self.columns.known(factor) for factor in term.factors}
            value: Linear = self._observed(unknown) if unknown and structure.is_outcome(unknown) else {unknown: ONE}
            parts.append((value, term_value(self.cells, term, known.__getitem__)))
        return _combined(parts)

    def _in_standard_normals(self, node: Any) -> Linear:
        """A missing value stands for itself."""
        if node not in self._values:
            if self.structure.is_outcome(node):
                return {node: ONE}
            block, weights = self._root(node)
            parts = [(self._in_standard_normals(one), weight) for one, weight in self._mean(node).items()]
            parts += [({Node(f"{one.name}_z", 0): ONE}, x) for one, x in zip(block, weights, strict=False)]
            self._values[node] = self._named(_combined(parts), self.write.latent, node)
        return self._values[node]

    def _root(self, node: Node) -> tuple[Block, list[Sum]]:
        """A variable's block, and its row of the Cholesky factor of their residuals' covariance matrix."""
        if node not in self._roots:
            covariance = self.cells.block_of(node)
            block = covariance.nodes if covariance else (node,)
            if covariance and not self.columns.varying.in_block(block):
                self.lines.append(self.write.root(Name("", block), len(block), self.cells.block_root(covariance)))
                name = self.lines[-1].name
                rows = {one: [scalar(at(name, i, j + 1)) for j in range(i)] for i, one in enumerate(block, 1)}
            else:
                rows = self.columns.varying.root(block)
            self._roots |= {one: (block, row) for one, row in rows.items()}
        return self._roots[node]

    def _named(self, value: Mapping[Any, Sum], macro: Callable[..., Code], node: Node) -> Linear:
        name = self.cells.variable(node)
        return {
            one: named(coefficient, self.lines, macro, name, one and Name(one.name, one))
            for one, coefficient in value.items()
        }


def _combined(parts: list[tuple[Linear, Sum]]) -> Linear:
    found: dict[Hashable, Sum] = defaultdict(lambda: ZERO)
    for linear, weight in parts:
        for variable, coefficient in linear.items():
            found[variable] += coefficient * weight
    return {variable: value for variable, value in found.items() if value}
