"""An edited program as a `Target`, with the data, starts and scales of the program that it came from."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.engines.choice import stanli_engine
from semstan.engines.interface import BoundProgram, EngineError, Explorer, StanValues
from semstan.inference.edited import variables
from semstan.inference.edited.coordinates import Reordered, coordinates
from semstan.inference.edited.source import explained, is_beyond_stanli, is_unchanged
from semstan.inference.edited.starts import first_point, nearest
from semstan.inference.target import Target

MOST_WITH_A_MODE = 50  # coordinates of a new parameter; a longer one is treated as sampled latents are
WIDEST_UNIT = 1e6


class EditedTarget(Target):
    """Coordinates are reordered so that latents come last, wherever the user has declared something new."""

    edited = True

    def __init__(self, original: Target, code: str, starts: Floats, more_data: StanValues | None = None) -> None:
        """`starts` are values of the table's rows."""
        self.code, self.more_data = code, more_data or {}
        engine = self._bind(original)
        home = original.point(starts)
        self._wanted = original.engine.constrain(home)
        start = first_point(engine, self._wanted)
        variables.require_estimated(self.program, self._wanted, engine.constrain(start))

        theirs, ours = coordinates(original.engine, home), coordinates(engine, start)
        self.latents = self._latent_names(theirs, ours)
        own = [name for name in ours if name not in self.latents]
        self._order = np.concatenate([ours[name] for name in (*own, *self.latents)])
        self.engine, self._start = Reordered(engine, self._order), start[self._order]
        units = np.ones(engine.dimension)
        for name in own:
            mine, other = ours[name], theirs.get(name, np.arange(0))
            if len(mine) == len(other) and np.allclose(start[mine], home[other]) and name in theirs:
                units[mine] = original.units[other]
            elif len(mine) == np.size(value := engine.constrain(start)[name]):
                is_unbounded = np.isin(start[mine], value)
                units[mine[is_unbounded]] = [_width(engine, start, place) for place in mine[is_unbounded]]
        self.units = units[self._order[: sum(len(ours[name]) for name in own)]]
        self.added = self._added(home)

    def with_rule(self, adaptation: Any, nodes: int) -> "EditedTarget":
        other = copy.copy(self)
        other.engine = Reordered(other._bind(self.original.with_rule(adaptation, nodes)), self._order)
        return other

    def point(self, values: Floats, latent_offset: float = 0.0) -> Floats:
        wanted = self._wanted | self.program.sampled(values, self.typical)
        with suppress(EngineError):  # the values may lie beyond a bound that the edit has lifted
            wanted = self.original.engine.constrain(self.original.point(values, latent_offset))
        point = nearest(self.engine, wanted, self._start).copy()
        if latent_offset:  # latents that the model doesn't know are taken to be standardized
            latents, centre = point[len(self.units) :], self.point(values)[len(self.units) :]
            latents[np.isclose(latents, centre, rtol=1e-12, atol=1e-12)] += latent_offset
        return point

    def moved(self, point: Floats, values: Floats) -> Floats:
        return nearest(self.engine, self.program.sampled(values, self.typical), point)

    def in_stan_order(self, diagonal: Floats) -> Floats:
        return diagonal[np.argsort(self._order)]

    def _bind(self, original: Target) -> Explorer:
        self.original, self.program, self.dataset = original, original.program, original.dataset
        self.typical, self.adaptation, self.nodes = original.typical, original.adaptation, original.nodes
        self.data = {**self.more_data, **original.data}
        bound = BoundProgram(self.code, self.data, None)
        try:
            engine = stanli_engine(bound)
        except EngineError as error:
            if is_beyond_stanli(error):
                raise
            raise explained(error, self.data) from None
        self.bound = replace(bound, parameters=list(engine.parameters))
        return engine

    def _latent_names(self, theirs: Mapping[str, Ints], ours: Mapping[str, Ints]) -> list[str]:
        """The parameters that have a value for each row or cluster, and so no useful mode."""
        own, levels = len(self.original.units), self.program.parameters.spec.level_numbers
        counts = {len(self.dataset.unit_ids(level)) for level in levels} if self.dataset else set()

        def is_latent(name: str) -> bool:
            if name in theirs:
                return bool((theirs[name] >= own).any())
            return len(ours[name]) > MOST_WITH_A_MODE or len(ours[name]) in counts

        return list(filter(is_latent, ours))

    def _added(self, home: Floats) -> list[str]:
        """Judged away from the start, where many a quantity is 0."""
        noise = np.random.default_rng(0).uniform(0.01, 0.02, len(self._start))
        noise[: len(self.units)] *= self.units
        return variables.added(self.original, home, self.engine.constrain(self._start + noise))


def running(target: Target, code: str | None, starts: Floats, more_data: StanValues | None = None) -> Target:
    """The target, or one that runs the user's code in place of its program."""
    if code is None or is_unchanged(code, target.program):
        return target
    return EditedTarget(target, code, starts, more_data)


def _width(engine: Explorer, point: Floats, coordinate: int) -> float:
    """A unit for a new parameter without bounds: 1, unless the density is wider than that."""
    step = np.arange(len(point)) == coordinate
    (_, before), (density, after) = engine.log_density_gradient(point), engine.log_density_gradient(point + step)
    curvature = (before - after)[coordinate]
    return float(np.clip(curvature**-0.5, 1, WIDEST_UNIT)) if np.isfinite(density) and curvature > 0 else 1.0
