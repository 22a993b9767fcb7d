"""Families on the whole real line."""

import numpy as np

from semstan.arrays import Floats
from semstan.ir.expressions import special
from semstan.ir.families.base import Family, Response


def normal_density(z: Floats) -> Floats:
    return np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)


class Normal(Family):
    name = "normal"
    normal_residual = True

    def log_density(self, y: Floats, response: Response) -> Floats:
        return -0.5 * ((y - response.predictor) / response.scale) ** 2 - np.log(np.sqrt(2 * np.pi) * response.scale)

    def draw(self, rng: np.random.Generator, response: Response) -> Floats:
        return response.predictor + response.scale * rng.standard_normal(np.shape(response.predictor))

    def noise_variance(self, response: Response) -> Floats:
        return response.scale**2

    def information(self, response: Response) -> Floats:
        return response.scale**-2


class StudentT(Family):
    name = "student_t"
    extra = "df"
    extra_lower = 2.0  # the variance, and so the standardized solution, exists

    def log_density(self, y: Floats, response: Response) -> Floats:
        df, z = response.extra, (y - response.predictor) / response.scale
        constant = -special().betaln(df / 2, 0.5) - np.log(np.sqrt(df) * response.scale)
        return constant - (df + 1) / 2 * np.log1p(z**2 / df)

    def draw(self, rng: np.random.Generator, response: Response) -> Floats:
        return response.predictor + response.scale * rng.standard_t(response.extra, np.shape(response.predictor))

    def noise_variance(self, response: Response) -> Floats:
        return response.scale**2 * response.extra / (response.extra - 2)
