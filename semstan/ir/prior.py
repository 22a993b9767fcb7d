"""A prior distribution, and the basis on which the default ones sit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf

SYMMETRIC = ("normal", "student_t", "cauchy")
POSITIVE = ("lognormal", "gamma", "inv_gamma", "exponential")
JOINT = ("lkj", "inv_wishart")
CENTRED, ORTHOGONALIZED = "centred", "orthogonalized"

type Place = tuple[str, int]  # a variable's name and level
type Products = tuple[tuple[tuple[int, ...], float], ...]  # products of parameters, each with its multiple


@dataclass(frozen=True)
class Prior:
    """A distribution under Stan's name and arguments.

    On a variance, `scale` says what has that distribution: "sd", "var" or "prec". On a covariance it is the
    correlation, with `beta` stretched to (-1, 1). A default that is `on` the centred or orthogonalized value of its
    parameter says so; `Basis` defines that value.
    """

    family: str
    arguments: tuple[float, ...]
    scale: str | None = None
    on: str | None = None

    def __str__(self) -> str:
        arguments = ", ".join(f"{argument:.15g}" for argument in self.arguments)
        qualifiers = ", ".join(filter(None, (self.scale, self.on)))
        return f"{self.family}({arguments})" + (f"[{qualifiers}]" if qualifiers else "")

    @property
    def support(self) -> tuple[float, float]:
        if self.family == "uniform":
            return self.arguments[0], self.arguments[1]
        if self.family == "beta":
            return 0.0, 1.0
        return (0.0, inf) if self.family in POSITIVE else (-inf, inf)


@dataclass(frozen=True)
class Combination:
    """A parameter's orthogonalized value: its own, plus multiples of others, and a constant if any are fixed.

    Before that, each value gains its `products` of raw values, which centre the latent variables of an interaction.
    """

    parameter: int
    constant: float | None
    weights: tuple[tuple[int, float], ...]
    products: Products = ()


@dataclass(frozen=True)
class Basis:
    """Coordinates that do not depend on the origin or the collinearity of predictors and time scores.

    Intercepts, means and thresholds are centred: taken where the predictors are at their `means`. Coefficients and
    centred means then enter `combinations`. Variances and covariances are those of orthogonalized growth factors and
    random effects: each (a, b, weight) of `effects` adds so much of b to a. All three steps have a Jacobian of 1.
    Means, and the weights of effects, have a number for each group.
    """

    means: Mapping[Place, tuple[float, ...]] = field(default_factory=dict)
    combinations: tuple[Combination, ...] = ()
    effects: tuple[tuple[Place, Place, tuple[float, ...]], ...] = ()
