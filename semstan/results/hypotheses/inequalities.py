"""The Bayes factor of inequalities: their posterior probability over their prior one."""

from collections.abc import Iterator

import numpy as np

from semstan.errors import SemstanError
from semstan.numerics.prior_draws import prior_draws
from semstan.results.checks.draws import draw_count
from semstan.results.hypotheses.integrals import (
    Log,
    effective_size,
    log_mean,
    mean_size,
)
from semstan.results.hypotheses.tested_priors import TestedPriors
from semstan.results.hypotheses.wording import AT_LEAST, AT_MOST, COMPLEMENT, UNCONSTRAINED, Ratio

CELLS = 2e6  # in the prior's draws
UNSEEN = 3.0  # what none of n draws shows has a probability below this over n, with 95% confidence


class Inequalities(TestedPriors):
    def ratios(self) -> Iterator[Ratio]:
        obeys = self.hypothesis.obeyed(self.joint.space.spec, self.joint.values)
        bound = AT_LEAST if obeys.all() else "" if obeys.any() else AT_MOST
        count = draw_count(None, len(self.margin.spec.rows), CELLS, 10_000, 100_000)
        least = UNSEEN / min(mean_size(self.joint.points[..., column]) for column in self.columns)
        for width, space, weights in self.widths():
            before = self.hypothesis.obeyed(space.spec, prior_draws(space.spec, self.rng, count, orient=False)).mean()
            if before in (0, 1) and width == 1:
                raise SemstanError(
                    f"Under the priors, bounds and constraints {self.hypothesis.text} {'always' if before else 'never'}"
                    " holds, or next to it, so there is nothing to test it against."
                )
            if before in (0, 1):
                continue
            shares = np.exp(weights - log_mean(weights).value)
            after = float((shares * obeys).mean())
            deviations = shares * (obeys - after)
            spread = deviations.std() / np.sqrt(mean_size(deviations))
            prior_spread = np.sqrt(before * (1 - before) / count)
            if bound:
                unseen = min(least * weights.size / effective_size(weights), 0.5)
                after, spread = (1 - unseen, unseen / UNSEEN) if obeys.all() else (unseen, np.nan)
            label = width, self.described(space)
            plain = Log(np.log(after), spread / after).over(Log(np.log(before), prior_spread / before))
            yield Ratio(*label, UNCONSTRAINED, *plain, AT_MOST if bound == AT_MOST else "")
            odds = _log_odds(after, np.nan if bound else spread).over(_log_odds(before, prior_spread))
            yield Ratio(*label, COMPLEMENT, *odds, bound)


def _log_odds(probability: float, error: float) -> Log:
    return Log(float(np.log(probability / (1 - probability))), error / probability / (1 - probability))
