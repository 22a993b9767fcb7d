"""Which variables carry a time series from one occasion to the next."""

from semstan.ir.grouping import grouped, reachable
from semstan.ir.table import Node, Spec


def lagged_nodes(spec: Spec) -> dict[Node, int]:
    """The variables that predict from an earlier occasion, in any group, each with its longest lag."""
    rows = (row for row in spec.rows if row.lags and not row.is_zero)
    found = grouped((Node(name), lag) for row in rows for name, lag in zip(row.factors, row.lags, strict=True) if lag)
    return {node: max(lags) for node, lags in found.items()}


def dynamic_nodes(spec: Spec) -> set[Node]:
    """The lagged variables, and all of the rows' level that they depend on. These are needed at every occasion."""
    rows = (row for row in spec.rows if row.is_coefficient and not row.is_zero and row.outcome.is_row_level)
    causes = grouped((row.outcome, spec.node(name)) for row in rows for name in row.predictors)
    for node, (variable, _) in spec.distributional.items():
        causes.setdefault(spec.node(variable), []).append(node)
    lagged = lagged_nodes(spec)
    return {node for node in (*lagged, *reachable(lagged, lambda node: causes.get(node, ()))) if node.is_row_level}
