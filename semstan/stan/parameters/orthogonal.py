"""From the coefficients of orthogonalized predictors, which are sampled, to the user's."""

from collections.abc import Callable
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from semstan.analysis.priors.coordinates import basis_of, combination_matrix, effects_matrices
from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.arrays import Floats
from semstan.stan.declarations import Declaration
from semstan.stan.literals import appended
from semstan.stan.names import listed
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.vectors import Vector
from semstan.stan.part import Part, render


class Orthogonal:
    """`vectors` hold a parameter that is sampled as a combination. What is written depends on no value of the data."""

    def __init__(self, cells: Cells) -> None:
        self.cells, self.spec = cells, cells.parameters.spec
        self.combinations = {one.parameter: one for one in basis_of(self.spec).combinations}
        self.vectors = [v for v in cells.parameters.vectors if self.combinations.keys() & set(v.parameters)]
        self.data: dict[str, Any] = {}
        self.in_group: list[Declaration] = []  # what the loop over groups picks from the data

    def part(self, source: Callable[[Vector], str], result: Callable[[Vector], str]) -> Part:
        """`source` names a vector as it is sampled, and `result` as this step leaves it."""
        part = Part()
        steps = [self._step(part, vector, source, result(vector)) for vector in self.vectors]
        if steps:
            part.transformed.append(
                render("orthogonal", steps=steps, sparse=self.cells.grouped, moves=self._moves(part))
            )
        for block in self.cells.parameters.blocks:
            if (matrices := effects_matrices(self.spec, block.nodes)) is not None:
                part.data.append(self._effects(block, np.linalg.inv(matrices)))
        return part

    def _moves(self, part: Part) -> list[tuple[str, str]]:
        """Each coefficient with what its latents' means add to it, after the coefficients that this reads."""
        products = {parameter: one.products for parameter, one in self.combinations.items() if one.products}
        inputs = {parameter: [p for factors, _ in own for p in factors] for parameter, own in products.items()}
        references, weights, moves = self.cells.references, list[float](), []
        for parameter in filter(products.__contains__, TopologicalSorter(inputs).static_order()):
            terms = []
            for factors, weight in products[parameter]:
                weights.append(weight)
                terms.append(" * ".join([f"centring_weight[{len(weights)}]", *(references[p] for p in factors)]))
            moves.append((references[parameter], " + ".join(terms)))
        if weights:
            self.data["centring_weight"] = weights
            part.data.append(Declaration(f"vector[{len(weights)}]", "centring_weight", "from the predictors' means"))
        return moves

    def _effects(self, block: CovarianceBlock, inverses: Floats) -> Declaration:
        name, kind = self.cells.basis_name(block), f"matrix[{len(block.nodes)}, {len(block.nodes)}]"
        remark = f"makes {listed(block.nodes)} from the orthogonalized ones, which have the priors"
        if not self.cells.grouped:
            self.data[name] = inverses[0]
            return Declaration(kind, name, remark)
        of_all = self.cells.variable(block.nodes[0], "_bases")
        self.data[of_all] = inverses
        self.in_group.append(Declaration(kind, name, value=f"{of_all}[g]"))
        return Declaration(f"array[G] {kind}", of_all, remark)

    def _step(self, part: Part, vector: Vector, source: Callable[[Vector], str], result: str) -> dict[str, Any]:
        needed = self._inputs(vector)
        vectors = [vector, *(v for v in self.cells.parameters.vectors if v != vector and needed & set(v.parameters))]
        inputs = [parameter for each in vectors for parameter in each.parameters]
        everything = list(dict.fromkeys([*inputs, *(p for v in self.cells.parameters.vectors for p in v.parameters)]))
        matrix, constants = combination_matrix(self.spec, everything)
        inverse, size, name = np.linalg.inv(matrix)[: len(vector.parameters)], len(vector.parameters), vector.name
        weights = inverse[:, : len(inputs)]
        if self.cells.grouped:
            rows, columns = np.nonzero(weights)
            starts = np.searchsorted(rows, np.arange(size + 1)) + 1
            numbers = {"basis_from": starts, "basis": weights[rows, columns], "basis_at": columns + 1}
            count = f"{name}_basis_from[{size + 1}] - 1"
            types = [f"array[{size + 1}] int", f"vector[{count}]", f"array[{count}] int"]
        else:
            numbers, types = {"basis": weights}, [f"matrix[{size}, {len(inputs)}]"]
        if offset := any(self.combinations[p].constant is not None for p in needed & self.combinations.keys()):
            numbers["offset"] = -inverse @ constants
            types.append(f"vector[{size}]")
        self.data |= {f"{name}_{key}": value for key, value in numbers.items()}
        part.data += [Declaration(kind, f"{name}_{key}") for kind, key in zip(types, numbers, strict=True)]
        sampled = appended("row", [*map(source, vectors)])
        return {
            "name": name,
            "result": result,
            "size": size,
            "inputs": len(inputs),
            "sampled": sampled,
            "offset": offset,
        }

    def _inputs(self, vector: Vector) -> set[int]:
        """The sampled parameters that a vector depends on, its own included."""
        found, waiting = set[int](), set(vector.parameters)
        while waiting:
            found |= waiting
            own = (self.combinations[parameter] for parameter in waiting & self.combinations.keys())
            waiting = {other for one in own for other, _ in one.weights} - found
        return found
