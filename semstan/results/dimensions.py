"""Dimensional analysis of `:=` expressions: by which SDs a defined parameter is to be standardized, if by any."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.ir.expressions import Call, Expression, evaluate, names

MOST_UNITS = 4096  # that ties may give one expression
HIGHEST_POWER = 8  # up to which a power is a repeated product, whose factors may be different rows of a tie
COMPARISONS = ("<", "<=", ">", ">=", "==")


class SD(NamedTuple):
    """One standard deviation. A variable has one in each group and at each level, and may have others by `kind`."""

    name: str
    level: int
    group: int
    kind: str


type Unit = frozenset[tuple[SD, float]]  # the powers of the SDs by which a raw value is multiplied
type Units = frozenset[Unit]  # a tied label has a unit for each of its rows; a sum of unlike terms has none

PURE: Unit = frozenset()
NUMBER: Units = frozenset([PURE])


def unit_of(powers: Iterable[tuple[SD, float]]) -> Unit:
    total: dict[SD, float] = {}
    for sd, power in powers:
        total[sd] = total.get(sd, 0) + power
    return frozenset((sd, power) for sd, power in total.items() if abs(power) > 1e-9)


def raised(unit: Unit, exponent: float) -> Unit:
    return unit_of((sd, power * exponent) for sd, power in unit)


@dataclass(frozen=True)
class Dimensions:
    """Finds the units of expressions. `draws` gives an SD's draws, and `known` the units of each name."""

    draws: Callable[[SD], Floats]
    known: Mapping[str, Units]

    def factor(self, unit: Unit) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(prod(self.draws(sd) ** power for sd, power in sorted(unit)), dtype=float)

    def alike(self, one: Unit, other: Unit) -> bool:
        """Whether two units are equal in every draw, as are the SDs of factors with variances fixed at 1."""
        return one == other or np.allclose(self.factor(one), self.factor(other), rtol=1e-9, atol=0)

    def chosen(self, units: Units) -> Unit | None:
        """Of the units that tied rows allow, that in which most SDs cancel; None unless there is just one."""
        sizes = {unit: sum(abs(power) for _, power in unit) for unit in units if self._is_meaningful(unit)}
        least = min(sizes.values(), default=0)
        simplest = sorted((unit for unit, size in sizes.items() if size == least), key=sorted)
        return simplest[0] if simplest and all(self.alike(simplest[0], unit) for unit in simplest) else None

    def _is_meaningful(self, unit: Unit) -> bool:
        """Whether a unit is that of an effect on one outcome, a mean or a covariance, with one SD a variable."""
        left = [(sd, power) for sd, power in unit if not self.alike(unit_of([(sd, 1)]), PURE)]
        outcomes = sum(power < 0 for _, power in left)
        return len({sd.name for sd, _ in left}) == len(left) and (outcomes <= 1 or outcomes == len(left))

    def of(self, expression: Expression) -> Units:
        if not isinstance(expression, Call):
            return self.known[expression] if isinstance(expression, str) else NUMBER
        function, arguments = expression.function, expression.arguments
        if function in ("+", "-", "min", "max", "abs"):
            return self._sum(arguments)
        if function in COMPARISONS:
            return NUMBER if self._sum(arguments) else frozenset()
        first, *others = map(self.of, arguments)
        if function in ("*", "/"):
            return _product([first, *(_power(units, -1) if function == "/" else units for units in others)])
        if function == "sqrt":
            return _power(first, 0.5)
        if function == "^" and not any(map(names, arguments[1:])):
            return _power(first, prod(float(evaluate(argument, {})) for argument in arguments[1:]))
        # exp, log and the like take pure numbers.
        pure = all(any(self.alike(unit, PURE) for unit in units) for units in (first, *others))
        return NUMBER if pure else frozenset()

    def _sum(self, arguments: tuple[Expression, ...]) -> Units:
        """The units of a sum. Its terms must be alike, but a number may be a predictor's value, as in `a + 2*c`."""
        terms = {(self.of(argument), _is_multiple(argument)) for argument in arguments if argument != 0}

        def covers(unit: Unit, is_multiple: bool, others: Units) -> bool:
            # In `3*a + 9*c` the first number is a predictor's value too, and so the sum has no term's unit.
            at_a_value = not is_multiple and any(_has_more_predictors(other, unit) for other in others)
            return unit in others or at_a_value or any(self.alike(unit, other) for other in others)

        found: set[Unit] = set()
        for units, is_multiple in terms:
            if not units:
                return frozenset()
            found.update(unit for unit in units - found if all(covers(unit, is_multiple, each) for each, _ in terms))
        return frozenset(found)


def _is_multiple(term: Expression) -> bool:
    return isinstance(term, Call) and term.function in ("*", "/") and not all(map(names, term.arguments))


def _has_more_predictors(unit: Unit, base: Unit) -> bool:
    powers = dict(unit)
    return all(0 < extra <= powers.get(sd, 0) for sd, extra in unit_of([*unit, *raised(base, -1)]))


def _product(factors: list[Units]) -> Units:
    found = NUMBER
    for units in factors:
        joined = (unit_of([*one, *other]) for one, other in product(found, units))
        found = frozenset(unit for unit in joined if len({sd.group for sd, _ in unit}) <= 1)
        if len(found) > MOST_UNITS:
            return frozenset()
    return found


def _power(units: Units, exponent: float) -> Units:
    if exponent in range(2, HIGHEST_POWER + 1):
        return _product([units] * int(exponent))
    return frozenset(raised(unit, exponent) for unit in units)
