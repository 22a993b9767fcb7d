"""The density of each person's series, as a quadratic form in the effects that enter it linearly."""

from collections.abc import Hashable, Mapping
from typing import Any

from semstan.arrays import Ints
from semstan.data.rows import Rows
from semstan.ir.equations import Lagged
from semstan.ir.table import Node
from semstan.stan.algebra import ONE, ZERO, Sum, scalar, total, vector
from semstan.stan.code import Code
from semstan.stan.columns import Columns
from semstan.stan.expressions import ALL, Expression, at, call, row_of, transposed
from semstan.stan.integration.quadratic import Quadratic
from semstan.stan.literals import appended
from semstan.stan.series.assembly import Assembly
from semstan.stan.series.equations import Input, SeriesEquations
from semstan.stan.series.inputs import Inputs
from semstan.stan.series.occasions import Occasions, Offset
from semstan.stan.series.pieces import Pieces
from semstan.stan.templates import macros


class Series:
    """`columns` are those of the persons, and `conditioned` has the value of each of their variables that is given.

    The form is in each other effect's distance from its entry in `origins`. One near its mean keeps the digits.
    """

    def __init__(
        self, columns: Columns, conditioned: Mapping[Node, Sum], origins: Mapping[Node, Sum] | None = None
    ) -> None:
        self.cells, self.origins, self.inputs = columns.cells, origins or {}, Inputs()
        self.size = "J" if columns.spec.multilevel else 1
        self.equations = SeriesEquations(columns, conditioned, lambda node: self.inputs.centre(Lagged(node)))
        self.pieces = Pieces(self.equations, self.inputs, self.size)
        self._write = macros("series/density")
        self._shifts: list[Code] = []
        # The variables of the form, each a linear function of the effects, and what multiplies the offsets.
        self._kept: dict[Hashable, dict[Hashable, Sum]] = {None: {None: ONE}}
        self._multipliers: list[Sum] = []
        self._offsets = {node: self._offsets_of(node) for node in self.equations.outcomes}
        driving = (one for piece in self.pieces.all for one in piece.predictors if isinstance(one, Input))
        self._effects = {one.effect: self._place(one.effect) for one in driving}

    def form(self, lines: list[Code]) -> Quadratic:
        """Minus twice each person's log density, less a constant."""
        kept, form = list(self._kept.values()), Quadratic()
        pairs = [(a, b) for place, a in enumerate(kept) for b in kept[: place + 1]]
        for column, (a, b) in enumerate(pairs, 1):
            form.add(a, b, vector(at("series_form", ALL, column)) * (-1 if a is b else -2))
        names = dict.fromkeys(effect.name for own in kept for effect in own if isinstance(effect, Node))
        last = self._write.form(self.size, self._coefficients(), bool(self._multipliers), list(names), len(pairs))
        lines += [self._write.opening(self.size), *self.pieces.lines, last, *self._shifts]
        return form

    def code(self) -> Code:
        return self.inputs.declarations()

    def data(self, rows: Rows, cluster: Ints) -> dict[Any, Any]:
        """`cluster` is each row's person, in the order in which the program has them."""
        occasions = Occasions(self.pieces, self._offsets, self._effects, rows, cluster)
        assembly = Assembly(occasions, [one.is_vector for one in self._multipliers], len(self._kept))
        return assembly.data() | self.inputs.data(rows)

    def _coefficients(self) -> Expression:
        """Those of the pieces, then the multipliers that all persons share, and then the others."""
        shared = [one for one in self._multipliers if not one.is_vector]
        parts: list[Expression] = [call("to_vector", piece.name) for piece in self.pieces.all]
        parts += [transposed(row_of(shared))] if shared else []
        return appended("row", [*parts, *(one for one in self._multipliers if one.is_vector)])

    def _offsets_of(self, node: Node) -> list[Offset]:
        own = self.equations.offsets[node]
        slopes = {one: x for one, x in own.items() if one.factors}
        found = [
            Offset(one.factors, not one.effect, self._place(one.effect), self._times(x)) for one, x in slopes.items()
        ]
        at_means = total(x * self.inputs.centre(*one.factors) for one, x in slopes.items() if not one.effect)
        level = own.get(Input(), ZERO) + at_means
        if effects := {one.effect: x for one, x in own.items() if one.effect and not one.factors}:
            self._kept[node] = self._linear(node, effects, level)
            return [*found, Offset((), False, len(self._kept) - 1, None)]
        return [*found, Offset((), False, 0, self._times(level))] if level else found

    def _place(self, effect: Node | None) -> int:
        if effect is not None and effect not in self._kept:
            self._kept[effect] = self._linear(effect, {effect: ONE}, ZERO)
        return list(self._kept).index(effect)

    def _linear(self, owner: Node, effects: Mapping[Node, Sum], rest: Sum) -> dict[Hashable, Sum]:
        """The constant gets a name, since its large terms cancel."""
        rest += total(x * self.origins.get(effect, ZERO) for effect, x in effects.items())
        if not rest.is_simple:
            self._shifts.append(self._write.shift(self.cells.variable(owner), self.size, rest))
            rest = (vector if rest.is_vector else scalar)(self._shifts[-1].name)
        return dict([*effects.items(), (None, rest)])

    def _times(self, multiplier: Sum) -> int | None:
        if multiplier == ONE:
            return None
        if multiplier not in self._multipliers:
            self._multipliers.append(multiplier)
        return self._multipliers.index(multiplier)
