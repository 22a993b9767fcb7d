"""The Bayes factor of equalities: the posterior's density there over the prior's (Dickey, 1971)."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import softmax

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.numerics.cost import BUDGET
from semstan.numerics.unconstrained import Unconstrained
from semstan.results.hypotheses import prior_mass as priors
from semstan.results.hypotheses.integrals import (
    Log,
    adapted,
    importance,
    log_mean,
)
from semstan.results.hypotheses.savage_dickey import Null, moved
from semstan.results.hypotheses.statements import TWO_FITS
from semstan.results.hypotheses.tested_priors import TestedPriors
from semstan.results.hypotheses.wording import AT_MOST, UNCONSTRAINED, Ratio


class Equalities(TestedPriors):
    def ratios(self, count: int) -> Iterator[Ratio]:
        joint, frames = self.joint, self.joint.fit.frames
        at_stated = self._prior_density(self.margin)
        if not np.isfinite(at_stated.value):
            raise SemstanError(
                f"The priors, bounds or constraints give {self.hypothesis.text} a density of 0 or infinity, so it "
                f"can't be tested inside this fit. {TWO_FITS}"
            )
        null, spare = Null(joint.space, self.hypothesis.solved), max(int(BUDGET / joint.cost / frames), count)
        each = [
            moved(partial(joint.log_density, frame=frame), joint.space.log_prior, null, points, count, spare, self.rng)
            for frame, points in enumerate(np.split(joint.points, frames))
        ]
        orders = [self._log_obeyed(joint.space, one.points) for one in each]
        for width, space, weights in self.widths():
            prior = at_stated if width == 1 else self._prior_density(space)
            found = [
                density.over(log_mean(own))
                for one, order, own in zip(each, orders, np.split(weights, frames), strict=True)
                if (density := one.density(order + self.log_change(space, one.points)))
            ]
            label = width, self.described(space), UNCONSTRAINED
            if len(found) == frames and np.isfinite(prior.value):
                yield Ratio(*label, *_averaged(found).over(prior))
            elif width == 1:
                yield Ratio(*label, self._ceiling([one.ceiling for one in each]) - prior.value, np.nan, AT_MOST)

    def _log_obeyed(self, space: Unconstrained, points: Floats) -> Floats:
        valid = np.isfinite(space.log_prior(points))
        valid[valid] = self.hypothesis.obeyed(space.spec, space.values(points[valid]))
        return np.where(valid, 0.0, -np.inf)

    def _prior_density(self, space: Unconstrained) -> Log:
        """Of the equalities, times the probability of any inequalities given them."""
        null = Null(space, self.hypothesis.solved)

        def density(rest: Floats) -> Floats:
            return space.log_prior(points := null.points(rest)) + self._log_obeyed(space, points)

        like = priors.draws_of(space, self.rng)[:, null.rest] if null.rest else np.empty((1, 0))
        if self.hypothesis.equated.difference(self.hypothesis.solved):  # a == b lies where the narrower prior does
            like = adapted(density, like, priors.DRAWS, self.rng)
        found = importance(density, like, 4 * priors.DRAWS, self.rng)
        return found.over(priors.prior_mass(space, self.valid, self.rng))

    def _ceiling(self, ceilings: list[float]) -> float:
        if not np.isfinite(ceilings).all():
            raise SemstanError(
                f"The posterior is too far from normal for these draws to give its density at {self.hypothesis.text}. "
                f"Raise draws=, or do without this shortcut. {TWO_FITS}"
            )
        return log_mean(np.array(ceilings)).value


def _averaged(frames: list[Log]) -> Log:
    """Imputed frames' posteriors are pooled, and so are their densities."""
    values, errors = np.array(frames).T
    return Log(log_mean(values).value, float(np.linalg.norm(softmax(values) * errors)))
