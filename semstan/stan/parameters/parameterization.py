"""The declarations of the model's parameters, and the steps from what is sampled to what the model uses."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from semstan.analysis.priors.coordinates import coefficient_coordinates
from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.analysis.starts.scales import row_units
from semstan.arrays import Floats
from semstan.ir.table import Node, Row
from semstan.stan.algebra import ZERO, bounds, constant
from semstan.stan.declarations import Declaration
from semstan.stan.literals import appended
from semstan.stan.names import comment, listed
from semstan.stan.parameters.bounded import is_share, within_limit
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.centring import Centring
from semstan.stan.parameters.chordal import from_partial
from semstan.stan.parameters.constraints import Constraints
from semstan.stan.parameters.orthogonal import Orthogonal
from semstan.stan.parameters.vectors import MEANINGS, SD_SYMBOLS, Matrix, Vector
from semstan.stan.part import Line, needed, render, text

SOFT_KNEE = 0.15  # of the variable's SD: above this a soft SD is sampled as it is, below it much as its log
GAP_KNEE = 0.05  # likewise for the distance from a bound, in standardized units
MATRIX_MEANINGS = {
    "cholesky_factor_corr": "Cholesky factor of the correlations",
    "corr_matrix": "Correlations",
    "cov_matrix": "Covariance matrix",
}


class Unknowns:
    def __init__(self, cells: Cells, with_likelihood: bool) -> None:
        self.cells, self.parameters, self.spec = cells, cells.parameters, cells.parameters.spec
        self.centring = Centring(cells, with_likelihood)
        self.centred = [vector for vector in self.parameters.vectors if self.centring.applies_to(vector)]
        self.orthogonal = Orthogonal(cells)
        self.part = self.orthogonal.part(self.source, self._unshifted)
        self._numbers: dict[str, Any] = dict(self.orthogonal.data)
        for vector in self.parameters.vectors:
            self._declare(vector)
        self.constraints = Constraints(cells, self.part, self._numbers)
        within = {vector.limit: vector for vector in self.parameters.vectors}
        for vector in (within[limit] for limit in self.parameters.limits.bounded):
            place = self._softplus(vector) if vector.soft else self.source(vector)
            self.part.transformed.append(self._before_shifts(self.constraints.bounded(vector, place)))
        self.part.parameters += map(self._matrix, self.parameters.matrices)
        for block in self.parameters.blocks:
            if block.redundant:
                self._mark_redundant(block)
        if cells.pool:
            self._with_groups() if cells.grouped else self._with_one_group()
        self.part.transformed += self.constraints.checks()
        self.part.data += needed(self.centring.declarations(), text(self.part.transformed))

    def source(self, vector: Vector) -> str:
        """The name under which a vector is sampled."""
        if vector.chordal:
            return f"{vector.name}_partial"
        if vector.limit:
            return f"{vector.name}_{'share' if is_share(vector.limit) else 'gap'}"
        if vector in self.orthogonal.vectors:
            return f"{vector.name}_orthogonal"
        suffix = "ordered" if vector.ordered else "raw" if vector.soft else "centred" if vector in self.centred else ""
        return f"{vector.name}_{suffix}" if suffix else vector.name

    def is_on_basis(self, parameter: int) -> bool:
        """Whether a coefficient, intercept or threshold is sampled as something else than its raw value."""
        return parameter in self.orthogonal.combinations or self.centring.row(parameter) is not None

    def as_sampled(self, vector: Vector) -> str:
        """As one vector."""
        return f"stacked({self.source(vector)})" if vector.ordered else self.source(vector)

    def data(self, scales: Mapping[Node, float]) -> dict[str, Any]:
        knees = {f"{v.name}_knee": self._knees(v, scales) for v in self.parameters.vectors if v.soft}
        return self._numbers | knees | self.centring.data()

    def sampled(self, values: Floats, scales: Mapping[Node, float]) -> dict[str, Any]:
        """One set of the table's values as the variables that are sampled."""
        moves = {p for vector in self.parameters.vectors for p in vector.parameters if self.is_on_basis(p)}
        on_basis = coefficient_coordinates(self.cells.shared, values)
        stan = self.parameters.to_stan(np.where([row.parameter in moves for row in self.spec.rows], on_basis, values))
        found = {matrix.name: stan[matrix.name] for matrix in self.parameters.matrices}
        for vector in self.parameters.vectors:
            value = within_limit(self.spec, vector.limit, values) if vector.limit else stan[vector.name]
            if vector.soft:
                value = value / self._knees(vector, scales)
                with np.errstate(all="ignore"):  # the engine refuses the NaN of a value beyond its bound
                    value = value + np.log(-np.expm1(-value))
            if vector.chordal:
                value = vector.chordal.partial_correlations(value.reshape(self.spec.n_groups, -1)).ravel()
            found[self.source(vector)] = value.reshape(-1, vector.ordered) if vector.ordered else value
        return found

    def _knees(self, vector: Vector, scales: Mapping[Node, float]) -> Any:
        if vector.limit:
            return GAP_KNEE * row_units(self.spec, dict(scales), {})[self.spec.holders[vector.limit.parameter][:1]]
        return SOFT_KNEE * np.array([scales[self.parameters.row(p).outcome] for p in vector.parameters])

    def _declare(self, vector: Vector) -> None:
        size, source = len(vector.parameters), self.source(vector)
        if self.cells.grouped:
            remark = f"{MEANINGS.get(vector.symbol, vector.symbol.capitalize())}, of all groups"
        else:
            remark = self.cells.listing(vector.symbol, self._entries(vector))
        if vector.soft:
            remark = remark.replace(":", f", before the softplus that gives {vector.name}:", 1)
        if vector.chordal:
            remark = remark.replace("Correlations", "Partial correlations", 1)
        if vector.limit:
            how = "share of the way between its bounds" if is_share(vector.limit) else "distance from its bound"
            remark = f"{comment(self._entries(vector)[0])}: its {how}{', before a softplus' * vector.soft}"
        if vector.ordered:
            kind = f"array[{size // vector.ordered}] ordered[{vector.ordered}]"
        else:
            kind = f"vector{'' if vector.soft else bounds(vector.lower, vector.upper)}[{size}]"
        self.part.parameters.append(Declaration(kind, source, remark))
        if vector.soft and not vector.limit:
            remark = "A softplus keeps SDs positive, and unlike the exp behind <lower=0> is easy to sample near 0."
            remark *= not any(other.soft for other in self.parameters.vectors[: self.parameters.vectors.index(vector)])
            self.part.transformed.append(
                Declaration(f"vector<lower=0>[{size}]", vector.name, remark, self._softplus(vector))
            )
        elif vector.chordal:
            definition, jacobian = from_partial(vector.chordal, vector.name, source, self.spec.n_groups)
            self.part.transformed.append(definition)
            self.part.model.append(jacobian)
        elif vector.ordered and vector not in self.centred:
            self.part.transformed.append(self._flat(vector, self._unshifted(vector)))

    def _softplus(self, vector: Vector) -> str:
        """Its value, for which this adds the data and the Jacobian."""
        source, knee = self.source(vector), f"{vector.name}_knee"
        self.part.data.append(
            Declaration(f"vector<lower=0>[{len(vector.parameters)}]", knee, "where the softplus bends")
        )
        self.part.model.append(f"target += sum(log_inv_logit({source}));  // the softplus's Jacobian")
        return f"{knee} .* log1p_exp({source})"

    def _entries(self, vector: Vector) -> list[str]:
        rows = map(self.parameters.row, vector.parameters)
        return [self.spec.row_name(row) + _remark(row) for row in rows]

    def _unshifted(self, vector: Vector) -> str:
        if vector in self.orthogonal.vectors:
            return f"{vector.name}_centred" if vector in self.centred else vector.name
        return self.as_sampled(vector)

    def _flat(self, vector: Vector, value: str) -> Declaration:
        return Declaration(f"vector[{len(vector.parameters)}]", vector.name, value=value)

    def _matrix(self, matrix: Matrix) -> Declaration:
        kind = f"{'array[G] ' * self.cells.grouped}{matrix.type}[{len(matrix.block.nodes)}]"
        members = comment(", ".join(node.name for node in matrix.block.nodes))
        return Declaration(kind, matrix.name, f"{MATRIX_MEANINGS[matrix.type]} of {members}")

    def _mark_redundant(self, block: CovarianceBlock) -> None:
        name, grouped = self.cells.redundant_name(block), self.cells.grouped
        marks = [[float((g, node) in block.redundant) for node in block.nodes] for g in range(self.spec.n_groups)]
        self._numbers[name] = marks if grouped else marks[0]
        remark = f"1 for each of {listed(block.nodes)} that those before it determine"
        self.part.data.append(Declaration(f"{'array[G] ' * grouped}vector[{len(block.nodes)}]", name, remark))

    def _with_one_group(self) -> None:
        self.part.transformed += map(self._before_shifts, map(self.constraints.derived, self.spec.constraints))
        shifted = []
        for vector in self.centred:
            rows = [self.centring.row(parameter) for parameter in vector.parameters]
            sign = 1 if vector.symbol == "tau" else -1
            shifts = self.cells.vector([self.centring.shift(row) * sign if row else ZERO for row in rows])
            shifted.append(self._flat(vector, f"{self._unshifted(vector)} {'+' if sign > 0 else '-'} {shifts}"))
        if shifted:
            shifted = [*map(self._before_shifts, shifted)]
            steps = [*map(self._before_shifts, needed(self.centring.steps, text(shifted)))]
            self.part.transformed.append(render("centring", steps=steps, shifted=shifted, locals=None))

    def _before_shifts(self, declaration: Declaration) -> Declaration:
        """An intercept that a constraint or a slope depends on takes no shift, so it is read as sampled."""
        value = str(declaration.value)
        for vector in self.centred:
            value = re.sub(rf"\b{vector.name}\[", f"{self._unshifted(vector)}[", value)
        return replace(declaration, value=value)

    def _with_groups(self) -> None:
        cells, lines = self.cells, self.part.transformed
        self._numbers |= cells.places_in_pool()
        self.part.data += [
            Declaration(f"array[G, {len(rows)}] int", f"{name}_at", f"where each group's {name} stands in values")
            for name, rows in cells.picked.items()
        ]
        pieces = [
            self._unshifted(v) if v in self.centred else f"square({v.name})" if v.symbol in SD_SYMBOLS else v.name
            for v in self.parameters.vectors
        ]
        pieces += [f"rep_vector(0, {len(self.spec.constraints)})"] if self.spec.constraints else []
        pieces += [cells.vector([constant(value) for value in cells.fixed])] if cells.fixed else []
        remark = "Every distinct value, free or fixed. Groups that share a parameter point to the same entry."
        lines.append(Declaration(f"vector[{len(cells.pool)}]", "values", remark, appended("row", pieces)))
        lines += self.constraints.in_pool() if self.spec.constraints else []
        lines += self._shifts_in_pool() if self.centred else []

    def _shifts_in_pool(self) -> list[Line]:
        """Each intercept takes the shift of the first group that holds it."""
        rows = {p: self.centring.row(p) for vector in self.centred for p in vector.parameters}
        shifts = list(dict.fromkeys(self.centring.shift(row) for row in rows.values() if row))

        def place(row: Row | None, group: int | None = None) -> int:
            if row is None:
                return 1
            return 2 + (row.group if group is None else group) * len(shifts) + shifts.index(self.centring.shift(row))

        shifted: list[Line] = []
        for vector in self.centred:
            own = [rows[parameter] for parameter in vector.parameters]
            first = [place(row, 0) if row and self.centring.follows_first_group(row) else 1 for row in own]
            value = f"{self._unshifted(vector)} + shifts[{vector.name}_shift]"
            tables = {f"{vector.name}_shift": [place(row) for row in own]}
            if set(first) != {1}:
                value += f" - shifts[{vector.name}_baseline]"
                tables[f"{vector.name}_baseline"] = first
            self._numbers |= tables
            self.part.data += [Declaration(f"array[{len(own)}] int", name) for name in tables]
            start = self.cells.pool[vector.parameters[0]]
            shifted += [self._flat(vector, value), f"values[{start}:{start + len(own) - 1}] = {vector.name};"]
        entries = self.cells.vector(shifts)
        steps = needed([*self.cells.group_vectors(), *self.centring.steps], entries)
        return [render("centring", steps=steps, shifted=shifted, locals=(len(shifts), entries))]


def _remark(row: Row) -> str:
    if row.op == "~~" and row.prior and row.prior.on:
        return f" ({row.prior.on})"
    return f" ({row.label})" if row.label[:1].isalpha() else ""
