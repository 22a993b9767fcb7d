"""The plain program's columns: like items share an array, and a binary outcome is 0 or 1."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.stan.algebra import Sum, vector
from semstan.stan.code import Code
from semstan.stan.columns import Columns, Source
from semstan.stan.expressions import Expression, Name, at, call
from semstan.stan.loops import Place, loops
from semstan.stan.notation import Battery
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import macros

SEEN = Name("seen")  # inside a loop over items, the units that have this one


class PlainColumns(Columns):
    def __init__(self, cells: Cells, size: str) -> None:
        super().__init__(cells, size)
        self._plain = macros("conditional/plain_columns")

    def battery(self, node: Node) -> Battery | None:
        assert self.cells.notation
        return self.cells.notation.battery_of(node.name)

    def place(self, node: Node) -> Place | None:
        battery = self.battery(node)
        return battery.place(node.name) if battery else None

    def known(self, node: Node) -> Sum:
        battery = self.battery(node)
        if battery and not self.spec.family_at(node).discrete:
            return vector(at(self._array(battery), battery.place(node.name)))
        return super().known(node)

    def answers(self, node: Node) -> Expression:
        battery = self.battery(node)
        if battery and not self._is_incomplete(battery):
            return at(self._array(battery), battery.place(node.name))
        return super().answers(node)

    def filled(self, node: Node) -> Expression:
        if not (battery := self.battery(node)):
            return super().filled(node)
        family, write, k = self.spec.family_at(node), self._plain, len(battery.items)
        if self._is_binary(node.name):
            declaration = write.categories(battery.name, self.size, k, self._contents(battery))
            (array,) = self._declared(declaration, lambda rows: np.nan_to_num(_table(rows, battery), nan=1))
        elif family.discrete and not family.ordinal:
            declaration = write.values(battery.name, self.size, k, self._contents(battery))
            (array,) = self._declared(declaration, lambda rows: np.nan_to_num(_table(rows, battery)))
        else:
            array = self._array(battery)
        return at(array, battery.place(node.name))

    def given(self, node: Node) -> Sum:
        battery = self.battery(node)
        if not (battery and self._is_incomplete(battery)):
            return super().given(node)
        declaration = self._plain.given(battery.name, self.size, len(battery.items))
        (array,) = self._declared(declaration, lambda rows: np.isfinite(_table(rows, battery)))
        return vector(at(array, battery.place(node.name)))

    def side(self, node: Node) -> Sum:
        if not (battery := self.battery(node)):
            return super().side(node)
        declaration = self._plain.side(battery.name, self.size, len(battery.items))
        (array,) = self._declared(
            declaration,
            lambda rows: np.array([self.spec.family(item).side(rows.column(item)) for item in battery.items]),
        )
        return vector(at(array, battery.place(node.name)))

    def observed(self, node: Node, predictor: Sum) -> tuple[Expression, Expression]:
        y, rows = self._observed_at(node)
        mean = predictor.indexed(rows) if rows else predictor
        if self.spec.family_at(node).ordinal and not self._is_binary(node.name):
            return y, mean.filled(call("size", rows) if rows else self.size)
        return y, mean

    def statement(self, node: Node, predictor: Sum, imputed: Sum | None = None, logits: Sequence[Sum] = ()) -> Code:
        family, write = self.spec.family_at(node), macros("families")
        by_function = logits or not (hasattr(write, family.name) or imputed or family.cumulative)
        if by_function and self.battery(node):  # with no names of their own, like items can share a loop
            return write.added(self.weight * self.log_p(node, predictor.filled(self.size), logits=logits))
        if not self._is_binary(node.name) or self.varying.in_block([node]):
            statement = super().statement(node, predictor, imputed, logits)
            by_log_p = not hasattr(write, family.name) or (family.ordinal and self.is_moderated(node))
            return statement if imputed or by_log_p else self.with_rows(node, statement)
        (threshold,) = self.cells.system[node].thresholds
        y, above = self.observed(node, predictor - self.varying.threshold(threshold))
        statement = getattr(write, f"binary_{family.name}")(y, self._scaled(node, above))
        return self.with_rows(node, self._finished(node, y, statement))

    def with_rows(self, node: Node, statement: Code) -> Code:
        """A statement about an outcome's `observed` values, after any definition of the rows that it uses."""
        battery = self.battery(node)
        if not (battery and self._is_incomplete(battery)):
            return statement
        counts, rows = self._declared(
            self._plain.where_observed(battery.name, self.size, len(battery.items)),
            lambda rows: np.isfinite(_table(rows, battery)).sum(axis=1),
            lambda rows: _padded_places(np.isfinite(_table(rows, battery))),
        )
        return self._plain.if_observed(counts, rows, battery.place(node.name), statement)

    def in_loops(self, statements: Iterable[tuple[Node | None, Code]]) -> list[Code]:
        """Outcomes' statements, with one loop for neighbours that are alike."""
        placed = [(self.place(node) if node else None, code) for node, code in statements]
        with_local = {id(code) for _, code in placed if SEEN in code.names}
        return [self._plain.braced(code) if id(code) in with_local else code for code in loops(placed)]

    def imputed(self, node: Node) -> tuple[Code, Code]:
        """The parameter that holds a column's missing values, and the definition of the whole column."""
        name, write = node.name, self._plain
        if self.battery(node):
            given: Expression = self.known(node)
        else:
            (given,) = self.declare(write.with_zeros, name, lambda rows: np.nan_to_num(rows.column(name)))
        count, places = self.declare(
            write.where_missing,
            name,
            lambda rows: np.isnan(rows.column(name)).sum(),
            lambda rows: np.flatnonzero(np.isnan(rows.column(name))) + 1,
        )
        missing = write.missing_values(self.name(name), count)
        return missing, write.completed(self.name(name), self.size, given, places, missing.name)

    def _observed_at(self, node: Node) -> tuple[Expression, Name | None]:
        """An outcome's observed values, and their rows unless it is complete."""
        name = node.name
        if battery := self.battery(node):
            rows = [SEEN] if self._is_incomplete(battery) else []
            return at(self._array(battery), battery.place(name), *rows), next(iter(rows), None)
        if name in self.structure.incomplete:
            y, places = self._observed(node, lambda rows: np.flatnonzero(np.isfinite(rows.column(name))) + 1)
            return y, places
        if self.spec.family_at(node).ordinal:
            return self.declare(self._plain.answer, name, lambda rows: self._coded(rows, name), **self._range(name))[
                0
            ], None
        return super().observed(node, Sum())[0], None

    def _array(self, battery: Battery) -> Name:
        first, write = battery.items[0], self._plain
        family = self.spec.family(first)
        macro = write.answers if family.ordinal else write.counts if family.discrete else write.reals
        bounds = self._range(first) if family.ordinal else {}
        declaration = macro(battery.name, self.size, len(battery.items), self._contents(battery), **bounds)

        def values(rows: Rows) -> Any:
            return np.nan_to_num([self._coded(rows, item) for item in battery.items], nan=bounds.get("lowest", 0))

        return self._declared(declaration, values)[0]

    def _contents(self, battery: Battery) -> Code:
        numbered = battery.items[0].startswith(battery.name.text)
        return self._plain.contents(battery.items, numbered, self._is_incomplete(battery))

    def _declared(self, declarations: Code, *sources: Source) -> list[Name]:
        return self.declare(lambda *_: declarations, "", *sources)

    def _coded(self, rows: Rows, name: str) -> Any:
        return rows.column(name) - self._is_binary(name)

    def _range(self, name: str) -> dict[str, int]:
        lowest, highest = (0, 1) if self._is_binary(name) else (1, len(self.spec.categories[name]))
        return {"lowest": lowest, "highest": highest}

    def _is_binary(self, name: str) -> bool:
        """Whether it is written as a Bernoulli variable. Latent responses need the categories' numbers."""
        node = self.spec.node(name)
        battery, has_macro = self.battery(node), hasattr(macros("families"), f"binary_{self.spec.family(name).name}")
        alike = map(self.spec.node, battery.items if battery else [name])
        two = has_macro and len(self.spec.categories[name]) == 2
        return two and not any(map(self.structure.has_latent_response, alike))

    def _is_incomplete(self, battery: Battery) -> bool:
        return not self.structure.incomplete.isdisjoint(battery.items)

    def _may_be_empty(self, node: Node) -> bool:
        battery = self.battery(node)
        return self._is_incomplete(battery) if battery else super()._may_be_empty(node)


def _table(rows: Rows, battery: Battery) -> Any:
    return np.array([rows.column(item) for item in battery.items])


def _padded_places(flags: Any) -> Any:
    """For each row, where it is true, counting from 1, and then zeros."""
    order = np.argsort(~flags, axis=1, kind="stable")
    return (order + 1) * np.take_along_axis(flags, order, axis=1)
