"""What `:=` defines, as generated quantities for those who read or run the program. Results never come from them."""

import re

from semstan.ir.expressions import Call, Expression
from semstan.ir.table import Node
from semstan.stan.algebra import ONE
from semstan.stan.declarations import Declaration
from semstan.stan.names import comment
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.formulas import FUNCTIONS, INFIX, real, stan_formula

WRITABLE = {*FUNCTIONS, *INFIX, "^"} - {"qnorm"}
LONGEST = 800  # characters: Stan nests each operator of a longer definition, and stanli stops at 512 levels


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
                if len(definition.text) > LONGEST or not self._is_safe(definition.expression):
                    raise _Unwritable
                value = stan_formula(definition.expression, self._name)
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

    def _is_safe(self, expression: Expression) -> bool:
        """inv_Phi throws outside its domain, which would lose the draw; fmin and fmax pass over a NaN."""
        if not isinstance(expression, Call):
            return True
        if expression.function in ("min", "max"):
            return all(isinstance(one, float) or one in self._labelled for one in expression.arguments)
        return expression.function in WRITABLE and all(map(self._is_safe, expression.arguments))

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
            return real(row.value or 0.0)
        index = next(index for index, places in enumerate(cells.shared.places) if place in places)
        if index in cells.parameters.in_matrices or row.parameter not in cells.references:
            raise _Unwritable
        if row.op == "~~" and row.prior and row.prior.on:
            raise _Unwritable
        value = str(cells.value(row.parameter).factor)
        if not row.is_covariance or index in cells.parameters.direct:
            return value
        first, second = (cells.system[Node(name, row.level)].variance for name in (row.lhs, row.rhs))
        variances = cells.global_variance(first, row.group) * cells.global_variance(second, row.group)
        return value if variances == ONE else f"({value} * sqrt({variances}))"
