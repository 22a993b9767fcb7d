"""Tuning: intercepts and thresholds are sampled at the predictors' means, and this step shifts them to the user's."""

from collections.abc import Callable, Mapping

from semstan.analysis.priors.centring import Shifts, has_known_mean, is_group_difference
from semstan.analysis.priors.coordinates import basis_of
from semstan.ir.table import Node, Row
from semstan.stan.algebra import ZERO, Sum, constant, scalar, solution
from semstan.stan.code import Code, needed
from semstan.stan.expressions import Expression, Name, joined
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.step import Step
from semstan.stan.templates import macros
from semstan.stan.types import stan_type


class Centring(Shifts[Sum]):
    """`rows` has the row of each parameter that is centred, and `vectors` the vectors that hold one."""

    def __init__(self, cells: Cells, with_likelihood: bool) -> None:
        super().__init__(cells.shared)
        self.cells, self._write = cells, macros("parameters/centring")
        self._means: dict[Name, Node] = {}
        self._statements: dict[Name, Code] = {}
        rows = {p: self.shared.full.row_of(p) for vector in cells.parameters.vectors for p in vector.parameters}
        self.rows = {p: row for p, row in rows.items() if self._is_centred(row, with_likelihood)}
        self.vectors = [vector for vector in cells.parameters.vectors if self.rows.keys() & vector.parameters]

    def step(self, centred: Mapping[Name, Expression]) -> Step:
        """`centred` is each of `vectors` before its shift."""
        if not self.vectors:
            return Step(Code())
        body, data = self._over_groups(centred) if self.cells.grouped else self._for_one_group(centred)
        known = basis_of(self.shared.full).means
        means = {name: self.cells.per_group(known[node]) for name, node in self._means.items() if name in body.names}
        kind = stan_type("vector", "G") if self.cells.grouped else stan_type("real")
        predictors = [self.cells.variable(self._means[name]) for name in means]
        return Step(self._write.centring(predictors, kind, body), {**means, **data})

    def number(self, value: float) -> Sum:
        return constant(value)

    def value(self, index: int) -> Sum:
        return self.cells[index]

    def mean(self, node: Node) -> Sum:
        name = joined("mean_", self.cells.variable(node))
        self._means[name] = node
        return scalar(self.cells.of_group(name))

    def solved(self, matrix: list[list[Sum]], vector: list[Sum]) -> list[Sum]:
        return solution(matrix, vector)

    def named(self, node: Node, shift: Sum) -> Sum:
        return self._assigned(self._write.shift, self.cells.variable(node, "_shift"), shift)

    def in_first_group(self, node: Node, shift: Sum) -> Sum:
        return self._assigned(self._write.first_shift, self.cells.variable(node, "_first_shift"), shift)

    def _assigned(self, write: Callable[[Name, Sum], Code], name: Name, shift: Sum) -> Sum:
        if not shift:
            return shift
        self._statements[name] = write(name, shift)
        return scalar(name)

    def _is_centred(self, row: Row, with_likelihood: bool) -> bool:
        """Without a likelihood, an observed variable's intercept is centred only if its prior is."""
        if row.parameter not in self.centrable:
            return False
        observed = row.is_threshold or has_known_mean(self.spec, row.outcome)
        return (with_likelihood or not observed or bool(row.prior and row.prior.on)) and bool(self.of_row(row))

    def _for_one_group(self, centred: Mapping[Name, Expression]) -> Step:
        """An intercept that a shift depends on is read before its own shift."""
        vectors = []
        for vector in self.vectors:
            shifts = [self.of_row(self.rows[p]) if p in self.rows else ZERO for p in vector.parameters]
            vectors.append((vector, centred[vector.name], self.cells.vector(shifts).replaced(centred)))
        statements = needed([*self._statements.values()], *(shifts for _, _, shifts in vectors))
        return Step(self._write.one_group([statement.replaced(centred) for statement in statements], vectors))

    def _over_groups(self, centred: Mapping[Name, Expression]) -> Step:
        """Each intercept takes the shift of the first group that holds it. Thresholds move the other way."""
        own = {p: self.of_row(row) * (1 if row.is_threshold else -1) for p, row in self.rows.items()}
        shifts = list(dict.fromkeys(own.values()))
        # Places in the vector `shifts`, which holds a 0 and then each group's.
        first = {p: 2 + shifts.index(shift) for p, shift in own.items()}
        places = {p: first[p] + row.group * len(shifts) for p, row in self.rows.items()}
        baselines = {p: first[p] for p, row in self.rows.items() if is_group_difference(self.shared, row)}
        vectors, data = [], {}
        for vector in self.vectors:
            name, members = vector.name, vector.parameters
            data[f"{name}_shift"] = [places.get(p, 1) for p in members]
            data[f"{name}_baseline"] = [baselines.get(p, 1) for p in members]
            start = self.cells.positions[members[0]]
            vectors.append((name, centred[name], len(members), start, baselines.keys() & members))
        entries, statements = self.cells.vector(shifts), self._statements.values()
        outside = [name for name, statement in self._statements.items() if not statement.variables]
        inside = [*needed(self.cells.group_vectors(), entries, *statements), *statements]
        return Step(self._write.over_groups(outside, inside, len(shifts), entries, vectors), data)
