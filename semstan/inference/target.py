"""A program bound to its data: a density on the sampler's unconstrained scale, and the way to and from the table."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from semstan.analysis.scales import Typical
from semstan.arrays import Flags, Floats
from semstan.data.dataset import Dataset
from semstan.engines.choice import stanli_engine
from semstan.engines.interface import BoundProgram, Draws, EngineError
from semstan.stan.parameters.vectors import CROSS
from semstan.stan.program import Program

SOFTPLUS_UNIT = 3.0  # a softplus's argument is about 7 for an SD as large as its variable's
STANDARDIZED_UNIT = 0.5  # an ordinal item's standardized loading has little room below 1


class Target:
    """The model's parameters come first among the coordinates, then any latents that the program samples."""

    edited = False
    added: Sequence[str] = ()  # the variables that an edit has added

    def __init__(
        self,
        program: Program,
        dataset: Dataset | None,
        typical: Typical,
        adaptation: Any = None,
        nodes: int = 0,
        data: dict[str, Any] | None = None,
    ) -> None:
        self.program, self.dataset, self.typical, self.adaptation, self.nodes = (
            program,
            dataset,
            typical,
            adaptation,
            nodes,
        )
        self.data = data or program.data(dataset, typical, adaptation, nodes)
        self.bound = BoundProgram(program.code, self.data, program.parameter_names)
        self.engine = stanli_engine(self.bound)

    @property
    def samples_latents(self) -> bool:
        return self.engine.dimension > len(self.units)

    def with_rule(self, adaptation: Any, nodes: int) -> "Target":
        return Target(self.program, self.dataset, self.typical, adaptation, nodes)

    def in_stan_order(self, diagonal: Floats) -> Floats:
        """A number for each coordinate, in the order in which the program declares its parameters."""
        return diagonal

    def density(self, points: Floats) -> Floats:
        return np.array([self.engine.log_density_gradient(point)[0] for point in points])

    def values(self, points: Floats) -> Floats:
        return self.program.table_values(self.engine.constrain(points))

    def point(self, values: Floats, latent_offset: float = 0.0) -> Floats:
        """The coordinates of the table's values, with any latents `latent_offset` typical SDs from their means."""
        latents = {name: mean + latent_offset * sd for name, (mean, sd) in self._latents.items()}
        return self.engine.unconstrain(self.program.sampled(values, self.typical) | latents)

    def moved(self, point: Floats, values: Floats) -> Floats:
        """The point with the model's parameters at the table's values, and every other variable as it was."""
        return self.engine.unconstrain(self.engine.constrain(point) | self.program.sampled(values, self.typical))

    def points(self, variables: Mapping[str, Floats]) -> Floats:
        """The coordinates of draws: chain × draw × coordinate. Another draw stands in for one that has none."""
        shape = next(iter(variables.values())).shape[:2]
        found = np.array([self._unconstrained({n: v[at] for n, v in variables.items()}) for at in np.ndindex(shape)])
        return _replaced(found, np.isfinite(found).all(axis=1)).reshape(*shape, -1)

    def ends(self, draws: Draws) -> Floats:
        """Where each chain stopped."""
        return self.points({name: value[:, -1:] for name, value in draws.variables.items()})[:, 0]

    def startable(self, points: Floats) -> Floats:
        """The points, with another chain's in place of any at which Stan could not start, and would lose all chains.

        A start reaches Stan as constrained values, and at the edge of the support rounding can carry it outside.
        """
        return _replaced(points, np.array([self.can_start(point) for point in points]))

    def can_start(self, point: Floats) -> bool:
        again = self._unconstrained(self.engine.constrain(point))
        return bool(np.isfinite(again).all() and np.isfinite(self.engine.log_density_gradient(again)[0]))

    def _unconstrained(self, values: Mapping[str, Floats]) -> Floats:
        """NaN for values that rounding has put on a bound, or past it."""
        with suppress(EngineError):
            if np.isfinite(point := self.engine.unconstrain(values)).all():
                return point
        return np.full(self.engine.dimension, np.nan)

    def starts(self, points: Floats) -> list[dict[str, Floats]]:
        return [self.engine.constrain(point) for point in points]

    @cached_property
    def units(self) -> Floats:
        """A natural length for each coordinate of the model's parameters, whatever the data's scale."""
        parameters, units = self.program.parameters, list[float]()
        for vector in parameters.vectors:
            plain = np.isinf([vector.lower, vector.upper]).all() and not (vector.ordered or vector.standardized)
            plain = plain and vector.symbol != CROSS  # which are sampled in units of their own
            is_loading = vector.standardized and vector.symbol in ("lambda", "sigma")
            other = SOFTPLUS_UNIT if vector.softplus else STANDARDIZED_UNIT if is_loading else 1.0
            units += [self.typical.units[parameters.spec.holders[p][0]] if plain else other for p in vector.parameters]
        for matrix in parameters.matrices:
            units += [1.0] * parameters.spec.n_groups * matrix.coordinates
        return np.array(units)

    @cached_property
    def _latents(self) -> dict[str, tuple[Floats, Floats]]:
        """The typical mean and SD of each sampled latent, in its declared shape."""
        program = self.program
        typical, found = program.likelihood.typical(self.typical), {}
        for name, shape in program.latent_shapes(self.data).items():
            mean, sd = typical.get(name, (0.0, 1.0))
            found[program.variable(name)] = mean * np.ones(shape), sd * np.ones(shape)
        return found


def _replaced(points: Floats, valid: Flags) -> Floats:
    """The points, with valid ones in turn in the places of the others."""
    if not valid.any():
        raise EngineError("Every chain stands where the model has no density.")
    mended = points.copy()
    mended[~valid] = np.resize(points[valid], mended[~valid].shape)
    return mended
