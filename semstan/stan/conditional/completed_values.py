"""The conditional form's variables and log densities, for each completion of the units that lack a category.

Sampled variables stay as they are, so only the equations that hold a categorical covariate change: directly, or
through latents without a residual, which are computed again.
"""

from collections.abc import Callable, Mapping
from typing import Any

from semstan.arrays import Ints
from semstan.data.rows import Rows
from semstan.errors import SemstanError
from semstan.ir.equations import ancestors, residual_blocks
from semstan.ir.table import ROW_LEVEL, Node
from semstan.stan.algebra import ONE, ZERO, Sum, total, vector
from semstan.stan.categories.logits import log_probability
from semstan.stan.code import Code
from semstan.stan.columns import Columns
from semstan.stan.conditional.unit_values import Block, UnitValues
from semstan.stan.expressions import Expression, Name, at, call, infix, transposed
from semstan.stan.literals import appended
from semstan.stan.templates import macros


class CompletedValues(UnitValues):
    """Vectors over `size` completions of the units of `level`, which differ in the `varied` levels' categories."""

    def __init__(
        self, base: UnitValues, solved: Mapping[Node, Node], level: int, varied: list[int], size: str, suffix: str
    ) -> None:
        super().__init__(base.cells)
        self.base, self.solved, self.level, self.count, self.suffix = base, solved, level, size, suffix
        self.own, self.changed = Columns(self.cells, size, suffix), self.structure.changed_by(varied)
        self.write = macros("conditional/category_sums")
        self._lines: list[Code] = []
        self._indices: dict[int, Code] = {}

    def data(self, rows: Rows, units: Mapping[int, Ints]) -> dict[Name, Any]:
        """`units` has, by level, the unit that each completion belongs to."""
        return self.own.data(rows) | {index.name: units[level] + 1 for level, index in self._indices.items()}

    def log_density(self) -> tuple[Code, Sum]:
        """Of the categories and of this level's equations that change, after the code that it needs."""
        for node in self.changed:
            self._require_residual(node)
        blocks = [block for block in residual_blocks(self.system) if self.changed.intersection(block)]
        density = total(self._log_density(block) for block in blocks if block[0].level == self.level)
        density += log_probability(self.own, self.level, self.mean, self._lines)
        declarations = [*self._indices.values(), *self.own.declarations.values()]
        return self.write.completed(declarations, self._lines), density

    def variable(self, node: Node) -> Sum:
        if self.structure.is_known(node):
            return self.own.known(node)
        if node not in self._vectors:
            computed = node in self.changed and self.system[node].variance is None and not self.is_column(node)
            value = self.mean(node) if computed else vector(at(self.base.variable(node), self._index(node.level)))
            self._vectors[node] = vector(self._local(self.write.variable, node, value.filled(self.count)))
        return self._vectors[node]

    def value(self, node: Node, level: int) -> Sum:
        """Variables of all levels are vectors over the completions already."""
        return super().value(node, node.level)

    def _local(self, macro: Callable[..., Code], node: Node, value: Expression) -> Name:
        definition = macro(self.cells.variable(node), self.count, self.suffix, value)
        self._lines.append(definition)
        return definition.name

    def _index(self, level: int) -> Name:
        unit = "row" if level == ROW_LEVEL else "cluster"
        return self._indices.setdefault(level, self.write.index(unit, self.count, self.suffix)).name

    def _log_density(self, block: Block) -> Sum:
        structure, first = self.structure, block[0]
        incomplete = structure.is_outcome(first) and first.name in structure.incomplete
        imputed = incomplete and first in structure.predictors
        if first.name in self.spec.owners:
            return ZERO
        if first in structure.nonnormal and not structure.has_latent_response(first):
            mean = self.predictor(first)
            predictor = self._local(
                self.write.predictor, first, mean.nested() if mean.is_vector else mean.filled(self.count)
            )
            logits = self.own.named_logits(first, self.logits(first), self._lines)
            return self.own.log_p(first, predictor, self.variable(first) if imputed else None, logits)
        if covariance := self.cells.block_of(first):
            residuals = transposed(appended("col", [self.residual(node) for node in block]))
            standardized = call("mdivide_left_tri_low", self.cells.block_root(covariance), residuals)
            return vector(transposed(call("columns_dot_self", standardized))) * -0.5
        if self.system[first].variance is None:
            return ZERO
        skipped = incomplete and not imputed
        residual = vector(self.own.filled(first)) - self.predictor(first) if skipped else self.residual(first)
        squares = vector(call("square", infix(residual, "/", self.cells.sd(first))))
        return squares * (self.own.given(first) if skipped else ONE) * -0.5

    def _require_residual(self, node: Node) -> None:
        structure, block = self.structure, self.cells.block_of(node)
        if self.system[node].variance is None and node not in structure.nonnormal:
            fine = self.solved.get(node) == node and node not in ancestors(self.system, node)
        else:
            fine = (structure.has_variance(node) or node in structure.nonnormal) and not (block and block.redundant)
        if not fine:
            names = ", ".join(one.name for one in structure.spec.categorical)
            raise SemstanError(
                f"The missing values of {names} can't be summed out where latent variables are sampled, since "
                f"{node.name} depends on them and has no residual variance of its own. Pass a list of imputed frames "
                'as the data, or use missing="listwise".'
            )
