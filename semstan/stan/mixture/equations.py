"""The conditional form's equations in a mixture: which of them differ between classes, and each unit's log density.

A latent whose distribution differs between classes is sampled as it is, so that the equations after it are the same in
all classes and stay outside the sum. A variable that is computed from a class's parameters has a value in each class.
"""

from functools import cached_property
from itertools import chain

from semstan.errors import SemstanError
from semstan.ir.grouping import grouped
from semstan.ir.table import Node
from semstan.options import Options
from semstan.planning.mixture import equation_differs, slopes_differ
from semstan.planning.plan import Plan, listed
from semstan.stan.algebra import Sum
from semstan.stan.code import Code
from semstan.stan.conditional.plain_columns import PlainColumns
from semstan.stan.conditional.solving import solve
from semstan.stan.conditional.statements import feedback_jacobian, require_variance
from semstan.stan.conditional.unit_values import Block
from semstan.stan.expressions import Name, call, joined
from semstan.stan.likelihoods.conditional import ConditionalLikelihood
from semstan.stan.likelihoods.plain_conditional import PlainConditionalLikelihood
from semstan.stan.literals import appended
from semstan.stan.parameters.cells import Cells
from semstan.stan.plain.cells import PlainCells
from semstan.stan.templates import macros
from semstan.stan.textbook.outcomes import log_density


class ClassEquations(ConditionalLikelihood):
    """`shared` has the statements that go straight to the target. `in_class` has, by level, those that add a unit's log
    density to `log_p`; those of rows inside a cluster's class add to `log_p_row`. With `by_unit` none is shared.
    """

    def __init__(self, cells: Cells, plan: Plan, options: Options, by_unit: bool) -> None:
        self.level, self.by_unit = cells.parameters.spec.class_level, by_unit
        self.shared: list[Code] = []
        self.in_class: dict[int, list[Code]] = {}
        self._write = macros("mixture/conditional")
        super().__init__(cells, plan, options)

    def _joint(self) -> None:
        return None

    def _code(self) -> Code:
        self.for_teaching = True  # the other way to write latents leans on indicators that have one distribution
        latents, outcomes = self._blocks()
        alike = grouped((self._battery(block) or block, block) for block in outcomes).values()
        blocks = [*latents, *chain(*alike)]
        own = [block for block in blocks if self._is_in_class(block)]
        for level, some in grouped((block[0].level, block) for block in own).items():
            self.in_class[level] = self._in_loops([(block, self._densities(block)) for block in some])
        self.shared = self._in_loops([(block, self._statements(block)) for block in blocks if block not in own])
        of_responses = [*self.values.jacobians]
        solve(self.values, self.solved)
        of_solving = self.values.jacobians[len(of_responses) :]
        self._require_shared_slopes([*chain(*self.loops), *(self.solved.values() if of_solving else ())])
        summed = {self._position(node) for block in own for node in block}
        self.shared += [*(one for one in of_responses if one.names.isdisjoint(summed)), *of_solving]
        self.shared += (feedback_jacobian(self.values, loop) for loop in self.loops)
        return Code()

    @cached_property
    def _computed(self) -> set[Node]:
        """The variables that have a value for each class."""
        found = {node for node in self.structure.nonnormal if self.structure.has_latent_response(node)}
        found = {node for node in found if equation_differs(self.structure, node)}
        sources: dict[Node, tuple[Node, ...]] = {latent: (equation,) for latent, equation in self.solved.items()}
        sources |= {node: block for block in self._blocks()[0] if self._is_standardized(block) for node in block}
        while more := {node for node, own in sources.items() if node not in found and self._differs(own, found)}:
            found |= more
        return found

    def _differs(self, block: Block, computed: set[Node]) -> bool:
        nodes = [other for node in block for other in (node, *self.system[node].parents)]
        nodes += [
            parent for node in block for one in self.system[node].distributional for parent in self.system[one].parents
        ]
        nodes += [logit.node for node in block for logit in self.system[node].logits]
        nodes += [part for node in nodes for part in self.spec.parts_above(node)]
        return any(equation_differs(self.structure, node) for node in block) or not computed.isdisjoint(nodes)

    def _is_standardized(self, block: Block) -> bool:
        return self.system[block[0]].variance is not None and self._is_noncentred(block)

    def _is_in_class(self, block: Block) -> bool:
        has_density = block[0] in self.structure.with_density or self.system[block[0]].variance is not None
        if not has_density or self._is_noncentred(block) or not (self.by_unit or self._differs(block, self._computed)):
            return False
        if block[0].level > self.level:
            raise SemstanError(
                f"The equation of {listed(block)} belongs to clusters but differs between classes of rows, and a "
                "cluster has rows of every class. Make its parameters equal across the classes."
            )
        return True

    def _is_noncentred(self, block: Block) -> bool:
        """Classes must share standard normals where they share a cluster, or where one of them has no density."""
        if not any(equation_differs(self.structure, node) for node in block):
            return super()._is_noncentred(block)
        covariance = self.cells.block_of(block[0])
        regular = all(map(self.structure.has_variance, block)) and not (covariance and covariance.redundant)
        return self._can_be_noncentred(block) and (block[0].level > self.level or not regular or self.centred is False)

    def _densities(self, block: Block) -> list[Code]:
        structure, values, first = self.structure, self.values, block[0]
        total_name = Name("log_p" if first.level == self.level else "log_p_row")
        is_imputed = first in structure.predictors and first.name in structure.incomplete
        is_linked = first in structure.nonnormal and not structure.has_latent_response(first)
        is_last = len(block) == 1 and structure.is_outcome(first) and first not in structure.predictors
        if is_linked or is_last:
            imputed = values.variable(first) if is_imputed else None
            return self._of_outcome(total_name, first, imputed)
        for node in block:
            require_variance(self.structure, node)
            if not structure.is_outcome(node) and node not in self.solved:
                self._sample(node)
        responses = [node for node in block if structure.has_latent_response(node)]
        return [self._normal(total_name, block), *(self._jacobian(total_name, node) for node in responses)]

    def _of_outcome(self, total_name: Name, node: Node, imputed: Sum | None) -> list[Code]:
        columns, predictor = self.values.columns[node.level], self.values.predictor(node)
        logits = self.values.logits(node)
        if isinstance(columns, PlainColumns) and not imputed:
            return [self._write.added(total_name, log_density(columns, node, predictor, logits))]
        name = self.cells.variable(node, "_predictor")  # stanli evaluates an argument at each use
        named = [self._write.predictor(name, columns.size, predictor.filled(columns.size))]
        named = named if self.spec.family_at(node).has_equation else []
        log_p = columns.log_p(node, name, imputed, columns.named_logits(node, logits, named))
        return [*named, self._write.added(total_name, log_p)]

    def _normal(self, total_name: Name, block: Block) -> Code:
        values, first, cells = self.values, block[0], self.cells
        columns = values.columns[first.level]
        if not (covariance := cells.block_of(first)):
            mean = values.predictor(first).filled(columns.size)
            return self._write.added(total_name, call("normal_log_p", values.variable(first), mean, cells.sd(first)))
        if covariance.redundant:
            raise SemstanError(
                f"The residuals of {listed(block)} have a singular covariance matrix, and so no density of their own "
                "in a latent class. Make them one variable."
            )
        residuals = appended("col", [values.residual(node) for node in covariance.nodes])
        if isinstance(cells, PlainCells):
            cov = cells.block_covariance(covariance)
        else:
            cov = call("tcrossprod", cells.block_root(covariance, triangular=False))
        several = sum(len(other) > 1 for other in self.structure.residual_blocks) > 1
        suffix = Name(f"_{first.name}" if several else "", block)
        return self._write.correlated(total_name, suffix, columns.size, covariance.nodes, residuals, cov)

    def _jacobian(self, total_name: Name, node: Node) -> Code:
        answers = self.values.columns[node.level].answers(node)
        return self._write.jacobian(total_name, self._position(node), answers, self.cells.thresholds(node))

    def _position(self, node: Node) -> Name:
        return joined(self.values.columns[node.level].name(node.name), "_position")

    def _require_shared_slopes(self, nodes: list[Node]) -> None:
        """These equations have a Jacobian, which is written for all units at once."""
        if own := [node for node in nodes if self.by_unit or slopes_differ(self.structure, node)]:
            raise SemstanError(
                f"The equation of {listed(own[:1])} is in a feedback loop or has no residual. With latent classes and "
                "sampled latent variables, its slopes must then be equal across classes, and the rows unweighted. "
                'Use form="marginal" if the model has it.'
            )

    def _battery(self, block: Block) -> object:
        columns = self.values.columns[block[0].level]
        return columns.battery(block[0]) if isinstance(columns, PlainColumns) else None

    def _in_loops(self, written: list[tuple[Block, list[Code]]]) -> list[Code]:
        columns = self.values.columns[self.level]
        if not isinstance(columns, PlainColumns):
            return [code for _, own in written for code in own]
        is_item = {block: len(block) == 1 and self.structure.is_outcome(block[0]) for block, _ in written}
        return columns.in_loops((block[0] if is_item[block] else None, code) for block, own in written for code in own)


class PlainClassEquations(ClassEquations, PlainConditionalLikelihood):
    pass
