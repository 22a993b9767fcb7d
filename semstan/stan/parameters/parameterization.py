"""What is sampled, and the sequence of steps from that to the model's parameters.

Standardizing, softplus, scaling and centring only tune the program for the sampler, as preconditioning does later.
The other steps belong to the model: they keep values in their ranges, meet its constraints, or give the coordinates
that have the priors.
"""

from collections.abc import Iterator, Mapping
from math import inf
from typing import Any

import numpy as np

from semstan.analysis.priors.coordinates import coefficient_coordinates
from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.analysis.scales import Typical
from semstan.arrays import Floats
from semstan.stan.algebra import constant
from semstan.stan.expressions import Expression, Name, array_of, call, joined
from semstan.stan.literals import appended
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.centring import Centring
from semstan.stan.parameters.constraints import bounded, equalities, equalities_in_groups, inequalities, place_in_bounds
from semstan.stan.parameters.orthogonal import Orthogonal
from semstan.stan.parameters.scaled_coefficients import ScaledCoefficients
from semstan.stan.parameters.shrinkage import CrossLoadingScale
from semstan.stan.parameters.smooth_weights import SmoothWeights
from semstan.stan.parameters.softplus import Softplus
from semstan.stan.parameters.standardizing import Standardizing
from semstan.stan.parameters.step import Step, in_sequence
from semstan.stan.parameters.vectors import SD_SYMBOLS, Vector
from semstan.stan.templates import macros, render
from semstan.stan.types import Type, stan_type


class Parameterization:
    def __init__(self, cells: Cells, with_likelihood: bool) -> None:
        self.cells, self.parameters, self.spec = cells, cells.parameters, cells.parameters.spec
        self.centring, self.orthogonal = Centring(cells, with_likelihood), Orthogonal(cells)
        self._weights, self._scaled = SmoothWeights(cells), ScaledCoefficients(cells)
        self._cross = CrossLoadingScale(cells)
        self._softplus = [vector for vector in self.parameters.vectors if vector.softplus]
        self.standardizing = Standardizing(self.parameters, self._scaled, self.source)
        self.code, self._data = in_sequence(self._steps())

    def source(self, vector: Vector) -> Name:
        """The name under which a vector is sampled, or else is left by the steps that undo standardizing or scaling."""
        if vector is self._cross.vector:
            return self._cross.source(vector)
        if vector.softplus or vector is self._weights.vector:
            return joined(vector.plain_name, "_raw")
        if vector.plain_name != vector.name:
            return vector.plain_name
        if vector in self.orthogonal.vectors:
            return joined(vector.name, "_orthogonal")
        return joined(vector.name, "_centred") if vector in self.centring.vectors else vector.name

    def as_sampled(self, vector: Vector) -> Expression:
        """The sampled variable as a Stan vector; thresholds, an array of ordered vectors, are put end to end."""
        return call("stacked", self.source(vector)) if _is_array(vector) else self.source(vector)

    def as_measured(self, vector: Vector) -> Expression:
        """A vector in coordinates in which a likelihood is close to quadratic, even where an SD is 0."""
        if vector.symbol in SD_SYMBOLS:
            return call("square", vector.name)
        if vector is self._weights.vector:
            return self._weights.changes_of_slope
        return vector.name if vector.limit or vector is self._cross.vector else self.as_sampled(vector)

    def is_transformed(self, parameter: int) -> bool:
        """Whether a coefficient, intercept or threshold is sampled centred or orthogonalized."""
        return parameter in self.orthogonal.combinations or parameter in self.centring.rows

    def data(self, typical: Typical) -> dict[Any, Any]:
        found = {**self._data, **self._scaled.data(typical), **self.standardizing.data(typical)}
        for vector in self._softplus:
            scale, sharpness = Softplus.of(self.spec, vector, typical)
            found |= {f"{vector.plain_name}_softplus_scale": scale, f"{vector.plain_name}_sharpness": sharpness}
        return found

    def sampled(self, values: Floats, typical: Typical) -> dict[Any, Any]:
        """One set of the table's values as the variables that are sampled: the steps, backwards."""
        moved = {p for vector in self.parameters.vectors for p in vector.parameters if self.is_transformed(p)}
        on_basis = coefficient_coordinates(self.cells.shared, values)
        stan = self.parameters.to_stan(np.where([row.parameter in moved for row in self.spec.rows], on_basis, values))
        found: dict[Any, Any] = {matrix.name: stan[matrix.name] for matrix in self.parameters.matrices}
        for vector in self.parameters.vectors:
            value = place_in_bounds(self.spec, vector.limit, values) if vector.limit else stan[vector.name]
            if vector.softplus:
                value = Softplus.of(self.spec, vector, typical).inverse(value)
            if vector is self._weights.vector:
                value = self._weights.sampled(values, value)
            if vector is self._cross.vector:
                value = self._cross.sampled(values)
            if vector.partly_free:
                value = vector.partly_free.partial_correlations(value.reshape(self.spec.n_groups, -1)).ravel()
            found[self.source(vector)] = value.reshape(-1, vector.ordered) if _is_array(vector) else value
        scaled = self._scaled.sampled(stan, typical)
        for vector, value in scaled.items():
            del found[self.source(vector)]
            found[self._scaled.name(vector)] = value
        raw = {vector: found.pop(name) for vector, name in self.standardizing.results.items()}
        return found | self.standardizing.sampled(raw, self._scaled.input_values(stan, scaled), typical)

    def _steps(self) -> Iterator[Step]:
        cells = self.cells
        centred = {vector.name: self._before_centring(vector) for vector in self.centring.vectors}
        yield self._declarations()
        yield matrix_declarations(cells)
        yield self.standardizing.factor_sds()
        yield Step(render("parameters/softplus", vectors=self._softplus))
        yield from self.standardizing.steps()
        yield self._scaled.step(self.source)
        yield from self.orthogonal.steps(self.source, self._before_centring)
        yield self._weights.step()
        for vector in self.parameters.vectors:
            if block := vector.partly_free:
                layout = {"places": [*map(array_of, block.places)], "groups": self.spec.n_groups}
                yield Step(render("parameters/partial_correlations", name=vector.name, block=block, **layout))
        yield from bounded(cells, centred)
        if cells.grouped and cells.positions:
            yield self._values(centred | {v.name: self.source(v) for v in [self._cross.vector] if v})
        yield from equalities_in_groups(cells) if cells.grouped else equalities(cells, centred)
        yield from self._cross.steps()
        yield self.centring.step(centred)
        yield inequalities(cells)

    def _before_centring(self, vector: Vector) -> Expression:
        if vector in self.orthogonal.vectors:
            return joined(vector.name, "_centred") if vector in self.centring.vectors else vector.name
        return self.as_sampled(vector)

    def _declarations(self) -> Step:
        cells, vectors = self.cells, self.parameters.vectors
        names = {v: self.standardizing.source(v) if v.standardized else self.source(v) for v in vectors}
        names |= {vector: self._scaled.name(vector) for vector in self._scaled.vectors}
        code = render(
            "parameters/declarations",
            vectors=[(v, _type(v), names[v], [*map(self._entry, v.parameters)]) for v in vectors],
            thresholds=[vector for vector in vectors if _is_array(vector) and vector not in self.centring.vectors],
            scaled=self._scaled.vectors,
            grouped=cells.grouped,
        )
        return Step(code)

    def _entry(self, parameter: int) -> str:
        """A parameter's row, with its label or the coordinates that it is sampled in."""
        row = self.spec.row_of(parameter)
        label = row.label if row.label[:1].isalpha() else ""
        note = row.prior.on if row.op == "~~" and row.prior and row.prior.on else label
        return f"{self.spec.row_name(row)} ({note})" if note else self.spec.row_name(row)

    def _values(self, centred: Mapping[Name, Expression]) -> Step:
        """Gathers the values of all groups. Constraints, cross-loadings and centring then set their own entries."""
        cells, groups = self.cells, range(self.spec.n_groups)
        pieces = [
            call("square", v.name) if v.symbol in SD_SYMBOLS else v.name.replaced(centred)
            for v in self.parameters.vectors
        ]
        if self.spec.constraints:
            pieces.append(call("rep_vector", 0, len(self.spec.constraints)))
        if cells.fixed:
            pieces.append(cells.vector([constant(value) for value in cells.fixed]))
        data = {
            f"{name}_at": [[cells.position(index, group) for index in rows] for group in groups]
            for name, rows in cells.group_rows.items()
        }
        code = macros("parameters/cells").values(len(cells.positions), appended("row", pieces), cells.group_rows)
        return Step(code, data)


def matrix_declarations(cells: Cells) -> Step:
    """The blocks under one prior, and the data that mark redundant variables or fill a block of shrunk entries."""
    parameters, groups = cells.parameters, range(cells.parameters.spec.n_groups)
    singular = {cells.redundant_name(block): block for block in parameters.blocks if block.redundant}

    def names(block: CovarianceBlock) -> list[str]:
        """The plain program has a name of its own for a cluster's part of an outcome."""
        if not cells.notation:
            return [node.name for node in block.nodes]
        own = [node.name if node.is_row_level else cells.variable(node).text for node in block.nodes]
        return [f"the adjusted {own[0]}", *own[1:]] if cells.is_orthogonalized(block) else own

    gathered = dict(map(cells.gathered_places, filter(cells.is_gathered, parameters.blocks)))
    code = render(
        "parameters/matrices",
        gathered=gathered,
        matrices=[(cells.type_per_group(m.type, len(m.block.nodes)), m, names(m.block)) for m in parameters.matrices],
        singular_blocks=[(cells.type_per_group("vector", len(b.nodes)), n, b.nodes) for n, b in singular.items()],
    )
    marks = {name: [[(g, node) in b.redundant for node in b.nodes] for g in groups] for name, b in singular.items()}
    return Step(code, {name: cells.per_group(own) for name, own in marks.items()} | gathered)


def _type(vector: Vector) -> Type:
    size = len(vector.parameters)
    if _is_array(vector):
        return stan_type("ordered", vector.ordered, array=[size // vector.ordered])
    return stan_type(
        "vector", size, lower=-inf if vector.softplus or vector.standardized else vector.lower, upper=vector.upper
    )


def _is_array(vector: Vector) -> bool:
    return bool(vector.ordered) and not vector.standardized
