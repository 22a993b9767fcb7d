"""The outcomes of multilevel data, read as normal measurements of their linear predictors."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.ir.equations import Term
from semstan.ir.table import Node
from semstan.numerics.cluster_sites import Measurement, Sites, has_site
from semstan.planning.linearization import SHORT, Expansion, Linearization
from semstan.stan.algebra import ONE, ZERO, Sum, applied, constant, product, scalar, total, vector
from semstan.stan.code import Code
from semstan.stan.conditional.noncentred import root_row
from semstan.stan.conditional.unit_values import Block, UnitValues
from semstan.stan.expressions import at, call
from semstan.stan.splines import term_value
from semstan.stan.templates import macros


class Predictors(Linearization):
    """`blocks` has the block of each latent with a residual. With lags, they are for sums over whole series."""

    def __init__(
        self,
        values: UnitValues,
        blocks: Mapping[Node, Block],
        given: Collection[Node] = (),
        free: Collection[Node] = (),
    ) -> None:
        super().__init__(values.structure, given, free)
        self.values, self.blocks = values, blocks

    def number(self, row: int | None) -> Sum:
        return ONE if row is None else self.values.cells[row]

    def residual(self, node: Node) -> Expansion:
        block = self.blocks.get(node)
        return dict(zip(block, root_row(self.values, block, node, random=False), strict=False)) if block else {}

    def column(self, node: Node) -> Sum:
        return self.values.variable(node)

    def smooth(self, term: Term) -> Sum:
        return term_value(self.values.cells, term, self.column)

    def repeated(self, of_clusters: Sum, level: int, above: int) -> Sum:
        return of_clusters.indexed(self.values.units.index(level, above)) if of_clusters.is_vector else of_clusters

    def centre(self, node: Node) -> Sum:
        return self.values.lags.centre(node)

    def exponential(self, value: Sum) -> Sum:
        return applied("exp", value) if value else ONE

    def magnified(self, persistence: Sum) -> tuple[Sum, Sum]:
        of_mean = applied("inv_sqrt", applied("square", ONE - persistence) + constant(SHORT))
        return of_mean, of_mean


class Stationary(Predictors):
    """With the variance that a latent has at one occasion."""

    def magnified(self, persistence: Sum) -> tuple[Sum, Sum]:
        kept = applied("square", ONE - applied("square", persistence)) + constant(SHORT)
        return super().magnified(persistence)[0], applied("inv_sqrt", applied("sqrt", kept))


class Rowwise(Predictors):
    """Given all the clusters' latents, and so with the true lags of whatever is known."""

    def lagged(self, node: Node, lag: int) -> Expansion:
        is_known = self.values.is_column(node) or node in self.given
        return {None: self.values.lags.lagged(node, lag) if is_known else self.centre(node)}

    def scale(self, node: Node) -> Sum:
        return self.values.columns[node.level].varying.random_scale(node)


class Measurements:
    """A discrete outcome's measurements are data, from `cluster_sites`. They are declared when first asked for."""

    def __init__(self, predictors: Predictors) -> None:
        self.predictors, self.values, self._write = predictors, predictors.values, macros("conditional/joint")
        self.declarations: dict[Node, Code] = {}

    def of(self, outcome: Node, scale: Sum) -> tuple[Sum, Sum]:
        """The precision, and that times the measurement. `scale` is that of any random variance.

        Covariances between residuals are passed over.
        """
        values, structure, columns = self.values, self.values.structure, self.values.columns[outcome.level]
        if outcome in structure.latents:  # the innermost part of a random effect
            self.declarations[outcome] = self._write.effect_site(values.name(outcome), outcome, columns.size)
            precision, information = (vector(variable.name) for variable in self.declarations[outcome].variables)
            return precision, information
        if has_site(structure, outcome):
            return self._discrete(outcome)
        precision = product(applied("inv_square", sd) for sd in (values.cells.sd(outcome), scale) if sd != ONE)
        if outcome in structure.predictors or structure.system[outcome].covariances:  # then it has every value
            return precision, precision * values.variable(outcome)
        precision *= columns.given(outcome)
        return precision, precision * vector(columns.filled(outcome))

    def data(self, rows: Rows, sites: Sites) -> dict[Any, Any]:
        found: dict[Any, Any] = {}
        for node, declaration in self.declarations.items():
            zeros = np.zeros(len(rows.first_of(node.level)))
            own = sites[rows.group].get(node, Measurement(zeros, zeros))
            found |= dict(zip((variable.name for variable in declaration.variables), own, strict=False))
        return found

    def _discrete(self, outcome: Node) -> tuple[Sum, Sum]:
        values, write, columns = self.values, self._write, self.values.columns[outcome.level]
        family, name = values.spec.family_at(outcome), columns.name(outcome.name)
        within, between = self._response_variances(outcome) if family.ordinal else (ZERO, ZERO)
        self.declarations[outcome] = write.site(name, outcome, columns.size, family.ordinal, within, between)
        precision, information = (vector(variable.name) for variable in self.declarations[outcome].variables[:2])
        if not family.ordinal:
            return precision, information
        stretch, weight = ONE, ONE
        if within:
            stretch, weight = (scalar(values.define(line)) for line in write.stretch(name, within, between).split())
        middles = vector(at(call("middles", values.cells.thresholds(outcome), 0), columns.answers(outcome)))
        measured = values.define(write.measured(name, columns.size, stretch * information + precision * middles))
        return weight * precision, weight * vector(measured)

    def _response_variances(self, item: Node) -> tuple[Sum, Sum]:
        """Of its latent response, within and between clusters. One that differs between rows is given as 0."""
        slopes = {node: slope for node, slope in self.predictors.predictor(item).items() if node}
        noise = self.values.cells.sd(item) * round(self.values.spec.family_at(item).noise_sd, 2)
        within = _squares([noise, *(slope for node, slope in slopes.items() if node.is_row_level)])
        between = _squares([slope for node, slope in slopes.items() if not node.is_row_level])
        return (within, between) if within and (within + between).names else (ZERO, ZERO)


def _squares(slopes: Sequence[Sum]) -> Sum:
    found = total(own * own if len(own.terms) < 2 else applied("square", own) for own in slopes)
    return ZERO if found.is_vector else found
