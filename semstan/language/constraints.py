"""Equalities, solved for one parameter each, and inequalities, which are bounds where they have one parameter."""

from collections.abc import Mapping, Set
from dataclasses import replace
from math import inf
from typing import NamedTuple

from semstan.errors import SemstanError, Span
from semstan.ir import formulas
from semstan.ir.constraints import Constraint, Inequality
from semstan.ir.expressions import Expression, names
from semstan.ir.formulas import CONSTANT, Linear, as_linear, call, combined, from_linear, substituted, unknowns
from semstan.ir.ranges import allowed_range, natural_floor
from semstan.ir.solving import singularities, solve_equality
from semstan.ir.table import Spec
from semstan.language.draft import Draft
from semstan.language.names import Names, Ties, unknown_label
from semstan.language.syntax import Piece, Statement


class _Equality(NamedTuple):
    """`formula == 0`, with its description for messages, and the row to solve it for if that is settled."""

    formula: Expression
    what: str
    span: Span | None
    pivot: int | None = None


class Solver:
    """Parameters are known by the first row that holds them. `solved` gives some as weighted sums of the others, and
    `nonlinear` some more as formulas. `defined` has each `:=` as a weighted sum, or None if it is not linear.
    """

    def __init__(self, draft: Draft, names: Names, ties: Ties, with_prior: Set[int]) -> None:
        self.draft, self.names, self.ties = draft, names, ties
        self.with_prior = {ties.first(index) for index in with_prior}
        self.solved: dict[int, Linear] = {}
        self.nonlinear: dict[int, Expression] = {}
        self.inequalities: list[tuple[Expression, Expression, str, Span | None]] = []
        self.defined: dict[str, Linear | None] = {}
        for definition in draft.spec.definitions:
            self.defined[definition.name] = formulas.linear(definition.expression, self._meaning)
        self.expanded: dict[str, Expression | None] = {}

    def solve(self, statements: list[Statement], given: Mapping[int, Expression]) -> None:
        """An equality that fixes a parameter or ties two is recorded in the table; `added_to` gives the others.

        `given` has formulas for the residual variances that scale factors set.
        """
        waiting = []
        for statement in sorted(statements, key=lambda statement: statement.op == "=="):
            left, right = self._sides(statement)
            subject = ", ".join(dict.fromkeys(piece.text for piece in statement.names())) or "numbers"
            if statement.op == "==":
                waiting.append(_Equality(call("-", left, right), f"The constraint on {subject}", statement.span))
            else:
                larger, smaller = (left, right) if statement.op[0] == ">" else (right, left)
                self._require(larger, smaller, subject, statement.span)
        for weights, total in self.draft.equalities:
            form = combined([(-total, {CONSTANT: 1.0}), *((w, self._row(index)) for index, w in weights.items())])
            row = self.draft.rows[next(iter(weights))]
            what = f"Effects coding of {self.draft.spec.row_name(row)} and its fellows"
            waiting.append(_Equality(from_linear(form), what, row.span))
        for index, formula in given.items():
            what = f"The scale factor of {self.draft.rows[index].lhs}"
            waiting.append(_Equality(call("-", str(index), formula), what, None, self.ties.first(index)))
        self._equate_all(waiting)
        self._record()
        # With the equalities put in, an inequality may be down to one parameter.
        inequalities, self.inequalities = self.inequalities, []
        for larger, smaller, subject, span in inequalities:
            self._require(self._current(larger, span), self._current(smaller, span), subject, span)
        if statements or self.draft.equalities or given:
            self.ties.spread()
        self.results = {index: self._current(str(index), None) for index in (*self.solved, *self.nonlinear)}

    def added_to(self, spec: Spec) -> Spec:
        """`spec`, whose free rows have their numbers by now, with the constraints that the table can't hold."""

        def renamed(formula: Expression) -> Expression:
            rows = {name: spec.rows[int(name)] for name in names(formula)}
            known = {name: str(row.parameter) if row.value is None else row.value for name, row in rows.items()}
            return formulas.simplified(substituted(formula, known))

        results = ((spec.rows[index].parameter, formula) for index, formula in sorted(self.results.items()))
        equalities = tuple(Constraint.of(number, renamed(formula)) for number, formula in results if number is not None)
        inequalities = dict.fromkeys(Inequality(renamed(one), renamed(other)) for one, other, *_ in self.inequalities)
        return replace(spec, constraints=equalities, inequalities=tuple(one for one in inequalities if one.inputs))

    def _row(self, index: int) -> Linear:
        value = self.draft.rows[index].value
        return {self.ties.first(index): 1.0} if value is None else {CONSTANT: value} if value else {}

    def _meaning(self, name: str) -> Linear | None:
        return self.defined[name] if name in self.defined else self._row(self.names.find(name)[0])

    def _sides(self, statement: Statement) -> tuple[Expression, Expression]:
        for piece in statement.names():
            if piece.text not in self.defined:
                found = self.names.find(piece.text)
                if not found:
                    raise unknown_label(piece, self.names, list(self.defined))
                if len({self.ties.first(index) for index in found}) > 1 or self.draft.rows[found[0]].random:
                    raise SemstanError(f"{piece.text} is not one parameter. Label the one that is meant.", piece.span)
        return self._formula(statement.left, statement.span), self._formula(statement.right, statement.span)

    def _formula(self, side: Piece, span: Span) -> Expression:
        """With definitions spelled out, and labels as rows."""
        if (form := formulas.linear(side.expression(), self._meaning)) is not None:
            return _checked(from_linear(form), span)
        for definition in self.draft.spec.definitions[len(self.expanded) :]:
            self.expanded[definition.name] = self._spelled_out(definition.expression)
        return _checked(self._spelled_out(side.expression()), span)

    def _spelled_out(self, expression: Expression) -> Expression | None:
        """None for one that is too long."""
        forms = {name: self._meaning(name) for name in names(expression)}
        parts = {name: self.expanded[name] if form is None else from_linear(form) for name, form in forms.items()}
        known = {name: part for name, part in parts.items() if part is not None}
        formula = substituted(expression, known) if len(known) == len(parts) else None
        return formula if formula is not None and formulas.is_small(formula) else None

    def _current(self, formula: Expression, span: Span | None) -> Expression:
        """In terms of the parameters that are still free."""

        def meaning(name: str) -> Expression:
            index = self.ties.first(int(name))
            if index not in self.solved and index not in self.nonlinear:
                return from_linear(self._row(index))
            own = from_linear(self.solved[index]) if index in self.solved else self.nonlinear[index]
            return self._current(own, span)

        return _checked(substituted(formula, {name: meaning(name) for name in names(formula)}), span)

    def _require(self, larger: Expression, smaller: Expression, subject: str, span: Span | None) -> None:
        form = as_linear(call("-", larger, smaller))
        if form is None or len(unknowns(form)) > 1:
            self.inequalities.append((larger, smaller, subject, span))
        elif unknowns(form):
            (index,) = unknowns(form)
            edge = -form.get(CONSTANT, 0.0) / form[index] + 0.0
            self._narrow(index, *((edge, inf) if form[index] > 0 else (-inf, edge)))
        elif form.get(CONSTANT, 0.0) < 0:
            raise SemstanError(f"The bound on {subject} excludes its fixed value.", span)

    def _narrow(self, index: int, lower: float, upper: float) -> None:
        row = self.draft.rows[index]
        self.draft.change(index, lower=max(row.lower, lower), upper=min(row.upper, upper))

    def _equate_all(self, waiting: list[_Equality]) -> None:
        """The linear ones first, and those that become so. One that can't be solved may yet be, after the others."""
        while waiting:
            left = [equality for equality in waiting if not self._equate_linear(equality)]
            if len(left) == len(waiting):
                left = [equality for equality in waiting if not self._equate_nonlinear(equality)]
            if len(left) == len(waiting):
                raise SemstanError(
                    f"{left[0].what} is nonlinear, and can't be solved for one of its parameters. Write one as a "
                    "formula of the others, as in a == b^2. Where it has two roots, as a^2 == b does, choose one with "
                    "a bound such as a > 0.",
                    left[0].span,
                )
            waiting = left

    def _equate_linear(self, equality: _Equality) -> bool:
        formula = self._current(equality.formula, equality.span)
        if (form := as_linear(formula)) is None:
            return formulas.is_identity(formula)
        if not unknowns(form):
            if form:
                message = f"{equality.what} contradicts the model's fixed values or other constraints."
                raise SemstanError(message, equality.span)
            return True
        pivot = min(unknowns(form), key=lambda index: (index != equality.pivot, *self._pivot_cost(index)))
        self._set(pivot, {key: -weight / form[pivot] for key, weight in form.items() if key != pivot})
        return True

    def _equate_nonlinear(self, equality: _Equality) -> bool:
        if self._equate_linear(equality):
            return True
        formula = self._current(equality.formula, equality.span)
        tried = {int(name): solve_equality(formula, name, self._range) for name in names(formula)}
        found = {index: one for index, one in tried.items() if one and formulas.is_finite(one.value or 0.0)}
        if not found:
            return False
        cost = {i: (i != equality.pivot, i in self.with_prior, singularities(found[i], self._range)) for i in found}
        pivot = min(found, key=lambda index: (*cost[index], *self._pivot_cost(index)))
        value = found[pivot].value
        assert value is not None
        for condition in found[pivot].conditions:
            self._require(condition, 0.0, self.draft.name(pivot), equality.span)
        if (form := as_linear(value)) is None:
            self.nonlinear[pivot] = value
        else:
            self._set(pivot, form)
        return True

    def _range(self, index: int) -> tuple[float, float]:
        return allowed_range(self.draft.spec, self.draft.rows[index])

    def _set(self, pivot: int, solution: Linear) -> None:
        for index, other in self.solved.items():
            if pivot in other:
                parts = ((weight, solution if key == pivot else {key: 1.0}) for key, weight in other.items())
                self.solved[index] = combined(parts)
        self.solved[pivot] = solution

    def _pivot_cost(self, index: int) -> tuple[bool, ...]:
        """What is lost by solving for a parameter: computed from others, it can't keep its own prior or start."""
        row = self.draft.rows[index]
        bounded = (row.lower, row.upper) != (-inf, inf)
        return index in self.with_prior, bounded, row.op in ("~~", "|"), row.is_variance, row.start is not None

    def _record(self) -> None:
        """Put in the table what it can hold: fixed values, ties, and bounds that pass to a single parameter."""
        for index, form in {i: as_linear(self._current(str(i), None)) for i in (*self.solved, *self.nonlinear)}.items():
            if form is not None and (not unknowns(form) or list(form.values()) == [1.0]):
                self.solved.pop(index, None)
                self.nonlinear.pop(index, None)
                if unknowns(form):
                    self.ties.join([index, *form])
                else:
                    self.draft.change(index, value=form.get(CONSTANT, 0.0))
            elif index in self.with_prior:
                advice = "so one of them must go without a prior of its own"
                raise self.draft.error(index, f"follows from other parameters by a constraint, {advice}.")
            elif form is not None and len(unknowns(form)) == 1:
                self._pass_bounds_on(index, form)

    def _pass_bounds_on(self, index: int, form: Linear) -> None:
        """Bound the one free parameter by the range of the one that it sets: v1 + v2 == 1 keeps v2 below 1."""
        row, (other,) = self.draft.rows[index], unknowns(form)
        edges = max(row.lower, natural_floor(self.draft.spec, row)), row.upper
        lower, upper = sorted((edge - form.get(CONSTANT, 0.0)) / form[other] + 0.0 for edge in edges)
        self._narrow(other, lower if lower > natural_floor(self.draft.spec, self.draft.rows[other]) else -inf, upper)


def _checked(formula: Expression | None, span: Span | None) -> Expression:
    if formula is None or not formulas.is_small(formula):
        raise SemstanError("This constraint is too long, once its definitions and the others are spelled out.", span)
    if not formulas.is_finite(formula := formulas.simplified(formula)):
        raise SemstanError("This constraint holds a number that is not finite.", span)
    return formula
