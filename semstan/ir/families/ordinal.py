"""Families of ordered categories."""

from abc import abstractmethod

import numpy as np

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.ir.expressions import special
from semstan.ir.families.base import Family, Response


class Ordinal(Family):
    """P(y <= k) = F((t_k - predictor) / scale), for categories 1, 2, ... and a symmetric F."""

    ordinal = cumulative = True

    @abstractmethod
    def log_cdf(self, z: Floats) -> Floats: ...

    @abstractmethod
    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats: ...

    def normal_mixture(self) -> tuple[Floats, Floats]:
        """The SDs and weights of normals whose mixture is F. Only omega needs them, and not for a latent response."""
        raise SemstanError(f'The omega of observed sums is not available for a {self.name} link. Use scale="latent".')

    def log_density(self, y: Floats, response: Response) -> Floats:
        cuts = np.pad(response.thresholds, [(0, 0)] * (response.thresholds.ndim - 1) + [(1, 1)])
        cuts[..., 0], cuts[..., -1] = -np.inf, np.inf
        shape = np.broadcast_shapes(np.shape(y), cuts.shape[:-1])
        ends = np.broadcast_to(y, shape).astype(np.intp)[..., None] + [-1, 0]
        ends = np.take_along_axis(np.broadcast_to(cuts, (*shape, cuts.shape[-1])), ends, axis=-1)
        low, high = ((ends[..., side] - response.predictor) / response.scale for side in (0, 1))
        # Mirror into the lower tail, where the difference of two probabilities keeps its digits.
        return self.log_mass(np.minimum(low, -high), np.minimum(high, -low))

    def log_mass(self, low: Floats, high: Floats) -> Floats:
        """The log of F(high) - F(low), where `low` is at least as far from 0 as `high`, and below it."""
        upper, lower = self.log_cdf(high), self.log_cdf(low)
        with np.errstate(divide="ignore"):
            return upper + np.log(-np.expm1(lower - upper))

    def draw(self, rng: np.random.Generator, response: Response) -> Floats:
        latent = response.predictor + response.scale * self.noise(rng, np.shape(response.predictor))
        return self.category(latent, response.thresholds)

    def below(self, response: Response) -> Floats:
        return np.exp(self.log_cdf((response.thresholds - response.predictor[..., None]) / response.scale[..., None]))

    @staticmethod
    def category(latent_response: Floats, thresholds: Floats) -> Floats:
        return 1.0 + (latent_response[..., None] > thresholds).sum(axis=-1)


class Probit(Ordinal):
    name = "probit"
    normal_residual = latent_response = True
    FARTHEST = -30.0  # the normal probability underflows at -38

    def log_cdf(self, z: Floats) -> Floats:
        return special().log_ndtr(z)

    def log_mass(self, low: Floats, high: Floats) -> Floats:
        """Plain probabilities take half the time, and will do until they underflow."""
        with np.errstate(divide="ignore"):
            found = np.asarray(np.log(special().ndtr(high) - special().ndtr(low)))
        if (far := high < self.FARTHEST).any():
            found[far] = super().log_mass(low[far], high[far])
        return found

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return rng.standard_normal(shape)

    def noise_variance(self, response: Response) -> Floats:
        return response.scale**2


class Logit(Ordinal):
    name = "logit"

    def log_cdf(self, z: Floats) -> Floats:
        return special().log_expit(z)

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return rng.logistic(size=shape)

    def normal_mixture(self) -> tuple[Floats, Floats]:
        """A logistic variable is normal with an SD of twice a Kolmogorov variable, which seven points approximate."""
        from scipy.stats import kstwobign

        points = np.geomspace(0.45, 2.0, 7)
        weights = kstwobign.pdf(points) * points
        return 2 * points, weights / weights.sum()

    def noise_variance(self, response: Response) -> Floats:
        return response.scale**2 * np.pi**2 / 3


def predicting_values(categories: tuple[str | float, ...]) -> Floats:
    """What each category of a logit item counts as when it predicts: its own number, or else 0, 1, 2, ..."""
    numeric = not any(isinstance(category, str) for category in categories)
    return np.array(categories if numeric else range(len(categories)), dtype=float)
