"""Each row's normal distribution of some variables, given its normal outcomes and then its pseudo-observations."""

from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.ir.polynomials import Polynomial, times, total
from semstan.numerics.batches import positive_root, solve_lower
from semstan.numerics.evaluation import Evaluation


class Normal(NamedTuple):
    """The variables are `mean` plus `root` (noises × variables) times independent standard normal noises.

    `log_mass` is the log density of all that they are given. The batch's axes come last.
    """

    log_mass: Floats
    mean: Floats
    root: Floats

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Normal":
        """The asked variables, at each node of an integrand that has no links: nodes × draws × rows."""
        integrand, regression = evaluation.integrand, evaluation.integrand.regression
        solved, batch = evaluation.posterior(Polynomial.symbol), evaluation.log_height.shape
        components = [Polynomial.of(value).at(solved) for value in evaluation.components]
        mean, root = np.empty((len(regression.asked), *batch)), np.zeros((len(solved), len(regression.asked), *batch))
        for place, weights in enumerate(integrand.by_pattern(regression.weights)):
            moved = Polynomial.of(total(map(times, weights, components)))
            mean[place] = integrand.terms["mean"][len(regression.explicit) + place] + moved.constant
            for noise, node in enumerate(solved):
                root[noise, place] = moved.terms.get((node,), 0.0)
        rest = regression.rest_root.swapaxes(0, 1)
        rest = integrand.by_pattern(rest[rest.any(axis=(1, 2, 3))])[:, :, None]  # many items share few factors
        if solved:
            rest = np.concatenate([root, np.broadcast_to(rest, (len(rest), *mean.shape))])
        return cls(np.where(integrand.by_pattern(regression.is_proper), evaluation.log_height, np.nan), mean, rest)

    @property
    def variance(self) -> Floats:
        return np.einsum("rk...,rk...->k...", self.root, self.root)

    def informed(self, count: int) -> int:
        """How many noises, which come first, reach the first so many variables."""
        reach = self.root[:, :count].any(axis=tuple(range(1, self.root.ndim)))
        return int(np.flatnonzero(reach).max(initial=-1)) + 1

    def first(self, count: int) -> "Normal":
        """Only the first so many variables."""
        return Normal(self.log_mass, self.mean[:count], self.root[: self.informed(count), :count])

    def flat(self) -> "Normal":
        """With each node's draws end to end."""
        nodes, draws, _ = self.log_mass.shape
        root = np.broadcast_to(self.root, (*self.root.shape[:2], nodes, draws, self.root.shape[-1]))
        return Normal(*(own.reshape(*own.shape[:-3], nodes * draws, own.shape[-1]) for own in (*self[:2], root)))

    def given(self, precision: Floats, information: Floats) -> "Normal":
        """After pseudo-observations of the first so many variables, without their heights."""
        sites, noises = len(precision), self.informed(len(precision))
        mean, root = self.mean[:sites], self.root[:noises, :sites]
        precision, information = (own[:, None] if own.ndim < mean.ndim else own for own in (precision, information))
        inner = np.einsum("rk...,sk...->rs...", root * precision, root)
        inner[range(noises), range(noises)] += 1
        lower = positive_root(inner, floor=1.0)
        whole = np.broadcast_to(self.root, (*self.root.shape[:2], *lower.shape[2:]))
        after = solve_lower(lower, whole[:noises])
        gradient = information - precision * mean
        score = np.einsum("rk...,k...->r...", after[:, :sites], gradient)
        log_mass = ((information + gradient) * mean).sum(axis=0) + (score**2).sum(axis=0)
        log_mass = self.log_mass + log_mass / 2 - np.log(lower[range(noises), range(noises)]).sum(axis=0)
        mean = self.mean + np.einsum("rk...,r...->k...", after, score)
        return Normal(log_mass, mean, np.concatenate([after, whole[noises:]]) if noises < len(whole) else after)
