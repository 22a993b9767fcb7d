"""What the families with several linear predictors share. Each predictor but the first is a logit."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from semstan.arrays import Floats
from semstan.ir.expressions import special
from semstan.ir.families.base import Family, Response

type StandIn = tuple[Family, Floats]  # a family with one predictor, and the column that it takes


class LogOdds(Family):
    """A logit of another outcome's distribution, as `zero(y)` or `y[b]`.

    It is an outcome in all but its density, which is part of its owner's. Its column marks the owner's values that it
    is about.
    """

    name = "log_odds"
    link_scale = "log odds"
    has_scale = False
    # Log odds beyond 10 or so are all alike to the data, and a rare category leaves the prior to end that plateau.
    location_width, slope_width = 0.3, 0.3

    @property
    def discrete(self) -> bool:
        return True

    def expected(self, response: Response) -> Floats:
        return special().expit(response.predictor)

    def log_density(self, y: Floats, response: Response) -> Floats:
        return np.zeros(np.broadcast_shapes(np.shape(y), np.shape(response.predictor)))

    def draw(self, rng: np.random.Generator, response: Response) -> Floats:
        return np.full(np.shape(response.predictor), np.nan)  # it follows from its owner's value

    def noise_variance(self, response: Response) -> Floats:
        """The event happens where the logit plus logistic noise is positive."""
        return np.full(np.shape(response.predictor), np.pi**2 / 3)


class MixingLogOdds(LogOdds):
    """The logit of an event that is never seen by itself. Data without such events only bound it from above."""

    name = "mixing_log_odds"
    location_width, slope_width = 0.15, 0.25


class Bernoulli(LogOdds):
    """A logit with a density of its own, as a stand-in. To a plan it is a count of 0 or 1."""

    name = "bernoulli"
    counts = True

    def log_density(self, y: Floats, response: Response) -> Floats:
        return y * response.predictor - np.logaddexp(0, response.predictor)


LOG_ODDS, MIXING_LOG_ODDS, BERNOULLI = LogOdds(), MixingLogOdds(), Bernoulli()


class WithLogits(Family):
    """Its `Response` has `logits`, in the order of `logit_names`."""

    parameter: str  # what each logit is, in words
    logit_family: LogOdds = LOG_ODDS
    separable = False  # whether its stand-ins' densities multiply to its own, but for a constant

    @abstractmethod
    def logit_names(self, name: str, categories: Sequence[str]) -> list[str]: ...

    @abstractmethod
    def marks(self, y: Floats, place: int) -> Floats:
        """The column of one logit: 1 for the values that it is about, 0 for others, and NaN for missing ones."""

    @abstractmethod
    def stand_in(self, y: Floats, place: int | None) -> StandIn:
        """A separate model of one logit, or for None of the outcome's own predictor. It need only be rough."""

    @abstractmethod
    def information_along(self, response: Response, slope: Floats, logit_slopes: Sequence[Floats]) -> Floats:
        """Fisher information about a variable on which the predictors have these slopes."""

    def problem(self, y: Floats) -> str | None:
        """Why these observed values can't be fitted, to follow the outcome's name."""
        return None
