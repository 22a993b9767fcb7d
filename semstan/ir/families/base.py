"""What every family of outcomes answers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semstan.arrays import Floats


@dataclass(frozen=True)
class Response:
    """An outcome's distribution. All broadcast together, `thresholds` with one more axis at the end."""

    predictor: Floats
    scale: Floats
    thresholds: Floats
    extra: Floats


class Family(ABC):
    name: str
    ordinal = False  # has categories, and thresholds between them
    counts = False
    normal_residual = False  # its residual is normal, and so can covary with others
    latent_response = False  # predicts by its latent response, not by its observed value
    has_scale = True  # whether `y ~~ y`, the squared scale, is a row of the table
    extra: str | None = None  # one more positive parameter, the row `y | name`
    extra_prior: tuple[str, tuple[float, ...]] = ("gamma", (2.0, 0.1))
    extra_lower = 0.0
    extra_start = 5.0

    @property
    def discrete(self) -> bool:
        return self.ordinal or self.counts

    @property
    def discrete_predictor(self) -> bool:
        """Whether it predicts by a discrete observed value, which is not on the scale of its linear predictor."""
        return self.discrete and not self.latent_response

    @cached_property
    def noise_sd(self) -> float:
        """The SD of the noise at scale 1 and a linear predictor of 0."""
        one = np.ones(())
        return float(np.sqrt(self.noise_variance(Response(0 * one, one, np.zeros(0), self.extra_start * one))))

    def require_uncapped(self, name: str, drawn: Floats) -> None:  # noqa: B027
        """Refuse simulated values that `draw` had to cap."""

    @abstractmethod
    def log_density(self, y: Floats, response: Response) -> Floats: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, response: Response) -> Floats: ...

    @abstractmethod
    def noise_variance(self, response: Response) -> Floats:
        """The variance that the outcome adds on the scale of its linear predictor, for standardizing.

        For a count it is log(1 + variance / mean²), from which item information and omega take the variance too.
        """
