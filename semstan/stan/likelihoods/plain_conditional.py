"""The conditional form as it is printed: like items share a loop, and every density is one of Stan's own."""

from collections.abc import Iterator, Mapping
from itertools import chain

from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.ir.grouping import grouped
from semstan.ir.table import ROW_LEVEL, Node
from semstan.stan.algebra import Sum, scalar, vector
from semstan.stan.code import Code, lines
from semstan.stan.conditional.plain_values import PlainValues
from semstan.stan.conditional.solving import solve
from semstan.stan.conditional.start import Start
from semstan.stan.conditional.statements import (
    feedback_jacobian,
    require_variance,
)
from semstan.stan.conditional.unit_values import Block
from semstan.stan.conditional.varying_blocks import from_standard_normals
from semstan.stan.expressions import ALL, Expression, Index, Name, at, call, infix, joined, row_of, transposed
from semstan.stan.likelihoods.conditional import ConditionalLikelihood
from semstan.stan.loops import loops
from semstan.stan.plain.cells import PlainCells


class PlainConditionalLikelihood(ConditionalLikelihood):
    cells: PlainCells
    values: PlainValues
    values_type = PlainValues

    @property
    def latent_places(self) -> Mapping[Node, int]:
        return {node: place for nodes in self.values.arrays.values() for place, node in enumerate(nodes)}

    def _code(self) -> Code:
        values = self.values
        values.arrays = dict(self._arrays())
        start = Start(values) if self.dynamic else None
        whole = start.transition.nodes if start and start.is_autoregression else []
        latents, outcomes = ([block for block in own if block[0] not in whole] for own in self._blocks())
        latent = []
        for level in reversed(self.spec.level_numbers):
            own = [block for block in latents if block[0].level == level and not values.array_of(block[0])]
            own.sort(key=lambda block: all(map(values.is_slope, block)))  # an intercept, and then the slopes
            latent += [statement for block in own for statement in self._statements(block)]
            for name, nodes in values.arrays.items():
                latent += self._intercepts(name, nodes) if nodes[0].level == level else []
        columns = values.plain[ROW_LEVEL]
        alike = grouped((columns.battery(block[0]) or block, block) for block in outcomes).values()
        observed = columns.in_loops(
            (block[0] if len(block) == 1 else None, code) for block in chain(*alike) for code in self._statements(block)
        )
        categories = [self.categories.code(level) for level in self.categories.sums]
        solve(values, {node: equation for node, equation in self.solved.items() if not values.array_of(node)})
        for node in (node for node in whole if node in self.structure.latents and node not in self.solved):
            self._sample(node)
        series = [] if start is None else [start.autoregression()] if whole else start.before()
        levels = sorted({node.level for node in self.structure.latents if node not in self.solved})
        return values.write_plain.likelihood(
            units=[*map(values.units.word, levels)],
            stands_in=self.form == "marginal",
            responses=[*filter(self.structure.has_latent_response, self.structure.nonnormal)],
            split=[node for node in self.structure.outcomes if self._predicts_by_its_part(node)],
            levels=values.units.declarations(plain=True),
            columns=[line for columns in values.columns.values() for line in columns.declarations.values()],
            sampled=values.sampled,
            latent=latent,
            observed=observed,
            categories=categories,
            series=series,
            jacobians=[*values.jacobians, *(feedback_jacobian(values, loop) for loop in self.loops)],
            headings=len(latent) > 1 and len(observed) > 1,
        )

    def _predicts_by_its_part(self, node: Node) -> bool:
        is_split = bool(self.spec.parts_above(node)) and self.spec.family_at(node).normal_residual
        return is_split and any(node in equation.parents for equation in self.system.values())

    def _statements(self, block: Block) -> list[Code]:
        statements = super()._statements(block)
        has_latents = not all(map(self.structure.is_outcome, block)) and not self.solved.keys() >= set(block)
        if self.centred is False and statements and has_latents and not self._is_noncentred(block):
            return [self.values.write_plain.stays_centred(lines(statements), not self.dynamic.isdisjoint(block))]
        return statements

    def _is_noncentred(self, block: Block) -> bool:
        covariance = self.cells.block_of(block[0])
        if self.latent_covariance != "cholesky" and covariance and self.cells.matrix_of(covariance):
            return False
        return super()._is_noncentred(block)

    def _skipping_missing(self, node: Node) -> Code:
        return self.values.plain[node.level].with_rows(node, super()._skipping_missing(node))

    def _noncentred(self, block: Block) -> list[Code]:
        values, write, size = self.values, self.values.write_plain, self.values.size(block[0].level)
        if values.columns[block[0].level].varying.in_block(block):
            return from_standard_normals(values, block)
        if covariance := self.cells.block_of(block[0]):
            residuals, statement = self._correlated_residuals(block, covariance)
        else:
            z = values.sample(write.standardized_residual(values.name(block[0]), size))
            residuals, statement = {block[0]: self.cells.sd(block[0]) * vector(z)}, self.write.std_normal(z)
        one = self.cells.adjusted(covariance) if covariance else None
        for node, residual in residuals.items():
            about = values.about(node)
            about = write.moved_back(about, one.centre) if one and node == one.intercept else about
            values.define(write.computed(values.name(node), size, values.mean(node) + residual, about))
        return [statement]

    def _correlated_residuals(self, block: Block, covariance: CovarianceBlock) -> tuple[dict[Node, Sum], Code]:
        """From standard normals, whose statement comes second."""
        cells, values, write, nodes = self.cells, self.values, self.values.write_plain, covariance.nodes
        size, k, suffix = values.size(block[0].level), len(nodes), self._suffix(block)
        root, one, is_adjusted = (
            cells.sampled_root(covariance),
            cells.adjusted(covariance),
            cells.is_orthogonalized(covariance),
        )
        if not isinstance(root, Name | Index):
            root = values.define(write.cholesky_factor(joined("L_Sigma", suffix), k, root, is_adjusted))
        stem = "adjusted" if is_adjusted and not one else "deviation"
        z, product, statement = write.by_cholesky_factor(suffix, [*map(values.name, nodes)], size, root, stem).split()
        values.sample(z)
        matrix = values.define(product)
        if is_adjusted and not one:
            matrix = values.define(write.from_adjusted(suffix, size, k, matrix, cells.basis_name(covariance)))
        residuals = {node: vector(at(matrix, ALL, j)) for j, node in enumerate(nodes, 1)}
        if one:
            residuals[one.intercept] -= cells.centre(one) * residuals[one.slope]
        return residuals, statement

    def _correlated(self, block: Block, covariance: CovarianceBlock) -> Code:
        values, nodes, matrix = self.values, covariance.nodes, self.cells.matrix_of(covariance)
        counter = Name("n" if block[0].is_row_level else "j")
        size, means, named = values.size(block[0].level), list[Sum](), []
        for node in nodes:
            mean = values.predictor(node)
            if mean.is_vector:
                named.append(values.write_plain.mean(self.cells.variable(node), size, mean))
            means.append(scalar(at(named[-1].name, counter)) if mean.is_vector else mean)
        is_root = matrix is not None and matrix.type == "cholesky_factor_corr"
        value = self.cells.sampled_root(covariance) if is_root else self.cells.sampled_covariance(covariance)
        name = Name(("L_Sigma" if is_root else "Sigma") + self._suffix(block).text, block)
        is_adjusted, one = self.cells.is_orthogonalized(covariance), self.cells.adjusted(covariance)
        adjusting = joined("to_adjusted", self._suffix(block))
        if is_adjusted and not one:
            named.append(values.write_plain.adjusting(adjusting, len(nodes), self.cells.basis_name(covariance)))

        def as_sampled(entries: list[Sum]) -> Expression:
            own = dict(zip(nodes, entries, strict=True))
            if one:
                own[one.intercept] += self.cells.centre(one) * own[one.slope]
            column = transposed(row_of(own.values()))
            return infix(adjusting, "*", column) if is_adjusted and not one else column

        return values.write_plain.correlated(
            counter,
            size,
            named,
            as_sampled([scalar(at(values.variable(node), counter)) for node in nodes]),
            as_sampled(means) if any(means) else call("rep_vector", 0, len(nodes)),
            *((value, None) if isinstance(value, Name) else (name, value)),
            is_root,
            [node.name if self.structure.is_outcome(node) else values.name(node) for node in nodes],
            is_adjusted,
        )

    def _suffix(self, block: Block) -> Name:
        """Keeps apart the names of several sets of variables that covary, and z from a user's z."""
        several = sum(len(other) > 1 for other in self.structure.residual_blocks) > 1
        is_taken = self._is_noncentred(block) and any("z" in level for level in self.spec.levels)
        unit = "rows" if block[0].is_row_level else "clusters"
        stem = self.cells.variable(block[0]).text if self.values.units.are_named else block[0].name
        return Name(f"_{stem}" if several else f"_{unit}" if is_taken else "", block)

    def _arrays(self) -> Iterator[tuple[Name, Block]]:
        """The random intercepts of like items, where they are all written alike and nothing depends on them."""
        assert self.cells.notation
        structure = self.structure
        for battery in self.cells.notation.batteries:
            for nodes in zip(*(self.spec.parts(item)[1:] for item in battery.items), strict=True):
                kinds = {(self.solved.get(node) == node, self._is_noncentred((node,))) for node in nodes}
                own = [self.system[node] for node in nodes]
                alone = not any(e.node in structure.predictors or e.covariances or e.log_variance for e in own)
                if len(kinds) == 1 and alone and all(self.solved.get(node, node) == node for node in nodes):
                    yield Name(f"{battery.name.text}_{self.spec.level_name(nodes[0].level)}", nodes), nodes

    def _intercepts(self, name: Name, nodes: Block) -> list[Code]:
        values, write, size = self.values, self.values.write_plain, self.values.size(nodes[0].level)
        own = {node: array[1] for node in nodes if (array := values.array_of(node))}
        means, statements, unit = {node: values.mean(node) for node in nodes}, [], values.units.word(nodes[0].level)
        is_part = nodes[0] != self.spec.parts(nodes[0].name)[-1]
        if nodes[0] not in self.solved and not self._is_noncentred(nodes[:1]):
            for node in nodes:
                require_variance(self.structure, node)
            values.sample(write.intercepts(name, size, len(nodes), unit, is_part, ()))
            return loops((p, self.write.normal(at(name, p), means[n], self.cells.sd(n))) for n, p in own.items())
        if nodes[0] not in self.solved:
            z = values.sample(write.standardized_residuals(name, size, len(nodes)))
            means = {node: means[node] + self.cells.sd(node) * vector(at(z, place)) for node, place in own.items()}
            statements = loops((place, self.write.std_normal(at(z, place))) for place in own.values())
        assignments = loops((p, write.assignment(at(name, p), means[node].filled(size))) for node, p in own.items())
        values.define(write.intercepts(name, size, len(nodes), unit, is_part, assignments))
        return statements
