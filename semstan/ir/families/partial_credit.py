"""Ordered categories with a logit between each two neighbours."""

from statistics import NormalDist

import numpy as np

from semstan.arrays import Floats
from semstan.ir.families.base import Family, Response
from semstan.ir.families.ordinal import Ordinal


class PartialCredit(Family):
    """The log odds of category k + 1 against k are the predictor less threshold k. Thresholds may be in any order."""

    name = "partial_credit"
    ordinal = True
    has_scale = False
    link_scale = "adjacent-category log odds"
    description = "a generalized partial credit model, with a logit between adjacent categories"

    def log_density(self, y: Floats, response: Response) -> Floats:
        own: Floats = np.zeros(())
        log_total: Floats = np.zeros(())  # of all categories' odds against the first, by Horner's rule
        for k in range(response.thresholds.shape[-1], 0, -1):
            log_odds = response.predictor - response.thresholds[..., k - 1]
            own, log_total = own + (y > k) * log_odds, np.logaddexp(0, log_odds + log_total)
        return own - log_total

    def probabilities(self, response: Response) -> Floats:
        log_odds = np.moveaxis(response.predictor[..., None] - response.thresholds, -1, 0)
        against_first = np.cumulative_sum(log_odds, axis=0, include_initial=True)
        odds = np.exp(against_first - against_first.max(axis=0))
        return odds / odds.sum(axis=0)

    def draw(self, rng: np.random.Generator, response: Response) -> Floats:
        return Ordinal.category(rng.random(np.shape(response.predictor)), self.below(response))

    def noise_variance(self, response: Response) -> Floats:
        """That of the choice between two adjacent categories, which is logistic."""
        return np.full(np.shape(response.predictor), np.pi**2 / 3)

    def information(self, response: Response) -> Floats:
        """The variance of the category's number."""
        shares = self.probabilities(response)
        steps = np.arange(len(shares))
        return (np.tensordot(steps**2, shares, 1) - np.tensordot(steps, shares, 1) ** 2).clip(0)

    def answer_sd(self, categories: int) -> float:
        """As if the steps were fair coins."""
        return 2 / (categories - 1) ** 0.5

    def threshold_starts(self, cuts: Floats, explained: float) -> tuple[float, Floats]:
        """Each step's log odds in the data, and the predictor's mean there by its regression on the category."""
        shares = np.diff([0, *map(NormalDist().cdf, cuts), 1])
        steps = np.arange(len(shares)) - shares @ np.arange(len(shares))
        variance = shares @ steps**2
        sd = float(variance**-0.5 / (1 - explained))
        thresholds = explained / (1 - explained) * (steps[1:] - 0.5) / variance - np.diff(np.log(shares))
        return sd, thresholds / sd
