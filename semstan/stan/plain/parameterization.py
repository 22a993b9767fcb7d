"""The plain program's parameters, as the model has them, and the symbols that are put together from them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from semstan.analysis.priors.coordinates import effects_matrices
from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.analysis.scales import Typical
from semstan.arrays import Floats
from semstan.ir.grouping import grouped
from semstan.stan.code import Code
from semstan.stan.expressions import Expression, array_of, at
from semstan.stan.literals import appended, indices
from semstan.stan.loops import GroupPlace
from semstan.stan.parameters.constraints import bounded, equalities, inequalities, place_in_bounds
from semstan.stan.parameters.parameterization import matrix_declarations
from semstan.stan.parameters.shrinkage import CrossLoadingScale
from semstan.stan.parameters.step import Step, in_sequence
from semstan.stan.parameters.vectors import CROSS, Vector
from semstan.stan.plain.cells import PlainCells
from semstan.stan.plain.parameters import Assembly
from semstan.stan.templates import macros
from semstan.stan.types import Type, stan_type

LONGEST_LISTED = 5  # entries; a longer vector is filled by its indices


class PlainParameterization:
    def __init__(self, cells: PlainCells) -> None:
        self.cells, self.parameters, self.spec = cells, cells.parameters, cells.parameters.spec
        self._write = macros("plain/parameters")
        self._cross = CrossLoadingScale(cells)
        self.code, self._data = in_sequence(self._steps())

    def data(self, typical: Typical) -> Mapping[Any, Any]:
        return self._data

    def sampled(self, values: Floats, typical: Typical) -> dict[Any, Any]:
        """One set of the table's values as the variables that are sampled."""
        stan = self.parameters.to_stan(values)
        for vector in self.parameters.vectors:
            if vector.limit:
                del stan[vector.name]
                stan[vector.plain_name] = place_in_bounds(self.spec, vector.limit, values)[0]
            elif vector is self._cross.vector:
                del stan[vector.name]
                stan[vector.plain_name] = self._cross.sampled(values)
        return stan

    def _steps(self) -> Iterator[Step]:
        cells = self.cells
        yield from map(self._declaration, self.parameters.vectors)
        yield matrix_declarations(cells)
        yield from map(self._adjustment, filter(cells.is_orthogonalized, self.parameters.blocks))
        yield from bounded(cells, {})
        yield from equalities(cells, {})
        yield inequalities(cells)
        yield from (self._assembly(one) for one in self.parameters.assemblies if one.symbol.kind != CROSS)
        yield from self._cross.steps()
        yield from (self._assembly(one) for one in self.parameters.assemblies if one.symbol.kind == CROSS)

    def _adjustment(self, block: CovarianceBlock) -> Step:
        """The data that take the adjusted effects, which have the priors, back to the model's."""
        cells, k = self.cells.of_block(block), len(block.nodes)
        if one := cells.adjusted(block):
            if one.predictor:
                return Step(Code())
            cells = self.cells.of_centre(one)
            code = self._write.centre(cells.type_per_group("real"), one)
            return Step(code, {one.centre: cells.per_group(one.values)})
        matrices = effects_matrices(self.spec, block.nodes)
        assert matrices is not None
        name, nodes = cells.variable(block.nodes[0], "_basis"), [cells.variable(node).text for node in block.nodes]
        sums = [[(float(f"{w:.4g}"), node) for w, node in zip(row, nodes, strict=True) if w] for row in matrices[0]]
        code = self._write.effects(cells.type_per_group("matrix", k, k), name, nodes, sums, cells.grouped)
        return Step(code, {name: cells.per_group(np.linalg.inv(matrices))})

    def _declaration(self, vector: Vector) -> Step:
        symbol, rows = self.parameters.symbols[vector.name], self.spec.rows_of(vector.parameters[0])
        assert vector.shape is not None
        by_group = GroupPlace("1") in self.cells.references[vector.parameters[0]].names
        bounds = {"lower": vector.lower, "upper": vector.upper}
        kind = self._type(vector.shape, by_group, "ordered" if vector.ordered else "vector", **bounds)
        if rows[0].shrunk:
            pairs = grouped((row.lhs, row.rhs) for row in map(self.spec.row_of, vector.parameters) if not row.group)
            return Step(self._write.shrunk(kind, vector.plain_name, rows[0].op, pairs))
        items = {self.spec.row_of(parameter).outcome.name for parameter in vector.parameters}
        if symbol.battery and len(items) > 1:
            others = [item for item in symbol.battery.items if item not in items]
            own = map(self.spec.row_of, vector.parameters)
            factors = [*dict.fromkeys(row.lhs for row in own if row.op == "=~" and len(self.spec.latent_nodes) > 1)]
            return Step(self._write.vector(kind, vector.name, symbol.kind, factors, others))
        for one in self.cells.adjusted_intercepts.values():
            if rows[0].is_variance and rows[0].outcome == one.intercept:
                return Step(self._write.adjusted_sd(kind, vector.name, self.cells.variable(one.intercept).text, one))
        held = dict.fromkeys(
            self.spec.row_name(row) if len(rows) == 1 == len(vector.parameters) else str(row) for row in rows
        )
        return Step(
            self._write.single(kind, vector.plain_name, [*held], rows[0], vector.limit, vector.name != symbol.name)
        )

    def _assembly(self, one: Assembly) -> Step:
        vector, size = self.cells.vector, len(one.entries)
        kind = self._type((self.spec.n_groups, *one.shape) if one.over_groups else one.shape, one.over_groups)
        target = at(one.name, "g") if one.over_groups else one.name
        others = [place for place in range(size) if place not in one.ordinary]
        parts: list[tuple[Expression, Expression]]
        if len(one.shape) > 1:
            parts = [(target, array_of(one.entries))]
        elif one.free and others in ([0], [size - 1]):
            ends = (one.entries[0], one.free) if others == [0] else (one.free, one.entries[-1])
            parts = [(target, appended("row", ends))]
        elif one.free and size > LONGEST_LISTED:
            rest = [one.entries[place] for place in others]
            parts = [(at(target, indices(one.ordinary)), one.free)]
            parts += [
                (at(target, indices(others)), vector(rest)) if len(rest) > 1 else (at(target, others[0] + 1), rest[0])
            ]
        else:
            parts = [(target, vector(one.entries))]
        fixed = [entry for entry in one.entries if not entry.names]
        has_marker = one.symbol.kind == "loadings" and one.name == one.symbol.name and any(fixed)
        has_origin = one.symbol.kind in ("means", "intercepts") and not one.symbol.battery and bool(fixed)
        facts = one.over_groups, len(fixed) == size, has_marker, has_origin
        return Step(
            self._write.assembled(
                kind, one.name, one.symbol.kind, parts, *facts, "class" if self.spec.classes > 1 else "group"
            )
        )

    def _type(self, shape: tuple[int, ...], by_group: bool, kind: str = "vector", **bounds: float) -> Type:
        """Its first size counts the groups if it is `by_group`."""
        if not shape:
            return stan_type("real", array=(), **bounds)
        *array, size = ("G" if by_group else shape[0], *shape[1:])
        return stan_type(kind, size, array=array, **bounds)
