"""What within-level terms add to an outcome's cluster mean, beside its between-level intercept.

A random slope adds itself times its predictor's mean. So do cross-level products, and outcomes that predict by their
whole observed value. Counting this at the between level makes variances independent of the predictors' origins.
"""

import numpy as np

from semstan.arrays import Floats
from semstan.ir.equations import ancestors
from semstan.ir.matrices import LinearSystem
from semstan.ir.table import BETWEEN, WITHIN, Node, Spec
from semstan.planning.structure import Structure, structure_of

type Regressor = tuple[Node, ...]


def varying_regressors(structure: Structure, within: LinearSystem) -> list[Regressor]:
    """The within-level regressors whose expectation differs between clusters."""
    whole = {node for node in structure.linked_predictors if structure.spec.parts_above(node)}

    def varies(node: Node) -> bool:
        return any(each in whole or each.level == BETWEEN for each in structure.upstream([node]))

    return [factors for factors in within.regressors if any(map(varies, factors))]


def within_effects(within: LinearSystem, regressors: list[Regressor]) -> Floats:
    """The total effects of some regressors: draws × within-level variables × regressors."""
    return within.effects[..., [within.regressors.index(factors) for factors in regressors]]


def _counterparts(structure: Structure) -> dict[Node, tuple[Node, list[Node]]]:
    """Each between-level factor that has the indicators of a within-level one, with that factor and its indicators."""
    spec, indicators = structure.spec, dict[Node, set[str]]()
    for row in spec.rows:
        if row.op == "=~" and row.group == structure.group and not row.is_zero and not row.shrunk:
            indicators.setdefault(Node(row.lhs, row.level), set()).add(row.rhs)
    return {
        upper: (lower, [Node(name) for name in sorted(names)])
        for upper, names in indicators.items()
        for lower, others in indicators.items()
        if (upper.level, lower.level) == (BETWEEN, WITHIN) and names == others and all(map(spec.is_split, names))
    }


def moved_by_slopes(spec: Spec, group: int) -> set[Node]:
    """The between-level variables to which a random slope or a cross-level product adds."""
    structure = structure_of(spec, group)
    lower = {part: node for node in structure.outcomes for part in structure.spec.parts_above(node)}
    lower |= {upper: factor for upper, (factor, _) in _counterparts(structure).items()}
    return {upper for upper, node in lower.items() if not all(n.is_row_level for n in structure.upstream([node]))}


def between_effects(structure: Structure, linear: dict[int, LinearSystem], regressors: list[Regressor]) -> Floats:
    """Draws × between-level variables × regressors: what each regressor's cluster mean adds to each variable."""
    within, between = linear[WITHIN], linear[BETWEEN]
    effects = within_effects(within, regressors)
    found = np.zeros((len(effects), len(between.nodes), len(regressors)))
    for node in within.nodes:
        for part in structure.spec.parts_above(node):
            found[:, between.place[part]] = effects[:, within.place[node]]
    for upper, (lower, items) in _counterparts(structure).items():
        # The within factor's cluster mean joins the between factor, in the ratio of their loadings.
        below, above = [within.place[n] for n in items], [between.place[Node(n.name, BETWEEN)] for n in items]
        low, high = within.paths[:, below, within.place[lower]], between.paths[:, above, between.place[upper]]
        weights = high / (within.variance[:, below] + between.variance[:, above]).clip(1e-300)
        ratio = (weights * low).sum(axis=-1) / (weights * high).sum(axis=-1).clip(1e-300)
        found[:, between.place[upper]] = ratio[:, None] * effects[:, within.place[lower]]
    return found


def residual_variances(structure: Structure, between: LinearSystem, added: Floats) -> Floats:
    """The residual variances of the cluster means: each intercept's residual, and the random slopes' that add to it.

    `added` is draws × variables × variables: the regression of what is added to each on the between-level residuals.
    """
    moved = added.any(axis=(0, 2))
    beyond_predictors = (added - between.paths @ added) * moved[:, None]
    random = {term.factors[-1] for equation in structure.system.values() for term in equation.terms if term.row is None}
    own = {node: {node} | random - ancestors(structure.system, node) for node in between.nodes}
    counted = [[other in own[node] for other in between.nodes] for node in between.nodes]
    weights = np.eye(len(between.nodes)) + beyond_predictors * counted
    return (weights @ between.residual_cov * weights).sum(axis=-1)
