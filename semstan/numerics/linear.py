"""The linear part of one level as matrices, for any number of draws at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semstan.arrays import Floats
from semstan.ir.equations import Equations
from semstan.ir.table import WITHIN, Node


@dataclass(frozen=True)
class LinearSystem:
    """`v = intercept + paths @ v + slopes @ inputs + residual`, with `residual ~ normal(0, residual_cov)`.

    An input is any term that is not one modelled variable of this level: a covariate, a product, a random
    coefficient times its predictor, a between-level variable. Each is named by its factors.
    """

    nodes: tuple[Node, ...]
    inputs: tuple[tuple[Node, ...], ...]
    intercept: Floats
    paths: Floats
    slopes: Floats
    residual_cov: Floats

    @cached_property
    def total_effects(self) -> Floats:
        """What a unit added to one equation (column) does to each variable (row)."""
        return np.linalg.inv(np.eye(len(self.nodes)) - self.paths)

    @cached_property
    def cov(self) -> Floats:
        """The variables' covariance given the inputs."""
        return self.total_effects @ self.residual_cov @ self.total_effects.mT


def linear_system(system: Equations, values: Floats, level: int = WITHIN) -> LinearSystem:
    own = [equation for node, equation in system.items() if node.level == level]
    place = {equation.node: index for index, equation in enumerate(own)}
    terms = [(place[equation.node], term) for equation in own for term in equation.terms]
    inputs = {tuple(sorted(t.factors)): None for _, t in terms if len(t.factors) > 1 or t.factors[0] not in place}
    column = {(node,): index for node, index in place.items()} | {k: len(own) + i for i, k in enumerate(inputs)}

    draws = values.shape[:-1]
    intercept = np.zeros((*draws, len(own)))
    coefficients = np.zeros((*draws, len(own), len(column)))
    residual_cov = np.zeros((*draws, len(own), len(own)))
    for index, term in terms:
        coefficients[..., index, column[tuple(sorted(term.factors))]] += 1 if term.row is None else values[..., term.row]
    for index, equation in enumerate(own):
        if equation.intercept is not None:
            intercept[..., index] = values[..., equation.intercept]
        if equation.variance is not None:
            residual_cov[..., index, index] = values[..., equation.variance]
        for other, row in equation.covariances.items():
            residual_cov[..., index, place[other]] = values[..., row]
    paths, slopes = np.split(coefficients, [len(own)], axis=-1)
    return LinearSystem(tuple(place), tuple(inputs), intercept, paths, slopes, residual_cov)
