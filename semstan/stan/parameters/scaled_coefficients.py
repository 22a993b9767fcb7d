"""Tuning: a latent variable's loadings and effects are sampled times its SD.

The data determine that product. So under a marker that hardly loads, a loading is the wider the smaller the SD is,
which makes a funnel. Where the SD is all but 0 the prior takes over, and a floor under the SD leaves the loading as it
is. Any positive multiplier gives the same posterior, so a rough SD will do: that of uncorrelated predictors.
"""

from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import Any

import numpy as np

from semstan.analysis.priors.coordinates import orthogonalized_effects
from semstan.analysis.scales import Typical
from semstan.arrays import Floats
from semstan.ir.equations import ancestors
from semstan.ir.table import Node, Row
from semstan.stan.code import Code
from semstan.stan.expressions import Expression, Name, joined
from semstan.stan.literals import appended, sparse_rows
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.step import Step
from semstan.stan.parameters.vectors import Vector
from semstan.stan.templates import render

FLOOR = 0.07  # of the latent's typical SD: about a weak loading's standard error over its prior SD

type Sources = frozenset[int]  # the rows whose standardized squares add up to a latent's standardized variance


class ScaledCoefficients:
    """`vectors` hold a coefficient that is scaled, and `inputs` what its multiplier depends on.

    `explained` has what predictors add to each variance that an ordinal marker sets, for `standardizing.py`.
    """

    def __init__(self, cells: Cells) -> None:
        self.shared, self.spec, self._sparse = cells.shared, cells.parameters.spec, cells.grouped
        every = cells.parameters.vectors if cells.parameters.tuned else []
        unbounded = (v for v in every if (v.lower, v.upper) == (-inf, inf) and not v.standardized)
        coefficients = [vector for vector in unbounded if vector.symbol in ("lambda", "beta")]
        usable = [*coefficients, *(v for v in every if v.symbol == "sigma" and not v.limit)]
        self._usable = {parameter for vector in usable for parameter in vector.parameters}
        self._known: dict[tuple[Node, int], Sources] = {}
        found = {p: self._of_parameter(p) for vector in coefficients for p in vector.parameters}
        self._sources = {parameter: rows for parameter, rows in found.items() if rows}
        self.vectors = [vector for vector in coefficients if self._sources.keys() & vector.parameters]
        self.explained = {p: rows for p in cells.parameters.items.markers if (rows := self._explained(p))}
        read = {self.spec.rows[i].parameter for rows in (self._sources | self.explained).values() for i in rows}
        self.inputs = [vector for vector in usable if read.intersection(vector.parameters)]
        self.width = sum(len(vector.parameters) for vector in self.inputs)

    def name(self, vector: Vector) -> Name:
        return joined(vector.name, "_scaled")

    def step(self, result: Callable[[Vector], Name]) -> Step:
        """`result` names a vector as this step leaves it."""
        if not self.vectors:
            return Step(Code())
        vectors = [(vector.name, result(vector), len(vector.parameters)) for vector in self.vectors]
        inputs, width = self.input_vector(result), self.width
        code = render("parameters/scaled_coefficients", vectors=vectors, inputs=inputs, k=width, sparse=self._sparse)
        return Step(code)

    def input_vector(self, result: Callable[[Vector], Name]) -> Expression:
        unscaled = {vector: vector.name if vector.symbol == "sigma" else result(vector) for vector in self.inputs}
        return appended("row", [self.name(v) if v in self.vectors else name for v, name in unscaled.items()])

    def input_values(self, values: Mapping[Name, Floats], scaled: Mapping[Vector, Floats]) -> Floats:
        return np.concatenate([np.empty(0), *(scaled.get(vector, values[vector.name]) for vector in self.inputs)])

    def shares(self, sources: Sequence[Sources], typical: Typical) -> Floats:
        """Times the squares of the inputs, these give latents' variances over their typical ones."""
        columns = {p: place for place, p in enumerate(p for one in self.inputs for p in one.parameters)}
        weights = np.zeros((len(sources), len(columns)))
        for place, indices in enumerate(sources):
            for index in indices:
                row = self.spec.rows[index]
                weights[place, columns[row.parameter or 0]] += typical.units[index] ** (-1 if row.is_variance else -2)
        return weights

    def data(self, typical: Typical) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for vector in self.vectors:
            floor, weights = self._weights(vector, typical)
            own = sparse_rows("weights", weights) if self._sparse else {"weights": weights}
            found |= {f"{vector.name}_{key}": value for key, value in {"floor": floor, **own}.items()}
        return found

    def sampled(self, values: Mapping[Name, Floats], typical: Typical) -> dict[Vector, Floats]:
        """The scaled vectors, from all vectors as this step leaves them. Each pass settles one more link of a chain."""
        weights, scaled = {vector: self._weights(vector, typical) for vector in self.vectors}, dict[Vector, Floats]()
        for _ in self._known if self.vectors else ():
            squares = self.input_values(values, scaled) ** 2
            before = scaled
            scaled = {v: values[v.name] * np.sqrt(floor + own @ squares) for v, (floor, own) in weights.items()}
            if before and all(np.array_equal(before[vector], scaled[vector]) for vector in scaled):
                break
        return scaled

    def _weights(self, vector: Vector, typical: Typical) -> tuple[Floats, Floats]:
        """Each multiplier's square is its floor plus these weights times the squares of the inputs."""
        sources = [self._sources.get(parameter, frozenset()) for parameter in vector.parameters]
        return np.array([FLOOR**2 if own else 1.0 for own in sources]), self.shares(sources, typical)

    def _explained(self, variance: int) -> Sources:
        found = self._common([self._of_latent(row.outcome, row.group) for row in self.spec.rows_of(variance)])
        return found.difference(self.spec.holders[variance])

    def _common(self, found: Sequence[Sources]) -> Sources:
        parameters = {frozenset(self.spec.rows[index].parameter for index in one) for one in found}
        return found[0] if len(parameters) == 1 else frozenset()

    def _of_parameter(self, parameter: int) -> Sources:
        """Empty unless it multiplies one latent. One that groups share would tie their own SDs to each other."""
        found = self._common([self._of_predictor(row) for row in self.spec.rows_of(parameter)])
        return frozenset() if parameter in self.spec.linked else found

    def _of_predictor(self, row: Row) -> Sources:
        if not row.is_coefficient or len(row.predictors) > 1 or row.knots or row.lags:
            return frozenset()
        key = self.spec.node(row.predictors[0], row.level), row.group
        if key not in self._known:
            self._known[key] = self._of_latent(*key)
        return self._known[key]

    def _of_latent(self, node: Node, group: int) -> Sources:
        """Empty if its SD is fixed, or is not all that its coefficients multiply, as where it has a mean."""
        system = self.shared.system
        if not self.spec.is_latent(node) or node in ancestors(system, node) | orthogonalized_effects(self.spec):
            return frozenset()
        equation, found = system[node], set[int]()
        terms = [term for term in equation.terms if not term.lags]  # a latent's past only magnifies the rest
        if self.shared.row(equation.intercept, group) or any(t.row is None or t.smooth for t in terms):
            return frozenset()
        for index in (equation.variance, *(term.row for term in terms)):
            if index is None or not (row := self.shared.row(index, group)):
                continue
            own = {self.shared.places[index][group] or 0} if row.parameter in self._usable else set()
            if not (own := own or (set() if row.free else set(self._of_predictor(row)))):  # a marker passes its own on
                return frozenset()
            found |= own
        return frozenset(found)
