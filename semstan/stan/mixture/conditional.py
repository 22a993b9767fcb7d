"""A mixture with sampled latent variables, which suits any model. The class is still summed out."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from semstan.analysis.scales import Typical
from semstan.arrays import Ints
from semstan.data.rows import Rows
from semstan.errors import SemstanError
from semstan.ir.table import ROW_LEVEL, Node
from semstan.options import Options
from semstan.planning.mixture import slopes_differ
from semstan.planning.plan import Plan
from semstan.stan.code import Code
from semstan.stan.columns import size_of
from semstan.stan.expressions import Name
from semstan.stan.mixture.by_unit import for_completions
from semstan.stan.mixture.equations import ClassEquations, PlainClassEquations
from semstan.stan.mixture.loops import ClassLoop
from semstan.stan.mixture.summed import SummedLikelihood
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import macros


class ConditionalMixture(SummedLikelihood):
    def __init__(self, cells: Cells, plan: Plan, options: Options) -> None:
        super().__init__(cells, plan)
        plain, write = bool(cells.notation), macros("mixture/conditional")
        writer = PlainClassEquations if plain else ClassEquations
        self.one = one = writer(
            for_completions(cells), plan, options, cells.structure.weighted or bool(self.completions)
        )
        values = one.values
        self._membership(values.columns[self.level], values.mean)
        self._require_units()
        self.derived, of_cells = self._definitions()
        statements = [*one.in_class.get(self.level, ())]
        if self.level != ROW_LEVEL and ROW_LEVEL in one.in_class:
            statements.append(write.of_rows(one.in_class[ROW_LEVEL], plain))
        opening = write.opening(
            stands_in=options.form == "marginal",
            levels=values.units.declarations(plain=False),
            columns=[line for columns in values.columns.values() for line in columns.declarations.values()],
            sampled=values.sampled,
        )
        loop = ClassLoop(cells, of_cells)
        self.code = self._summed(loop, opening, statements, [loop.first(write.shared(one.shared))])
        self._keeps_latents = plain or options.form == "conditional"

    def typical(self, typical: Typical) -> Mapping[Name, tuple[Any, Any]]:
        return self.one.typical(typical)

    @property
    def latents(self) -> Mapping[Node, Name]:
        """Those that have one value, on one scale, whatever the class."""
        structure = self.structure
        loadings_differ = any(slopes_differ(structure, node) for node in structure.outcomes)
        if not self._keeps_latents or loadings_differ:
            return {}
        single = {code.name for code in (*self.one.values.sampled, *self.derived)}
        return {node: name for node, name in self.one.latents.items() if name in single}

    def _data(self, rows: Rows, adaptation: None, nodes: int) -> tuple[dict[Any, Any], Ints]:
        values = self.one.data(rows, None, nodes)
        if self.level != ROW_LEVEL:
            values |= {"by_cluster": np.argsort(rows.cluster, kind="stable") + 1}
            values |= {"last_member": np.bincount(rows.cluster).cumsum()}
        return values, np.arange(values[size_of(self.level)])

    def _definitions(self) -> tuple[list[Code], list[Code]]:
        """Those that stand outside the loop over classes, and those that read a cell's parameters."""
        of_cell = {Name("g"), *(vector.name for vector in self.cells.group_vectors())}
        outside, inside = [], []
        for definition in self.one.values.derived():
            if of_cell.isdisjoint(definition.names):
                outside.append(definition)
            else:
                inside.append(definition)
                of_cell.update(variable.name for variable in definition.variables)
        return outside, inside

    def _require_units(self) -> None:
        """A weight or a sum over categories needs each row's whole likelihood."""
        spec = self.cells.spec
        if not (self.one.values.sampled or spec.multilevel):
            return
        if spec.categorical:
            raise SemstanError(
                f"{spec.categorical[0].name} is categorical and has missing values. With latent classes those are "
                "summed out only in models of one level whose latent variables and missing predictors are all "
                'integrated out. Use missing="listwise", or a list of imputed frames.'
            )
        if self.structure.weighted:
            raise SemstanError(
                "weights= needs each unit's likelihood with its latent variables and missing predictors integrated "
                'out, but this mixture samples them. Use form="marginal" if the model has it, or leave out the weights.'
            )
