"""Families of counts."""

from abc import abstractmethod

import numpy as np

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.ir.expressions import special
from semstan.ir.families.base import Family, Response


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

    def expected(self, response: Response) -> Floats:
        return np.exp(response.predictor)

    def variance(self, response: Response) -> Floats:
        return self.expected(response) ** 2 * np.expm1(self.noise_variance(response))

    def information(self, response: Response) -> Floats:
        return 1 / np.expm1(self.noise_variance(response))  # mean² / variance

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
