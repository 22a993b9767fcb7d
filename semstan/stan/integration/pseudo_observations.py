"""Standardizing each person's sampled effects by a normal approximation to their posterior.

That is their prior times a pseudo-observation, which is data. So the effects follow the population's parameters: they
are noncentred where an SD is small, and stand still where a long series fixes them.
"""

from collections.abc import Mapping
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.ir.table import Node
from semstan.numerics.pseudo_observations import PseudoObservations
from semstan.planning.plan import Plan
from semstan.planning.random_effects import informative_effects
from semstan.stan.algebra import ONE, ZERO, Sum, applied, total, vector
from semstan.stan.code import Code, lines
from semstan.stan.expressions import ALL, at, infix, joined, row_of, transposed
from semstan.stan.integration.quadratic import Quadratic
from semstan.stan.integration.whitening import Whitening
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import macros


class Standardizing:
    """`code` defines each sampled effect under its own name. `precisions` are those of the effects' prior.

    The pseudo-observations are of `linear` effects and then of the sampled ones, and follow the table's shared rows in
    `followed`. `log_precisions` is minus twice the log of the Jacobian.
    """

    def __init__(self, plan: Plan, whitening: Whitening, precisions: Mapping[tuple[Node, Node], Sum]) -> None:
        self.cells, self._write = whitening.regression.cells, macros("integration/random_effects")
        self.linear, self.sampled = informative_effects(self.cells.structure, plan), plan.sampled
        self.effects, self.followed = (*self.linear, *self.sampled), _within_parameters(self.cells)
        # Means and the parameters of a covariance matrix are all but orthogonal in the likelihood.
        self._pairs = [pair for own in (self.linear, self.sampled) for pair in combinations_with_replacement(own, 2)]
        self.code, self.log_precisions = Code(), ZERO
        if self.sampled:
            form, steps = self._form(whitening, precisions), list[Code]()
            form.eliminate(self.effects, "J", steps, "rough_")
            self.log_precisions = total(applied("log", form.pivots[node][0]) for node in self.sampled)
            names = {node: self.cells.variable(node) for node in self.effects}
            self.code = self._write.standardizing(
                [names[node] for node in self.linear],
                [names[node] for node in self.sampled],
                len(self._pairs),
                transposed(row_of([ONE, *self.followed.values()])) if self.followed else None,
                len(self.followed) + 1,
                lines(steps[1:]),  # the first is a comment on integration
                [self._effect(node, form) for node in reversed(self.sampled)],
            )

    def data(self, found: PseudoObservations | None, persons: Ints) -> dict[Any, Any]:
        size, place = len(self.effects), self.effects.index
        precision = found.precision[persons] if found else np.zeros((len(persons), size, size))
        information = found.information[persons] if found else np.zeros((len(persons), size, len(self.followed) + 1))
        columns = [precision[:, place(a), place(b)] for a, b in self._pairs]
        values: dict[Any, Any] = {"pseudo_precision": np.transpose(columns)}
        for index, node in enumerate(self.effects):
            name = joined(self.cells.variable(node), "_information")
            values[name] = information[:, index] if self._follows(node) else information[:, index, 0]
        return values

    def followed_values(self, values: Floats) -> Floats:
        """From (..., rows) of the full table to (..., groups, followed rows)."""
        places = [[-1 if place is None else place for place in self.cells.shared.places[row]] for row in self.followed]
        padded = np.concatenate([values, np.zeros((*values.shape[:-1], 1))], axis=-1)
        return padded[..., np.array(places, dtype=np.intp).reshape(-1, self.cells.shared.full.n_groups).T]

    def _follows(self, node: Node) -> bool:
        return bool(self.followed) and node in self.sampled

    def _form(self, whitening: Whitening, precisions: Mapping[tuple[Node, Node], Sum]) -> Quadratic:
        form, scores = Quadratic(), dict(zip(whitening.latents, whitening.unit_scores(), strict=True))
        for (a, b), precision in precisions.items():
            if a in self.effects:
                form.add_product(a, b, precision * (1 if a == b else 2))
        for column, (a, b) in enumerate(self._pairs, 1):
            form.add_product(a, b, vector(at("pseudo_precision", ALL, column)) * (1 if a == b else 2))
        for node in self.effects:
            name = joined(self.cells.variable(node), "_information")
            information = vector(infix(name, "*", "followed").factor if self._follows(node) else name)
            form.add_product(node, None, (scores[node][None] - information) * 2)
        return form

    def _effect(self, node: Node, form: Quadratic) -> Code:
        """Its mean given the later effects, plus its SD given them times a parameter."""
        (precision, ratios), name = form.pivots[node], self.cells.variable(node)
        others = (ratio * (vector(self.cells.variable(other)) if other else ONE) for other, ratio in ratios.items())
        return self._write.effect(name, vector(joined(name, "_z")) * applied("inv_sqrt", precision) - total(others))


def _within_parameters(cells: Cells) -> dict[int, Sum]:
    """The free rows of the rows' level, on the table's scale."""
    found = {}
    for index, row in enumerate(cells.spec.rows):
        if not row.free or not row.outcome.is_row_level:
            continue
        block = cells.block_of(row.outcome) if row.is_variance or row.is_covariance else None
        if block is None:
            found[index] = cells[index] * cells[index] if row.is_variance else cells[index]
        elif not cells.is_orthogonalized(block):
            found[index] = cells.sampled_entry(block, row.outcome, Node(row.rhs, row.level))
    return found
