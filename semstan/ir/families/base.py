"""What every family of outcomes answers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semstan.arrays import Floats
from semstan.errors import SemstanError


@dataclass(frozen=True)
class Response:
    """An outcome's distribution. All broadcast together, `thresholds` with one more axis at the end."""

    predictor: Floats
    scale: Floats
    thresholds: Floats
    extra: Floats
    logits: tuple[Floats, ...] = ()  # any further linear predictors


class Family(ABC):
    name: str
    ordinal = False  # has categories, and thresholds between them
    cumulative = False  # its thresholds cut a latent response, and so are in order
    counts = False
    normal_residual = False  # its residual is normal, and so can covary with others
    latent_response = False  # predicts by its latent response, not by its observed value
    has_scale = True  # whether `y ~~ y`, the squared scale, is a row of the table
    has_equation = True  # whether it has a linear predictor of its own, and not only logits
    log_concave = True  # in its predictors, if it is discrete
    lowest = -np.inf  # of its values
    location_width = slope_width = 1.0  # its default priors' SDs, as shares of the usual ones
    extra: str | None = None  # one more positive parameter, the row `y | name`
    extra_prior: tuple[str, tuple[float, ...]] = ("gamma", (2.0, 0.1))
    extra_lower = 0.0
    extra_start = 5.0
    link_scale = ""  # what its linear predictor is, in words, where "log mean" or "log odds" would not do
    description = ""  # for a methods paragraph, where its name would not do
    limits: tuple[float, float] | None = None  # at which its values are censored
    point_masses: tuple[float, ...] = ()  # the values of a continuous outcome that have a probability of their own

    @property
    def discrete(self) -> bool:
        return self.ordinal or self.counts

    @property
    def additive(self) -> bool:
        """Whether a value is its linear predictor plus noise."""
        return not self.discrete and not self.point_masses

    @property
    def discrete_predictor(self) -> bool:
        """Whether it predicts by an observed value that is discrete, wholly or in part, and so on another scale."""
        return not self.additive and not self.latent_response

    def with_arguments(self, arguments: Mapping[str, float]) -> "Family":
        """The family that `name(key=number, ...)` stands for."""
        if arguments:
            raise SemstanError(f"The family {self.name} takes no arguments.")
        return self

    @property
    def text(self) -> str:
        """As `families=` takes it."""
        return self.name

    def linear_moments(self, values: Floats) -> tuple[float, float, float] | None:
        """For starts and priors: a rough mean and SD of the predictor plus noise, unless the values' own will do.

        The third number is the factor by which the values' correlations with other variables are weaker.
        """
        return None

    def side(self, y: Floats) -> Floats:
        """-1 for a value that is censored at the lower limit, 1 at the upper, and 0 for any other, or none."""
        lower, upper = self.limits or (-np.inf, np.inf)
        return 1.0 * (y >= upper) - (y <= lower)

    def answer_sd(self, categories: int) -> float:
        """The rough error of an ordinal answer as a measure of its linear predictor, at scale 1."""
        return self.noise_sd

    def threshold_starts(self, cuts: Floats, explained: float) -> tuple[float, Floats]:
        """An ordinal item's latent SD at scale 1, and its thresholds in such SDs from its mean.

        `cuts` are the normal quantiles of its cumulative shares, and `explained` is the R² of that normal variable.
        """
        return self.noise_sd / (1 - explained) ** 0.5, cuts

    def expected(self, response: Response) -> Floats:
        """The mean of a value. Categories have probabilities instead."""
        return response.predictor

    def variance(self, response: Response) -> Floats:
        """Of a value, around `expected`."""
        return self.noise_variance(response)

    def information(self, response: Response) -> Floats | None:
        """Fisher information about the linear predictor. Without a formula it is worked out from the density."""
        return None

    def probabilities(self, response: Response) -> Floats:
        """Of an ordinal outcome's categories, along a new first axis."""
        codes = np.arange(1.0, response.thresholds.shape[-1] + 2)
        return np.exp([self.log_density(code, response) for code in codes])

    def below(self, response: Response) -> Floats:
        """The probability of an answer below each threshold, along a new last axis."""
        return np.moveaxis(self.probabilities(response)[:-1].cumsum(axis=0), 0, -1)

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
