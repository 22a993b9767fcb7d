"""The likelihood of many series, or of clusters with random variances, around that of each one given its effects."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from semstan.arrays import Ints
from semstan.data.dataset import Dataset
from semstan.data.rows import Rows, rows_by_group
from semstan.ir.table import BETWEEN, Node
from semstan.numerics.pseudo_observations import PseudoObservations
from semstan.planning.plan import Plan
from semstan.planning.random_effects import independent_sets
from semstan.planning.series import Dynamics
from semstan.stan.algebra import ONE, ZERO, Sum, scalar, vector
from semstan.stan.code import Code
from semstan.stan.columns import Columns
from semstan.stan.expressions import Name, at, joined
from semstan.stan.integration.pseudo_observations import Standardizing
from semstan.stan.integration.quadratic import Linear
from semstan.stan.integration.whitening import Whitening
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.linear.regression import Regression
from semstan.stan.parameters.cells import Cells
from semstan.stan.series.density import Series
from semstan.stan.splines import term_value
from semstan.stan.templates import macros, render


class RandomEffectsLikelihood(Likelihood):
    """Effects enter as deviations from their means given the between-level data, so a small SD costs no digits."""

    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        structure, effects, self._write = self.structure, plan.explicit, macros("integration/random_effects")
        outcomes, dynamics = structure.normal_outcomes(BETWEEN), Dynamics(structure)
        targets = [(node,) for node in (*outcomes, *effects)]
        regression = Regression(cells, structure.normal(BETWEEN), targets, "_between")
        self.whitening = whitening = Whitening(regression, outcomes, effects, "J")
        self.columns, lines = Columns(cells, "J"), list[Code]()
        self._centres = {node: self._centre(node) for node in effects}
        precisions = self._precisions()
        self.standardizing = Standardizing(plan, whitening, precisions)
        deviations: dict[Node, Linear] = {node: {node: ONE} for node in plan.eliminated}
        for node in plan.sampled:
            lines.append(self._write.deviation(cells.variable(node), self._centres[node]))
            deviations[node] = {None: vector(lines[-1].name)}

        given = [*dynamics.nonlinear, *(node for node in dynamics.linear if set(self._value(node)) <= {None})]
        values = {node: self._value(node) for node in dynamics.linear if node not in given}
        origins = {node: _first(value[None]) for node, value in values.items()}
        self.series = Series(self.columns, {node: self._named(node, lines) for node in given}, origins)
        of_rows = self.series.form(lines)
        deviance = of_rows.take_constant()
        distances: dict[Hashable, Linear] = {n: {**own, None: own[None] - origins[n]} for n, own in values.items()}
        form = of_rows.substituted(distances | {None: {None: ONE}}, "J", lines)
        for (a, b), precision in precisions.items():
            form.add(deviations[a], deviations[b], precision * (1 if a == b else 2))
        deviance += form.take_constant() + self._between_deviance() + self.standardizing.log_precisions
        deviance += form.deviance(plan.eliminated, "J", lines)
        series, between = self.series.code(), [regression.code(), whitening.code()] if targets else []
        self._kept = {node: cells.variable(node) for node in plan.sampled}
        reordered = bool(plan.sampled) and whitening.patterns.has_missing
        if plan.sampled:
            copies = {node: self._write.in_order(name) for node, name in self._kept.items() if reordered}
            self._kept |= {node: copy.name for node, copy in copies.items()}
            self.derived, between = [*between, self.standardizing.code, *copies.values()], []
        self.code = render(
            "likelihoods/random_effects",
            plan=plan,
            columns=self.columns.declarations.values(),
            between=between,
            places=self._write.places() if reordered else [],
            series=series,
            lines=lines,
            deviance=deviance.summed("J"),
        )

    def data(self, rows: Rows, adaptation: PseudoObservations | None, nodes: int) -> dict[Any, Any]:
        """Without pseudo-observations the effects are standardized by their prior alone."""
        persons = rows.one_per_cluster
        values, order = self.whitening.unit_data(persons, BETWEEN)
        values |= self.columns.data(persons.take(order)) | {"J": len(order), "unit_place": np.argsort(order) + 1}
        values |= self.standardizing.data(adaptation, rows.cluster_numbers[order])
        return values | self.series.data(rows, np.argsort(order)[rows.cluster])

    @property
    def latents(self) -> Mapping[Node, Name]:
        return self._kept

    @property
    def generates_latents(self) -> bool:
        return bool(self._kept)

    def order(self, dataset: Dataset) -> Ints:
        """The clusters' numbers as the program has them, one group after another."""
        groups = rows_by_group(self.cells.shared.full, dataset)
        orders = (self.whitening.unit_data(rows.one_per_cluster, BETWEEN)[1] for rows in groups)
        return np.concatenate([rows.cluster_numbers[order] for rows, order in zip(groups, orders, strict=True)])

    def _centre(self, node: Node) -> Sum:
        whitening = self.whitening
        place = whitening.latents.index(node) + 1
        return whitening.patterns.per_unit(self._write.centre(whitening, self.cells.variable(node), place))

    def _precisions(self) -> dict[tuple[Node, Node], Sum]:
        """The entries of the effects' precision matrix that are not 0, each pair once."""
        effects: Sequence[Node] = self.whitening.latents
        pairs = (combinations_with_replacement(own, 2) for own in independent_sets(self.structure, effects))
        return {(a, b): self.whitening.precision(effects.index(a), effects.index(b)) for own in pairs for a, b in own}

    def _between_deviance(self) -> Sum:
        """The log determinant, and the squares of the between-level outcomes' whitened residuals."""
        whitening = self.whitening
        if not whitening.latents:
            return ZERO  # the whitening sums them itself
        whitening.summed = False
        squares = whitening.patterns.per_unit(self._write.squares(whitening)) if whitening.outcomes else ZERO
        return whitening.log_det() * 2 + squares

    def _value(self, node: Node) -> Linear:
        """A between-level variable, as a linear function of the deviations that are integrated exactly."""
        if node in self.plan.sampled:
            return {None: vector(self.cells.variable(node))}
        if node in self._centres:
            return {None: self._centres[node], node: ONE}
        if self.structure.is_known(node):
            return {None: self.columns.known(node)}
        equation = self.cells.system[node]
        found: dict[Hashable, Sum] = {None: self.cells[equation.intercept]}
        for term in equation.terms:
            if not self.structure.unknown(term):
                found[None] += term_value(self.cells, term, self.columns.known)
                continue
            for variable, value in self._value(term.factors[0]).items():
                found[variable] = found.get(variable, ZERO) + self.cells.coefficient(term) * value
        return found

    def _named(self, node: Node, lines: list[Code]) -> Sum:
        """The value of an effect that nothing unknown enters."""
        if (value := self._value(node)[None]).is_simple:
            return value
        lines.append(self._write.determined(joined(self.cells.variable(node), "_value"), value))
        return (vector if value.is_vector else scalar)(lines[-1].name)


def _first(value: Sum) -> Sum:
    """The first person's, which lies near enough to all others' to keep the digits of their sums of squares."""
    return scalar(at(value.factor, 1)) if value.is_vector else value
