"""The conditional form: every latent variable is there for each person or cluster, with one statement per equation."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np

from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.analysis.scales import Typical
from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.rows import Rows
from semstan.data.schedules import grid_places
from semstan.ir.dynamics import dynamic_nodes
from semstan.ir.equations import ancestors, causal_order, residual_blocks
from semstan.ir.table import ROW_LEVEL, Node
from semstan.numerics.cluster_sites import Sites, cluster_sites
from semstan.options import Options
from semstan.planning.plan import Plan
from semstan.stan.code import Code
from semstan.stan.conditional.category_sums import ConditionalSums
from semstan.stan.conditional.joint import JointResiduals, is_linear_in_each_level
from semstan.stan.conditional.noncentred import adaptive, from_residuals, textbook
from semstan.stan.conditional.occasions import EveryOccasion
from semstan.stan.conditional.solving import solve, solved_by
from semstan.stan.conditional.start import Start
from semstan.stan.conditional.statements import (
    feedback_jacobian,
    nonnormal_statement,
    require_regular,
    require_variance,
)
from semstan.stan.conditional.unit_values import Block, UnitValues
from semstan.stan.conditional.varying_blocks import in_turn
from semstan.stan.expressions import Name
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.literals import appended
from semstan.stan.parameters.cells import Cells


class ConditionalLikelihood(Likelihood):
    """Unless it is `for_teaching`, it stands in for a marginal program, and is written for the sampler's sake."""

    values_type = UnitValues

    def __init__(self, cells: Cells, plan: Plan, options: Options) -> None:
        if cells.spec.has_lags:
            cells = copy(cells)
            cells.structure = EveryOccasion(cells.structure)
        super().__init__(cells, plan)
        self.spec, self.system = cells.spec, cells.system
        self.centred, self.for_teaching = options.centred, bool(cells.notation) or options.form == "conditional"
        self.form = options.form
        self.latent_covariance = options.latent_covariance if self.centred is None else "cholesky"
        self.values, self.solved = self.values_type(cells), solved_by(self.structure)
        self.loops = [loop for loop in causal_order(self.system) if len(loop) > 1]
        self.categories, self.write = ConditionalSums(self.values, self.solved), self.values.write
        self.dynamic = dynamic_nodes(self.spec)
        self.joint = self._joint()
        self.code = self._code()
        self.derived = self.values.derived()

    def adaptation(self, values: Floats, dataset: Dataset) -> Sites | None:
        if not self.joint:
            return None
        return cluster_sites(self.cells.shared.full, values, self.structure.view(dataset.unweighted))

    def data(self, rows: Rows, adaptation: Any, nodes: int) -> dict[Any, Any]:
        rows = rows.by_cluster if self.joint else rows
        found = self.categories.data(rows) | self.values.units.data(rows)
        found |= self.joint.data(rows, adaptation) if self.joint else {}
        for level, columns in self.values.columns.items():
            found |= columns.data(rows.take(rows.first_of(level)))
        return found

    def unit_places(self, dataset: Dataset, level: int) -> Ints:
        if self.spec.has_lags and level == ROW_LEVEL:
            return grid_places(dataset)
        if self.joint and level == ROW_LEVEL:
            return np.argsort(np.lexsort((dataset.clusters[0].of_row, dataset.group)))
        return super().unit_places(dataset, level)

    def typical(self, typical: Typical) -> Mapping[Name, tuple[Any, Any]]:
        return self.values.typical(typical)

    @property
    def latents(self) -> Mapping[Node, Name]:
        """With more than two levels, lags or random variances, results rest on the draws and not on integrals."""
        spec, values = self.spec, self.values
        if not (self.for_teaching or self.structure.is_extended):
            return {}
        responses = filter(self.structure.has_latent_response, self.structure.nonnormal if spec.has_lags else ())
        return {node: values.name(node) for node in self.structure.latents} | {
            node: name for node in responses for name in values.variable(node).names
        }

    @property
    def generates_latents(self) -> bool:
        return not self.for_teaching

    @property
    def standardizes_states(self) -> bool:
        has_responses = any(map(self.structure.has_latent_response, self.structure.nonnormal))
        return bool(self.joint and self.joint.state_jacobians) and not has_responses

    def _blocks(self) -> tuple[list[Block], list[Block]]:
        """Those of latents in causal order, and those of outcomes in the model's own."""
        blocks = {block[0]: block for block in residual_blocks(self.system)}
        causal = [node for loop in causal_order(self.system) for node in loop if not self.structure.is_outcome(node)]
        return [blocks[n] for n in causal if n in blocks], [blocks[n] for n in self.structure.outcomes if n in blocks]

    def _joint(self) -> JointResiduals | None:
        """If every latent follows from standard normals, and those of each level of clusters do so linearly."""
        structure = self.structure
        if self.for_teaching or not (self.spec.multilevel or self.spec.has_lags) or self.loops:
            return None
        blocks = [block for block in self._blocks()[0] if self.system[block[0]].variance is not None]
        states = [node for block in blocks if self._is_state(block) for node in block]
        sampled = {node for block in blocks if self._is_noncentred(block) for node in block}.union(states)
        if not structure.latents or not all(n in sampled or self.solved.get(n) == n for n in structure.latents):
            return None
        return JointResiduals(self.values, blocks, states) if is_linear_in_each_level(structure) else None

    def _is_state(self, block: Block) -> bool:
        """Whether these are latents that a series carries on, which the data don't determine."""
        is_known = any(self.structure.is_outcome(node) or node in self.solved for node in block)
        return not is_known and not self.dynamic.isdisjoint(block)

    def _code(self) -> Code:
        values = self.values
        latent, observed = ([line for block in own for line in self._statements(block)] for own in self._blocks())
        categories = [self.categories.code(level) for level in self.categories.sums]
        solve(values, self.solved)
        series = Start(values).before() if self.dynamic else []
        return self.write.likelihood(
            for_teaching=self.for_teaching,
            levels=values.units.declarations(plain=False),
            columns=[line for columns in values.columns.values() for line in columns.declarations.values()],
            joint=self.joint.code if self.joint else [],
            sampled=values.sampled,
            latent=latent,
            observed=observed,
            categories=categories,
            series=series,
            jacobians=[*values.jacobians, *(feedback_jacobian(values, loop) for loop in self.loops)],
        )

    def _statements(self, block: Block) -> list[Code]:
        structure, values, first = self.structure, self.values, block[0]
        if first in structure.nonnormal and not structure.has_latent_response(first):
            return [nonnormal_statement(values, first, self.for_teaching)] if first in structure.with_density else []
        if self.system[first].variance is None:
            return []
        if self._is_noncentred(block):
            return self._noncentred(block)
        for node in block:
            require_variance(self.structure, node)
            if not structure.is_outcome(node) and node not in self.solved:
                self._sample(node)
        varying = values.columns[first.level].varying
        if len(block) > 1 and varying.in_block(block):
            return [in_turn(values, block)]
        if covariance := self.cells.block_of(first):
            require_regular(block, covariance, self.centred)
            return [self._correlated(block, covariance)]
        if structure.is_outcome(first) and first not in structure.predictors:
            return [self._skipping_missing(first)]
        mean = values.predictor(first)
        return [self.write.normal(values.variable(first), mean, varying.sd(first))]

    def _sample(self, node: Node) -> None:
        if self.joint and node in self.joint.state_jacobians:
            self.values.jacobians.append(self.joint.state_jacobians[node])
        else:
            self.values.sample_latent(node)

    def _noncentred(self, block: Block) -> list[Code]:
        values, joint = self.values, self.joint and self.joint.standardized
        if joint and block[0] in joint.residuals:
            jacobians = [joint.jacobians[node] for node in block if node in joint.jacobians]
            return [*jacobians, *from_residuals(values, block, joint.residuals)]
        return textbook(values, block, self.latent_covariance) if self.for_teaching else adaptive(values, block)

    def _correlated(self, block: Block, covariance: CovarianceBlock) -> Code:
        residuals = appended("col", [self.values.residual(node) for node in block])
        return self.write.correlated_residuals(block, residuals, self.cells.block_root(covariance))

    def _skipping_missing(self, node: Node) -> Code:
        """A normal outcome that predicts nothing, so that its missing values can be left out."""
        columns = self.values.columns[node.level]
        return self.write.normal(*columns.observed(node, self.values.predictor(node)), columns.observed_sd(node))

    def _is_noncentred(self, block: Block) -> bool:
        """Whether latents are computed from standard normals. A lone factor reads better as `theta ~ normal(...)`."""
        if not self._can_be_noncentred(block):
            return False
        if self.centred is not None:
            return not self.centred
        lone = len(block) == 1 and block[0].is_row_level and self.structure.has_variance(block[0])
        return not (lone and self.for_teaching) or any(map(self.values.is_column, self._above(block)))

    def _can_be_noncentred(self, block: Block) -> bool:
        from_data = {latent for latent, equation in self.solved.items() if latent != equation}
        in_loop = any(set(block) & set(loop) for loop in (*self.loops, self.dynamic))
        return not (any(map(self.structure.is_outcome, block)) or self._above(block) & from_data or in_loop)

    def _above(self, block: Block) -> set[Node]:
        return set(block).union(*(ancestors(self.system, node) for node in block))
