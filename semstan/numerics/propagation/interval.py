"""The tilted distribution of one probit item, in closed form."""

import numpy as np

from semstan.arrays import Floats
from semstan.ir.expressions import special
from semstan.numerics.equations import response_of
from semstan.numerics.propagation.measures import Measure, Tilted, shape_of


class Interval(Measure):
    """One probit item, which truncates a normal: its latent response, with or without the noise in the variable."""

    def tilted(self, mean: Floats, variance: Floats, degree: int = 2) -> Tilted:
        low, high, noise = self._bounds()
        found = truncated_normal(low - mean, high - mean, variance, noise, degree)
        return found._replace(mean=mean + variance * found.mean, variance=variance * found.variance)

    def log_likelihood(self, points: Floats) -> Floats:
        low, high, noise = self._bounds()
        if self.node in self.structure.latent_responses:
            return np.where((low < points) & (points <= high), 0, -np.inf)
        return _log_mass((low - points) / np.sqrt(noise), (high - points) / np.sqrt(noise))

    def _bounds(self) -> tuple[Floats, Floats, Floats]:
        """Where the latent response lies, and the variance that it has beyond the site's variable."""
        y, response = self.data[self.node], response_of(self.structure.system[self.node], self.row, np.zeros(()))
        cuts = np.pad(response.thresholds[:, 0], [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        below, above = (np.where(np.isnan(y), end, y + k).astype(np.intp) for k, end in ((-1, 0), (0, -1)))
        return cuts[:, below], cuts[:, above], response.scale**2 * (self.node not in self.structure.latent_responses)


def truncated_normal(low: Floats, high: Floats, variance: Floats, noise: Floats, degree: int) -> Tilted:
    """Of a normal with mean 0, given that with some noise it lies between two bounds.

    The mean and the variance are in multiples of the `variance` that it had before.
    """
    sd = np.sqrt(variance + noise)
    log_mass, raw = _truncated_moments(low / sd, high / sd, degree)
    explained, spread = variance / sd**2, (raw[2] - raw[1] ** 2).clip(1e-12, 1)
    kept = 1 - explained + explained * spread
    shape, share = shape_of(raw, spread), np.sqrt(explained * spread / kept)
    shape[3:] *= np.cumprod(np.broadcast_to(share, shape[1:].shape), axis=0)[2:]  # normal noise has no shape
    return Tilted(log_mass, raw[1] / sd, kept, shape, np.zeros_like(log_mass))


def _log_mass(low: Floats, high: Floats) -> Floats:
    """Of a standard normal. Mirrored into the lower tail, the difference of two probabilities keeps its digits."""
    lower, upper = special().log_ndtr(np.minimum(low, -high)), special().log_ndtr(np.minimum(high, -low))
    return upper + np.log(-np.expm1(lower - upper))


def _truncated_moments(low: Floats, high: Floats, degree: int) -> tuple[Floats, Floats]:
    """The log mass of a standard normal between two bounds, and the means of its powers there."""
    log_mass = _log_mass(low, high)
    ends = np.array([low, high])
    heights = np.exp(-(ends**2) / 2 - log_mass) / np.sqrt(2 * np.pi)
    ends[np.isinf(ends)] = 0
    raw = [np.ones_like(log_mass), heights[0] - heights[1]]
    for power in range(2, degree + 1):
        heights *= ends
        raw.append((power - 1) * raw[-2] + heights[0] - heights[1])
    return log_mass, np.array(raw)
