"""Tuning: the parameters as a linear map of whitened ones, which gives the sampler a metric that is dense in part.

Stan's own metric is diagonal or else wholly dense, at a cost that is cubic in the parameters. Groups are independent
given the parameters that they share, so this map needs only a block for each group. Sampled latents stay out of it.
Users never see this program.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.stan.code import Code
from semstan.stan.expressions import Expression, Name
from semstan.stan.parameters.parameterization import Parameterization
from semstan.stan.templates import render
from semstan.stan.types import SQUARE, Type

WHITE = "white__z"
SHARED = -1


class Constrained(NamedTuple):
    """A variable that Stan's own `transform` makes from `length` coordinates, or an array of such."""

    type: Type
    name: Name
    start: int
    length: int
    transform: str
    arguments: tuple[Expression, ...]


class Preconditioning:
    """`shared` are the coordinates that bear on several groups, and `blocks` those of each group alone."""

    def __init__(self, parameterization: Parameterization) -> None:
        self.parameters, self._declared = parameterization.parameters, parameterization.code.block("parameters")
        owners = np.array([*self._owners(parameterization.standardizing.followed())])
        self.size, self.shared = len(owners), np.flatnonzero(owners == SHARED)
        self.blocks = [np.flatnonzero(owners == group) for group in np.unique(owners[owners != SHARED])]
        self._order = np.concatenate([self.shared, *self.blocks])
        self._ends = np.cumsum([len(self.shared), *map(len, self.blocks)])
        self._widest = max(map(len, self.blocks), default=0)
        self.width = len(self.shared) + self._widest  # the most coordinates whose covariances are used together

    def code(self) -> Code:
        sizes = {"size": self.size, "shared": len(self.shared), "blocks": len(self.blocks), "widest": self._widest}
        return render("parameters/preconditioning", variables=[*self._variables()], **sizes)

    def data(self, cov: Floats, centre: Floats) -> dict[str, Any]:
        """What makes a unit metric act as the inverse metric `cov`: the nonzero blocks of its Cholesky factor."""
        shared = len(self.shared)
        across, within = np.zeros((self.size, shared)), np.zeros((self.size, self._widest))
        across[:shared] = _root(cov, self.shared)
        for block, (start, end) in zip(self.blocks, pairwise(self._ends), strict=True):
            rows = _root(cov, np.r_[self.shared, block])[shared:]
            across[start:end], within[start:end, : end - start] = rows[:, :shared], rows[:, shared:]
        places = {"from": self._ends[:-1] + 1, "to": self._ends[1:], "place": np.argsort(self._order) + 1}
        values = places | {"centre": centre, "across": across, "within": within}
        return {f"white__{key}": value for key, value in values.items()}

    def whitened(self, data: dict[str, Any], points: Floats) -> Floats:
        """The new coordinates of the model's parameters at these points, by forward substitution block after block."""
        from scipy.linalg import solve_triangular

        shared, across, within = len(self.shared), data["white__across"], data["white__within"]
        white = (points[:, : self.size] - data["white__centre"])[:, self._order].T
        white[:shared] = solve_triangular(across[:shared], white[:shared], lower=True)
        for start, end in pairwise(self._ends):
            rest = white[start:end] - across[start:end] @ white[:shared]
            white[start:end] = solve_triangular(within[start:end, : end - start], rest, lower=True)
        return white.T

    def _owners(self, followed: set[int | None]) -> Iterator[int]:
        """For each coordinate, the only group that it bears on."""
        spec = self.parameters.spec
        for vector in self.parameters.vectors:
            for parameter in vector.parameters:
                groups = {spec.rows[index].group for index in spec.holders[parameter]}
                yield SHARED if len(groups) > 1 or parameter in spec.linked or parameter in followed else groups.pop()
        for matrix in self.parameters.matrices:
            yield from np.repeat(range(spec.n_groups), matrix.coordinates)

    def _variables(self) -> Iterator[Constrained]:
        """The declared parameters, in the order of their coordinates."""
        start, lengths = 1, {Name(matrix.name): matrix.coordinates for matrix in self.parameters.matrices}
        for variable in self._declared.variables:
            declared, bounds = variable.type, dict(variable.type.bounds)
            shape = declared.shape({Name("G"): self.parameters.spec.n_groups})
            if declared.kind in SQUARE:
                kind, arguments = replace(declared, kind="matrix", sizes=declared.sizes * 2), declared.sizes
            else:
                kind, arguments = replace(declared, kind="vector", bounds=()), tuple(bounds.values())
            constraint = "_".join([*bounds, "bound"]) if bounds else declared.kind
            transform = "" if constraint == "vector" else f"{constraint}_jacobian"
            length = lengths.get(variable.name, shape[-1])
            yield Constrained(kind, variable.name, start, length, transform, arguments)
            start += length * prod(shape[: len(declared.array)])


class Preconditioned(NamedTuple):
    """The preconditioned program under one metric. Its first parameter holds the whitened coordinates."""

    code: str
    data: dict[str, Any]
    parameter_names: list[str]
    preconditioning: Preconditioning

    def coordinates(self, points: Floats) -> Floats:
        return self.preconditioning.whitened(self.data, points)


def _root(cov: Floats, coordinates: Ints) -> Floats:
    return np.linalg.cholesky(cov[np.ix_(coordinates, coordinates)])
