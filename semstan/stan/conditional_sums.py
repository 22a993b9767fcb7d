"""What the conditional form adds for its incomplete categorical covariates.

A row's missing categories are summed out given its cluster's. A cluster's are summed out around that, so where they
act on the rows directly, each completion of a cluster has copies of its rows, with completions of their own.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from semstan.data.completions import of_level
from semstan.data.rows import Rows
from semstan.ir.table import BETWEEN, WITHIN, Node
from semstan.stan.algebra import ZERO, Sum, vector
from semstan.stan.completed_values import CompletedValues
from semstan.stan.completions import Copies, Layers, copies_of, log_probability
from semstan.stan.declarations import Declaration
from semstan.stan.part import Line
from semstan.stan.unit_values import UnitValues

UNITS = {WITHIN: ("rows that lack a category", ""), BETWEEN: ("clusters that lack a category", "_clusters")}


class ConditionalSums:
    def __init__(self, values: UnitValues, solved: Mapping[Node, Node]) -> None:
        self.values, structure = values, values.structure
        self.layers = {level: Layers(*UNITS[level]) for level in UNITS if of_level(structure.spec, level)}
        self.each = {
            level: CompletedValues(values, solved, level, [level], layers.size, UNITS[level][1] or "_each")
            for level, layers in self.layers.items()
        }
        self.member_layers, self.members = Layers("the rows of the clusters' completions", "_members"), None
        if any(node.level == WITHIN for node in structure.changed_by([BETWEEN])):
            self.members = CompletedValues(values, solved, WITHIN, [*UNITS], self.member_layers.size, "_members")

    def lines(self) -> list[Line]:
        lines: list[Line] = []
        for level, layers in self.layers.items():
            observed = log_probability(self.values.columns[level], level, self.values.mean, lines)
            lines.append(f"target += sum({observed});  // with missing values in the reference category for now")
            lines.append(f"// Sum over the completions of the {layers.units}")
            density = self.each[level].log_density() + (self._of_members(lines) if level == BETWEEN else ZERO)
            lines += self.each[level].lines
            relative = layers.relative(density, lines)
            lines.append(f"target += sum({relative});")
        return lines

    def declarations(self) -> list[Declaration]:
        found = [
            each for level, own in self.layers.items() for each in own.declarations() + self.each[level].declarations()
        ]
        if self.members:
            found += [*self.member_layers.declarations(), *self.members.declarations()]
            found += [
                Declaration(f"array[{self.member_layers.count}] int", "by_cluster", "those rows, cluster by cluster"),
                Declaration(f"array[{self.layers[BETWEEN].size}] int", "last_member"),
            ]
        return found

    def data(self, rows: Rows) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for level, layers in self.layers.items():
            copies = copies_of(rows, level)
            units = copies.take(np.unique(copies.copy, return_index=True)[1])
            places = self._places(rows, units.original)
            values |= layers.data(places[level])[0] | self.each[level].data(units.rows, places)
            if level == BETWEEN:
                values |= self._member_data(rows, copies)
        return values

    def _of_members(self, lines: list[Line]) -> Sum:
        if not self.members:
            return ZERO
        density = self.members.log_density()
        lines += self.members.lines
        return vector(f"sum_runs({self.member_layers.summed(density, lines)}[by_cluster], last_member)")

    def _member_data(self, rows: Rows, clusters: Copies) -> dict[str, Any]:
        if not self.members:
            return {}
        members = copies_of(clusters.rows, WITHIN, incomplete_only=False)
        values, summed = self.member_layers.data(members.original)
        cluster = clusters.rows.cluster[summed]
        values |= {"by_cluster": np.argsort(cluster, kind="stable") + 1, "last_member": np.bincount(cluster).cumsum()}
        return values | self.members.data(members.rows, self._places(rows, clusters.original[members.original]))

    @staticmethod
    def _places(rows: Rows, original: Any) -> dict[int, Any]:
        return {WITHIN: original} | ({BETWEEN: rows.cluster[original]} if rows.spec.two_level else {})
