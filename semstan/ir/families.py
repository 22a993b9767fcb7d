"""The distributions that an outcome can have: their rules, and their densities and random draws in NumPy.

To add a family, list a subclass of `Family` in `FAMILIES`, and write its `templates/functions/<name>_log_p.stan`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.ir.expressions import special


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


class Normal(Family):
    name = "normal"
    normal_residual = True

    def log_density(self, y: Floats, response: Response) -> Floats:
        return -0.5 * ((y - response.predictor) / response.scale) ** 2 - np.log(np.sqrt(2 * np.pi) * response.scale)

    def draw(self, rng: np.random.Generator, response: Response) -> Floats:
        return response.predictor + response.scale * rng.standard_normal(np.shape(response.predictor))

    def noise_variance(self, response: Response) -> Floats:
        return response.scale**2


class Ordinal(Family):
    """P(y <= k) = F((t_k - predictor) / scale), for categories 1, 2, ... and a symmetric F."""

    ordinal = True

    @abstractmethod
    def log_cdf(self, z: Floats) -> Floats: ...

    @abstractmethod
    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats: ...

    def normal_mixture(self) -> tuple[Floats, Floats]:
        """The SDs and weights of normals whose mixture is F. Only omega needs them, and not for a latent response."""
        raise SemstanError(f'The omega of observed sums is not available for a {self.name} link. Use scale="latent".')

    def log_density(self, y: Floats, response: Response) -> Floats:
        cuts = np.pad(response.thresholds, [(0, 0)] * (response.thresholds.ndim - 1) + [(1, 1)])
        cuts[..., 0], cuts[..., -1] = -np.inf, np.inf
        shape = np.broadcast_shapes(np.shape(y), cuts.shape[:-1])
        ends = np.broadcast_to(y, shape).astype(np.intp)[..., None] + [-1, 0]
        ends = np.take_along_axis(np.broadcast_to(cuts, (*shape, cuts.shape[-1])), ends, axis=-1)
        low, high = ((ends[..., side] - response.predictor) / response.scale for side in (0, 1))
        # Mirror into the lower tail, where the difference of two probabilities keeps its digits.
        return self.log_mass(np.minimum(low, -high), np.minimum(high, -low))

    def log_mass(self, low: Floats, high: Floats) -> Floats:
        """The log of F(high) - F(low), where `low` is at least as far from 0 as `high`, and below it."""
        upper, lower = self.log_cdf(high), self.log_cdf(low)
        with np.errstate(divide="ignore"):
            return upper + np.log(-np.expm1(lower - upper))

    def draw(self, rng: np.random.Generator, response: Response) -> Floats:
        latent = response.predictor + response.scale * self.noise(rng, np.shape(response.predictor))
        return self.category(latent, response.thresholds)

    @staticmethod
    def category(latent_response: Floats, thresholds: Floats) -> Floats:
        return 1.0 + (latent_response[..., None] > thresholds).sum(axis=-1)


class Probit(Ordinal):
    name = "probit"
    normal_residual = latent_response = True
    FARTHEST = -30.0  # the normal probability underflows at -38

    def log_cdf(self, z: Floats) -> Floats:
        return special().log_ndtr(z)

    def log_mass(self, low: Floats, high: Floats) -> Floats:
        """Plain probabilities take half the time, and will do until they underflow."""
        with np.errstate(divide="ignore"):
            found = np.asarray(np.log(special().ndtr(high) - special().ndtr(low)))
        if (far := high < self.FARTHEST).any():
            found[far] = super().log_mass(low[far], high[far])
        return found

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return rng.standard_normal(shape)

    def noise_variance(self, response: Response) -> Floats:
        return response.scale**2


class Logit(Ordinal):
    name = "logit"

    def log_cdf(self, z: Floats) -> Floats:
        return special().log_expit(z)

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return rng.logistic(size=shape)

    def normal_mixture(self) -> tuple[Floats, Floats]:
        """A logistic variable is normal with an SD of twice a Kolmogorov variable, which seven points approximate."""
        from scipy.stats import kstwobign

        points = np.geomspace(0.45, 2.0, 7)
        weights = kstwobign.pdf(points) * points
        return 2 * points, weights / weights.sum()

    def noise_variance(self, response: Response) -> Floats:
        return response.scale**2 * np.pi**2 / 3


class Count(Family):
    """Poisson given a rate, with the log of its mean as the predictor.

    NumPy cannot draw at the rates that weak priors can imply, so `draw` caps them. That suits a predictive check;
    what needs the model's own numbers calls `require_uncapped`.
    """

    counts = True
    has_scale = False
    LARGEST_RATE = 1e18

    @abstractmethod
    def rate(self, rng: np.random.Generator, response: Response) -> Floats: ...

    def draw(self, rng: np.random.Generator, response: Response) -> Floats:
        return rng.poisson(np.fmin(self.rate(rng, response), self.LARGEST_RATE)).astype(float)

    def require_uncapped(self, name: str, drawn: Floats) -> None:
        if (drawn > self.LARGEST_RATE / 2).any():
            raise SemstanError(
                f"With these values the count {name} is too large to draw. Its predictor is its log mean."
            )


class Poisson(Count):
    name = "poisson"

    def log_density(self, y: Floats, response: Response) -> Floats:
        return y * response.predictor - np.exp(response.predictor) - special().gammaln(y + 1)

    def rate(self, rng: np.random.Generator, response: Response) -> Floats:
        return np.exp(response.predictor)

    def noise_variance(self, response: Response) -> Floats:
        """The lognormal approximation, with `predictor` the log of the mean count."""
        return np.log1p(np.exp(-response.predictor))


class NegativeBinomial(Count):
    """Mean exp(predictor), variance mean + mean² / shape."""

    name = "negative_binomial"
    extra = "shape"
    extra_prior = ("inv_gamma", (0.4, 0.3))

    def log_density(self, y: Floats, response: Response) -> Floats:
        shape, gammaln = response.extra, special().gammaln
        odds = response.predictor - np.log(shape)
        return gammaln(y + shape) - gammaln(shape) - gammaln(y + 1) + y * odds - (y + shape) * np.logaddexp(0, odds)

    def rate(self, rng: np.random.Generator, response: Response) -> Floats:
        return rng.gamma(response.extra, np.exp(response.predictor) / response.extra)

    def noise_variance(self, response: Response) -> Floats:
        """The lognormal approximation, with `predictor` the log of the mean count."""
        return np.log1p(np.exp(-response.predictor) + 1 / response.extra)


class StudentT(Family):
    name = "student_t"
    extra = "df"
    extra_lower = 2.0  # the variance, and so the standardized solution, exists

    def log_density(self, y: Floats, response: Response) -> Floats:
        df, z = response.extra, (y - response.predictor) / response.scale
        constant = -special().betaln(df / 2, 0.5) - np.log(np.sqrt(df) * response.scale)
        return constant - (df + 1) / 2 * np.log1p(z**2 / df)

    def draw(self, rng: np.random.Generator, response: Response) -> Floats:
        return response.predictor + response.scale * rng.standard_t(response.extra, np.shape(response.predictor))

    def noise_variance(self, response: Response) -> Floats:
        return response.scale**2 * response.extra / (response.extra - 2)


NORMAL = Normal()
FAMILIES: dict[str, Family] = {f.name: f for f in (Probit(), Logit(), Poisson(), NegativeBinomial(), StudentT())}
EXTRAS = tuple(dict.fromkeys(family.extra for family in FAMILIES.values() if family.extra))
LINKS = tuple(name for name, family in FAMILIES.items() if family.ordinal)
LATENT_LINK = next(name for name in LINKS if FAMILIES[name].latent_response)  # the one that messages suggest


def predicting_values(categories: tuple[str | float, ...]) -> Floats:
    """What each category of a logit item counts as when it predicts: its own number, or else 0, 1, 2, ..."""
    numeric = not any(isinstance(category, str) for category in categories)
    return np.array(categories if numeric else range(len(categories)), dtype=float)
