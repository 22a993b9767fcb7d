"""The Stan expression for each row of the shared table.

With one group that is an entry of a parameter vector. With several, all distinct values lie in one vector, `values`,
from which the loop over groups picks its own vectors, so that the code after that is the same as for one group.
"""

import re
from collections.abc import Sequence
from math import sqrt
from typing import Any

from semstan.analysis.priors.coordinates import orthogonalized_effects
from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.ir.equations import Term
from semstan.ir.table import Node, Row
from semstan.planning.structure import Structure
from semstan.stan.algebra import ONE, ZERO, Sum, constant, product, scalar
from semstan.stan.code import Code
from semstan.stan.expressions import Expression, Name, at, call, expression, infix, joined
from semstan.stan.literals import appended, indices, matrix_of, vector_of
from semstan.stan.notation import Notation, variable_name
from semstan.stan.parameters.ordinal_items import Key
from semstan.stan.parameters.vectors import SD_SYMBOLS, Matrix, Parameters
from semstan.stan.templates import macros
from semstan.stan.types import Type, stan_type

MOST_WRITTEN_OUT = 3  # shrunk correlations in a matrix that is written entry by entry


class Cells:
    """`references` has each parameter as it is declared, outside any loop over groups; a variance as its SD."""

    notation: Notation | None = None  # only the plain program has one

    def __init__(self, parameters: Parameters, structure: Structure) -> None:
        self.parameters, self.structure, self.shared = parameters, structure, parameters.shared
        self.spec, self.system, self.grouped = self.shared.spec, self.shared.system, parameters.grouped
        self.group_rows: dict[str, list[int]] = {}  # the shared rows in each vector that a group picks from `values`
        self._locate()

    def _locate(self) -> None:
        parameters = self.parameters
        self.sizes: dict[Name | str, int] = {vector.name: len(vector.parameters) for vector in parameters.vectors}
        self.references: dict[int, Expression] = {
            parameter: at(v.name, i) for v in parameters.vectors for i, parameter in enumerate(v.parameters, 1)
        }
        constrained = [constraint.parameter for constraint in parameters.spec.constraints]
        for index, row in enumerate(self.spec.rows):
            if self.grouped and row.free and index not in parameters.in_matrices:
                self.group_rows.setdefault(parameters.symbol(index), []).append(index)
        self._picks = {index: at(name, i) for name, rows in self.group_rows.items() for i, index in enumerate(rows, 1)}
        self.sizes |= {name: len(rows) for name, rows in self.group_rows.items()}
        keys = {self.parameters.key(index, group) for index in self._picks for group in range(parameters.spec.n_groups)}
        self.fixed = sorted(key[0] for key in keys if isinstance(key, tuple))
        # Where each parameter, and then each fixed number, stands in `values`, counting from 1.
        in_values: list[Key] = [*self.references, *constrained, *((value,) for value in self.fixed)]
        self.positions = {key: position for position, key in enumerate(in_values, 1)}
        if not self.grouped:
            self.references |= {parameter: self.constraint_name(parameter) for parameter in constrained}

    def __getitem__(self, index: int | None) -> Sum:
        """A row's value: for a variance its SD, for a covariance its correlation unless it is sampled directly."""
        if index is None:
            return ZERO
        row = self.spec.rows[index]
        if row.value is not None:
            value = sqrt(row.value) if row.is_variance else row.value
            return scalar(call("sqrt", row.value)) if row.is_variance and value % 1 else constant(value)
        if index in self.parameters.in_matrices:
            matrix = next(m for m in self.parameters.matrices if row.outcome in m.block.nodes)
            place = matrix.block.nodes.index(row.outcome) + 1
            return scalar(call("sqrt", at(self.matrix_name(matrix), place, place)))
        if self.grouped:
            return scalar(self._picks[index])
        parameter = self.shared.rows(index)[0].parameter or 0
        return scalar(self.references[parameter]) if row.is_variance else self.value(parameter)

    def value(self, parameter: int) -> Sum:
        """A parameter on the table's scale, outside the loop over groups."""
        if self.grouped and not self.notation:
            return scalar(at("values", self.positions[parameter]))
        reference = scalar(self.references[parameter])
        return reference * reference if self.parameters.spec.row_of(parameter).is_variance else reference

    def coefficient(self, term: Term) -> Sum:
        return ONE if term.row is None else self[term.row]

    def sd(self, node: Node) -> Sum:
        """An ordinal item that has no scale of its own has one of 1."""
        variance = self.system[node].variance
        return ONE if variance is None and self.spec.family_at(node).ordinal else self[variance]

    def vector(self, entries: Sequence[Expression]) -> Expression:
        return vector_of(entries, self.sizes)

    def thresholds(self, node: Node) -> Expression:
        return self.vector([self[index] for index in self.system[node].thresholds])

    def variable(self, node: Node, suffix: str = "") -> Name:
        """The name of a variable, or with a suffix, of something that belongs to it."""
        name = variable_name(self.spec, node)
        return joined(name, suffix) if suffix else name

    def of_group(self, name: Name | str) -> Expression:
        """A variable that has one entry for each group if there are several, inside the loop over them."""
        return at(name, "g") if self.grouped else expression(name)

    def type_per_group(self, kind: str, *sizes: int) -> Type:
        return stan_type(kind, *sizes, array=["G"] if self.grouped else [])

    def per_group(self, values: Any) -> Any:
        """The data for a variable of that type, from those of each group."""
        return values if self.grouped else values[0]

    def matrix_name(self, matrix: Matrix) -> Expression:
        return self.of_group(matrix.name)

    def block_of(self, node: Node) -> CovarianceBlock | None:
        return next((block for block in self.parameters.blocks if node in block.nodes), None)

    def matrix_of(self, block: CovarianceBlock) -> Matrix | None:
        return next((matrix for matrix in self.parameters.matrices if matrix.block is block), None)

    def redundant_name(self, block: CovarianceBlock) -> Name:
        """The data that mark a singular block's redundant variables."""
        return self.variable(block.nodes[0], "_redundant")

    def basis_name(self, block: CovarianceBlock) -> Expression:
        """The matrix that makes a block's effects from the orthogonalized ones, whose covariances are sampled."""
        return self.of_group(self.variable(block.nodes[0], "_basis"))

    def is_orthogonalized(self, block: CovarianceBlock) -> bool:
        return not orthogonalized_effects(self.parameters.spec).isdisjoint(block.nodes)

    def block_root(self, block: CovarianceBlock, triangular: bool = True) -> Expression:
        """A square root of a block's covariance matrix. Making it `triangular` can cost digits."""
        if not self.is_orthogonalized(block):
            return self.sampled_root(block)
        root = infix(self.basis_name(block), "*", self.sampled_root(block))
        return call("cholesky_decompose", call("tcrossprod", root)) if triangular else root.factor

    def sampled_covariance(self, block: CovarianceBlock) -> Expression:
        """The covariance matrix of a block's residuals, as it is sampled: of the orthogonalized ones, if they are."""
        matrix, sds = self.matrix_of(block), [self.sd(node) for node in block.nodes]
        found: Expression
        if self.is_gathered(block):
            found = call("quad_form_diag", self._gathered_correlations(block), self.vector(sds))
        elif not matrix:
            found = matrix_of([[self._covariance(block, a, b) for b in block.nodes] for a in block.nodes])
        else:
            found = self.matrix_name(matrix)
            found = call("tcrossprod", found) if matrix.type == "cholesky_factor_corr" else found
            if matrix.type != "cov_matrix" and set(sds) != {ONE}:
                found = call("quad_form_diag", found, self.vector(sds))
        return found

    def sampled_entry(self, block: CovarianceBlock, a: Node, b: Node) -> Sum:
        """Of `sampled_covariance`."""
        i, j = sorted((block.nodes.index(a) + 1, block.nodes.index(b) + 1))
        if not (matrix := self.matrix_of(block)):
            return self._covariance(block, a, b)
        entries = self.matrix_name(matrix)
        if matrix.type == "cov_matrix":
            return scalar(at(entries, i, j))
        if matrix.type == "cholesky_factor_corr" and i > 1:  # its first column is that of the correlations
            entries = call("tcrossprod", entries)
        return self.sd(a) * self.sd(b) * (ONE if a == b else scalar(at(entries, j, i)))

    def _covariance(self, block: CovarianceBlock, a: Node, b: Node) -> Sum:
        return self._entry(block, a, b) * (ONE if block.direct else self.sd(a) * self.sd(b))

    def sampled_root(self, block: CovarianceBlock) -> Expression:
        """Stan rejects values for which there is no Cholesky factor."""
        if matrix := self.matrix_of(block):
            root = self.matrix_name(matrix)
            root = root if matrix.type == "cholesky_factor_corr" else call("cholesky_decompose", root)
            if matrix.type == "cov_matrix":
                return root
        elif self.is_gathered(block):
            root = call("cholesky_decompose", self._gathered_correlations(block))
        else:
            entries = matrix_of([[self._entry(block, a, b) for b in block.nodes] for a in block.nodes])
            if block.redundant:
                return call("singular_cholesky", entries, self.of_group(self.redundant_name(block)))
            root = call("cholesky_decompose", entries)
            if block.direct:
                return root
        sds = [self.sd(node) for node in block.nodes]
        return root if set(sds) == {ONE} else call("diag_pre_multiply", self.vector(sds), root)

    def is_gathered(self, block: CovarianceBlock) -> bool:
        """Whether a block has too many shrunk entries to be written out, and is no parameter of its own."""
        shrunk = sum(self.spec.rows[index].shrunk for index in block.pairs.values())
        return shrunk > MOST_WRITTEN_OUT and not self.matrix_of(block) and not block.redundant

    def gathered_places(self, block: CovarianceBlock) -> tuple[Name, list[int]]:
        """The data that say where each entry of such a block stands among 0, 1 and its correlations."""
        places = {index: place for place, index in enumerate(self._in_order(block), 3)}
        indices = ((a == b, self.system[a].covariances.get(b, -1)) for a in block.nodes for b in block.nodes)
        return self.variable(block.nodes[0], "_pairs"), [2 if same else places.get(i, 1) for same, i in indices]

    def _in_order(self, block: CovarianceBlock) -> list[int]:
        rows = self.spec.rows
        return sorted(block.pairs.values(), key=lambda index: (rows[index].shrunk, index))

    def _gathered_correlations(self, block: CovarianceBlock) -> Expression:
        pairs, entries = {index: pair for pair, index in block.pairs.items()}, list[Expression]([ZERO, ONE])
        for index in self._in_order(block):
            a, b = map(self.sd, pairs[index])
            entries.append(infix(self[index], "/", a.factor, "/", b.factor) if index in block.direct else self[index])
        written = 2 + sum(not self.spec.rows[index].shrunk for index in pairs)
        values = appended("row", [self.vector(entries[:written]), self.vector(entries[written:])])
        return call("to_matrix", at(values, self.gathered_places(block)[0]), len(block.nodes), len(block.nodes))

    def root(self, name: Name | str, nodes: Sequence[Node | None]) -> Code:
        """Declares `name`, such that `name * name'` is the covariance matrix of these variables' residuals."""
        write = macros("parameters/cells").root
        blocks = [block for block in self.parameters.blocks if block.nodes[0] in nodes]
        if len(blocks) == 1 and blocks[0].nodes == tuple(nodes):
            return write(name, nodes, self.block_root(blocks[0], triangular=False), ())
        diagonal = self.vector([self.sd(node) if node and not self.block_of(node) else ZERO for node in nodes])
        filled = [
            (block.nodes, indices([*map(nodes.index, block.nodes)]), self.block_root(block, triangular=False))
            for block in blocks
        ]
        return write(name, nodes, call("diag_matrix", diagonal), filled)

    def group_vectors(self) -> list[Code]:
        """The definitions by which the loop over groups picks its own vectors from `values`."""
        write = macros("parameters/cells").group_vector
        return [
            write(name, [self.spec.row_name(self.spec.rows[index]) for index in rows], name in SD_SYMBOLS)
            for name, rows in self.group_rows.items()
        ]

    def position(self, index: int, group: int) -> int:
        """Where a shared row's value in one group stands in `values`."""
        return self.positions[self.parameters.key(index, group)]

    def variance_product(self, row: Row) -> Sum:
        """The product of the variances that go with a covariance of the full table, outside the loop over groups."""
        keys = (
            self.parameters.key(self.system[Node(name, row.level)].variance, row.group) for name in (row.lhs, row.rhs)
        )
        return product(constant(key[0]) if isinstance(key, tuple) else self.value(key) for key in keys)

    def constraint_name(self, parameter: int) -> Name:
        """Of a parameter that an equality sets: its label if the user gave it one."""
        row = self.parameters.spec.row_of(parameter)
        if not re.fullmatch(r"[A-Za-z]\w*", row.label):
            return Name(f"{self.parameters.spec.prior_class(row).removesuffix('s')}_{row.outcome.name}", parameter)
        return Name(f"{row.label}_sd" if row.is_variance else row.label, parameter)

    def _entry(self, block: CovarianceBlock, a: Node, b: Node) -> Sum:
        """An entry of a block's correlation matrix, or of its covariance matrix if it has a direct covariance."""
        index = self.system[a].covariances.get(b)
        unit = self.sd(a) * self.sd(b) if block.direct and index not in block.direct else ONE
        return unit if a == b else self[index] * unit
