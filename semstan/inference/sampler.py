"""Runs of Stan's sampler under a metric that is dense among the model's parameters."""

from functools import cached_property

import numpy as np

from semstan.engines.choice import BACKENDS
from semstan.engines.interface import Advance, BoundProgram, Draws, Engine, Run
from semstan.inference.target import Target
from semstan.inference.warmup import State
from semstan.stan.parameters.preconditioning import WHITE

MOST_DENSE = 150  # parameters; up to here Stan's own dense metric costs less than compiling another program


class Sampler:
    def __init__(self, target: Target, backend: str) -> None:
        self.target, self.backend = target, backend

    def run(self, state: State, warmup: int, draws: int, accept: float, seed: int, advance: Advance | None) -> Draws:
        target, program, own = self.target, self.target.program, len(state.cov)
        points = target.startable(state.points)
        starts = target.starts(points)
        if target.samples_latents or own > MOST_DENSE:
            data, white = program.preconditioning.bind(state.cov, points[:, :own])
            starts = [start | {WHITE: point} for start, point in zip(starts, white, strict=True)]
            names = [WHITE, *map(program.variable, program.latent_shapes(target.data))]
            chosen = BACKENDS[self.backend](BoundProgram(program.preconditioned_code, target.data | data, names))
            metric = np.r_[np.ones(own), state.variances]
        else:
            chosen, metric = self._plain, state.cov
        run = Run(starts, warmup, draws, seed, metric, False, 1, accept, state.step_size, state.max_depth)
        return chosen.sample(run, advance)

    @cached_property
    def _plain(self) -> Engine:
        target = self.target
        return target.engine if self.backend == "stanli" else BACKENDS[self.backend](target.bound)
