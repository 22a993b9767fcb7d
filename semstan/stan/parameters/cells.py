"""The Stan expression for each row of the shared table.

With one group that is an entry of a parameter vector. With several, all distinct values lie in one vector, `values`,
from which the loop over groups picks its own vectors, so that the code after that is the same as for one group.
"""

import re
from collections.abc import Sequence
from math import isqrt
from typing import Any

from semstan.analysis.priors.coordinates import orthogonalized_effects
from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.ir.equations import Term
from semstan.ir.table import Node
from semstan.planning.structure import Structure
from semstan.stan.algebra import ONE, ZERO, Sum, constant, scalar
from semstan.stan.code import Code
from semstan.stan.expressions import Expression, Name, at, call, expression, infix, joined
from semstan.stan.literals import indices, matrix_of, vector_of
from semstan.stan.names import Names, glued
from semstan.stan.parameters.vectors import MEANINGS, SD_SYMBOLS, Matrix, Parameters
from semstan.stan.templates import macros


class Cells:
    def __init__(self, parameters: Parameters, structure: Structure) -> None:
        self.parameters, self.structure, self.shared = parameters, structure, parameters.shared
        self.spec, self.system = self.shared.spec, self.shared.system
        self.grouped = parameters.grouped
        self.names = Names()
        self.sizes = {vector.name: len(vector.parameters) for vector in parameters.vectors}
        self.references = {p: f"{v.name}[{i}]" for v in parameters.vectors for i, p in enumerate(v.parameters, 1)}
        self.references |= {c.parameter: self._derived_name(c.parameter) for c in parameters.spec.constraints}
        self.picked: dict[str, list[int]] = {}
        for index, row in enumerate(self.spec.rows):
            if self.grouped and row.free and index not in parameters.in_matrices:
                self.picked.setdefault(parameters.symbol(index), []).append(index)
        self._picks = {index: at(name, i) for name, rows in self.picked.items() for i, index in enumerate(rows, 1)}
        self.sizes |= {name: len(rows) for name, rows in self.picked.items()}
        # Where each parameter, and then each fixed number, stands in `values`, counting from 1.
        fixed = {self._key(place) for rows in self.picked.values() for i in rows for place in self.shared.places[i]}
        self.fixed = sorted(key[0] for key in fixed if isinstance(key, tuple))
        self.pool = {key: i for i, key in enumerate([*self.references, *((value,) for value in self.fixed)], 1)}

    def __getitem__(self, index: int | None) -> Sum:
        """A row's value: for a variance its SD, for a covariance its correlation unless it is sampled directly."""
        if index is None:
            return ZERO
        row = self.spec.rows[index]
        if row.value is not None:
            exact = row.value == int(row.value) and isqrt(abs(int(row.value))) ** 2 == row.value
            if row.is_variance:
                return constant(row.value**0.5) if exact else scalar(call("sqrt", row.value))
            return constant(row.value)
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
        if self.grouped:
            return scalar(at("values", self.pool[parameter]))
        reference = scalar(self.references[parameter])
        return reference * reference if self.parameters.row(parameter).is_variance else reference

    def coefficient(self, term: Term) -> Sum:
        return ONE if term.row is None else self[term.row]

    def sd(self, node: Node) -> Sum:
        return self[self.system[node].variance]

    def vector(self, entries: Sequence[Expression]) -> Expression:
        return vector_of(entries, self.sizes)

    def thresholds(self, node: Node) -> Expression:
        return self.vector([self[index] for index in self.system[node].thresholds])

    def variable(self, node: Node, suffix: str = "") -> Name:
        """The name of a variable, or with a suffix, of something that belongs to it."""
        at_several_levels = sum(node.name in level for level in self.spec.levels) > 1
        name = Name(f"{node.name}_{self.spec.level_name(node.level)}" if at_several_levels else node.name, node)
        return joined(name, suffix) if suffix else name

    def of_group(self, name: Name | str) -> Expression:
        """A variable that has one entry for each group if there are several, inside the loop over them."""
        return at(name, "g") if self.grouped else expression(name)

    def matrix_name(self, matrix: Matrix) -> Expression:
        return self.of_group(matrix.name)

    def block_of(self, node: Node) -> CovarianceBlock | None:
        return next((block for block in self.parameters.blocks if node in block.nodes), None)

    def matrix_of(self, block: CovarianceBlock) -> Matrix | None:
        return next((matrix for matrix in self.parameters.matrices if matrix.block is block), None)

    def redundant_name(self, block: CovarianceBlock) -> Name:
        """The data that mark a singular block's redundant variables."""
        return self.variable(block.nodes[0], "_redundant")

    def basis_name(self, block: CovarianceBlock) -> Name:
        """The data that make a block's effects from the orthogonalized ones, whose SDs and correlations are sampled."""
        return self.variable(block.nodes[0], "_basis")

    def is_orthogonalized(self, block: CovarianceBlock) -> bool:
        return not orthogonalized_effects(self.parameters.spec).isdisjoint(block.nodes)

    def block_root(self, block: CovarianceBlock, triangular: bool = True) -> Expression:
        """A square root of a block's covariance matrix. Making it `triangular` can cost digits."""
        if not self.is_orthogonalized(block):
            return self._sampled_root(block)
        root = infix(self.basis_name(block), "*", self._sampled_root(block))
        return call("cholesky_decompose", call("tcrossprod", root)) if triangular else root.factor

    def _sampled_root(self, block: CovarianceBlock) -> Expression:
        """Stan rejects values for which there is no Cholesky factor."""
        if matrix := self.matrix_of(block):
            root = self.matrix_name(matrix)
            root = root if matrix.type == "cholesky_factor_corr" else call("cholesky_decompose", root)
            if matrix.type == "cov_matrix":
                return root
        else:
            entries = matrix_of([[self._entry(block, a, b) for b in block.nodes] for a in block.nodes])
            if block.redundant:
                return call("singular_cholesky", entries, self.of_group(self.redundant_name(block)))
            root = call("cholesky_decompose", entries)
            if block.direct:
                return root
        sds = [self.sd(node) for node in block.nodes]
        return root if set(sds) == {ONE} else call("diag_pre_multiply", self.vector(sds), root)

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

    def listing(self, symbol: str, names: Sequence[str]) -> str:
        """A comment that says what each entry of a vector is."""
        entries = ", ".join(glued(f"[{place}] {name}") for place, name in enumerate(names, 1))
        return f"{MEANINGS.get(symbol, symbol.capitalize())}: {entries}"

    def group_vectors(self) -> list[Code]:
        """The definitions by which the loop over groups picks its own vectors from `values`."""
        write = macros("parameters/cells").group_vector
        return [
            write(name, [self.spec.row_name(self.spec.rows[index]) for index in rows], name in SD_SYMBOLS)
            for name, rows in self.picked.items()
        ]

    def places_in_pool(self) -> dict[str, Any]:
        return {
            f"{name}_at": [[self.pool[self._key(self.shared.places[i][g])] for i in rows] for g in self._groups]
            for name, rows in self.picked.items()
        }

    def global_variance(self, index: int | None, group: int) -> Sum:
        """A shared row's variance in one group, outside the loop over groups."""
        key = self._key(None if index is None else self.shared.places[index][group])
        return constant(key[0]) if isinstance(key, tuple) else self.value(key)

    @property
    def _groups(self) -> range:
        return range(self.parameters.spec.n_groups)

    def _key(self, place: int | None) -> int | tuple[float]:
        row = None if place is None else self.parameters.spec.rows[place]
        return (0.0,) if row is None else (row.value or 0.0,) if row.parameter is None else row.parameter

    def _derived_name(self, parameter: int) -> str:
        row = self.parameters.row(parameter)
        generated = not re.fullmatch(r"[A-Za-z]\w*", row.label)
        stem = (
            f"{self.parameters.spec.prior_class(row).removesuffix('s')}_{row.outcome.name}" if generated else row.label
        )
        return "" if self.grouped else self.names(stem + "_sd" * (row.is_variance and not generated), key=parameter)

    def _entry(self, block: CovarianceBlock, a: Node, b: Node) -> Sum:
        """An entry of a block's correlation matrix, or of its covariance matrix if it has a direct covariance."""
        index = self.system[a].covariances.get(b)
        unit = self.sd(a) * self.sd(b) if block.direct and index not in block.direct else ONE
        return unit if a == b else self[index] * unit
