"""The steps from the coefficients of orthogonalized predictors, which are sampled, to the user's."""

from collections.abc import Callable, Iterator
from graphlib import TopologicalSorter

import numpy as np

from semstan.analysis.priors.coordinates import basis_of, combination_matrix, effects_matrices
from semstan.stan.expressions import Name, Operand, at, chained
from semstan.stan.literals import appended, sparse_rows
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.step import Step
from semstan.stan.parameters.vectors import Vector
from semstan.stan.templates import macros


class Orthogonal:
    """`vectors` hold a parameter that is sampled as a combination. What is written depends on no value of the data."""

    def __init__(self, cells: Cells) -> None:
        self.cells, self.spec, self._write = cells, cells.parameters.spec, macros("parameters/orthogonal")
        self.combinations = {one.parameter: one for one in basis_of(self.spec).combinations}
        self.vectors = [v for v in cells.parameters.vectors if self.combinations.keys() & v.parameters]

    def steps(self, source: Callable[[Vector], Name], result: Callable[[Vector], Operand]) -> Iterator[Step]:
        """`source` names a vector as it is sampled, and `result` as these steps leave it."""
        yield from (self._coefficients(vector, source, result(vector)) for vector in self.vectors)
        if any(one.products for one in self.combinations.values()):
            yield self._latent_means()
        for block in self.cells.parameters.blocks:
            if (matrices := effects_matrices(self.spec, block.nodes)) is not None:
                name, k = self.cells.variable(block.nodes[0], "_basis"), len(block.nodes)
                code = self._write.effects(self.cells.type_per_group("matrix", k, k), name, block.nodes)
                yield Step(code, {name: self.cells.per_group(np.linalg.inv(matrices))})

    def _latent_means(self) -> Step:
        """Takes from each coefficient what its latents' means add to it, after the coefficients that this reads."""
        products = {parameter: one.products for parameter, one in self.combinations.items() if one.products}
        inputs = {parameter: [p for factors, _ in own for p in factors] for parameter, own in products.items()}
        references, weights, corrections = self.cells.references, list[float](), []
        for parameter in filter(products.__contains__, TopologicalSorter(inputs).static_order()):
            terms = []
            for factors, weight in products[parameter]:
                weights.append(weight)
                terms.append(chained("*", [at("centring_weight", len(weights)), *(references[p] for p in factors)]))
            corrections.append((references[parameter], chained("+", terms)))
        return Step(self._write.latent_means(len(weights), corrections), {"centring_weight": weights})

    def _coefficients(self, vector: Vector, source: Callable[[Vector], Name], result: Operand) -> Step:
        needed, size, sparse = self._inputs(vector), len(vector.parameters), self.cells.grouped
        vectors = [vector, *(v for v in self.cells.parameters.vectors if v != vector and needed & set(v.parameters))]
        inputs = [parameter for each in vectors for parameter in each.parameters]
        everything = list(dict.fromkeys([*inputs, *(p for v in self.cells.parameters.vectors for p in v.parameters)]))
        matrix, constants = combination_matrix(self.spec, everything)
        inverse = np.linalg.inv(matrix)[:size]
        weights = inverse[:, : len(inputs)]
        data = {"basis": weights, "offset": -inverse @ constants}
        if sparse:
            data |= sparse_rows("basis", weights)
        offset = any(self.combinations[p].constant is not None for p in needed & self.combinations.keys())
        sampled, first = appended("row", [*map(source, vectors)]), vector == self.vectors[0]
        code = self._write.coefficients(vector.name, result, size, len(inputs), sampled, offset, sparse, first)
        return Step(code, {f"{vector.name}_{key}": value for key, value in data.items()})

    def _inputs(self, vector: Vector) -> set[int]:
        """The sampled parameters that a vector depends on, its own included."""
        found, waiting = set[int](), set(vector.parameters)
        while waiting:
            found |= waiting
            own = (self.combinations[parameter] for parameter in waiting & self.combinations.keys())
            waiting = {other for one in own for other, _ in one.weights} - found
        return found
