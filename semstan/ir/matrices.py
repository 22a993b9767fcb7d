"""The linear part of one level as matrices, for any number of draws at once."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.ir.equations import Equations
from semstan.ir.table import ROW_LEVEL, Node


@dataclass(frozen=True)
class LinearSystem:
    """`v = intercept + paths @ v + slopes @ regressors + residual`, with `residual ~ normal(0, residual_cov)`.

    A regressor is any term that is not one modelled variable of this level: a covariate, a product, a random
    coefficient times its predictor, a between-level variable, a smooth's hinge. Each is named by its factors.
    """

    nodes: tuple[Node, ...]
    regressors: tuple[tuple[Node, ...], ...]
    intercept: Floats
    paths: Floats
    slopes: Floats
    residual_cov: Floats

    @cached_property
    def place(self) -> dict[Node, int]:
        return {node: index for index, node in enumerate(self.nodes)}

    @cached_property
    def _reach(self) -> tuple[Ints, Floats]:
        """The variables that predict any, and their total effects on the others. In a long test they are few."""
        causes = np.flatnonzero(self.paths.any(axis=tuple(range(self.paths.ndim - 1))))
        direct = self.paths[..., causes]
        return causes, direct @ np.linalg.inv(np.eye(len(causes)) - direct[..., causes, :])

    def spread(self, added: Floats) -> Floats:
        """`inverse(I - paths) @ added`: the total effect on the variables of adding each column to the equations."""
        causes, reach = self._reach
        return added + reach @ added[..., causes, :]

    @cached_property
    def mean(self) -> Floats:
        """The variables' means where every regressor is 0."""
        return self.spread(self.intercept[..., None])[..., 0]

    @cached_property
    def effects(self) -> Floats:
        """The total effect of each regressor (column) on each variable (row)."""
        return self.spread(self.slopes)

    @cached_property
    def cov(self) -> Floats:
        """The variables' covariance given the regressors."""
        return self.spread(self.spread(self.residual_cov).mT)

    def cov_of(self, nodes: Sequence[Node]) -> Floats:
        places = [self.place[node] for node in nodes]
        return self.cov_with(places)[..., places, :]

    def cov_with(self, places: Sequence[int]) -> Floats:
        """Some columns of `cov`."""
        causes, reach = self._reach
        places = list(places)
        return self.spread(self.residual_cov[..., places] + self.residual_cov[..., causes] @ reach[..., places, :].mT)

    @cached_property
    def variance(self) -> Floats:
        """The diagonal of `cov`."""
        causes, reach = self._reach
        shared = self.residual_cov[..., causes]
        own = np.diagonal(self.residual_cov, axis1=-2, axis2=-1)
        return own + (reach * (shared + self.spread(shared))).sum(axis=-1)


def linear_system(
    system: Equations, values: Floats, level: int = ROW_LEVEL, given: Collection[Node] = ()
) -> LinearSystem:
    """The variables in `given` count as regressors where they predict, as those that do so by their observed value."""
    own = [equation for node, equation in system.items() if node.level == level]
    place = {equation.node: index for index, equation in enumerate(own)}
    terms = [(place[equation.node], term) for equation in own for term in equation.terms]
    direct = {(node,) for node in place if node not in given}
    regressors = {factors: None for _, term in terms if term.factors not in direct for factors, _ in term.regressors}
    column = {(node,): index for node, index in place.items()} | {k: len(own) + i for i, k in enumerate(regressors)}

    draws = values.shape[:-1]
    intercept = np.zeros((*draws, len(own)))
    coefficients = np.zeros((*draws, len(own), len(own) + len(regressors)))
    residual_cov = np.zeros((*draws, len(own), len(own)))
    for index, term in terms:
        weight = 1 if term.row is None else values[..., term.row]
        for factors, row in term.regressors:
            coefficients[..., index, column[factors]] += weight if row is None else weight * values[..., row]
    for index, equation in enumerate(own):
        if equation.intercept is not None:
            intercept[..., index] = values[..., equation.intercept]
        if equation.variance is not None:
            residual_cov[..., index, index] = values[..., equation.variance]
        for other, row in equation.covariances.items():
            residual_cov[..., index, place[other]] = values[..., row]
    paths, slopes = np.split(coefficients, [len(own)], axis=-1)
    return LinearSystem(tuple(place), tuple(regressors), intercept, paths, slopes, residual_cov)
