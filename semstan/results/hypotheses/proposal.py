"""A distribution that is fitted to draws, and is easy to evaluate and to draw from."""

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import ndtr, ndtri
from scipy.stats import norm

from semstan.arrays import Floats
from semstan.errors import SemstanError

MOST_KNOTS = 15
BEYOND_KNOTS = 25  # draws, on each side
CLEAR = 4.0  # standard errors, as if the draws were independent, at which a dependence is kept


class Proposal:
    """A normal copula with the draws' own margins, which are piecewise linear in their normal scores."""

    def __init__(self, draws: Floats, inflation: float = 1.0) -> None:
        count, size = draws.shape
        reach = max(-ndtri(min(BEYOND_KNOTS / count, 0.5)), 1.0)
        scores = np.linspace(-reach, reach, np.clip(int(np.sqrt(count / size)) | 1, 3, MOST_KNOTS))
        knots = np.quantile(draws, ndtr(scores), axis=0).T
        if not (np.diff(knots) > 0).all():
            raise SemstanError("Some parameter's draws hardly move, so its density can't be had. See fit.diagnostics.")
        self._to_scores = [make_interp_spline(own, scores, k=1) for own in knots]
        self._from_scores = [make_interp_spline(scores, own, k=1) for own in knots]
        normal = self._scores(draws)
        self._mean = normal.mean(axis=0)
        self._root = inflation * _sparse_root(np.atleast_2d(np.cov(normal.T)), count)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        scores = self._mean + rng.standard_normal((count, len(self._mean))) @ self._root.T
        return np.column_stack([margin(own) for margin, own in zip(self._from_scores, scores.T, strict=True)])

    def log_density(self, points: Floats) -> Floats:
        standard = np.linalg.solve(self._root, (self._scores(points) - self._mean).T)
        slopes = sum(np.log(margin(own, 1)) for margin, own in zip(self._to_scores, points.T, strict=True))
        return norm.logpdf(standard).sum(axis=0) - np.log(self._root.diagonal()).sum() + slopes

    def _scores(self, points: Floats) -> Floats:
        return np.column_stack([margin(own) for margin, own in zip(self._to_scores, points.T, strict=True)])


def _sparse_root(cov: Floats, count: int) -> Floats:
    """A Cholesky factor in which each coordinate depends on a few earlier ones, chosen by forward selection.

    With a hundred parameters, the noise in a whole covariance matrix would cost more than all that is left out.
    """
    inverse = np.eye(len(cov))
    for at in range(len(cov)):
        kept, factor = list[int](), np.empty((at + 1, 0))
        while True:
            variances = (cov.diagonal()[: at + 1] - (factor**2).sum(axis=1)).clip(1e-12)
            gains = (cov[at, : at + 1] - factor @ factor[at]) ** 2 / variances / variances[at]
            gains[[*kept, at]] = 0
            if count * gains[best := int(gains.argmax())] < CLEAR**2:
                break
            kept.append(best)
            factor = np.c_[factor, (cov[best, : at + 1] - factor @ factor[best]) / np.sqrt(variances[best])]
        inverse[at, kept] = -np.linalg.solve(cov[np.ix_(kept, kept)], cov[kept, at])
        inverse[at] /= np.sqrt(variances[at])
    return np.linalg.inv(inverse)
