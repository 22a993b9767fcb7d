"""Cross-loadings, which are sampled on the standardized scale, and the priors of all rows that are shrunk."""

from collections.abc import Iterator

import numpy as np

from semstan.analysis.priors.coordinates import basis_of, orthogonalized_effects
from semstan.analysis.priors.shrinkage import CrossLoadings
from semstan.arrays import Floats
from semstan.ir.prior import Prior
from semstan.ir.table import Node
from semstan.stan.algebra import ZERO, Sum, constant, total
from semstan.stan.code import Code, needed
from semstan.stan.expressions import Expression, Name, array_of, joined
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.coefficients import Coefficients
from semstan.stan.parameters.step import Step
from semstan.stan.parameters.vectors import CROSS, Vector
from semstan.stan.templates import macros

SINH_SCALE = 0.3  # up to here the data may pin a cross-loading down, so a sinh should not bend much earlier


class CrossLoadingScale:
    """`vector` holds the cross-loadings, if there are any.

    A tuned program samples them over their prior's scale, and through a sinh if its tails are heavy.
    """

    def __init__(self, cells: Cells) -> None:
        self.cells, self.spec, self._write = cells, cells.parameters.spec, macros("parameters/shrinkage")
        self.vector = next((vector for vector in cells.parameters.vectors if vector.symbol == CROSS), None)
        self._scale = CrossLoadings(cells.shared)

    def source(self, vector: Vector) -> Name:
        return vector.plain_name if self.cells.notation else joined(vector.name, "_raw")

    def sampled(self, values: Floats) -> Floats:
        assert self.vector
        rows = [self.spec.holders[parameter][0] for parameter in self.vector.parameters]
        standardized = (values / self._scale.units(values))[rows]
        if self.cells.notation:
            return standardized.reshape(self.vector.shape or -1)
        straightened = (
            self._sinh_scale * np.arcsinh(standardized / self._sinh_scale) if self._sinh_scale else standardized
        )
        return straightened / self._prior.arguments[-1]

    def steps(self) -> Iterator[Step]:
        if not (vector := self.vector):
            return
        cells, nodes = self.cells, [*self._scale.terms]
        if not cells.notation:
            yield Step(self._write.unscaled(vector, self._prior.arguments[-1], self._sinh_scale))
        by_group = len(vector.shape or ()) > 1
        rows = [*map(self.spec.row_of, vector.parameters)]
        rows = [row for row in rows if not (by_group and row.group)]
        places = {
            "cross_item": [1 + row.group * len(nodes) + nodes.index(row.outcome) for row in rows],
            "cross_factor": [1 + row.group * len(nodes) + nodes.index(Node(row.lhs, row.level)) for row in rows],
        }
        body = self._simple_sds() if self._is_simple else self._traced_sds()
        picks, first = needed(cells.group_vectors(), body), cells.grouped and not cells.notation
        start = cells.positions[vector.parameters[0]] if first else None
        code = self._write.loadings(vector, len(rows), nodes, [*picks, body], cells.grouped, by_group, start)
        roots = basis_of(self.spec).predictor_roots
        yield Step(code, {**places, **({"L_predictors": cells.per_group(roots)} if roots else {})})

    @property
    def _prior(self) -> Prior:
        assert self.vector
        prior = self.spec.row_of(self.vector.parameters[0]).prior
        assert prior
        return prior

    @property
    def _sinh_scale(self) -> float | None:
        return None if self._prior.family == "normal" else SINH_SCALE

    @property
    def _is_simple(self) -> bool:
        """Whether nothing predicts the factors, and each item has one."""
        scale = self._scale
        exogenous = not scale.known and not any(scale.terms[node] for node in scale.sources)
        single = all(len(scale.terms[item]) == 1 for item in scale.items)
        return exogenous and single and orthogonalized_effects(self.spec).isdisjoint(scale.sources)

    def _simple_sds(self) -> Code:
        cells, scale = self.cells, self._scale
        terms = [scale.terms[item][0] for item in scale.items]
        own = array_of(scale.sources.index(term.factors[0]) + 1 for term in terms)
        factor_sds, loadings = [*map(cells.sd, scale.sources)], [*map(cells.coefficient, terms)]
        return self._write.simple_sds(scale, cells.vector(factor_sds), cells.vector(loadings), own, self._residual_sds)

    def _traced_sds(self) -> Code:
        cells, scale = self.cells, self._scale
        columns = [*((node,) for node in scale.sources), *scale.known]

        def effects(node: Node) -> list[Sum]:
            terms = [(tuple(sorted(term.factors)), cells.coefficient(term)) for term in scale.terms[node]]
            return [total(value for factors, value in terms if factors == column) for column in columns]

        paths = [*map(effects, scale.sources), *([ZERO] * len(columns) for _ in scale.known)]
        return self._write.traced_sds(
            scale,
            [":".join(node.name for node in column) for column in columns],
            cells.root("L_residuals", scale.sources),
            (cells.type_per_group("matrix", len(scale.known), len(scale.known)), cells.of_group("L_predictors")),
            Coefficients.of(cells, paths),
            Coefficients.of(cells, [*map(effects, scale.items)]),
            self._residual_sds,
        )

    @property
    def _residual_sds(self) -> Expression:
        cells, items = self.cells, self._scale.items
        noise = [self.spec.family_at(item).noise_sd for item in items]
        return cells.vector([cells.sd(item) * constant(sd) for item, sd in zip(items, noise, strict=True)])


def shrinkage_priors(cells: Cells) -> Iterator[Step]:
    """Those of cross-loadings, and of correlations that are sampled in a matrix."""
    write, spec = macros("parameters/shrinkage"), cells.parameters.spec
    for vector in (vector for vector in cells.parameters.vectors if vector.symbol == CROSS):
        yield Step(write.prior(vector.plain_name, spec.row_of(vector.parameters[0]).prior, len(vector.shape or ()) > 1))
    for matrix in cells.parameters.matrices:
        nodes, rows = matrix.block.nodes, cells.spec.rows
        if shrunk := {pair: rows[index] for pair, index in matrix.block.pairs.items() if rows[index].shrunk}:
            places = [nodes.index(a) * len(nodes) + nodes.index(b) + 1 for a, b in shrunk]
            prior = next(iter(shrunk.values())).prior
            code = write.correlations(matrix, cells.matrix_name(matrix), len(places), prior, cells.grouped)
            yield Step(code, {f"{matrix.name}_shrunk": places})
