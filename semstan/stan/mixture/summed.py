"""What the mixtures share that work out each unit's log density in each class: membership, and the sum."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from semstan.arrays import Ints
from semstan.data.rows import Rows
from semstan.ir.table import ROW_LEVEL, Node
from semstan.planning.mixture import membership
from semstan.planning.plan import Plan
from semstan.stan.algebra import Sum
from semstan.stan.categories.completions import CompletionSum, copies_of
from semstan.stan.categories.logits import log_probability
from semstan.stan.code import Code
from semstan.stan.columns import Columns, size_of
from semstan.stan.expressions import Expression, Index, Name
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.mixture.loops import ClassLoop
from semstan.stan.parameters.cells import Cells
from semstan.stan.ragged import runs
from semstan.stan.sites.cases import patterns
from semstan.stan.templates import render


class SummedLikelihood(Likelihood):
    """If a covariate lacks some categories, the units of the classes' likelihoods are the rows' completions."""

    total = "log_p"  # the variable to which a class's statements add

    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        spec = cells.parameters.spec
        self.classes, self.level = spec.classes, spec.class_level
        self.completions = CompletionSum("rows", "_rows") if spec.categorical else None
        self._logits: list[Code] = []
        # Discrete outcomes repeat, so a tuned program takes each distinct row once, with its count as a weight.
        self.pooled = plan.method == "grid" and not (
            cells.notation or self.completions or self.structure.normal_outcomes()
        )

    def data(self, rows: Rows, adaptation: Any, nodes: int) -> dict[Any, Any]:
        rows = replace(rows, group=rows.group * self.classes)
        weights = (rows if self.level == ROW_LEVEL else rows.one_per_cluster).unit_weights(self.level)
        if self.pooled:
            first, pattern = patterns(rows, [Node(name) for name in rows.dataset.names])
            rows, weights = rows.take(first), np.bincount(pattern, weights).astype(float)
        if not self.completions:
            values, order = self._data(rows, adaptation, nodes)
            return values | {"sampling_weight": None if weights is None else weights[order]}
        copies = copies_of(rows, ROW_LEVEL, incomplete_only=False)
        places = rows.places[copies.original]
        adaptation = adaptation and [[part[places] for part in own] for own in adaptation]
        values, order = self._data(copies.rows, adaptation, nodes)
        if self.cells.notation:
            units = np.arange(len(rows))
            values |= runs("completion", np.bincount(copies.original))
            values |= {"completion": np.argsort(order) + 1, "U_rows": len(rows)}
        else:
            layout, units = self.completions.data(copies.original[order])
            values |= layout
        return values | {"sampling_weight": None if weights is None else weights[units]}

    def _data(self, rows: Rows, adaptation: Any, nodes: int) -> tuple[dict[Any, Any], Ints]:
        """The data of the classes' likelihoods, and the order in which they have the units."""
        raise NotImplementedError

    def _membership(self, columns: Columns, mean: Callable[[Node], Sum]) -> None:
        """Declares its columns, so it comes before they are written. `mean` gives a variable's linear predictor."""
        self._log_odds = mean(membership(self.structure))
        self._of_categories = log_probability(columns, ROW_LEVEL, mean, self._logits)

    def _summed(self, loop: ClassLoop, opening: Code, statements: Sequence[Code], shared: Sequence[Code] = ()) -> Code:
        """The `statements` add a class's log densities to `total`. The `shared` ones go straight to the target."""
        return render(
            "mixture/summed",
            opening=opening,
            total=self.total,
            classes=loop,
            plain=bool(self.cells.notation),
            size=size_of(self.level),
            log_odds=self._log_odds,
            logit_vector=None if loop.has_groups else _over_classes(self._log_odds),
            categorical=self.cells.spec.categorical,
            completions=self.completions,
            logits=self._logits,
            of_categories=self._of_categories,
            statements=statements,
            shared=shared,
            weighted=self.structure.weighted or self.pooled,
            pooled=self.pooled,
        )


def _over_classes(value: Sum) -> Expression | None:
    """The vector whose entry for the current class this is, if it is that."""
    atoms = [atom.value for atoms, _ in value.terms for atom in atoms]
    is_entry = value.is_simple and atoms and isinstance(atoms[0], Index) and atoms[0].indices == (Name("g"),)
    return atoms[0].base if is_entry and isinstance(atoms[0], Index) else None
