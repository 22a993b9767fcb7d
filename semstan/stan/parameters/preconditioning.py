"""A program's parameters as a linear map of new ones, which is how the sampler gets a metric that is dense in part.

Stan's own metric is diagonal or else wholly dense, at a cost that is cubic in the parameters. Groups are independent
given the parameters that they share, so this map needs only a block for each group. Sampled latents stay out of it.
Users never see this program. Its names have two underscores, which no name of theirs can.
"""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.stan.algebra import number
from semstan.stan.declarations import Declaration
from semstan.stan.parameters.parameterization import Unknowns
from semstan.stan.parameters.vectors import Matrix, Vector
from semstan.stan.part import Line, Part, render

WHITE = "white__z"
SHARED = -1
DATA = [
    Declaration("int", "white__shared"),
    Declaration("int", "white__groups"),
    Declaration("int", "white__widest"),
    Declaration("array[white__groups + 1] int", "white__ends"),
    Declaration("array[white__ends[white__groups + 1]] int", "white__place"),
    Declaration("vector[size(white__place)]", "white__centre"),
    Declaration("matrix[size(white__place), white__shared]", "white__across"),
    Declaration("matrix[size(white__place), white__widest]", "white__within"),
]


class Constrained(NamedTuple):
    """A variable, or an array of `copies`, that Stan's own `transform` makes from `length` coordinates."""

    type: str
    name: str
    copies: int
    length: int
    transform: str


class Preconditioning:
    def __init__(self, unknowns: Unknowns) -> None:
        self.unknowns, self.parameters = unknowns, unknowns.parameters
        owners = np.array([*self._owners()])
        self.size = len(owners)
        self.shared = np.flatnonzero(owners == SHARED)
        self.blocks = [np.flatnonzero(owners == group) for group in np.unique(owners[owners != SHARED])]
        self._widest = max(map(len, self.blocks), default=0)

    @property
    def width(self) -> int:
        """The most coordinates whose covariances are used together."""
        return len(self.shared) + self._widest

    def part(self) -> Part:
        """What takes the place of the declarations of the model's parameters."""
        variables = [*map(self._vector, self.parameters.vectors), *map(self._matrix, self.parameters.matrices)]
        starts = accumulate((max(1, variable.copies) * variable.length for variable in variables), initial=1)
        transformed: list[Line] = [
            *(Declaration(f"array[{v.copies}] " * bool(v.copies) + v.type, v.name) for v in variables),
            render("preconditioning", size=self.size, variables=zip(variables, starts, strict=False)),
        ]
        return Part(DATA, [Declaration(f"vector[{self.size}]", WHITE)], transformed)

    def bind(self, cov: Floats, points: Floats) -> tuple[dict[str, Any], Floats]:
        """The data that make a unit metric act as the inverse metric `cov`, and the points' new coordinates."""
        from scipy.linalg import solve_triangular

        shared, centre = len(self.shared), points.mean(axis=0)
        order = np.concatenate([self.shared, *self.blocks])
        ends = np.cumsum([shared, *map(len, self.blocks)])
        root = np.zeros((self.size, self.size))
        root[:shared, :shared] = _root(cov, self.shared)
        within = np.zeros((self.size, self._widest))
        for block, (start, end) in zip(self.blocks, pairwise(ends), strict=True):
            rows = _root(cov, np.r_[self.shared, block])[shared:]
            root[start:end, :shared] = rows[:, :shared]
            root[start:end, start:end] = within[start:end, : end - start] = rows[:, shared:]
        values = (shared, len(self.blocks), self._widest, ends, np.argsort(order) + 1, centre, root[:, :shared], within)
        data = {declaration.name: value for declaration, value in zip(DATA, values, strict=True)}
        return data, solve_triangular(root, (points - centre)[:, order].T, lower=True).T

    def _owners(self) -> Iterator[int]:
        """For each coordinate, the only group that it bears on."""
        spec = self.parameters.spec
        tied = spec.linked
        for vector in self.parameters.vectors:
            for parameter in vector.parameters:
                groups = {spec.rows[index].group for index in spec.holders[parameter]}
                yield SHARED if len(groups) > 1 or parameter in tied else groups.pop()
        for matrix in self.parameters.matrices:
            yield from np.repeat(range(spec.n_groups), matrix.coordinates)

    def _vector(self, vector: Vector) -> Constrained:
        name, size, run = self.unknowns.source(vector), len(vector.parameters), vector.ordered
        if run:
            return Constrained(f"vector[{run}]", name, size // run, run, "ordered_jacobian({})")
        sides = () if vector.soft else (("lower", vector.lower), ("upper", vector.upper))
        limits = {side: number(limit) for side, limit in sides if np.isfinite(limit)}
        transform = f"{'_'.join(limits)}_bound_jacobian({{}}, {', '.join(limits.values())})" if limits else "{}"
        return Constrained(f"vector[{size}]", name, 0, size, transform)

    def _matrix(self, matrix: Matrix) -> Constrained:
        k, copies = len(matrix.block.nodes), self.parameters.spec.n_groups * self.parameters.grouped
        transform = f"{matrix.type}_jacobian({{}}, {k})"
        return Constrained(f"matrix[{k}, {k}]", matrix.name, copies, matrix.coordinates, transform)


def _root(cov: Floats, coordinates: Ints) -> Floats:
    return np.linalg.cholesky(cov[np.ix_(coordinates, coordinates)])
