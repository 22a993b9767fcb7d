"""The null space of the Jacobian of the moments, constraints and informative priors: local identification."""

from collections import Counter
from collections.abc import Callable
from math import exp, inf, sqrt
from typing import NamedTuple

import numpy as np

from semstan.analysis.identification.lagged_part import LaggedPart
from semstan.analysis.identification.linear_part import LinearPart
from semstan.analysis.identification.modular import PRIME, Echelon, differentiated, echelon, residue
from semstan.arrays import Ints
from semstan.ir.prior import FLAT
from semstan.ir.table import Row, Spec

MOST_PARAMETERS = 3_000  # in one group, or shared; beyond it the check would cost more than it saves

# A parameter's number, or the unknown "origin" or "unit" of an ordinal item's latent response in one group.
type Unknown = int | tuple[str, str, int]
# The derivatives of one more quantity that is known.
type Gradient = list[tuple[Unknown, int]]

WIDEST = 3.0  # SD of an informative prior, or a quarter of its centre if that is more, as in normal(500, 50)
WIDEST_CORRELATION = 0.35


class NullSpace(NamedTuple):
    """The number of its dimensions, and the rows that move along it."""

    dimension: int
    rows: list[int]


class GenericPoint:
    """A model with random values for its free parameters. Those that are nearly equal across groups count as one."""

    def __init__(self, spec: Spec, seed: int) -> None:
        self.spec, self.rng = spec, np.random.default_rng(seed)
        self.merged = {number: one.parameters[0] for one in spec.similar for number in one.parameters}
        self.unknown = {i: self.merged.get(number, number) for number, rows in spec.holders.items() for i in rows}
        generic = self.rng.integers(1, PRIME, size=max(spec.holders, default=0) + 1).tolist()
        self.slopes: dict[int, dict[int, int]] = {}  # of each parameter that a constraint sets
        for one in spec.constraints:
            value, self.slopes[one.parameter] = differentiated(one.expression, lambda n: generic[self.merged.get(n, n)])
            generic[self.merged.get(one.parameter, one.parameter)] = value
        rows = enumerate(spec.rows)
        self.values = [generic[self.unknown[i]] if row.value is None else residue(row.value) for i, row in rows]
        self.indices: list[list[int]] = [[] for _ in range(spec.n_groups)]
        for index, row in enumerate(spec.rows):
            self.indices[row.group].append(index)
        values = np.array(self.values)
        kind = LaggedPart if spec.has_lags else LinearPart
        self.linear_parts = [kind(spec, group, own, values, self.rng) for group, own in enumerate(self.indices)]

    @property
    def has_density(self) -> bool:
        return not any(part.total is None or part.dependent_outcomes() for part in self.linear_parts)

    def null_space(self) -> NullSpace:
        """Each group's own parameters are eliminated within the group, so that the cost is linear in groups."""
        known = [self._thresholds(group) + self._priors(group) for group in range(self.spec.n_groups)]
        unknowns = [self._unknowns(group, gradients) for group, gradients in enumerate(known)]
        self._add_constraints(known, unknowns)
        uses = Counter(unknown for own in unknowns for unknown in own)
        shared = {unknown: at for at, unknown in enumerate(u for u, count in uses.items() if count > 1)}
        if max(len(shared), *map(len, unknowns)) > MOST_PARAMETERS:
            return NullSpace(0, [])
        about_shared = Echelon(np.zeros((0, len(shared)), dtype=np.intp), [])
        eliminated = []
        for group, own in enumerate(unknowns):
            columns = sorted(own, key=shared.__contains__)
            found, n_private = echelon(self._jacobian(group, columns, known[group])), len(own.keys() - shared.keys())
            rank = sum(pivot < n_private for pivot in found.pivots)
            eliminated.append((columns, Echelon(found.rows[:rank], found.pivots[:rank])))
            if len(about_shared.pivots) < len(shared):
                rest = np.zeros((len(found.pivots) - rank, len(shared)), dtype=np.intp)
                rest[:, [shared[unknown] for unknown in columns[n_private:]]] = found.rows[rank:, n_private:]
                about_shared = echelon(np.vstack([about_shared.rows, rest]))
        count = len(uses) - len(about_shared.pivots) - sum(len(found.pivots) for _, found in eliminated)
        return NullSpace(count, self._moving_rows([(list(shared), about_shared), *eliminated]) if count else [])

    def _moving_rows(self, systems: list[tuple[list[Unknown], Echelon]]) -> list[int]:
        """Those that a random vector of the null space moves."""
        step: dict[Unknown, int] = {}
        for columns, found in systems:
            guess = np.array([step.get(unknown, self.rng.integers(1, PRIME)) for unknown in columns], dtype=np.intp)
            step.update(zip(columns, found.solved(guess), strict=True))
        return sorted(index for index, unknown in self.unknown.items() if step.get(unknown))

    def _unknowns(self, group: int, gradients: list[Gradient]) -> dict[Unknown, None]:
        linear_part = self.linear_parts[group]
        found: list[Unknown] = [self.unknown[index] for index in linear_part.rows if index in self.unknown]
        items = (name for name in self.spec.categories if name in linear_part.outcomes)
        found += [(what, name, group) for name in items for what in ("origin", "unit")]
        found += [("unit", name, group) for name in self.spec.owners if name in linear_part.outcomes]
        return dict.fromkeys(found + [unknown for gradient in gradients for unknown, _ in gradient])

    def _thresholds(self, group: int) -> list[Gradient]:
        """A threshold is known in SDs of its latent response. One that is tied to nothing adds no rank: omit it."""
        spec, gradients = self.spec, []
        linked = {*self.merged, *(n for one in spec.constraints for n in (one.parameter, *one.inputs))}
        for index in self.indices[group]:
            row, number = spec.rows[index], spec.rows[index].parameter
            if not row.is_threshold or row.hidden:
                continue
            if number is None or number in linked or len(spec.holders[number]) > 1 or is_informative(row):
                gradient: Gradient = [(("origin", row.lhs, group), 1), (("unit", row.lhs, group), self.values[index])]
                gradients.append(gradient + self._of_rows({index: 1}))
        return gradients

    def _priors(self, group: int) -> list[Gradient]:
        rows, values, gradients = self.spec.rows, self.values, []
        variances = {rows[index].outcome: index for index in self.indices[group] if rows[index].is_variance}
        inside = set(self.linear_parts[group].rows)
        for index in self.indices[group]:
            row = rows[index]
            if not is_informative(row) or not (index in inside or row.is_threshold):
                continue
            weights = {index: 1}
            if row.is_covariance:  # the prior is on the correlation, which says nothing about either scale
                one, other = variances[row.outcome], variances[row.outcome._replace(name=row.rhs)]
                weights = {index: 2 * values[one] * values[other]}
                weights |= {one: -values[index] * values[other], other: -values[index] * values[one]}
            gradients.append(self._of_rows(weights))
        return gradients

    def _of_rows(self, weights: dict[int, int]) -> Gradient:
        return [(self.unknown[index], weight % PRIME) for index, weight in weights.items() if index in self.unknown]

    def _add_constraints(self, known: list[list[Gradient]], unknowns: list[dict[Unknown, None]]) -> None:
        """A constraint that involves a parameter outside the linear part only determines that one."""
        inside = {unknown for own in unknowns for unknown in own}
        for one in self.spec.constraints:
            terms = ((one.parameter, PRIME - 1), *self.slopes[one.parameter].items())
            gradient: Gradient = [(self.merged.get(number, number), slope) for number, slope in terms]
            if all(unknown in inside for unknown, _ in gradient):
                group = self.spec.rows[self.spec.holders[one.parameter][0]].group
                known[group].append(gradient)
                unknowns[group].update(dict.fromkeys(unknown for unknown, _ in gradient))

    def _jacobian(self, group: int, columns: list[Unknown], known: list[Gradient]) -> Ints:
        linear_part, place = self.linear_parts[group], {unknown: at for at, unknown in enumerate(columns)}
        by_row, by_origin, by_unit = linear_part.projected_jacobian(count := len(columns) + 2)
        transposed = np.zeros((len(columns), count), dtype=np.intp)
        for index, derivative in zip(linear_part.rows, by_row, strict=True):
            if index in self.unknown:
                transposed[place[self.unknown[index]]] += derivative
        for name, at in linear_part.outcomes.items():
            if name in self.spec.categories:
                transposed[[place["origin", name, group], place["unit", name, group]]] = by_origin[at], by_unit[at]
            elif name in self.spec.owners:  # a logit is seen as a binary item is, whose threshold is 0
                transposed[place["unit", name, group]] = by_unit[at]
        for gradient, weights in zip(known, self.rng.integers(PRIME, size=(len(known), count)), strict=True):
            for unknown, derivative in gradient:
                transposed[place[unknown]] += derivative * weights
        return transposed.T % PRIME


def is_informative(row: Row) -> bool:
    """Whether a prior is narrow enough to identify its parameter."""
    if row.prior is None or row.prior.family == FLAT:
        return False
    centre, spread = _centre_and_spread(row.prior.family, *row.prior.arguments)
    if row.is_covariance:
        return spread * (2 if row.prior.family == "beta" else 1) <= WIDEST_CORRELATION
    return spread <= max(WIDEST, abs(centre) / 4)


def _centre_and_spread(family: str, a: float, b: float = 0.0, c: float = 0.0) -> tuple[float, float]:
    """The mean and SD, or something like them where the tails are too heavy to have any."""
    formulas: dict[str, Callable[[], tuple[float, float]]] = {
        "normal": lambda: (a, b),
        "multi_normal": lambda: (a, b),
        "cauchy": lambda: (a, 2 * b),
        "student_t": lambda: (b, c * (1 + 1 / a)),
        "lognormal": lambda: (exp(a), exp(a + b) - exp(a)) if max(a, b) < 300 else (0.0, inf),
        "gamma": lambda: (a / b, sqrt(a) / b),
        "inv_gamma": lambda: (b / (a - 1), b / (a - 1) / sqrt(max(a - 2, 0.25))) if a > 1 else (0.0, inf),
        "exponential": lambda: (1 / a, 1 / a),
        "uniform": lambda: ((a + b) / 2, (b - a) / sqrt(12)),
        "beta": lambda: (a / (a + b), sqrt(a / (a + b) * b / (a + b) / (a + b + 1))),
        "lkj": lambda: (0.0, 1 / sqrt(2 * a + 1)),
        "wishart": lambda: (0.0, 1 / sqrt(a)),
        "inv_wishart": lambda: (0.0, 1 / sqrt(a)),  # of a correlation
    }
    return formulas[family]()
