"""Runs of Stan's sampler under a metric that is dense among the model's parameters."""

from functools import cached_property

import numpy as np

from semstan.arrays import Floats
from semstan.engines.choice import BACKENDS
from semstan.engines.interface import Advance, BoundProgram, Draws, Engine, Run
from semstan.inference.target import Target
from semstan.inference.warmup import State
from semstan.stan.parameters.preconditioning import WHITE, Preconditioned

MOST_DENSE = 150  # parameters; up to here Stan's own dense metric costs less than compiling another program


class Sampler:
    def __init__(self, target: Target, backend: str, may_rewrite: bool = True) -> None:
        """The user's own code may not be rewritten, so with sampled latents it gets a diagonal metric."""
        self.target, self.backend, self.may_rewrite = target, backend, may_rewrite
        self._last: tuple[Floats, Preconditioned, Engine] | None = None

    def run(self, state: State, warmup: int, draws: int, accept: float, seed: int, advance: Advance | None) -> Draws:
        target, own = self.target, len(state.cov)
        points = target.startable(state.points)
        starts = target.starts(points)
        is_large = target.samples_latents or own > MOST_DENSE
        if target.samples_latents and not self.may_rewrite:
            chosen, metric = self._plain, target.in_stan_order(np.r_[np.diag(state.cov), state.variances])
        elif is_large and self.may_rewrite:
            program, chosen = self._preconditioned(state.cov, points[:, :own].mean(axis=0))
            starts = [start | {WHITE: point} for start, point in zip(starts, program.coordinates(points), strict=True)]
            metric = np.r_[np.ones(own), state.variances]
        else:
            chosen, metric = self._plain, state.cov
        run = Run(starts, warmup, draws, seed, metric, False, 1, accept, state.step_size, state.max_depth)
        return chosen.sample(run, advance)

    def _preconditioned(self, cov: Floats, centre: Floats) -> tuple[Preconditioned, Engine]:
        """Built again only for another metric, since any centre gives the same posterior."""
        if self._last is None or self._last[0] is not cov:
            program = self.target.program.preconditioned(self.target.data, cov, centre)
            bound = BoundProgram(program.code, program.data, program.parameter_names)
            self._last = cov, program, BACKENDS[self.backend](bound)
        return self._last[1:]

    @cached_property
    def _plain(self) -> Engine:
        target = self.target
        return target.engine if self.backend == "stanli" else BACKENDS[self.backend](target.bound)
