"""What the conditional form adds for its incomplete categorical covariates.

A row's missing categories are summed out given its cluster's. A cluster's are summed out around that, so where they
act on the rows directly, each completion of a cluster has copies of its rows, with completions of their own.
This is written for at most two levels.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from semstan.data.completions import of_level
from semstan.data.rows import Rows
from semstan.ir.table import BETWEEN, WITHIN, Node
from semstan.stan.algebra import vector
from semstan.stan.categories.completions import CompletionSum, Copies, copies_of
from semstan.stan.categories.logits import log_probability
from semstan.stan.code import Code
from semstan.stan.conditional.completed_values import CompletedValues
from semstan.stan.conditional.unit_values import UnitValues
from semstan.stan.expressions import at, call
from semstan.stan.templates import macros


class ConditionalSums:
    def __init__(self, values: UnitValues, solved: Mapping[Node, Node]) -> None:
        self.values, structure = values, values.structure
        sums = {WITHIN: CompletionSum("rows"), BETWEEN: CompletionSum("clusters", "_clusters")}
        self.sums = {level: own for level, own in sums.items() if of_level(structure.spec, level)}
        self.each = {
            level: CompletedValues(values, solved, level, [level], summation.size, summation.suffix or "_each")
            for level, summation in self.sums.items()
        }
        self.member_sum, self.members = CompletionSum("members", "_members"), None
        if any(node.level == WITHIN for node in structure.changed_by([BETWEEN])):
            self.members = CompletedValues(values, solved, WITHIN, [*sums], self.member_sum.size, "_members")

    def data(self, rows: Rows) -> dict[Any, Any]:
        values: dict[Any, Any] = {}
        for level, summation in self.sums.items():
            copies = copies_of(rows, level)
            units = copies.take(np.unique(copies.copy, return_index=True)[1])
            places = self._places(rows, units.original)
            values |= summation.data(places[level])[0] | self.each[level].data(units.rows, places)
            if level == BETWEEN:
                values |= self._member_data(rows, copies)
        return values

    def code(self, level: int) -> Code:
        summation, logits, write = self.sums[level], list[Code](), macros("conditional/category_sums")
        log_p = log_probability(self.values.columns[level], level, self.values.mean, logits)
        completed, density = self.each[level].log_density()
        lines = [summation.declarations, completed]
        if level == BETWEEN and self.members:
            completed, of_rows = self.members.log_density()
            lines += [self.member_sum.declarations, completed]
            lines.append(write.members(self.member_sum.count, summation.size))
            density += vector(call("sum_runs", at(self.member_sum.summed(of_rows, lines), "by_cluster"), "last_member"))
        correction = summation.relative(density, lines)
        return write.category_sum("rows" if level == WITHIN else "clusters", logits, log_p, lines, correction)

    def _member_data(self, rows: Rows, clusters: Copies) -> dict[Any, Any]:
        if not self.members:
            return {}
        members = copies_of(clusters.rows, WITHIN, incomplete_only=False)
        values, summed = self.member_sum.data(members.original)
        cluster = clusters.rows.cluster[summed]
        values |= {"by_cluster": np.argsort(cluster, kind="stable") + 1, "last_member": np.bincount(cluster).cumsum()}
        return values | self.members.data(members.rows, self._places(rows, clusters.original[members.original]))

    @staticmethod
    def _places(rows: Rows, original: Any) -> dict[int, Any]:
        return {WITHIN: original} | ({BETWEEN: rows.cluster[original]} if rows.spec.multilevel else {})
