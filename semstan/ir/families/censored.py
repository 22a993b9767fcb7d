"""A normal outcome that is seen only between two limits."""

from collections.abc import Mapping
from math import inf, isfinite, isnan
from statistics import NormalDist

import numpy as np

from semstan.arrays import Floats
from semstan.errors import SemstanError, did_you_mean
from semstan.ir.expressions import special
from semstan.ir.families.base import Family, Response
from semstan.ir.families.continuous import normal_density

QUANTILES = 50  # of the uncensored values, through which a line gives a rough mean and SD
FAR = 30.0  # SDs that stand for no limit; the normal probability underflows at 38
WEAKEST = 0.3  # of the factor by which censoring weakens correlations; less would inflate their noise
EXAMPLE = '"censored(lower=0)", "censored(upper=3)" or "censored(lower=0, upper=3)"'


class Censored(Family):
    """Its rows are those of the uncensored variable. A value at or beyond a limit is censored, and is that limit."""

    name = "censored"
    link_scale = "uncensored value"
    limits: tuple[float, float]

    def __init__(self, lower: float = -inf, upper: float = inf) -> None:
        self.limits = lower, upper
        self.point_masses = tuple(filter(isfinite, self.limits))
        sides = (f"{side} at {_shown(x)}" for side, x in (("below", lower), ("above", upper)) if isfinite(x))
        self.description = f"a normal distribution, censored {' and '.join(sides)}"

    def with_arguments(self, arguments: Mapping[str, float]) -> "Censored":
        for key, value in arguments.items():
            if key not in ("lower", "upper") or isnan(value):
                hint = "" if key in ("lower", "upper") else did_you_mean(key, ["lower", "upper"])
                raise SemstanError(f"censored takes its limits as named numbers: {EXAMPLE}.{hint}")
        family = Censored(**arguments)
        if family.limits[0] >= family.limits[1]:
            lower, upper = map(_shown, family.limits)
            raise SemstanError(f"censored needs its lower limit below its upper one, not lower={lower}, upper={upper}.")
        if not family.point_masses:
            raise SemstanError(f"censored needs a limit, as in {EXAMPLE}.")
        return family

    @property
    def text(self) -> str:
        given = (f"{key}={_shown(x)}" for key, x in zip(("lower", "upper"), self.limits, strict=True) if isfinite(x))
        return f"{self.name}({', '.join(given)})"

    def log_density(self, y: Floats, response: Response) -> Floats:
        z = (np.clip(y, *self.limits) - response.predictor) / response.scale
        found = np.array(-0.5 * z**2 - np.log(np.sqrt(2 * np.pi) * response.scale))
        side = np.broadcast_to(self.side(y), found.shape)
        censored = side != 0
        found[censored] = special().log_ndtr(-side[censored] * np.asarray(z)[censored])
        return found

    def draw(self, rng: np.random.Generator, response: Response) -> Floats:
        noise = response.scale * rng.standard_normal(np.shape(response.predictor))
        return np.clip(response.predictor + noise, *self.limits)

    def noise_variance(self, response: Response) -> Floats:
        return response.scale**2

    def expected(self, response: Response) -> Floats:
        centre, mean, _ = self._moments(response)
        return centre + response.scale * mean

    def variance(self, response: Response) -> Floats:
        _, mean, square = self._moments(response)
        return response.scale**2 * (square - mean**2).clip(0)

    def information(self, response: Response) -> Floats:
        low, high = ((limit - response.predictor) / response.scale for limit in self.limits)
        low, high, ndtr = low.clip(-FAR, FAR), high.clip(-FAR, FAR), special().ndtr
        at_limits = sum(normal_density(z) * (z + normal_density(z) / ndtr(z)) for z in (low, -high))
        return (ndtr(high) - ndtr(low) + at_limits).clip(0) / response.scale**2

    def linear_moments(self, values: Floats) -> tuple[float, float, float] | None:
        """From the line of a normal probability plot, drawn from one limit to the other."""
        values = np.sort(values[~np.isnan(values)])
        if not len(values) or values[0] == values[-1]:
            return None
        below, above = (int((self.side(values) == side).sum()) for side in (-1, 1))
        ranks = np.linspace(max(below - 1, 0), len(values) - max(above, 1), QUANTILES).round().astype(np.intp)
        scores = [NormalDist().inv_cdf((rank + 0.5) / len(values)) for rank in ranks]
        sd, mean = map(float, np.polyfit(scores, values[ranks], 1))
        weakening = (1 - (below + above) / len(values)) * sd / values.std()
        return mean, sd, float(np.clip(weakening, WEAKEST, 1))

    def _moments(self, response: Response) -> tuple[Floats, Floats, Floats]:
        """The predictor held within the limits, and from there a value's mean and mean square, in its scale."""
        centre = np.clip(response.predictor, *self.limits)
        low, high = (((limit - response.predictor) / response.scale).clip(-FAR, FAR) for limit in self.limits)
        origin, below, above = np.clip(0, low, high), special().ndtr(low), special().ndtr(-high)
        inside, first = 1 - below - above, normal_density(low) - normal_density(high)
        second = inside + low * normal_density(low) - high * normal_density(high)
        mean = (low - origin) * below + (high - origin) * above + first - origin * inside
        square = (low - origin) ** 2 * below + (high - origin) ** 2 * above + second
        return centre, mean, square + origin * (origin * inside - 2 * first)


def _shown(number: float) -> str:
    """With all its digits, since a saved fit reads its limits back from this."""
    return repr(number + 0.0).removesuffix(".0")
