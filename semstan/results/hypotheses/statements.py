"""A hypothesis as text, read into linear equalities and a condition on a model's free parameters."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semstan.arrays import Flags, Floats
from semstan.errors import SemstanError
from semstan.ir.expressions import Call, Expression, names, walk
from semstan.ir.formulas import CONSTANT, Linear, as_linear, call, combined, is_finite, is_small, substituted, unknowns
from semstan.ir.table import Spec
from semstan.ir.text import parameter_name
from semstan.ir.values import value_of
from semstan.language.names import Names
from semstan.language.parser import parse_expression

ORDERS = (">", "<", ">=", "<=")
TWO_FITS = "Fit the model with and without it, and compare them: restricted.bayes_factor(full)."


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """`solved` gives some parameters as weighted sums of the rest. `order` holds the inequalities, if there are any."""

    text: str
    solved: dict[int, Linear]
    order: Expression | None

    @cached_property
    def ordered(self) -> frozenset[int]:
        return frozenset(() if self.order is None else map(int, names(self.order)))

    @cached_property
    def equated(self) -> frozenset[int]:
        return frozenset(self.solved).union(*map(unknowns, self.solved.values()))

    @property
    def parameters(self) -> list[int]:
        return sorted(self.ordered | self.equated)

    def is_changed_by(self, turned: Collection[int]) -> bool:
        """Whether it may say something else once these parameters change sign."""
        sides = ({key in turned for key in (pivot, *form)} for pivot, form in self.solved.items())
        return not self.ordered.isdisjoint(turned) or any(len(side) > 1 for side in sides)

    def obeyed(self, spec: Spec, values: Floats) -> Flags:
        """Where the inequalities hold."""
        if self.order is None:
            return np.ones(values.shape[:-1], dtype=bool)
        sides = (part.arguments for part in walk(self.order) if isinstance(part, Call) and part.function in ORDERS)
        if any(np.isnan(value_of(spec, side, values)).any() for pair in sides for side in pair):
            raise SemstanError(f"A side of {self.text} is undefined at some values that the priors allow.")
        return value_of(spec, self.order, values) > 0


def read(spec: Spec, text: str) -> Hypothesis:
    expression = parse_expression(text)
    meanings = _meanings(spec, names(expression))
    solved: dict[int, Linear] = {}
    orders = []
    for part in _parts(substituted(expression, meanings)):
        if not is_small(part):
            raise SemstanError(f"{text} is too long, once its definitions are spelled out.")
        if not is_finite(part):
            raise SemstanError(f"{text} holds a number that is not finite.")
        if isinstance(part, Call) and part.function == "==":
            solved = _with_equality(solved, as_linear(call("-", *part.arguments)), text)
        elif _is_order(part):
            orders.append(part)
        else:
            raise SemstanError(
                f'A hypothesis is made of equalities and inequalities, as "b == 0" and "a > b & b > 0" are; {text!r} '
                "is not. Only inequalities can be joined by |."
            )
    for pivot, form in solved.items():
        _require_testable(spec, {pivot: 1.0} | form)
    found = Hypothesis(text, solved, call("&", *orders) if orders else None)
    if not found.parameters:
        raise SemstanError(f"The model already settles {text}, by its fixed values or ties. Free what is tested.")
    return found


def _meanings(spec: Spec, wanted: list[str]) -> dict[str, Expression]:
    """Each name as a formula of the parameters that no constraint sets."""
    derived, known = {one.parameter: one.expression for one in spec.constraints}, Names(spec)
    found: dict[str, Expression] = {}

    def meaning(name: str) -> Expression:
        if name in found:
            return found[name]
        rows = [spec.rows[index] for index in known.select(name, others=tuple(found))]
        if rows[0].label != name and len({(row.parameter, row.value) for row in rows}) > 1:
            choices = ", ".join(f"`{spec.row_name(row)}`" for row in rows)
            raise SemstanError(f"{name} stands for several parameters. Choose one of {choices}.")
        if (number := rows[0].parameter) is None:
            return float(rows[0].value or 0.0)
        return derived.get(number, str(number))

    for one in spec.definitions:
        found[one.name] = substituted(one.expression, {name: meaning(name) for name in names(one.expression)})
    return {name: meaning(name) for name in wanted}


def _parts(expression: Expression) -> Iterator[Expression]:
    if isinstance(expression, Call) and expression.function == "&":
        for argument in expression.arguments:
            yield from _parts(argument)
    else:
        yield expression


def _is_order(part: Expression) -> bool:
    if not isinstance(part, Call):
        return False
    return all(map(_is_order, part.arguments)) if part.function in ("&", "|") else part.function in ORDERS


def _with_equality(solved: dict[int, Linear], form: Linear | None, text: str) -> dict[int, Linear]:
    """One step of Gauss-Jordan elimination, for `form == 0`."""
    if form is None:
        raise SemstanError(
            f"{text} is not linear in the parameters, and such an equality does not say what the priors are where it "
            "holds: a*b is 0 if a is, if b is, or if both are. Test a == 0 and b == 0 apart."
        )
    form = combined((weight, solved.get(key, {key: 1.0})) for key, weight in form.items())
    if not unknowns(form):
        if form:
            raise SemstanError(f"{text} contradicts itself, or the model's fixed values.")
        return solved
    pivot = unknowns(form)[0]
    own = {key: -weight / form[pivot] for key, weight in form.items() if key != pivot}
    earlier = {
        number: combined((weight, own if key == pivot else {key: 1.0}) for key, weight in other.items())
        for number, other in solved.items()
    }
    return earlier | {pivot: own}


def _require_testable(spec: Spec, form: Linear) -> None:
    for number in unknowns(form):
        row, name = spec.row_of(number), parameter_name(spec, number)
        is_zero = len(unknowns(form)) == 1 and CONSTANT not in form
        if (row.is_variance or row.is_smooth) and is_zero:
            raise SemstanError(
                f"{name} == 0 lies on the boundary, where the model is another one, with fewer parameters. {TWO_FITS}"
            )
        if row.is_variance or row.is_smooth or row.is_extra or (row.is_covariance and not is_zero):
            raise SemstanError(
                f"An equality on {name} can't be tested inside one fit, since the answer would depend on the scale on "
                f"which it is written. Of variances and covariances, only a covariance of 0 can. {TWO_FITS}"
            )
