"""What the start-up strategy asks of a program that runs Stan."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from semstan.arrays import Floats

type StanValues = Mapping[str, Any]


class EngineError(RuntimeError):
    """Stan could not start or finish."""


@dataclass(frozen=True, eq=False)
class Run:
    """One run of NUTS, with a chain for each start.

    `inv_metric` is a matrix (dense) or a vector (diagonal) on the unconstrained scale. With `adapt_metric` Stan
    estimates a metric of that shape during warmup; without, it is kept and only the step size is tuned.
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


@dataclass(frozen=True, eq=False)
class Draws:
    """Stan's variables as chain × draw × declared shape, and its statistics as chain × draw under ArviZ's names."""

    variables: Mapping[str, Floats]
    sample_stats: Mapping[str, Floats]


class Engine(Protocol):
    def sample(self, run: Run, advance: Callable[[int], object] | None = None) -> Draws:
        """Keep `run.draws` draws a chain after thinning. `advance` hears of each batch of finished iterations."""
