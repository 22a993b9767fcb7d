"""Moderated SDs, correlations and thresholds, as vectors over the rows."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.stan.algebra import ONE, ZERO, Sum, applied, scalar, total, vector
from semstan.stan.code import Code
from semstan.stan.expressions import Expression, Name, at, call, joined
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import macros


class Varying:
    """Gathers its `definitions` as they are asked for. `declare` and `known` are those of the program's `Columns`.

    What is not moderated stays a scalar, so any model's SDs can be asked for here. A program that has the
    clusters' log variances sets `random_scale`, which multiplies a residual.
    """

    def __init__(self, cells: Cells, declare: Callable[..., list[Name]], known: Callable[[Node], Sum]) -> None:
        self.cells, self.spec, self.system = cells, cells.spec, cells.system
        self.definitions: dict[Name, Code] = {}
        self._declare, self._known, self._write = declare, known, macros("varying")
        self.random_scale: Callable[[Node], Sum] = lambda node: ONE

    def in_block(self, nodes: Sequence[Node]) -> bool:
        """Whether these variables' residuals have a covariance matrix for each row."""
        rows = (row for node in nodes for row in (self.system[node].variance, *self.system[node].covariances.values()))
        return any(row in self.spec.varying for row in rows) or any(self.system[node].log_variance for node in nodes)

    def has_thresholds(self, node: Node) -> bool:
        return any(row in self.spec.varying for row in self.system[node].thresholds)

    def sd(self, node: Node, random: bool = True) -> Sum:
        """Unless `random`, where any log variance is 0."""
        return self._moderated_sd(node) * (self.random_scale(node) if random else ONE)

    def _moderated_sd(self, node: Node) -> Sum:
        index = self.system[node].variance
        if index is None or index not in self.spec.varying:
            return self.cells.sd(node)
        name = joined("row_sd_", self.cells.variable(node))
        if self.spec.rows[index].column:
            return self._defined(self._write.known_sd(name, self._shift(index), node))
        return self._defined(self._write.sd(name, self.cells.sd(node), self._shift(index), node))

    def correlation(self, a: Node, b: Node) -> Sum:
        cells, index, block = self.cells, self.system[a].covariances.get(b), self.cells.block_of(a)
        if index is None or block is None:
            return ZERO
        a, b = sorted((a, b), key=block.nodes.index)
        matrix, sds = cells.matrix_of(block), cells.sd(a) * cells.sd(b)
        if matrix and matrix.type != "cov_matrix":
            name = cells.matrix_name(matrix)
            whole = call("tcrossprod", name) if matrix.type == "cholesky_factor_corr" else name
            value = scalar(at(whole, block.nodes.index(b) + 1, block.nodes.index(a) + 1))
        elif matrix or index in block.direct:
            value = cells.sampled_entry(block, a, b) * (ONE if sds == ONE else applied("inv", sds))
        else:
            value = cells[index]
        if not self.spec.varying.get(index):
            return value
        name = joined("row_rho_", cells.variable(a), "_", cells.variable(b))
        return self._defined(self._write.correlation(name, value, self._shift(index), (a, b)))

    def root(self, nodes: Sequence[Node], random: bool = True) -> dict[Node, list[Sum]]:
        """Each variable's row of the Cholesky factor of the residuals' covariance matrix, up to the diagonal."""
        rows: list[list[Sum]] = []
        for node in nodes:
            own: list[Sum] = []
            for other, above in zip(nodes, rows, strict=False):
                rest = self.correlation(node, other) - total(x * y for x, y in zip(own, above, strict=False))
                own.append(self._entry(node, other, rest if above[-1] == ONE else rest * applied("inv", above[-1])))
            left = ONE - total(entry * entry for entry in own)
            rows.append([*own, self._entry(node, node, left if left == ONE else applied("sqrt", left))])
        return {node: [self.sd(node, random) * entry for entry in own] for node, own in zip(nodes, rows, strict=True)}

    def threshold(self, index: int) -> Sum:
        return self.cells[index] + self._shift(index)

    def around(self, node: Node, answers: Expression) -> tuple[Sum, Sum]:
        """What the moderators add to the thresholds below and above each row's answer."""
        thresholds, slopes = self.system[node].thresholds, dict[Sum, list[Sum]]()
        for place, index in enumerate(thresholds):
            for effect in self.spec.varying.get(index, ()):
                slopes.setdefault(self._moderator(effect), [ZERO] * len(thresholds))[place] = self.cells[effect]
        below = (x * vector(at(self.cells.vector([ZERO, *own]), answers)) for x, own in slopes.items())
        above = (x * vector(at(self.cells.vector([*own, ZERO]), answers)) for x, own in slopes.items())
        return total(below), total(above)

    def order_checks(self, node: Node) -> list[Code]:
        gaps = (self.threshold(high) - self.threshold(low) for low, high in pairwise(self.system[node].thresholds))
        return [self._write.in_order(gap) for gap in gaps if gap.is_vector and self.spec.family_at(node).cumulative]

    def _shift(self, index: int) -> Sum:
        return total(self.cells[effect] * self._moderator(effect) for effect in self.spec.varying.get(index, ()))

    def _moderator(self, effect: int) -> Sum:
        """Less its centre. That may differ between groups, and is 0 where the parameter keeps its raw value."""
        shared = self.cells.shared
        moderation = self.spec.rows[effect].moderation
        assert moderation
        by, groups = moderation.by, range(shared.full.n_groups)
        own = [row.moderation if (row := shared.row(effect, group)) else None for group in groups]
        centres = [one.centre if one else 0.0 for one in own]
        if len(by) == 1 and not any(centres):
            return self._known(Node(by[0]))

        def values(rows: Rows) -> object:
            return rows.design([tuple(map(Node, by))])[:, 0] - centres[rows.group]

        declaration = self._write.moderator(Name("_".join(by), (by, *map(bool, centres))), by, any(centres))
        return vector(*self._declare(lambda *_: declaration, "", values))

    def _entry(self, node: Node, other: Node, value: Sum) -> Sum:
        if not value.is_vector or (value.is_simple and value.names <= self.definitions.keys()):
            return value
        name = joined("root_", self.cells.variable(node), "_", self.cells.variable(other))
        return self._defined(self._write.root_entry(name, value))

    def _defined(self, definition: Code) -> Sum:
        self.definitions[definition.name] = definition
        return vector(definition.name)
