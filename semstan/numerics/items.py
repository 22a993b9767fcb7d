"""Discrete items on a grid: a table of log probabilities for each distinct answer, and each row's sum of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.ir.table import Node
from semstan.numerics.blocks import Units
from semstan.numerics.conditioning import Sources
from semstan.numerics.structure import lookup

ROWS_PER_ANSWER = 3  # with fewer, nodes placed for each row are cheaper

type Axes = frozenset[Node]


@dataclass(frozen=True)
class _Item:
    """An answer is a value of the item with those of its observed predictors. `examples` has a row for each."""

    node: Node
    examples: Ints
    answers: Ints  # of each row; -1 where the item is missing


class ItemTables:
    """Items that depend on the same factors are summed together."""

    def __init__(self, units: Units) -> None:
        from scipy.sparse import csr_array, hstack

        self.units, self.items = units, dict[Axes, list[_Item]]()
        sources = Sources(units.model, units.known)
        for item in map(self._item, units.linked):
            if len(item.examples):
                self.items.setdefault(sources.of_predictor(item.node), []).append(item)
        answers = [len(item.examples) for items in self.items.values() for item in items]
        self.are_short = bool(answers) and ROWS_PER_ANSWER * np.mean(answers) < len(units)

        def chosen(item: _Item) -> Any:
            rows = np.flatnonzero(item.answers >= 0)
            return csr_array((np.ones(len(rows)), (rows, item.answers[rows])), shape=(len(units), len(item.examples)))

        self._chosen = {axes: hstack(list(map(chosen, items)), format="csr") for axes, items in self.items.items()}
        self._parts: dict[tuple[Axes, int, int], Any] = {}

    def _observed_predictors(self, node: Node) -> list[Floats]:
        columns = []
        for parent in self.units.model.system[node].parents:
            if parent in self.units.known:
                columns.append(self.units.known[parent])
            elif parent not in self.units.plan.conditioned:
                columns += self._observed_predictors(parent)
        return columns

    def _item(self, node: Node) -> _Item:
        rows = np.flatnonzero(~np.isnan(self.units.data[node]))
        examples = codes = np.zeros(len(rows), dtype=np.intp)
        for column in (self.units.data[node], *self._observed_predictors(node)):
            own = np.unique(column[rows], return_inverse=True)[1]
            _, examples, codes = np.unique(codes * len(rows) + own, return_index=True, return_inverse=True)
        answers = np.full(len(self.units), -1)
        answers[rows] = codes
        return _Item(node, rows[examples], answers)

    def tables(self, values: Floats, grid: Mapping[Node, Floats]) -> dict[Axes, Floats]:
        """Answers × three axes of the grid × draws, for the factors' values on the grid (three axes × draws × 1)."""
        model, row = self.units.model, lookup(values)

        def table(item: _Item) -> Floats:
            def value(node: Node) -> Floats:
                if node in self.units.known:
                    return self.units.known[node][item.examples]
                return grid[node] if node in grid else model.predictor(node, row, value)

            predictor = model.predictor(item.node, row, value) + np.zeros((1, 1, 1, len(values), 1))
            y = self.units.data[item.node][item.examples]
            return np.moveaxis(
                model.families[item.node].log_density(y, model.response(item.node, row, predictor)), -1, 0
            )

        return {
            axes: np.ascontiguousarray(np.concatenate(list(map(table, items)))) for axes, items in self.items.items()
        }

    def on_rows(self, tables: Mapping[Axes, Floats], rows: slice) -> dict[Axes, Floats]:
        """Three axes of the grid × draws × rows."""
        found = {}
        for axes, table in tables.items():
            key = axes, rows.start, rows.stop
            if key not in self._parts:
                self._parts[key] = self._chosen[axes][rows]
            sums = self._parts[key] @ table.reshape(len(table), -1)
            found[axes] = np.ascontiguousarray(sums.T).reshape(*table.shape[1:], -1)
        return found
