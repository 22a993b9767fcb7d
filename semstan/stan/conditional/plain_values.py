"""The plain program's variables: each says what it is, and the random intercepts of like items share an array."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from semstan.analysis.scales import Typical
from semstan.ir.equations import Term
from semstan.ir.table import ROW_LEVEL, Node
from semstan.stan.algebra import Sum, product, scalar, total, vector
from semstan.stan.code import Code
from semstan.stan.conditional.plain_columns import PlainColumns
from semstan.stan.conditional.unit_values import Block, UnitValues
from semstan.stan.expressions import Expression, Name, at
from semstan.stan.loops import Place
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import macros


class PlainValues(UnitValues):
    """`arrays` has the random intercepts that each array holds."""

    columns_type = PlainColumns

    def __init__(self, cells: Cells) -> None:
        super().__init__(cells)
        self.plain = {level: own for level, own in self.columns.items() if isinstance(own, PlainColumns)}
        self.write_plain = macros("likelihoods/plain_conditional")
        self.arrays: dict[Name, Block] = {}
        random = (row for row in reversed(self.spec.rows) if row.random)
        self._slopes = {node: row for row in random for node in self.spec.random_nodes(row)}

    def array_of(self, node: Node) -> tuple[Name, Place] | None:
        found = ((name, nodes.index(node)) for name, nodes in self.arrays.items() if node in nodes)
        return next(((name, Place(str(place + 1))) for name, place in found), None)

    def name(self, node: Node) -> Name:
        array = self.array_of(node)
        return array[0] if array else super().name(node)

    def reference(self, node: Node) -> Expression:
        array = self.array_of(node)
        return at(*array) if array else self.name(node)

    def sample_latent(self, node: Node) -> None:
        self.sample(self.write_plain.latent(self.name(node), self.size(node.level), self.about(node)), like=(node,))

    def about(self, node: Node) -> Code:
        """What a latent variable is, for a comment."""
        unit = self.units.word(node.level)
        if self.spec.is_cluster_part(node):
            return self.write_plain.intercept(
                unit, node, self.spec.is_crossed or node != self.spec.parts(node.name)[-1]
            )
        if row := self._slopes.get(node):
            macro = self.write_plain.log_variance if row.is_variance else self.write_plain.slope
            return macro(unit, row, node != self.spec.random_node(row))
        return self.write_plain.score(unit)

    def mean(self, node: Node) -> Sum:
        equation = self.system[node]
        terms = [*(self._term(node, term) for term in equation.terms), *self._zero_loadings(node)]
        return self.cells[equation.intercept] + total(terms)

    def is_slope(self, node: Node) -> bool:
        return node in self._slopes

    def derived(self) -> list[Code]:
        """In the order in which they were defined, as far as what they use allows."""
        ordered: dict[Name, Code] = {}
        self._derived = self.columns[ROW_LEVEL].varying.definitions | self._derived
        super().derived()  # refuses a cycle

        def add(name: Name) -> None:
            own = self._derived[name]
            for other in self._derived:
                if other in own.names and other != name and other not in ordered:
                    add(other)
            ordered.setdefault(name, own)

        for name in self._derived:
            add(name)
        return list(ordered.values())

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
        if term.row is None:  # a random coefficient stands ahead of what it multiplies, like any other
            *factors, coefficient = self._factors(term, node.level)
            return coefficient.ahead_of(product(factors))
        fixed = self.spec.rows[term.row].value
        is_solved = self.system[node].variance is None and node not in self.structure.nonnormal
        if fixed is not None and is_solved and not (term.smooth or self.array_of(node)):
            return product(self._factors(term, node.level)) * fixed  # so that a loading of 1 leaves no Jacobian
        return super()._term(node, term)

    def _zero_loadings(self, node: Node) -> Iterator[Sum]:
        """A 0 among fixed loadings, such as a first time score, is written out so that its item can share the loop."""
        assert self.cells.notation
        battery = self.cells.notation.battery_of(node.name)
        if not battery or not self.structure.is_outcome(node) or self.system[node].variance is None:
            return
        for symbol in self.cells.notation.symbols:
            if symbol.battery != battery or symbol.kind != "loadings":
                continue
            entries = {item: index for item, (index,) in zip(battery.items, symbol.entries, strict=True)}
            rows = {index: self.spec.rows[index] for index in entries.values() if index is not None}
            factors = {Node(row.lhs, row.level) for row in rows.values()}
            if entries[node.name] is None and len(factors) == 1 and not any(row.free for row in rows.values()):
                (factor,), (index, row) = factors, next(iter(rows.items()))
                place, loading = battery.place(row.rhs), self.cells[index]
                if factor.level == node.level and place in loading.names:
                    own = loading.replaced({place: battery.place(node.name)})
                    yield scalar(own) * self._factor(factor, node.level)
