"""The penalized spline behind a smooth term `s(x)`.

    s(x) = slope × x + SD × Σ weight[k] × hinge[k](x),    weight[k] ~ normal(0, 1)

A hinge is |x - knot| / 2 with its corner rounded, so SD × weight[k] is the change of slope around that knot, and the
curve straightens beyond the knots. The rounding keeps quadrature over a latent x accurate; by a square root, it
costs a fifth of what a softplus would. Each hinge has its least-squares line taken off, leaving the trend to `slope`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np

from semstan.arrays import Floats
from semstan.ir.polynomials import product
from semstan.ir.variables import Node

KNOTS, FEWEST_KNOTS, MOST_KNOTS = 10, 2, 40
TAIL = 0.015  # the share of the values that lie beyond each outer knot
WIDTH = 0.8  # of a corner, as a share of the distance between knots
NORMAL_POINTS = 200


class Knot(NamedTuple):
    """The place and the width of a hinge's corner, and the line that is taken off it."""

    place: float
    width: float
    intercept: float = 0.0
    slope: float = 0.0

    def hinge(self, x: Any) -> Floats:
        return np.sqrt(np.square(x - self.place) + self.width**2) / 2 - (self.intercept + self.slope * x)


@dataclass(frozen=True)
class Spline:
    """The knots of one predictor, which all groups share."""

    node: Node
    knots: tuple[Knot, ...]

    @classmethod
    def over(cls, node: Node, count: int, values: Floats) -> Self:
        """Knots lie halfway between even spacing and quantiles, so that neither a long tail nor the bulk lacks them."""
        quantiles = np.quantile(np.unique(values), np.linspace(TAIL, 1 - TAIL, count))
        places = (quantiles + np.linspace(quantiles[0], quantiles[-1], count)) / 2
        centred, knots = values - values.mean(), []
        for place, gap in zip(places.tolist(), np.gradient(places).tolist(), strict=True):
            hinge = Knot(place, WIDTH * gap).hinge(values)
            slope = float(hinge @ centred / (centred @ centred))
            knots.append(Knot(place, WIDTH * gap, float(hinge.mean() - slope * values.mean()), slope))
        return cls(node, tuple(knots))


@dataclass(frozen=True)
class Information:
    """Roughly what the data say about a smooth's changes of slope, by eigenvalues and eigenvectors. It only tunes."""

    weights: tuple[int, ...]  # parameters
    amounts: tuple[float, ...]
    axes: tuple[tuple[float, ...], ...]

    @classmethod
    def of(cls, weights: tuple[int, ...], matrix: Floats) -> Self:
        amounts, axes = np.linalg.eigh(matrix)
        axes = axes * np.where(axes[0] < 0, -1, 1)  # so that rounding errors choose no signs
        return cls(weights, tuple(amounts.clip(0).tolist()), tuple(map(tuple, axes.tolist())))


@cache
def normal_points() -> Floats:
    """Evenly spaced quantiles of the standard normal distribution."""
    return np.array([NormalDist().inv_cdf((k + 0.5) / NORMAL_POINTS) for k in range(NORMAL_POINTS)])


class Hinge(tuple[Node, ...]):
    """A spline's basis function as a regressor. Like a square, it has its variable twice: it is not linear in it."""

    knot: Knot

    def __new__(cls, node: Node, knot: Knot) -> Self:
        hinge = super().__new__(cls, (node, node))
        hinge.knot = knot
        return hinge

    def __getnewargs__(self) -> tuple[Node, Knot]:
        return self[0], self.knot

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hinge) and (self[0], self.knot) == (other[0], other.knot)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self[0], self.knot))


@dataclass(frozen=True)
class Smooth:
    """The bends of one term: its spline, and the table's row for the weight of each knot."""

    spline: Spline
    weights: tuple[int, ...]

    @property
    def hinges(self) -> list[tuple[Hinge, int]]:
        knots = zip(self.spline.knots, self.weights, strict=False)
        return [(Hinge(self.spline.node, knot), row) for knot, row in knots]

    def at(self, x: Any, row: Callable[[int], Any]) -> Any:
        """The weighted sum of the hinges, given each row's value."""
        return sum(row(index) * hinge.knot.hinge(x) for hinge, index in self.hinges)


def regressor_value(factors: tuple[Node, ...], value: Callable[[Node], Any]) -> Any:
    """A product of variables, or a hinge of one."""
    return factors.knot.hinge(value(factors[0])) if isinstance(factors, Hinge) else product(map(value, factors))
