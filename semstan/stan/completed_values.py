"""The conditional form's variables and log densities, for each completion of the units that lack a category.

Sampled variables stay as they are, so only the equations that hold a categorical covariate change: directly, or
through latents without a residual, which are computed again.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from semstan.arrays import Ints
from semstan.data.rows import Rows
from semstan.errors import SemstanError
from semstan.ir.equations import ancestors, residual_blocks
from semstan.ir.table import WITHIN, Node
from semstan.stan.algebra import ONE, Sum, total, vector
from semstan.stan.columns import Columns
from semstan.stan.completions import log_probability
from semstan.stan.declarations import Declaration
from semstan.stan.integration.quadratic import named
from semstan.stan.literals import appended
from semstan.stan.part import Line
from semstan.stan.unit_values import UnitValues


class CompletedValues(UnitValues):
    """Vectors of `size` completions of the units of `level`. `lines` collects what must be computed for them."""

    def __init__(
        self, base: UnitValues, solved: Mapping[Node, Node], level: int, varied: list[int], size: str, suffix: str
    ) -> None:
        super().__init__(base.cells)
        self.base, self.solved, self.level, self.size, self.suffix = base, solved, level, size, suffix
        self.own, self.changed = Columns(self.cells, size, suffix), self.structure.changed_by(varied)
        self.lines: list[Line] = []
        self._indices: dict[int, Declaration] = {}

    def declarations(self) -> list[Declaration]:
        return [*self._indices.values(), *self.own.declarations.values()]

    def data(self, rows: Rows, units: Mapping[int, Ints]) -> dict[str, Any]:
        """`units` has, by level, the row and the cluster that each completion belongs to."""
        return self.own.data(rows) | {index.name: units[level] + 1 for level, index in self._indices.items()}

    def log_density(self) -> Sum:
        """Of the categories, and of the equations of this level that change."""
        for node in self.changed:
            self._require_residual(node)
        blocks = [block for block in residual_blocks(self.system) if self.changed.intersection(block)]
        terms = [term for block in blocks if block[0].level == self.level for term in self._block(block)]
        return total(terms) + log_probability(self.own, self.level, self.mean, self.lines)

    def whole(self, node: Node) -> Sum:
        if self.structure.is_known(node):
            return self.own.known(node)
        if node not in self._whole:
            computed = node in self.changed and self.system[node].variance is None and not self.is_column(node)
            value = self.mean(node) if computed else vector(f"{self.base.whole(node)}[{self._index(node.level)}]")
            self._whole[node] = vector(self.cells.variable(node, self.suffix))
            self.lines.append(Declaration(f"vector[{self.size}]", str(self._whole[node]), "", value.filled(self.size)))
        return self._whole[node]

    def value(self, node: Node, level: int) -> Sum:
        return super().value(node, node.level)

    def _index(self, level: int) -> str:
        name = ("row" if level == WITHIN else "cluster") + self.suffix
        return self._indices.setdefault(level, Declaration(f"array[{self.size}] int", name)).name

    def _block(self, block: tuple[Node, ...]) -> Iterator[Sum]:
        structure, first = self.structure, block[0]
        incomplete = structure.is_outcome(first) and first.name in structure.incomplete
        if structure.family(first) and not structure.has_latent_response(first):
            name = self.cells.variable(first, f"_predictor{self.suffix}")
            predictor = named(self.predictor(first), name, self.size, self.lines).filled(self.size)
            whole = self.whole(first) if incomplete and first in structure.predictors else None
            yield vector(self.own.log_p(first, predictor, whole))
        elif covariance := self.cells.block_of(first):
            residuals = appended("col", [str(self.residual(node)) for node in block])
            standardized = f"mdivide_left_tri_low({self.cells.block_root(covariance)}, {residuals}')"
            yield vector(f"columns_dot_self({standardized})'") * -0.5
        elif self.system[first].variance is not None:
            skipped = incomplete and first not in structure.predictors  # a missing value that is not sampled
            residual = vector(self.own.filled(first)) - self.predictor(first) if skipped else self.residual(first)
            squares = vector(f"square(({residual}) / {self.cells.sd(first).factor})")
            yield squares * (self.own.given(first) if skipped else ONE) * -0.5

    def _require_residual(self, node: Node) -> None:
        structure, block = self.structure, self.cells.block_of(node)
        if self.system[node].variance is None and not structure.family(node):
            fine = self.solved.get(node) == node and node not in ancestors(self.system, node)
        else:
            fine = bool(structure.has_variance(node) or structure.family(node)) and not (block and block.redundant)
        if not fine:
            names = ", ".join(one.name for one in structure.spec.categorical)
            raise SemstanError(
                f"The missing values of {names} can't be summed out where latent variables are sampled, since "
                f"{node.name} depends on them and has no residual variance of its own. Pass a list of imputed frames "
                'as the data, or use missing="listwise".'
            )
