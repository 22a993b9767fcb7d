"""Any likelihood that gives each unit's log density, repeated over the classes."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.rows import Rows
from semstan.ir.table import ROW_LEVEL
from semstan.planning.mixture import completed
from semstan.planning.plan import Plan
from semstan.stan.code import lines
from semstan.stan.columns import Columns, size_of
from semstan.stan.expressions import Expression, Name, at, joined
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.mixture.loops import ClassLoop
from semstan.stan.mixture.summed import SummedLikelihood
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import macros
from semstan.stan.types import Variable

ADAPTED = ("_node", "_precision", "_information")  # the endings of the data that place a latent's nodes


class ByUnitMixture(SummedLikelihood):
    """The classes share their data, apart from those that place adaptive nodes."""

    total = "log_in_class"

    def __init__(self, cells: Cells, plan: Plan, writer: Callable[[Cells, Plan], Likelihood]) -> None:
        super().__init__(cells, plan)
        self.one = writer(for_completions(cells), plan)
        self.common, write = self.one.common, macros("mixture/by_unit")
        self.columns = Columns(cells, size_of(self.level), "_for_class")
        self._membership(self.columns, lambda node: self.columns.predictor(node, {}))
        adapted = {joined(cells.variable(node), end) for node in plan.quadrature for end in ADAPTED}
        self.adapted = [one for one in self.one.code.block("data").variables if one.name in adapted]
        self.stretches = bool(self.adapted) and self.level == ROW_LEVEL
        data = self.one.code.block("data").redeclared(self._by_class)
        taken = [macros("groups").take(one.type, one.name, at(_stacked(one.name), "k")) for one in self.adapted]
        self.code = self._summed(
            ClassLoop(cells),
            write.opening(self.one.code.without_blocks, data, self.columns.declarations.values(), self.stretches),
            [lines([*taken, self.one.code.block("model"), write.added(self.stretches)])],
        )

    def adaptation(self, values: Floats, dataset: Dataset) -> list[Any] | None:
        """For each class, as if all units were in it."""
        if not self.adapted:
            return None
        from semstan.numerics.membership import in_class  # slow to import, and not needed to write a program

        spec = self.cells.parameters.spec
        return [self.one.adaptation(values, in_class(spec, dataset, k)) for k in range(self.classes)]

    def _data(self, rows: Rows, adaptation: list[Any] | None, nodes: int) -> tuple[dict[Any, Any], Ints]:
        each: list[dict[Any, Any]] = [self.one.data(rows, own, nodes) for own in adaptation or [None]]
        values = each[0] | {_stacked(one.name): [own[one.name] for own in each] for one in self.adapted}
        if self.stretches and adaptation:
            values["log_stretch"] = [np.linalg.slogdet(root[rows.places])[1] for _, root in adaptation]
        units = rows if self.level == ROW_LEVEL else rows.one_per_cluster
        return values | self.columns.data(units), np.arange(len(units))

    def _by_class(self, variable: Variable) -> Expression:
        if variable not in self.adapted:
            return variable
        return Variable(replace(variable.type, array=(Name("K"), *variable.type.array)), _stacked(variable.name))


def for_completions[C: Cells](cells: C) -> C:
    """For a writer that is to take every covariate as complete."""
    filled = copy(cells)
    filled.structure = completed(cells.structure)
    return filled


def _stacked(name: Name) -> Name:
    return joined(name, "_by_class")
