"""Linear equalities, solved for one parameter each, and inequalities, turned into bounds."""

from collections.abc import Set
from math import inf, isfinite

from semstan.errors import SemstanError, Span
from semstan.ir.expressions import Call
from semstan.language.definitions import unknown_label
from semstan.language.draft import Draft
from semstan.language.linear import CONSTANT, Linear, combined, linear, unknowns
from semstan.language.names import Names
from semstan.language.priors import natural_floor
from semstan.language.syntax import Statement
from semstan.language.ties import Ties

_FOLLOWS = "follows from other parameters by a constraint, so one of them must go without"


class Solver:
    """Parameters are known by the first row that holds them. `solved` gives some of them in terms of the others."""

    def __init__(self, draft: Draft, names: Names, ties: Ties, with_prior: Set[int]) -> None:
        self.draft, self.names, self.ties = draft, names, ties
        self.with_prior = {ties.first(index) for index in with_prior}
        self.solved: dict[int, Linear] = {}
        self.defined: dict[str, Linear | None] = {}
        for definition in draft.spec.definitions:
            self.defined[definition.name] = linear(definition.expression, self._meaning)

    def solve(self, statements: list[Statement]) -> dict[int, Linear]:
        """An equality that fixes a parameter or ties two is recorded as that; the others are returned."""
        for statement in statements:
            if statement.op != "==":
                self._bound(statement)
        for statement in statements:
            if statement.op == "==":
                self._equate(self._difference(statement), f"The constraint on {_subject(statement)}", statement.span)
        for weights, total in self.draft.equalities:
            form = combined([(-total, {CONSTANT: 1.0}), *((w, self._row(index)) for index, w in weights.items())])
            row = self.draft.rows[next(iter(weights))]
            self._equate(form, f"Effects coding of {self.draft.spec.row_name(row)} and its fellows", row.span)
        for index, form in list(self.solved.items()):
            if not unknowns(form):
                self.draft.change(index, value=self.solved.pop(index).get(CONSTANT, 0.0))
            elif list(form.values()) == [1.0]:
                self.ties.join([index, *self.solved.pop(index)])
            else:
                self._pass_bounds_on(index, form)
        if statements or self.draft.equalities:
            self.ties.spread()
        first = self.ties.first
        return {i: {k if k == CONSTANT else first(k): w for k, w in form.items()} for i, form in self.solved.items()}

    def _row(self, index: int) -> Linear:
        value = self.draft.rows[index].value
        return {self.ties.first(index): 1.0} if value is None else {CONSTANT: value} if value else {}

    def _meaning(self, name: str) -> Linear | None:
        return self.defined[name] if name in self.defined else self._row(self.names.find(name)[0])

    def _difference(self, statement: Statement) -> Linear:
        """The left side less the right."""
        for piece in (*statement.left.names(), *statement.right.names()):
            if piece.text not in self.defined:
                found = self.names.find(piece.text)
                if not found:
                    raise unknown_label(piece, self.names, list(self.defined))
                if len({self.ties.first(index) for index in found}) > 1 or self.draft.rows[found[0]].random:
                    raise SemstanError(f"{piece.text} is not one parameter. Label the one that is meant.", piece.span)
        form = linear(Call("-", (statement.left.expression(), statement.right.expression())), self._meaning)
        if form is None:
            raise SemstanError(
                f"The constraint on {_subject(statement)} is nonlinear, and only linear ones are supported. "
                "To estimate such a quantity, define it with :=.",
                statement.span,
            )
        if not all(map(isfinite, form.values())):
            raise SemstanError("This constraint holds a number that is not finite.", statement.span)
        return form

    def _bound(self, statement: Statement) -> None:
        form = combined([(1.0 if statement.op[0] == ">" else -1.0, self._difference(statement))])
        constant, parameters = form.get(CONSTANT, 0.0), unknowns(form)
        if len(parameters) > 1:
            raise SemstanError(
                f"An inequality between parameters ({_subject(statement)}) is not supported: a bound compares one "
                "parameter with a number. To test an order, ask the fit for its probability.",
                statement.span,
            )
        if parameters:
            edge = -constant / form[parameters[0]] + 0.0
            self._narrow(parameters[0], *((edge, inf) if form[parameters[0]] > 0 else (-inf, edge)))
        elif constant < 0:
            raise SemstanError(f"The bound on {_subject(statement)} excludes its fixed value.", statement.span)

    def _narrow(self, index: int, lower: float, upper: float) -> None:
        row = self.draft.rows[index]
        self.draft.change(index, lower=max(row.lower, lower), upper=min(row.upper, upper))

    def _equate(self, form: Linear, what: str, span: Span | None) -> None:
        form = self._substituted(form, self.solved)
        if not unknowns(form):
            if form:
                raise SemstanError(f"{what} contradicts the model's fixed values or other constraints.", span)
            return
        pivot = min(unknowns(form), key=self._reluctance)
        solution = {key: -weight / form[pivot] for key, weight in form.items() if key != pivot}
        for index, other in self.solved.items():
            if pivot in other:
                self.solved[index] = self._substituted(other, {pivot: solution})
        self.solved[pivot] = solution

    @staticmethod
    def _substituted(form: Linear, solved: dict[int, Linear]) -> Linear:
        return combined((weight, solved.get(key, {key: 1.0})) for key, weight in form.items())

    def _reluctance(self, index: int) -> tuple[bool, ...]:
        """A parameter that is computed from others cannot keep a prior, a bound or a start of its own."""
        row = self.draft.rows[index]
        bounded = (row.lower, row.upper) != (-inf, inf)
        return index in self.with_prior, bounded, row.op in ("~~", "|"), row.is_variance, row.start is not None

    def _pass_bounds_on(self, index: int, form: Linear) -> None:
        row = self.draft.rows[index]
        if index in self.with_prior:
            raise self.draft.error(index, f"{_FOLLOWS} a prior of its own.")
        other, *more = unknowns(form)
        if more and (row.lower, row.upper) != (-inf, inf):
            raise self.draft.error(index, f"{_FOLLOWS} a bound.")
        if not more:  # v1 + v2 == 1 keeps each variance below 1
            edges = max(row.lower, natural_floor(self.draft.spec, row)), row.upper
            lower, upper = sorted((edge - form.get(CONSTANT, 0.0)) / form[other] + 0.0 for edge in edges)
            self._narrow(
                other, lower if lower > natural_floor(self.draft.spec, self.draft.rows[other]) else -inf, upper
            )


def _subject(statement: Statement) -> str:
    names = dict.fromkeys(piece.text for side in (statement.left, statement.right) for piece in side.names())
    return ", ".join(names) or "numbers"
