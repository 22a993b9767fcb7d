"""Stan's loop over missingness patterns. The units come pattern by pattern, so that each pattern has a run of them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from semstan.arrays import Flags
from semstan.stan.algebra import Sum, scalar, vector
from semstan.stan.code import Code
from semstan.stan.expressions import Expression, Name, Operand, at, expression, span
from semstan.stan.ragged import runs


class PatternLoop:
    """Gathers what the loop must compute, as it is asked for. Complete data have one pattern and no loop."""

    def __init__(self, size: str, suffix: str, has_missing: bool) -> None:
        self.size, self.suffix, self.has_missing = size, suffix, has_missing
        self.of_units: dict[Name, Code] = {}
        self.of_patterns: dict[Expression, Code] = {}

    def own(self, variable: Operand) -> Expression:
        """The rows of a variable that belong to the current pattern's units."""
        first, last = (at(end + self.suffix, "p") for end in ("unit_from", "unit_to"))
        return at(variable, span(first, last)) if self.has_missing else expression(variable)

    def per_unit(self, definition: Code) -> Sum:
        """A variable whose `definition` gives the values of the current pattern's units, or one value for all."""
        self.of_units[definition.name] = definition
        return (scalar if definition.variables[0].type.kind == "real" else vector)(definition.name)

    def per_pattern(self, value: Expression, macro: Callable[..., Code], *arguments: Any) -> Sum:
        """A scalar of the current pattern. After the loop, `macro(loop, *arguments, column)` gives it to each unit."""
        if not self.has_missing:
            return scalar(value)
        if value not in self.of_patterns:
            self.of_patterns[value] = macro(self, *arguments, len(self.of_patterns) + 1)
        return vector(self.of_patterns[value].name)

    def reads(self, data: str) -> bool:
        return any(Name(data) in definition.names for definition in self.of_units.values())

    @property
    def assignments(self) -> list[Code]:
        """The definitions of `of_units`, as assignments to the current pattern's part."""
        return [
            definition.redeclared(lambda variable: self.own(variable.name)) for definition in self.of_units.values()
        ]

    def data(self, observed: Sequence[Flags], units: Sequence[int]) -> dict[str, Any]:
        """From the variables that each pattern has, and its number of units."""
        places = [1 + np.flatnonzero(own) for own in observed]
        values = {"P": len(places), "S": sum(map(len, places)), "observed": np.concatenate(places)}
        values |= {"pattern": np.repeat(1 + np.arange(len(places)), units)}
        return values | runs("unit", units) | runs("observed", [*map(len, places)])
