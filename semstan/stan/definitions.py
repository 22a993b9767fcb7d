"""What `:=` defines, as generated quantities for those who read or run the program. Results never come from them."""

import re
from functools import reduce
from math import isfinite

from semstan.ir.expressions import Call, Expression
from semstan.ir.table import Node
from semstan.stan.algebra import ONE
from semstan.stan.cells import Cells
from semstan.stan.declarations import Declaration
from semstan.stan.names import comment

# Only forms that give NaN outside their domain: Stan's atanh, Phi and inv_Phi throw, which would lose the draw.
FUNCTIONS = {
    **{name: name + "({})" for name in ("abs", "sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "tanh")},
    "atanh": "(logit(0.5 + 0.5 * ({})) / 2)",
    "plogis": "inv_logit({})",
    "qlogis": "logit({})",
    "pnorm": "(erfc(-({}) / sqrt(2.0)) / 2)",
}
OPERATORS = ("+", "-", "*", "/", "^")


class _Unwritable(Exception):
    """The program has no sure way to this value."""


class Definitions:
    def __init__(self, cells: Cells) -> None:
        self.cells, self.spec = cells, cells.parameters.spec
        self.declarations: list[Declaration] = []
        self.left_out: list[str] = []
        self._labelled = {row.label: place for place, row in reversed(list(enumerate(self.spec.rows))) if row.label}
        self._written: dict[str, str] = {}
        for definition in self.spec.definitions:
            try:
                value = self._expression(definition.expression)
            except _Unwritable:
                self.left_out.append(definition.name)
                continue
            # Stan keeps these endings for functions.
            wish = re.sub(r"(lup[dm]f)(?=[\W_]*$)", r"\1_v", definition.name)
            name = self._written[definition.name] = cells.names(wish, key=":=")
            remark = comment(f"{definition.name} := {definition.text}")
            self.declarations.append(Declaration("real", name, remark, value))

    @property
    def remarks(self) -> list[str]:
        """Lines for the program's opening comment."""
        remark = f"What := defines as {', '.join(self.left_out)} is computed afterwards, from each draw."
        return ["", remark] if self.left_out else []

    def _expression(self, expression: Expression) -> str:
        if isinstance(expression, str):
            return self._name(expression)
        if not isinstance(expression, Call):
            return _real(expression)
        function, arguments = expression.function, expression.arguments
        if function in FUNCTIONS:
            return FUNCTIONS[function].format(self._expression(arguments[0]))
        # fmin and fmax pass over a NaN, so they get only what can't be one.
        if function in ("min", "max") and all(isinstance(a, float) or a in self._labelled for a in arguments):
            return reduce(lambda a, b: f"f{function}({a}, {b})", map(self._expression, arguments))
        if function not in OPERATORS:
            raise _Unwritable
        operands = [self._operand(argument) for argument in arguments]
        if function == "^":
            return reduce(lambda a, b: f"pow({a}, {b})", operands)
        return f"-{operands[0]}" if function == "-" and len(operands) == 1 else f" {function} ".join(operands)

    def _operand(self, expression: Expression) -> str:
        text = self._expression(expression)
        return f"({text})" if isinstance(expression, Call) and expression.function in OPERATORS[:-1] else text

    def _name(self, name: str) -> str:
        if name in self._written:
            return self._written[name]
        if name not in self._labelled:
            raise _Unwritable
        return self._row(self._labelled[name])

    def _row(self, place: int) -> str:
        """A row of the full table, on the table's scale."""
        cells, row = self.cells, self.spec.rows[place]
        if row.parameter is None:
            return _real(row.value or 0.0)
        index = next(index for index, places in enumerate(cells.shared.places) if place in places)
        if index in cells.parameters.in_matrices or row.parameter not in cells.references:
            raise _Unwritable
        value = cells.value(row.parameter).factor
        if not row.is_covariance or index in cells.parameters.direct:
            return value
        first, second = (cells.system[Node(name, row.level)].variance for name in (row.lhs, row.rhs))
        variances = cells.global_variance(first, row.group) * cells.global_variance(second, row.group)
        return value if variances == ONE else f"({value} * sqrt({variances}))"


def _real(value: float) -> str:
    """Never an integer, which Stan would divide as one."""
    if not isfinite(value):
        raise _Unwritable
    text = repr(float(value))
    return f"({text})" if text.startswith("-") else text
