"""Which variables carry a time series from one occasion to the next."""

from collections import Counter
from collections.abc import Collection

from semstan.ir.grouping import grouped, reachable
from semstan.ir.row import lag_text
from semstan.ir.table import ROW_LEVEL, Node, Row, Spec


def lag_row(name: str, group: int) -> Row:
    """A variable's first-order autoregression."""
    return Row(name, "~", lag_text(name, 1), group, factors=(name,), lags=(1,))


def lagged_node(node: Node, lag: int) -> Node:
    """A variable at a lag as one of its own, for least squares and designs. It is no node of the model."""
    return Node(lag_text(node.name, lag), node.level)


def lagged_in(row: Row) -> list[Node]:
    return [Node(name) for name, lag in zip(row.factors, row.lags, strict=False) if lag]


def lagged_nodes(spec: Spec) -> dict[Node, int]:
    """The variables that predict from an earlier occasion, in any group, each with its longest lag."""
    rows = (row for row in spec.rows if row.lags and not row.is_zero)
    found = grouped((Node(name), lag) for row in rows for name, lag in zip(row.factors, row.lags, strict=True) if lag)
    return {node: max(lags) for node, lags in found.items()}


def dynamic_nodes(spec: Spec) -> set[Node]:
    """The lagged variables, and all of the rows' level that they depend on. These are needed at every occasion."""
    return with_causes(spec, lagged_nodes(spec))


def needed_covariates(spec: Spec) -> list[str]:
    """Those among them."""
    nodes = dynamic_nodes(spec)
    return [name for name in spec.level(ROW_LEVEL).covariates if Node(name) in nodes]


def with_causes(spec: Spec, lagged: Collection[Node]) -> set[Node]:
    """These variables of the rows, and the others that they depend on, at any lag and in any group."""
    rows = (row for row in spec.rows if row.is_coefficient and not row.is_zero and row.outcome.is_row_level)
    causes = grouped((row.outcome, spec.node(name)) for row in rows for name in row.predictors)
    for node, (variable, _) in spec.distributional.items():
        causes.setdefault(spec.node(variable), []).append(node)
    return {node for node in (*lagged, *reachable(lagged, lambda node: causes.get(node, ()))) if node.is_row_level}


def residual_latents(spec: Spec, group: int) -> dict[Node, Node]:
    """Each lagged latent that is all the residual of its one indicator, as `residual(y)` is, with that indicator."""
    rows = [row for row in spec.rows if row.group == group and row.level == ROW_LEVEL]
    exact = {row.lhs for row in rows if row.is_variance and row.is_zero}
    paths = [row for row in rows if row.is_coefficient and not row.is_zero]
    effects = grouped((name, row) for row in paths for name in row.concurrent)
    counts = Counter(row.outcome for row in paths)
    only = {node: own[0] for node in lagged_nodes(spec) if len(own := effects.get(node.name, [])) == 1}
    return {
        node: row.outcome
        for node, row in only.items()
        if row.op == "=~" and row.value == 1 and row.rhs in exact and counts[row.outcome] > 1
    }


def is_dynamic(spec: Spec, row: Row) -> bool:
    """Whether a coefficient is an autoregression or a cross-lagged effect: of a lagged variable that is predicted."""
    predicted = {one.outcome for one in spec.rows if one.is_coefficient and not one.hidden} if row.lags else set()
    return len(row.lags) == 1 and Node(row.factors[0]) in predicted
