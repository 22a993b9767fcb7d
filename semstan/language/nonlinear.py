"""Constraints as formulas of rows: the nonlinear equalities, each solved for one row, and the inequalities."""

from collections.abc import Callable
from dataclasses import replace
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from semstan.errors import SemstanError, Span
from semstan.ir.constraints import Constraint, Inequality
from semstan.ir.expressions import Call, Expression, evaluate, names
from semstan.ir.formulas import (
    CONSTANT,
    Linear,
    as_linear,
    domain,
    from_linear,
    is_small,
    linear,
    simplified,
    substituted,
    unknowns,
)
from semstan.ir.intervals import Interval, interval
from semstan.ir.ranges import natural_floor, prior_support
from semstan.ir.solving import Solution, solve_equality
from semstan.ir.table import Spec
from semstan.language.draft import Draft


class Solved(NamedTuple):
    """The formula of each row that an equality sets, and the larger and smaller side of each inequality."""

    formulas: dict[int, Expression]
    inequalities: list[tuple[Expression, Expression]]

    def numbered(self, spec: Spec) -> Spec:
        """`spec`, whose free rows have their numbers by now, with these constraints."""

        def renamed(formula: Expression) -> Expression:
            rows = {name: spec.rows[int(name)] for name in names(formula)}
            known = {name: str(row.parameter) if row.value is None else row.value for name, row in rows.items()}
            return simplified(substituted(formula, known.__getitem__))

        constraints = []
        for index, formula in sorted(self.formulas.items()):
            form, number = as_linear(formula := renamed(formula)), spec.rows[index].parameter
            if number is not None and form is None:
                constraints.append(Constraint(number, 0.0, (), formula))
            elif number is not None and form is not None:
                weights = tuple(sorted((key, form[key]) for key in unknowns(form)))
                constraints.append(Constraint(number, form.get(CONSTANT, 0.0), weights))
        inequalities = dict.fromkeys(Inequality(renamed(one), renamed(other)) for one, other in self.inequalities)
        return replace(
            spec, constraints=tuple(constraints), inequalities=tuple(one for one in inequalities if one.inputs)
        )


class Formulas:
    """`meaning` gives a label or a definition as a weighted sum of rows, or None for a definition that is not one."""

    def __init__(self, draft: Draft, meaning: Callable[[str], Linear | None]) -> None:
        self.draft, self.meaning = draft, meaning
        self._defined: dict[str, Expression | None] = {}

    def of(self, expression: Expression, span: Span | None) -> Expression:
        """With definitions spelled out, and labels as rows."""
        if (form := linear(expression, self.meaning)) is not None:
            return checked(from_linear(form), span)
        for definition in self.draft.spec.definitions:
            if definition.name not in self._defined:
                self._defined[definition.name] = self._spelled_out(definition.expression)
        return checked(self._spelled_out(expression), span)

    def _spelled_out(self, expression: Expression) -> Expression | None:
        """None for one that is too long."""
        forms = {name: self.meaning(name) for name in names(expression)}
        parts = {name: self._defined[name] if form is None else from_linear(form) for name, form in forms.items()}
        known = {name: part for name, part in parts.items() if part is not None}
        formula = substituted(expression, known.__getitem__) if len(known) == len(parts) else None
        return formula if formula is not None and is_small(formula) else None


def checked(formula: Expression | None, span: Span | None) -> Expression:
    if formula is None or not is_small(formula):
        raise SemstanError("This constraint is too long, once its definitions and the others are spelled out.", span)
    formula = simplified(formula)
    if not _is_finite(formula):
        raise SemstanError("This constraint holds a number that is not finite.", span)
    return formula


def is_identity(formula: Expression) -> bool:
    """Whether it is 0 everywhere, as an equality is that follows from the ones before it."""
    points = np.random.default_rng(0).uniform(-1, 1, (len(names(formula)), 64)) * np.geomspace(1e-3, 10, 64)
    positive = np.arange(64) % 2 == 0  # half of them, so that roots and logs have values
    values = evaluate(formula, dict(zip(names(formula), np.where(positive, np.abs(points), points), strict=True)))
    return bool(np.isfinite(values).any() and (np.abs(values[np.isfinite(values)]) < 1e-9).all())


def solutions(draft: Draft, formula: Expression) -> dict[int, Solution]:
    """`formula == 0` solved for each row that it can be."""
    found = {int(name): solve_equality(formula, name, lambda index: _range(draft, index)) for name in names(formula)}
    return {index: solution for index, solution in found.items() if solution and _is_finite(solution.value or 0.0)}


def singularities(draft: Draft, solution: Solution) -> int:
    """How many places a solution has where it is undefined or infinite: of `a*b == c`, only `c` has none."""
    assert solution.value is not None
    needs = (*solution.conditions, *domain(solution.value))
    uncertain = sum(interval(formula, lambda index: _range(draft, index))[0] < 0 for formula in needs)
    return uncertain + _divisions(draft, solution.value)


def _divisions(draft: Draft, formula: Expression) -> int:
    if not isinstance(formula, Call):
        return 0
    divisors = formula.arguments[1:] if formula.function == "/" else ()
    ranges = [interval(divisor, lambda index: _range(draft, index)) for divisor in divisors]
    return sum(low < 0 < high for low, high in ranges) + sum(_divisions(draft, part) for part in formula.arguments)


def _range(draft: Draft, index: int) -> Interval:
    row = draft.rows[index]
    low, high = prior_support(row) if row.prior else (-inf, inf)
    return max(row.lower, natural_floor(draft.spec, row), low), min(row.upper, high)


def _is_finite(formula: Expression) -> bool:
    if isinstance(formula, Call):
        by_zero = formula.function == "/" and 0 in formula.arguments[1:]
        return not by_zero and all(map(_is_finite, formula.arguments))
    return isinstance(formula, str) or isfinite(formula)
