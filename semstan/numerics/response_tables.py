"""Discrete outcomes on a grid: a table of log probabilities for each distinct answer, and each row's sum of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.ir.table import Node
from semstan.numerics.blocks import Units
from semstan.numerics.equations import linear_predictor, lookup, response_of
from semstan.planning.integrated import Sources

ROWS_PER_ANSWER = 3  # with fewer, nodes placed for each row are cheaper

type Axes = frozenset[Node]


@dataclass(frozen=True)
class _Outcome:
    """An answer is a value of the outcome with those of its observed predictors. `examples` has a row for each."""

    node: Node
    examples: Ints
    answers: Ints  # of each row; -1 where the outcome is missing


class ResponseTables:
    """Outcomes that depend on the same factors are summed together."""

    def __init__(self, units: Units) -> None:
        from scipy.sparse import csr_array, hstack

        self.units, self.outcomes = units, dict[Axes, list[_Outcome]]()
        sources = Sources(units.structure, units.known)
        for outcome in map(self._outcome, units.linked):
            if len(outcome.examples):
                self.outcomes.setdefault(frozenset(sources.of_predictor(outcome.node)), []).append(outcome)
        answers = [len(outcome.examples) for outcomes in self.outcomes.values() for outcome in outcomes]
        self.are_short = bool(answers) and ROWS_PER_ANSWER * np.mean(answers) < len(units)

        def chosen(outcome: _Outcome) -> Any:
            rows = np.flatnonzero(outcome.answers >= 0)
            shape = len(units), len(outcome.examples)
            return csr_array((np.ones(len(rows)), (rows, outcome.answers[rows])), shape=shape)

        self._chosen = {axes: hstack(list(map(chosen, own)), format="csr") for axes, own in self.outcomes.items()}
        self._parts: dict[tuple[Axes, int, int], Any] = {}

    def _observed_predictors(self, node: Node) -> list[Floats]:
        columns = []
        for parent in self.units.structure.system[node].parents:
            if parent in self.units.known:
                columns.append(self.units.known[parent])
            elif parent not in self.units.plan.conditioned:
                columns += self._observed_predictors(parent)
        return columns

    def _outcome(self, node: Node) -> _Outcome:
        rows = np.flatnonzero(~np.isnan(self.units.data[node]))
        examples = codes = np.zeros(len(rows), dtype=np.intp)
        for column in (self.units.data[node], *self._observed_predictors(node)):
            own = np.unique(column[rows], return_inverse=True)[1]
            _, examples, codes = np.unique(codes * len(rows) + own, return_index=True, return_inverse=True)
        answers = np.full(len(self.units), -1)
        answers[rows] = codes
        return _Outcome(node, rows[examples], answers)

    def tables(self, values: Floats, grid: Mapping[Node, Floats]) -> dict[Axes, Floats]:
        """Answers × three axes of the grid × draws, for the factors' values on the grid (three axes × draws × 1)."""
        structure, row = self.units.structure, lookup(values)

        def table(outcome: _Outcome) -> Floats:
            def value(node: Node) -> Floats:
                if node in self.units.known:
                    return self.units.known[node][outcome.examples]
                return grid[node] if node in grid else linear_predictor(structure.system[node], row, value)

            equation, y = structure.system[outcome.node], self.units.data[outcome.node][outcome.examples]
            predictor = linear_predictor(equation, row, value) + np.zeros((1, 1, 1, len(values), 1))
            log_p = structure.families[outcome.node].log_density(y, response_of(equation, row, predictor))
            return np.moveaxis(log_p, -1, 0)

        return {axes: np.ascontiguousarray(np.concatenate([*map(table, own)])) for axes, own in self.outcomes.items()}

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
