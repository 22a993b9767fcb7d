"""Inequalities as bounds on one parameter at a time, so that the sampler never meets a point that breaks them.

This is Fourier-Motzkin elimination. A parameter takes all the inequalities that mention it as its bounds, and that its
lower bounds lie below its upper ones becomes an inequality among the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from math import inf

import numpy as np

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.ir.expressions import Expression, names
from semstan.ir.formulas import between, call, domain, simplified
from semstan.ir.grouping import grouped
from semstan.ir.ranges import value_range
from semstan.ir.solving import Ranges, Solution, interval, solve_inequality
from semstan.ir.table import Spec
from semstan.ir.text import parameter_name

MOST_PAIRS = 64  # of one parameter's lower and upper bounds; elimination can multiply them without end


@dataclass(frozen=True)
class Limit:
    """A parameter's bounds, as formulas of others. With a `side`, `lower` is an upper bound where that is negative."""

    parameter: int
    lower: Expression | None
    upper: Expression | None
    side: Expression | None = None

    @property
    def is_two_sided(self) -> bool:
        return self.lower is not None and self.upper is not None


@dataclass(frozen=True)
class Limits:
    """Each of `bounded` depends on none after it. `required` holds all that must be positive, and `unsolved` the part
    of it that no bound ensures, so that the sampler must reject what breaks it.
    """

    bounded: list[Limit]
    required: list[Expression]
    unsolved: list[Expression]


@dataclass(eq=False)
class _Pending:
    """Something that must be positive, the parameters from whose inequalities it follows, and its solutions."""

    formula: Expression
    origin: frozenset[int]
    solutions: dict[int, Solution | None] = field(default_factory=dict)


def limits(spec: Spec) -> Limits:
    ranges = partial(value_range, spec)
    weakest = {inequality.weakest for inequality in spec.inequalities}
    pending: dict[Expression, _Pending] = {}

    def require(formula: Expression, origin: frozenset[int]) -> None:
        formula = simplified(formula)
        inputs, (low, high) = [*map(int, names(formula))], interval(formula, ranges)
        if not high > 0:
            subject = ", ".join(parameter_name(spec, number) for number in sorted(origin))
            raise SemstanError(
                f"The constraints on {subject} contradict each other, or the values that these can take. "
                "Parameters that must be equal take ==."
            )
        if low < 0:
            solutions = {number: solve_inequality(formula, str(number), ranges) for number in inputs}
            pending[formula] = _Pending(formula, origin.union(inputs), solutions)

    for formula, origin in _requirements(spec):
        require(formula, frozenset(origin))
    found = Limits([], list(pending), [])
    while pending:
        mentions = grouped((number, one) for one in pending.values() for number in one.solutions)
        options = {number: both for number, own in mentions.items() if (both := _together(number, own, ranges))}
        if not options:
            hardest = max(pending.values(), key=lambda one: [*one.solutions.values()].count(None))
            found.unsolved.append(pending.pop(hardest.formula).formula)
            continue
        number = min(options, key=lambda number: _cost(options[number], number in weakest))
        solution, used = options[number], [pending.pop(one.formula) for one in mentions[number]]
        lower = solution.value if solution.side is not None else _extreme("max", solution.lower)
        found.bounded.insert(0, Limit(number, lower, _extreme("min", solution.upper), solution.side))
        widths = (call("-", upper, lower) for upper, lower in product(solution.upper, solution.lower))
        for formula in (*solution.conditions, *widths):
            require(formula, frozenset[int]().union(*(one.origin for one in used)))
    return found


def with_weakest_factors(spec: Spec, starts: Floats, units: Floats) -> Spec:
    """In `a*b > 0` the bound on `a` changes sides where `b` crosses 0, so `b` should be the one that is far from it."""
    size = {number: np.abs(starts[rows[0]] / units[rows[0]]) for number, rows in spec.holders.items()}
    marked = tuple(replace(one, weakest=min(one.inputs, key=size.__getitem__)) for one in spec.inequalities)
    return replace(spec, inequalities=marked)


def _requirements(spec: Spec) -> Iterator[tuple[Expression, tuple[int, ...]]]:
    """The inequalities, the ranges of the parameters that equalities set, and where the functions in both exist."""
    for inequality in spec.inequalities:
        formulas = (inequality.slack, *domain(inequality.slack)) if inequality.enforced else ()
        yield from ((formula, inequality.inputs) for formula in formulas)
    for one in spec.visible_constraints:
        if one.formula is not None or len(one.weights) > 1:  # with one weight, the range has become a plain bound
            formulas = (*between(one.expression, *value_range(spec, one.parameter)), *domain(one.expression))
            yield from ((formula, (one.parameter, *one.inputs)) for formula in formulas)


def _together(number: int, mentions: list[_Pending], ranges: Ranges) -> Solution | None:
    """All the bounds on a parameter, with those of its own that the others don't imply."""
    solutions = [solution for one in mentions if (solution := one.solutions[number])]
    low, high = ranges(number)
    if len(solutions) < len(mentions):
        return None
    if any(solution.side is not None for solution in solutions):
        first = solutions[0]
        return first if len(solutions) == 1 and not (first.lower or first.upper) and high == -low == inf else None
    lower = list(dict.fromkeys(bound for solution in solutions for bound in solution.lower))
    upper = list(dict.fromkeys(bound for solution in solutions for bound in solution.upper))
    if low > -inf and all(interval(bound, ranges)[0] < low for bound in lower):
        lower.append(float(low))
    if high < inf and all(interval(bound, ranges)[1] > high for bound in upper):
        upper.append(float(high))
    conditions = [condition for solution in solutions for condition in solution.conditions]
    return Solution(lower=lower, upper=upper, conditions=conditions) if len(lower) * len(upper) <= MOST_PAIRS else None


def _cost(solution: Solution, weakest: bool) -> tuple[int, int]:
    """A bound that changes sides is a jump in the density, and the larger of two bounds a kink."""
    return 0 if solution.side is None else 1 if weakest else 2, len(solution.lower) + len(solution.upper)


def _extreme(function: str, bounds: list[Expression]) -> Expression | None:
    return None if not bounds else bounds[0] if len(bounds) == 1 else simplified(call(function, *bounds))
