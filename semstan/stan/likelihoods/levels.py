"""The likelihood of the plan `levels`.

The outcomes of every level give a quadratic form in each unit's standard normals and those of the units above it. From
the innermost level outwards, a unit's own are integrated out, and what is left is summed into its parent's form.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.ir.table import BETWEEN, ROW_LEVEL
from semstan.planning.levels import Tier, tiers
from semstan.planning.plan import Plan
from semstan.stan.columns import size_of
from semstan.stan.levels.observations import Observations
from semstan.stan.levels.reduced import ReducedForm
from semstan.stan.levels.sparse import sparse_data, spread
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import render


class LevelsLikelihood(Likelihood):
    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        found, sampled = tiers(self.structure), sorted({node.level for node in plan.sampled})
        exact = [tier for tier in found if tier.independent and tier.level not in sampled]
        averaged = exact.pop(0).level if exact and not sampled and self._can_average(exact[0]) else None
        self.line = [tier.level for tier in exact]
        self.forms: dict[int, ReducedForm] = {}
        for tier in reversed(found):
            self.forms[tier.level] = ReducedForm(cells, tier, self.forms, self.line)
        self.observations = [Observations(self.forms[tier.level], sampled, averaged) for tier in found if tier.outcomes]
        self.code = render(
            "likelihoods/levels",
            names={level: cells.spec.level_name(level) for level in self.forms},
            sizes={level: size_of(level) for level in self.forms},
            normals={level: len(form.normals) for level, form in self.forms.items()},
            reduced=[form.code() for form in self.forms.values()],
            observations=self.observations,
            line=self.line,
            sampled=sampled,
        )

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[str, Any]:
        from scipy.sparse import csr_array

        values: dict[str, Any] = {size_of(level): len(rows.first_of(level)) for level in self.forms}
        for inner, outer in pairwise(self.line):
            parents = rows.unit(outer)[rows.first_of(inner)]
            values |= sparse_data(
                f"members_{inner}", csr_array(spread(np.ones((len(parents), 1)), parents, int(parents.max()) + 1).T)
            )
        for form in self.forms.values():
            values |= form.data(rows.group)
        for own in self.observations:
            values |= own.data(rows)
        return values

    def _can_average(self, tier: Tier) -> bool:
        """Whether a cluster's complete rows share nothing but random intercepts, so that its size is all its design."""
        structure = self.structure
        complete = structure.incomplete.isdisjoint(node.name for node in structure.normal_outcomes(ROW_LEVEL))
        slopes = any(len(term.factors) > 1 for term in structure.nonlinear(structure.normal(ROW_LEVEL)))
        return complete and tier.level == BETWEEN and not (slopes or tier.outcomes or structure.spec.is_crossed)
