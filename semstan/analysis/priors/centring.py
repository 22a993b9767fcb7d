"""Centring intercepts and thresholds. A variable's shift is what its predictors add to it at their means.

An intercept at year 0 lies far from the data, and depends on products of loadings and slopes along a curved ridge.
The intercept plus that shift does not, so it is what gets sampled and what has the default prior. A shift depends only
on coefficients and on the centred means of a variable's causes, so the Jacobian is 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cache, cached_property, reduce
from itertools import filterfalse
from math import inf
from operator import add, mul
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from semstan.arrays import Floats
from semstan.ir.equations import Term, all_causes, ancestors
from semstan.ir.prior import Place
from semstan.ir.ranges import sampled_range
from semstan.ir.shared import Shared
from semstan.ir.table import Node, Row, Spec


def centrable(spec: Spec) -> set[int]:
    """The intercepts, means and thresholds that have no bound or constraint, and so can be centred."""
    return {
        parameter
        for parameter in spec.holders
        if parameter not in spec.constrained
        and all(row.is_location and sampled_range(spec, row) == (-inf, inf) for row in spec.rows_of(parameter))
    }


def is_tied_elsewhere(spec: Spec, row: Row) -> bool:
    """Whether a row is tied to any but its own copies in other groups."""
    return any(other.slot != row.slot for other in spec.rows_of(row.parameter))


def has_known_mean(spec: Spec, node: Node) -> bool:
    """Whether the data show a predictor's mean, whatever the parameters are."""
    return not (spec.is_latent(node) or spec.parts_above(node) or spec.family(node.name).latent_response)


def is_group_difference(shared: Shared, row: Row) -> bool:
    """A latent mean that is free only in later groups is a difference from the first group's."""
    intercept = shared.system[row.outcome].intercept
    if row.op != "~1" or intercept is None or has_known_mean(shared.spec, row.outcome):
        return False
    first = shared.row(intercept, 0)
    return first is None or not first.free


class Shifts[T: Any](ABC):
    """The shifts in one group, in whatever arithmetic a subclass supplies: Stan expressions, or arrays of draws."""

    def __init__(self, shared: Shared) -> None:
        self.shared, self.spec, self.system = shared, shared.spec, shared.system
        self._shifts: dict[Node, T] = {}
        self._stationary = cache(self._stationary_means)

    @abstractmethod
    def number(self, value: float) -> T: ...

    @abstractmethod
    def value(self, index: int) -> T:
        """Of a shared row; for a mean that is centred, the centred value."""

    @abstractmethod
    def mean(self, node: Node) -> T: ...

    def solved(self, matrix: list[list[T]], vector: list[T]) -> list[T]:
        """The solution of a linear system; or zeros, in an arithmetic that can't divide."""
        return [self.number(0)] * len(vector)

    def named(self, node: Node, shift: T) -> T:
        """A shift that other variables' shifts may build on."""
        return shift

    def in_first_group(self, node: Node, shift: T) -> T:
        return shift

    @cached_property
    def centrable(self) -> set[int]:
        return centrable(self.shared.full)

    @cached_property
    def _lower_parts(self) -> dict[Node, tuple[Node, ...]]:
        """Of each random coefficient, by the part that has its mean."""
        sums = (self.spec.random_nodes(row) for row in self.spec.rows if row.random)
        return {parts[-1]: parts[:-1] for parts in sums}

    def of_row(self, row: Row) -> T:
        """For an intercept or threshold, with all parts of a variable that is split over levels."""
        parts = (*self._lower_parts.get(row.outcome, ()), row.outcome)
        parts = self.spec.parts(row.lhs) if self.spec.is_split(row.lhs) else parts
        return reduce(add, map(self.of_node, parts))

    def of_node(self, node: Node) -> T:
        if node not in self._shifts:
            if node in self._loops.get(node, ()) and node in (means := self._stationary(self._loops[node])):
                shift = means[node] + self.number(-1) * self._fixed_intercept(node)
            else:
                terms = self.system[node].polynomial_terms
                shift = reduce(add, (self._of_term(node, term) for term in terms), self.number(0))
            self._shifts[node] = shift if has_known_mean(self.spec, node) else self.named(node, shift)
        return self._shifts[node]

    def _of_term(self, node: Node, term: Term) -> T:
        coefficient = self.number(1) if term.row is None else self.value(term.row)
        return reduce(mul, (self.centre(factor, node) for factor in term.factors), coefficient)

    def centre(self, node: Node, outcome: Node) -> T:
        """The mean at which a predictor of `outcome` is centred."""
        if has_known_mean(self.spec, node):
            found = self.mean(node)
            for part in filterfalse(self._follows_highest_part, self.spec.parts(node.name)[:-1]):
                # The parts' means add up to the observed one.
                found = found + self.mean(part) + self.number(-1) * self.centre(part, outcome)
            return found
        if outcome in self._loops.get(node, ()):
            return self._stationary(self._loops[node]).get(node, self.number(0))
        if outcome in ancestors(self.system, node):  # in a feedback loop, a mean would shift itself
            return self.number(0)
        shift, intercept = self.of_node(node), self.system[node].intercept
        if intercept is None:
            return shift
        full, rows = self.shared.full, self.shared.rows(intercept)
        centred = [row for row in rows if row.parameter in self.centrable]
        if not centred:
            return self.value(intercept) + shift
        if is_group_difference(self.shared, centred[0]):  # groups lie near each other, wherever the first one does
            return self.number(rows[0].value or 0) + self.in_first_group(node, shift)
        if len(centred) == full.n_groups and not any(is_tied_elsewhere(full, row) for row in centred):
            lower = (self.number(-1) * self.of_node(part) for part in self._lower_parts.get(node, ()))
            return reduce(add, lower, self.value(intercept))
        return shift

    @cached_property
    def _loops(self) -> dict[Node, tuple[Node, ...]]:
        """For each variable of unknown mean that depends on its own past, all that do so together with it."""
        unknown = [node for node in self.system if self.spec.has_lags and not has_known_mean(self.spec, node)]
        system = {node: self.system[node] for node in unknown}
        causes = {node: all_causes(system, node) for node in unknown}
        loops = {node: tuple(one for one in unknown if one in causes[node] and node in causes[one]) for node in unknown}
        return {node: own for node, own in loops.items() if any(t.lags for one in own for t in system[one].terms)}

    def _fixed_intercept(self, node: Node) -> T:
        intercept = self.system[node].intercept
        if intercept is None or any(row.parameter in self.centrable for row in self.shared.rows(intercept)):
            return self.number(0)
        return self.value(intercept)

    def _stationary_means(self, loop: tuple[Node, ...]) -> dict[Node, T]:
        """A variable with a free mean has none here, since that must not shift itself. Nor has a random walk."""
        own = [self.shared.row(self.system[node].intercept, 0) for node in loop]
        nodes = [node for node, row in zip(loop, own, strict=True) if not row or row.parameter not in self.centrable]
        if any(row.lags and row.outcome in loop and abs(row.value or 0) >= 1 for row in self.shared.full.rows):
            return {}
        matrix = [[self.number(node == other) for other in nodes] for node in nodes]
        vector = list(map(self._fixed_intercept, nodes))
        for place, node in enumerate(nodes):
            for term in self.system[node].polynomial_terms:
                inside = [factor for factor in term.factors if factor in loop]
                rest = self._of_term(node, Term(term.row, tuple(f for f in term.factors if f not in loop)))
                if not inside:
                    vector[place] = vector[place] + rest
                elif len(inside) == 1 and inside[0] in nodes:
                    column = nodes.index(inside[0])
                    matrix[place][column] = matrix[place][column] + self.number(-1) * rest
        return dict(zip(nodes, self.solved(matrix, vector), strict=True)) if nodes else {}

    def _follows_highest_part(self, node: Node) -> bool:
        """Whether a variable's highest part predicts it. If so, two parts' means might each be defined by the other."""
        causes = all_causes(self.system, node)
        return any(self.spec.is_cluster_part(cause) and not self.spec.parts_above(cause) for cause in causes)


class NumericShifts(Shifts[Floats]):
    """Of all groups at once, which run along the last axis."""

    def __init__(self, shared: Shared, means: Mapping[Place, ArrayLike], centred: Floats) -> None:
        super().__init__(shared)
        self.means, self.centred = means, centred

    def number(self, value: float) -> Floats:
        return np.full((*self.centred.shape[:-1], self.shared.full.n_groups), float(value))

    def value(self, index: int) -> Floats:
        places = self.shared.places[index]
        return self.centred[..., [place or 0 for place in places]] * [place is not None for place in places]

    def mean(self, node: Node) -> Floats:
        return self.number(0) + np.asarray(self.means[node])

    def in_first_group(self, node: Node, shift: Floats) -> Floats:
        return shift[..., :1]

    def solved(self, matrix: list[list[Floats]], vector: list[Floats]) -> list[Floats]:
        if not np.any(vector):
            return vector
        stacked = np.stack([np.stack(np.broadcast_arrays(*row, *vector)[: len(row)], -1) for row in matrix], -2)
        is_regular = np.abs(np.linalg.det(np.nan_to_num(stacked)))[..., None, None] > 0
        right = np.stack(np.broadcast_arrays(*vector), -1)[..., None]
        return list(
            np.moveaxis(np.linalg.solve(np.where(is_regular, stacked, np.eye(len(vector))), right)[..., 0], -1, 0)
        )

    def to_raw(self) -> Floats:
        """What to add to each centred value. Thresholds move with the predictors, and intercepts against them."""
        full, steps = self.shared.full, np.zeros_like(self.centred)
        for parameter in self.centrable:
            row = full.rows[full.holders[parameter][0]]
            shift = self.of_row(row)
            own = shift[..., row.group] - (shift[..., 0] if is_group_difference(self.shared, row) else 0)
            steps[..., full.holders[parameter]] = (own if row.is_threshold else -own)[..., None]
        return steps
