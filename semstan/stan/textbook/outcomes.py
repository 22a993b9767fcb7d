"""Each row's log density of the outcomes that are independent given the factors."""

from collections.abc import Mapping, Sequence

from semstan.ir.table import Node
from semstan.stan.algebra import ONE, Sum, vector
from semstan.stan.code import Code
from semstan.stan.conditional.plain_columns import PlainColumns
from semstan.stan.expressions import at, call, infix, joined
from semstan.stan.functions import functions_called
from semstan.stan.templates import macros


def log_densities(columns: PlainColumns, outcomes: Sequence[Node], values: Mapping[Node, Sum]) -> list[Code]:
    """Statements that add them to `log_p`, at these values of the factors."""
    write = macros("textbook/outcomes").added
    return columns.in_loops(
        (node, write(log_density(columns, node, columns.predictor(node, values), columns.logits(node, values))))
        for node in outcomes
    )


def log_density(columns: PlainColumns, node: Node, predictor: Sum, logits: Sequence[Sum]) -> Sum:
    """Where all rows have one predictor, each answer's probability is found once and then looked up."""
    cells, table = columns.cells, joined(columns.spec.family_at(node).name, "_categories")
    if predictor.is_vector or not functions_called([table]):
        return columns.log_p(node, predictor.filled(columns.size), logits=logits)
    scale = cells.sd(node)
    arguments = (one if scale == ONE else infix(one, "/", scale) for one in (predictor, cells.thresholds(node)))
    return columns.given(node) * vector(at(call(table.text, *arguments), columns.filled(node)))
