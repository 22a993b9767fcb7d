"""What inference asks of a program that runs Stan."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from semstan.arrays import Floats, Ints

type StanValues = Mapping[str, Any]
type Advance = Callable[[int], object]


class EngineError(RuntimeError):
    """Stan could not start or finish."""


@dataclass(frozen=True, eq=False)
class BoundProgram:
    """A program, a value of the declared type and shape for each of its data, and the names of its parameters.

    An `Explorer` finds those names itself if they are None.
    """

    code: str
    data: StanValues
    parameters: Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Run:
    """One run of NUTS, with a chain for each start.

    `inv_metric` is a matrix (dense) or a vector (diagonal) on the unconstrained scale. With `adapt_metric` Stan
    estimates a metric of that shape during a warmup of 150 iterations or more; without, it is kept and only the step
    size is tuned. With `adapt_metric`, `keep_warmup` puts the warmup's draws before the others.
    """

    starts: Sequence[StanValues]
    warmup: int
    draws: int
    seed: int
    inv_metric: Floats
    adapt_metric: bool
    thin: int = 1
    target_accept: float = 0.8
    step_size: float = 1.0
    max_depth: int = 10
    keep_warmup: bool = False

    @property
    def iterations(self) -> int:
        """Of each chain, with warmup and before thinning."""
        return self.warmup + self.draws * self.thin

    @property
    def metric_name(self) -> str:
        return "dense_e" if self.inv_metric.ndim == 2 else "diag_e"


@dataclass(frozen=True, eq=False)
class Draws:
    """Stan's variables as chain × draw × declared shape, and its statistics as chain × draw under ArviZ's names."""

    variables: Mapping[str, Floats]
    sample_stats: Mapping[str, Floats]

    @classmethod
    def end_to_end(cls, parts: Sequence["Draws"]) -> "Draws":
        def joined(mappings: list[Mapping[str, Floats]]) -> dict[str, Floats]:
            return {name: np.concatenate([one[name] for one in mappings], axis=1) for name in mappings[0]}

        if len(parts) == 1:
            return parts[0]
        return cls(joined([part.variables for part in parts]), joined([part.sample_stats for part in parts]))

    def thinned(self, kept: Ints) -> "Draws":
        """The draws at these places, the first being 0. A divergence counts even if its draw is thinned away."""
        variables, stats = (
            {name: v[:, kept] for name, v in part.items()} for part in (self.variables, self.sample_stats)
        )
        return Draws(variables, stats | {"diverging": np.maximum.reduceat(self.sample_stats["diverging"], kept, 1)})

    def between(self, start: int, stop: int) -> "Draws":
        variables, stats = (
            {name: v[:, start:stop] for name, v in part.items()} for part in (self.variables, self.sample_stats)
        )
        return Draws(variables, stats)

    def every(self, step: int) -> "Draws":
        count = self.sample_stats["diverging"].shape[1]
        return self.thinned(np.arange(0, count, step)) if step > 1 and count else self

    def without(self, names: Collection[str]) -> "Draws":
        """The variables are views of one table, so the rest are copied to let it go."""
        if not names:
            return self
        return Draws({name: v.copy() for name, v in self.variables.items() if name not in names}, self.sample_stats)


class Engine(Protocol):
    def sample(self, run: Run, advance: Advance | None = None) -> Draws:
        """Keep `run.draws` draws a chain after thinning. `advance` hears of each batch of finished iterations."""

    def log_density_gradient(self, q: Floats) -> tuple[float, Floats]:
        """At a point on the unconstrained scale, with the Jacobian. Minus infinity where Stan rejects the point."""


class Explorer(Engine, Protocol):
    """An engine that also serves to find modes and starts. `q` is a point on the unconstrained scale."""

    dimension: int
    parameters: Mapping[str, tuple[int, ...]]  # the shapes of those that are not empty, as declared

    def unconstrain(self, values: StanValues) -> Floats:
        """The point for these parameter values. Other variables, such as those from `constrain`, are passed over."""

    def constrain(self, q: Floats) -> dict[str, Floats]:
        """Every variable that a draw holds, as `q`'s leading axes × declared shape. NaN where Stan rejects a point."""

    def maximize(self, q: Floats) -> Floats:
        """Where Stan's L-BFGS stops, from `q`. It stops silently at its limit too, so check the gradient there."""
