"""The plain program's SDs and covariance matrices inside a loop over rows, where they are moderated."""

from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.ir.table import Node
from semstan.stan.algebra import ONE, Sum, scalar
from semstan.stan.expressions import Expression, at, call
from semstan.stan.literals import matrix_of
from semstan.stan.plain.cells import PlainCells
from semstan.stan.varying import Varying


class RowCells(PlainCells):
    def __init__(self, cells: PlainCells, varying: Varying) -> None:
        super().__init__(cells.parameters, cells.structure)
        self.varying = varying

    def sd(self, node: Node) -> Sum:
        return _in_row(self.varying.sd(node))

    def block_covariance(self, block: CovarianceBlock) -> Expression:
        if not self.varying.in_block(block.nodes):
            return super().block_covariance(block)
        nodes = block.nodes
        rows = [[ONE if a == b else _in_row(self.varying.correlation(a, b)) for b in nodes] for a in nodes]
        return call("quad_form_diag", matrix_of(rows), self.vector([self.sd(node) for node in nodes]))


def _in_row(value: Sum) -> Sum:
    return scalar(at(value, "n")) if value.is_vector else value
