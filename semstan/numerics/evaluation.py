"""An integrand at some points: the log density, as a quadratic in the eliminated latents and then without them."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.ir.polynomials import Polynomial, times, total
from semstan.ir.splines import regressor_value
from semstan.ir.table import Node
from semstan.numerics.equations import linear_predictor, response_of
from semstan.numerics.integrand import Integrand
from semstan.numerics.regression import Regression

type RowDensities = Callable[[Integrand], tuple[Polynomial, Floats | float]]  # integrates the level below

far_nodes = np.errstate(over="ignore", invalid="ignore", divide="ignore")  # they may have no density


class Marginal(NamedTuple):
    """The log `density` with the eliminated latents integrated out; for rows, a quadratic in those of their cluster.

    `error` is that of the rows' integrals. `steps` has each latent's mean and precision, given those after it.
    """

    density: Polynomial
    error: Floats | float
    steps: list[tuple[Node, Polynomial, Floats]]


class Evaluation:
    """`points` is dimensions × nodes × batch. The symbol of an eliminated latent stands for its standardized value.

    The density is worked out only if something needs it. For `components` see `Regression`.
    """

    @far_nodes
    def __init__(self, integrand: Integrand, points: Floats, row_densities: RowDensities) -> None:
        self.integrand, self.points, self._row_densities = integrand, points, row_densities
        self.units, self.structure = integrand.units, integrand.units.structure
        self.values: dict[Node, Any] = dict(integrand.outer)
        self._truncations: list[Floats] = []
        # A regressor from the level above just shifts the mean, so the coordinates shift with it.
        regressors = integrand.regression.regressors
        given = {n for factors in regressors for n in factors if n.level > self.units.level or n in self.units.known}
        self._shifting = [k for k, factors in enumerate(regressors) if given.issuperset(factors)]
        self._nonlinear = [k for k in range(len(regressors)) if k not in self._shifting]
        self._coordinates: list[Any] = []
        for node in integrand.regression.explicit:
            self._define(node)
        self._regressors = [self._regressor(k) for k in range(len(regressors))]
        self._residuals = [
            total([coordinate, *(-shifts[k] * self._regressors[k] for k in self._nonlinear)])
            for coordinate, shifts in zip(self._coordinates, integrand.terms["whitened_shift"], strict=True)
        ]

    @cached_property
    @far_nodes
    def marginal(self) -> Marginal:
        parts = [self.integrand.terms["log_density"], *self._truncations, *self._normal_parts(), *self._links()]
        rows, error = self._rows() if self.units.members else (self._series(), 0.0)
        density, steps = self._integrated(rows + total(parts))
        return Marginal(density, error, steps)

    @property
    def log_height(self) -> Floats:
        return np.broadcast_to(self.marginal.density.constant, (self.points.shape[1], *self.integrand.shape))

    def value(self, node: Node, values: dict[Node, Any] | None = None) -> Any:
        """The value by which a variable predicts."""
        values = self.values if values is None else values
        if node in self.units.known:
            return self.units.known[node][self.integrand.unit]
        if node not in values and node in self.units.plan.missing:
            values[node] = self._filled_in(node)
        if node not in values:
            equation = self.structure.system[node]
            values[node] = linear_predictor(equation, self.integrand.row, lambda parent: self.value(parent, values))
        return values[node]

    def _regressor(self, k: int) -> Any:
        return regressor_value(self.integrand.regression.regressors[k], self.value)

    def _define(self, node: Node) -> None:
        """The next explicit latent, from its coordinate and its normal distribution given those before it."""
        terms, j = self.integrand.terms, len(self._coordinates)
        moves = [terms["shift"][j, k] * self._regressor(k) for k in self._shifting]
        earlier = [terms["root"][j, k] * coordinate for k, coordinate in enumerate(self._coordinates)]
        centre, sd = total([terms["mean"][j], *moves, *earlier]), terms["root"][j, j]
        coordinate = Polynomial.symbol(node) if node in self.units.plan.eliminated else self.points[j]
        if node in self.structure.latent_responses:
            offset = total([centre, *map(self.value, self.structure.spec.parts_above(node))])
            low, high = ((end - offset) / sd for end in self._interval(node))
            coordinate, log_mass = _truncated(self.points[j], low, high)
            self._truncations.append(log_mass + (coordinate**2 - self.points[j] ** 2) / 2)
        self._coordinates.append(coordinate)
        self.values[node] = centre + sd * coordinate

    def _interval(self, node: Node) -> tuple[Floats, Floats]:
        """Where a latent response lies: anywhere, if its item is missing."""
        y = self.units.data[node][self.integrand.unit]
        cuts = [self.integrand.row(index) for index in self.structure.system[node].thresholds]
        low = np.select([y == k + 2 for k in range(len(cuts))], cuts, -np.inf)  # categories count from 1
        return low, np.select([y == k + 1 for k in range(len(cuts))], cuts, np.inf)

    def _normal_parts(self) -> Iterator[Any]:
        terms, regressors = self.integrand.terms, self._regressors
        order = self._shifting + self._nonlinear  # what varies least comes first, while the sums are still small arrays
        for place, k in enumerate(order):
            cross_terms = [-terms["information"][k, other] * regressors[other] for other in order[:place]]
            own = -terms["information"][k, k] / 2 * regressors[k]
            yield regressors[k] * total([terms["score"][k], *cross_terms, own])
        for sign, residual in zip(terms["signs"], self._residuals, strict=True):
            yield Polynomial.of(residual).square(-sign / 2)

    @property
    def components(self) -> list[Any]:
        components, projection = self._regressors + self._residuals, self.integrand.regression.projection
        if projection is None:
            return components
        return [total(map(times, weights, components)) for weights in self.integrand.by_pattern(projection)]

    def _predictor(self, node: Node) -> Floats:
        equation, row, parts = self.structure.system[node], self.integrand.row, self.structure.spec.parts_above(node)
        return np.asarray(total([linear_predictor(equation, row, self.value), *map(self.value, parts)]))

    def _response(self, node: Node) -> Any:
        equation = self.structure.system[node]
        logits = [self._predictor(own.node) for own in equation.logits]
        return response_of(equation, self.integrand.row, self._predictor(node), logits)

    def _missing_coordinate(self, node: Node) -> Floats:
        return self.points[self.units.plan.conditioned.index(node)]

    def _filled_in(self, node: Node) -> Floats:
        """A missing heavy-tailed value. The sinh of its coordinate reaches far into the tails with few nodes."""
        y, response = self.units.data[node][self.integrand.unit], self._response(node)
        return np.where(np.isnan(y), response.predictor + response.scale * np.sinh(self._missing_coordinate(node)), y)

    def _links(self) -> Iterator[Floats]:
        found = np.zeros(())
        for node in self.units.with_density:
            y, response = self.units.data[node][self.integrand.unit], self._response(node)
            family, missing = self.structure.families[node], np.isnan(y)
            if node in self.units.plan.missing:
                coordinate = self._missing_coordinate(node)
                jacobian = np.log(np.sqrt(2 * np.pi) * response.scale * np.cosh(coordinate))
                yield family.log_density(self.value(node), response) + np.where(missing, jacobian, -(coordinate**2) / 2)
            elif missing.any():
                found = found + np.where(missing, 0, family.log_density(np.where(missing, 1, y), response))
            else:
                found = found + family.log_density(y, response)
        if self.units.linked:
            yield found

    def rows_given(self, rows: Regression, value: Callable[[Node], Any]) -> Integrand:
        """The clusters' member rows or scored rows, given the clusters' variables."""
        between = {node: value(node) for node in self.structure.inherited if node not in self.units.known}
        return self.integrand.below(rows, between, self.points.shape[1])

    def _series(self) -> Polynomial:
        if not self.units.series:
            return Polynomial()
        effects = {node: self.value(node) for node in self.structure.inherited}
        return self.units.series.density(self.integrand.row, effects, self.integrand.unit)

    def _rows(self) -> tuple[Polynomial, Floats | float]:
        """The sum of the rows' log densities, formed in the variables themselves, of which a row meets few."""
        members = self.integrand.regression.members
        assert members
        exact = {node: self.values[node] for node in self.units.plan.eliminated}
        values = {n: Polynomial.symbol(n) if n in exact else self.values[n] for n in self.units.plan.explicit}
        rows = self.rows_given(members, lambda node: self.value(node, values))
        weights = rows.units.weights[rows.unit]
        starts = np.flatnonzero(np.diff(self.integrand.owner(members), prepend=-1))
        counts = np.add.reduceat(weights, starts)

        def summed(array: Any) -> Floats:
            return np.add.reduceat(array * weights, starts, axis=-1) if np.shape(array)[-1:] > (1,) else array * counts

        density, error = self._row_densities(rows)
        return density.mapped(summed).at(exact), summed(error)

    def _integrated(self, density: Polynomial) -> tuple[Polynomial, list[tuple[Node, Polynomial, Floats]]]:
        steps = []
        for node in reversed(self.units.plan.eliminated):
            density, mean, precision = density.complete_square(node)
            density += np.log(np.abs(precision)) / -2
            steps.append((node, mean, precision))
        negative = (self.integrand.terms["signs"] < 0).sum(axis=0)
        if negative.any():
            # Negative variances leave a proper density only if as many precisions are negative too.
            density += np.where(total(1 * (step[2] < 0) for step in steps) == negative, 0, np.nan)
        return density, steps

    def posterior(self, noise: Callable[[Node], Any]) -> Mapping[Node, Any]:
        """The eliminated latents' standardized values, given a standard normal number (or symbol) for each."""
        solved: dict[Node, Any] = {}
        for node, mean, precision in reversed(self.marginal.steps if self.units.plan.eliminated else []):
            solved[node] = mean.at(solved) + times(noise(node), precision**-0.5)
        return solved


def _truncated(normal: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The same quantile of the standard normal between two bounds, and the log of the mass between them."""
    from scipy.special import log_ndtr, ndtri_exp

    side = np.where(low > -high, -1.0, 1.0)  # mirrored into the lower tail, which keeps its digits
    lower, upper = log_ndtr(np.minimum(low, -high)), log_ndtr(np.minimum(high, -low))
    normal = side * normal.clip(-30, 30)
    quantile = np.logaddexp(lower + log_ndtr(-normal), upper + log_ndtr(normal))
    return side * ndtri_exp(quantile), upper + np.log(-np.expm1(lower - upper))
