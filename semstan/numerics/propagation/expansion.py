"""What expectation propagation misses, as a series in the shapes of the tilted distributions.

The exact integral over the approximate one is the mean, under the normal approximation, of the product over the sites
of tilted over marginal density. In Hermite polynomials each factor is 1 plus terms of degree 3 and up, so single sites
add nothing, and Mehler's formula gives the term of each pair from its correlation.
Pairs leave about a twentieth of the error where it is worst. The leading terms of the triples say how much.
"""

from math import factorial

import numpy as np

from semstan.arrays import Floats

DEGREE = 8  # the terms of higher polynomials are smaller than those of the triples
BEYOND = 2.0  # the higher terms of triples, and those of four sites, add up to as much again as the triples' first


class Expansion:
    """`root` is that of the sites' variables under the normal approximation: noises × sites × batch."""

    def __init__(self, root: Floats, shape: Floats) -> None:
        self._unit = root / np.sqrt((root**2).sum(axis=0)).clip(1e-150)
        self._means = [shape[:, degree] * factorial(degree) for degree in range(DEGREE + 1)]  # of the polynomials
        self._first, self._second = np.triu_indices(len(shape), 1)
        self._all = np.einsum("rk...,rl...->kl...", self._unit, self._unit)
        self._all[range(len(shape)), range(len(shape))] = 0
        self._correlation = self._all[self._first, self._second]

    @property
    def log_ratio(self) -> Floats:
        """The log of the exact integral over the approximate one."""
        return np.log1p(self._series(0, 0).sum(axis=0).clip(-0.9))

    @property
    def next_terms(self) -> Floats:
        """Sums that tell the size of the rest: the triples' terms of fifth and sixth degree, and the pairs' last."""
        last = self._means[DEGREE][self._first] * self._means[DEGREE][self._second] / factorial(DEGREE)
        last *= (self._correlation**2) ** (DEGREE // 2)
        three, four, five, six = (np.moveaxis(own, 0, -1)[..., None] for own in self._means[3:7])
        once = np.ascontiguousarray(np.moveaxis(self._all, (0, 1), (-2, -1)))
        twice = once * once
        thrice = twice * once
        through_four, through_five, chain = twice @ (four * twice), twice @ (five * thrice), thrice * three
        fifth = three * once * three.mT * through_four / 8
        sixth = four.mT * (four * twice * through_four / 48 + three * once * through_five / 12)
        sixth += six.mT * chain * (chain.sum(axis=-2, keepdims=True) - chain) / 72
        return BEYOND * np.array([fifth.sum(axis=(-2, -1)), sixth.sum(axis=(-2, -1)), last.sum(axis=0)])

    def moments(self) -> tuple[Floats, Floats]:
        """The mean of the noises, and what their covariance has beyond the identity matrix."""
        first, second, sites = self._first, self._second, np.eye(len(self._all))

        def by_site(raised: int) -> Floats:
            ends = self._series(raised, 0), self._series(0, raised)
            return np.tensordot(sites[:, first], ends[0], 1) + np.tensordot(sites[:, second], ends[1], 1)

        weights = np.zeros_like(self._all)
        weights[first, second] = weights[second, first] = self._series(1, 1)
        weights[range(len(sites)), range(len(sites))] = by_site(2)
        mean = np.einsum("rk...,k...->r...", self._unit, by_site(1))
        half = np.einsum("rk...,kl...->rl...", self._unit, weights)
        return mean, np.einsum("rl...,sl...->rs...", half, self._unit) - mean[:, None] * mean

    def _series(self, one: int, other: int) -> Floats:
        """For each pair, Mehler's sum with each side's polynomials so many degrees higher, by Horner's rule."""
        found, lowest = np.zeros_like(self._correlation), 3 - min(one, other)
        for j in range(DEGREE - max(one, other), lowest - 1, -1):
            found *= self._correlation
            found += (self._means[j + one] / factorial(j))[self._first] * self._means[j + other][self._second]
        return found * self._correlation ** (lowest - 1) * self._correlation
