"""Outcomes with a process of their own for zeros, whose logit is the variable `zero(y)`."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from semstan.arrays import Floats
from semstan.ir.expressions import special
from semstan.ir.families.base import Response
from semstan.ir.families.continuous import Normal
from semstan.ir.families.counts import Count, NegativeBinomial, Poisson
from semstan.ir.families.logits import BERNOULLI, MIXING_LOG_ODDS, StandIn, WithLogits


def zero_name(name: str) -> str:
    return f"zero({name})"


class WithZeros(WithLogits):
    """0 with the probability of the logit, and else a value of the *main part*, whose predictor is the outcome's."""

    parameter = "logit of zero"
    main_name: str  # of the main part's distribution
    without_zeros: str  # what to do about data that have none

    def logit_names(self, name: str, categories: Sequence[str]) -> list[str]:
        return [zero_name(name)]

    def marks(self, y: Floats, place: int) -> Floats:
        return np.where(np.isnan(y), np.nan, y == 0)

    def stand_in(self, y: Floats, place: int | None) -> StandIn:
        return self.main_stand_in(np.where(y > 0, y, np.nan)) if place is None else (BERNOULLI, self.marks(y, place))

    def problem(self, y: Floats) -> str | None:
        positive = y[y > 0]
        if len(positive) == len(y):
            return f"has no zeros, so there is nothing for the logit of zero to describe. {self.without_zeros}"
        if not len(positive):
            return "has only zeros. Take it out of the model."
        if positive.min() == positive.max():
            return f"has only the values 0 and {positive[0]:g}, so it is binary. List it in ordered=, not in families=."
        return None

    @abstractmethod
    def main_stand_in(self, positive: Floats) -> StandIn: ...

    @abstractmethod
    def main_draw(self, rng: np.random.Generator, response: Response) -> Floats: ...

    @abstractmethod
    def main_moments(self, response: Response) -> tuple[Floats, Floats]:
        """The main part's mean and variance."""

    def draw(self, rng: np.random.Generator, response: Response) -> Floats:
        main = self.main_draw(rng, response)
        return np.where(rng.logistic(size=main.shape) < response.logits[0], 0.0, main)

    def expected(self, response: Response) -> Floats:
        return special().expit(-response.logits[0]) * self.main_moments(response)[0]

    def variance(self, response: Response) -> Floats:
        share, (mean, variance) = special().expit(-response.logits[0]), self.main_moments(response)
        return share * (variance + (1 - share) * mean**2)


class ZeroInflated(WithZeros, Count):
    """The main part is a `count`, which has zeros too."""

    count: Count
    link_scale = "log mean of the count part"
    logit_family = MIXING_LOG_ODDS
    log_concave = False

    def __init__(self) -> None:
        self.extra, self.extra_prior = self.count.extra, self.count.extra_prior
        self.main_name, self.without_zeros = self.count.name, f'Use "{self.count.name}".'

    def log_density(self, y: Floats, response: Response) -> Floats:
        logit, counted = response.logits[0], self.count.log_density(y, response)
        return np.logaddexp(np.where(y == 0, logit, -np.inf), counted) - np.logaddexp(0, logit)

    def rate(self, rng: np.random.Generator, response: Response) -> Floats:
        return self.count.rate(rng, response)

    def noise_variance(self, response: Response) -> Floats:
        return self.count.noise_variance(response)

    def main_stand_in(self, positive: Floats) -> StandIn:
        return self.count, positive

    def main_draw(self, rng: np.random.Generator, response: Response) -> Floats:
        return self.count.draw(rng, response)

    def main_moments(self, response: Response) -> tuple[Floats, Floats]:
        return self.count.expected(response), self.count.variance(response)

    def information_along(self, response: Response, slope: Floats, logit_slopes: Sequence[Floats]) -> Floats:
        """The counts' squared scores, less that of the count 0, whose place the two kinds of zero take together."""
        extra, own = special().expit(response.logits[0]), np.exp(self.count.log_density(np.zeros(()), response))
        about_mean = self.count.information(response)  # also minus the score of a count of 0
        lost, at_zero = extra * logit_slopes[0], slope * about_mean
        positive = lost**2 + slope * at_zero - own * (lost + at_zero) ** 2
        zero = (1 - extra) * (lost * (1 - own) - own * at_zero) ** 2 / (extra + (1 - extra) * own)
        return (1 - extra) * (positive + zero)


class ZeroInflatedPoisson(ZeroInflated):
    name = "zero_inflated_poisson"
    description = "a zero-inflated Poisson distribution, with a log link and a logit of extra zeros"
    count = Poisson()


class ZeroInflatedNegativeBinomial(ZeroInflated):
    name = "zero_inflated_negative_binomial"
    description = "a zero-inflated negative binomial distribution, with a log link and a logit of extra zeros"
    count = NegativeBinomial()


class HurdleLognormal(WithZeros):
    """The log of a positive value is normal, with the predictor as its mean."""

    name = "hurdle_lognormal"
    main_name, link_scale = "lognormal", "log of the positive values"
    description = "a two-part distribution: a logit of being 0, and a lognormal distribution of the positive values"
    separable = True
    lowest, point_masses = 0.0, (0.0,)
    without_zeros = "Model its logarithm as a normal outcome."
    _normal = Normal()

    def linear_moments(self, values: Floats) -> tuple[float, float, float] | None:
        logs = np.log(values[values > 0])
        return (float(logs.mean()), float(logs.std()) or 1.0, 1.0) if len(logs) else None

    def log_density(self, y: Floats, response: Response) -> Floats:
        logit, logs = response.logits[0], np.log(np.where(y > 0, y, 1))
        return np.where(y > 0, self._normal.log_density(logs, response) - logs, logit) - np.logaddexp(0, logit)

    def noise_variance(self, response: Response) -> Floats:
        return response.scale**2

    def main_stand_in(self, positive: Floats) -> StandIn:
        return self._normal, np.log(positive)

    def main_draw(self, rng: np.random.Generator, response: Response) -> Floats:
        return np.exp(self._normal.draw(rng, response))

    def main_moments(self, response: Response) -> tuple[Floats, Floats]:
        mean = np.exp(response.predictor + response.scale**2 / 2)
        return mean, mean**2 * np.expm1(response.scale**2)

    def information_along(self, response: Response, slope: Floats, logit_slopes: Sequence[Floats]) -> Floats:
        share = special().expit(-response.logits[0])
        return share * ((1 - share) * logit_slopes[0] ** 2 + (slope / response.scale) ** 2)
