"""Categories without an order."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from semstan.arrays import Floats
from semstan.ir.families.base import Response
from semstan.ir.families.logits import BERNOULLI, LOG_ODDS, StandIn, WithLogits


def category_name(name: str, category: str) -> str:
    return f"{name}[{category}]"


class Nominal(WithLogits):
    """Categories 1, 2, ..., each after the first with its log odds against that one, the variable `y[b]`."""

    name = "nominal"
    description = "a multinomial logit model, with the first category as the reference"
    parameter = "log odds of a category"
    has_scale = has_equation = False

    @property
    def discrete(self) -> bool:
        return True

    def logit_names(self, name: str, categories: Sequence[str]) -> list[str]:
        return [category_name(name, category) for category in categories[1:]]

    def marks(self, y: Floats, place: int) -> Floats:
        return np.where(np.isnan(y), np.nan, y == place + 2)

    def stand_in(self, y: Floats, place: int | None) -> StandIn:
        """Among the rows of one category and the first, that category's logit is a binary one."""
        if place is None:
            return LOG_ODDS, self.marks(y, 0)
        return BERNOULLI, np.where((y == 1) | (y == place + 2), self.marks(y, place), np.nan)

    def log_density(self, y: Floats, response: Response) -> Floats:
        chosen = sum(np.where(y == code, logit, 0.0) for code, logit in enumerate(response.logits, 2))
        return chosen - _log_total(response)

    def probabilities(self, response: Response) -> Floats:
        return np.exp(np.array(np.broadcast_arrays(np.zeros(()), *response.logits)) - _log_total(response))

    def draw(self, rng: np.random.Generator, response: Response) -> Floats:
        utilities = np.array(np.broadcast_arrays(np.zeros(np.shape(response.predictor)), *response.logits))
        return 1.0 + (utilities + rng.gumbel(size=utilities.shape)).argmax(axis=0)

    def noise_variance(self, response: Response) -> Floats:
        return LOG_ODDS.noise_variance(response)

    def information_along(self, response: Response, slope: Floats, logit_slopes: Sequence[Floats]) -> Floats:
        """The variance of the chosen category's slope."""
        total = _log_total(response)
        pairs = [(np.exp(logit - total), own) for logit, own in zip(response.logits, logit_slopes, strict=True)]
        mean = np.sum([share * own for share, own in pairs], axis=0)
        return np.sum([share * own**2 for share, own in pairs], axis=0) - mean**2


def _log_total(response: Response) -> Floats:
    """The log of the sum of all categories' odds."""
    return reduce(np.logaddexp, response.logits, np.zeros(()))
