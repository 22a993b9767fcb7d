"""A site's tilted distribution: a normal cavity times the likelihood of the site's items, for all rows at once.

A site's variable is a factor with items that depend on no other unknown, or one item's linear predictor, or one item's
latent response. Arrays end in draws × rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from math import factorial
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.ir.table import Node
from semstan.numerics.equations import lookup
from semstan.planning.plan import Site
from semstan.planning.structure import Structure

type Columns = Mapping[Node, Floats]


def variable(site: Site) -> Node:
    """The site's one latent, or else its item, which stands for its whole linear predictor."""
    return site.latents[0] if len(site.latents) == 1 else site.items[0]


class Tilted(NamedTuple):
    """`shape[j]` is the mean of the Hermite polynomial He_j, over j!, of the standardized variable: 0 for a normal."""

    log_mass: Floats
    mean: Floats
    variance: Floats
    shape: Floats
    error: Floats  # of the log mass, on the safe side


class Measure(ABC):
    """A site's items with their data, `at` some parameter values."""

    tolerance = 1e-4  # for a grid's estimated error

    def __init__(self, structure: Structure, site: Site, data: Columns, known: Columns) -> None:
        self.structure, self.node, self.data, self.known = structure, variable(site), data, known
        self.items = [item for item in site.items if item in data]  # a group may lack some

    def at(self, values: Floats) -> "Measure":
        self.row = lookup(np.atleast_2d(values))
        return self

    @abstractmethod
    def tilted(self, mean: Floats, variance: Floats, degree: int = 2) -> Tilted:
        """From the cavity's moments. The `shape` goes up to this degree."""

    @abstractmethod
    def log_likelihood(self, points: Floats) -> Floats:
        """Of the items, given the site's variable: points × draws × rows."""


def shape_of(raw: Floats, variance: Floats) -> Floats:
    """From the means of a variable's powers. The Hermite polynomials' generating function makes it a convolution."""
    found = np.zeros_like(raw)
    if len(raw) > 3:
        inverse = variance**-0.5
        origin, scaled = -raw[1] * inverse, np.ones_like(raw)
        hermite = [np.ones_like(origin), origin]  # over their degrees' factorials, at the variable's origin
        for degree in range(1, len(raw)):
            scaled[degree] = scaled[degree - 1] * inverse
            hermite.append((origin * hermite[-1] - hermite[-2]) / (degree + 1))
        scaled *= raw
        for degree in range(3, len(raw)):
            found[degree] = sum(scaled[k] / factorial(k) * hermite[degree - k] for k in range(degree + 1))
    return found
