"""The plain program's variables: random effects are named as such, and those of like items share an array."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from semstan.analysis.scales import Typical
from semstan.ir.equations import Term
from semstan.ir.table import Node
from semstan.stan.algebra import Sum, product, total, vector
from semstan.stan.code import Code
from semstan.stan.columns import size_of
from semstan.stan.conditional.plain_columns import PlainColumns
from semstan.stan.conditional.unit_values import Block, UnitValues
from semstan.stan.expressions import Expression, Name, at
from semstan.stan.loops import Place
from semstan.stan.parameters.cells import Cells
from semstan.stan.splines import term_value
from semstan.stan.templates import macros


class PlainValues(UnitValues):
    """`arrays` has the random intercepts that each array holds."""

    def __init__(self, cells: Cells) -> None:
        super().__init__(cells)
        self.plain = {level: PlainColumns(cells, size_of(level)) for level in self.spec.level_numbers}
        self.columns, self.textbook = dict(self.plain), macros("likelihoods/textbook")
        self.arrays: dict[Name, Block] = {}
        self._slopes = {self.spec.random_node(row): row for row in reversed(self.spec.rows) if row.random}

    def array_of(self, node: Node) -> tuple[Name, Place] | None:
        found = ((name, nodes.index(node)) for name, nodes in self.arrays.items() if node in nodes)
        return next(((name, Place(str(place + 1))) for name, place in found), None)

    def name(self, node: Node) -> Name:
        """A user's name is added only where there are several random effects of a kind."""
        if array := self.array_of(node):
            return array[0]
        if self.spec.is_cluster_part(node):
            kind, several = "intercept", sum(map(self.spec.is_cluster_part, self.structure.latents)) > 1
        elif node in self._slopes:
            kind, several = "loading" if self._slopes[node].op == "=~" else "slope", len(self._slopes) > 1
        else:
            return super().name(node)
        return Name(f"random_{kind}_{node.name}" if several else f"random_{kind}", node)

    def reference(self, node: Node) -> Expression:
        array = self.array_of(node)
        return at(*array) if array else self.name(node)

    def about(self, node: Node) -> Code:
        """What a latent variable is, for a comment."""
        if self.spec.is_cluster_part(node):
            return self.textbook.intercept(node)
        if node in self._slopes:
            return self.textbook.slope(node, self._slopes[node])
        return self.textbook.score("row" if node.is_row_level else "cluster")

    def mean(self, node: Node) -> Sum:
        equation = self.system[node]
        return self.cells[equation.intercept] + total(self._term(node, term) for term in equation.terms)

    def predictor(self, node: Node) -> Sum:
        return self._parts_above(node) + self.mean(node)

    def typical(self, typical: Typical) -> Mapping[Name, tuple[Any, Any]]:
        found = dict(super().typical(typical))
        for name in found.keys() & self.arrays:
            means, sds = np.array([self._typical((node,), typical) for node in self.arrays[name]]).T
            found[name] = means[:, None], sds[:, None]
        return found

    def _imputed(self, node: Node) -> tuple[Code, Code]:
        return self.plain[node.level].imputed(node)

    def _latent(self, node: Node) -> Sum:
        return vector(self.reference(node))

    def _term(self, node: Node, term: Term) -> Sum:
        value = partial(self._factor, level=node.level)
        if term.row is None:  # a random coefficient stands ahead of what it multiplies, like any other
            return value(term.factors[-1]).ahead_of(product(map(value, term.factors[:-1])))
        fixed = self.spec.rows[term.row].value
        is_solved = self.system[node].variance is None and node not in self.structure.nonnormal
        if fixed is not None and is_solved and not (term.smooth or self.array_of(node)):
            return product(map(value, term.factors)) * fixed  # so that a loading of 1 leaves no Jacobian
        return term_value(self.cells, term, value)
