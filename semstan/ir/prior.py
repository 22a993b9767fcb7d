"""A prior distribution, and the basis on which the default ones sit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf

import numpy as np

from semstan.arrays import Floats

FLAT, MULTI_NORMAL = "flat", "multi_normal"
SYMMETRIC = ("normal", "student_t", "cauchy", MULTI_NORMAL)  # their last two arguments are the centre and the scale
POSITIVE = ("lognormal", "gamma", "inv_gamma", "exponential")
WISHARTS = ("wishart", "inv_wishart")
JOINT = ("lkj", *WISHARTS)  # on a block of covariances
CENTRED, ORTHOGONALIZED = "centred", "orthogonalized"
STANDARDIZED = "standardized"

type Matrix = tuple[tuple[float, ...], ...]
type Place = tuple[str, int]  # a variable's name and level
type Products = tuple[tuple[tuple[int, ...], float], ...]  # products of parameters, each with its multiple


@dataclass(frozen=True)
class Prior:
    """A distribution under Stan's name and arguments.

    On a variance, `scale` says what has that distribution: "sd", "var" or "prec". On a covariance it is the
    correlation, with `beta` stretched to (-1, 1). A default that is `on` the centred or orthogonalized value of its
    parameter says so; `Basis` defines that value. The scale "standardized" marks a shrinkage prior (`Row.shrunk`).

    A Wishart has a scale `matrix`, or its diagonal after the degrees of freedom, or else the identity; with "prec" it
    is on the inverse of the covariance matrix. A multivariate normal has `means` and a covariance `matrix` for the
    `members` that it names. Each member carries it with its own `place`, and its own mean and SD as the `arguments`.
    """

    family: str
    arguments: tuple[float, ...]
    scale: str | None = None
    on: str | None = None
    matrix: Matrix = ()
    means: tuple[float, ...] = ()
    members: tuple[str, ...] = ()
    place: int = 0

    def __str__(self) -> str:
        written = (self.means,) if self.family == MULTI_NORMAL else self.arguments
        arguments = ", ".join(map(_text, (*written, self.matrix) if self.matrix else written))
        qualifiers = ", ".join(filter(None, (self.scale, self.on)))
        return self.family + (f"({arguments})" if arguments else "") + (f"[{qualifiers}]" if qualifiers else "")

    def on_covariance(self, size: int) -> tuple[str, float, Floats]:
        """The family, degrees of freedom and scale matrix that a Wishart prior gives the covariance matrix itself."""
        df, *diagonal = self.arguments
        scale = np.array(self.matrix) if self.matrix else np.diag(diagonal or np.ones(size))
        if self.scale == "prec":
            return "wishart" if self.family == "inv_wishart" else "inv_wishart", df, np.linalg.inv(scale)
        return self.family, df, scale

    @property
    def support(self) -> tuple[float, float]:
        if self.family == "uniform":
            return self.arguments[0], self.arguments[1]
        if self.family == "beta":
            return 0.0, 1.0
        return (0.0, inf) if self.family in POSITIVE else (-inf, inf)


def _text(value: float | tuple[float, ...] | Matrix) -> str:
    return f"[{', '.join(map(_text, value))}]" if isinstance(value, tuple) else f"{value:.15g}"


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
    Means, and the weights of effects, have a number for each group. So have the `predictor_roots`: Cholesky factors
    for the observed predictors that add to the SDs by which cross-loadings are standardized.
    """

    means: Mapping[Place, tuple[float, ...]] = field(default_factory=dict)
    combinations: tuple[Combination, ...] = ()
    effects: tuple[tuple[Place, Place, tuple[float, ...]], ...] = ()
    predictor_roots: tuple[Matrix, ...] = ()
