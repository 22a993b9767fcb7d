"""What the terms of lower levels add to an outcome's cluster mean, beside its intercept at that level.

A random slope adds itself times its predictor's mean. So do cross-level products, and outcomes that predict by their
whole observed value. Counting this at the higher level makes variances independent of the predictors' origins.
"""

from collections.abc import Mapping

import numpy as np

from semstan.arrays import Floats
from semstan.ir.equations import ancestors
from semstan.ir.matrices import LinearSystem
from semstan.ir.table import Node, Spec
from semstan.planning.structure import Structure, structure_of

type Regressor = tuple[Node, ...]


def varying_regressors(structure: Structure, linear: Mapping[int, LinearSystem], level: int) -> list[Regressor]:
    """The regressors of the levels inside this one whose expectation differs between its units."""
    spec = structure.spec
    whole = {node for node in structure.linked_predictors if spec.parts_above(node)}

    def varies(node: Node) -> bool:
        return any(each in whole or each.level == level for each in structure.upstream([node]))

    regressors = (factors for inner in spec.levels_inside(level) for factors in linear[inner].regressors)
    return [factors for factors in dict.fromkeys(regressors) if any(map(varies, factors))]


def within_effects(within: LinearSystem, regressors: list[Regressor]) -> Floats:
    """The total effects of some regressors: draws × the level's variables × regressors. Those that it lacks have 0."""
    found = np.zeros((*within.intercept.shape, len(regressors)))
    own = [k for k, factors in enumerate(regressors) if factors in within.regressors]
    found[..., own] = within.effects[..., [within.regressors.index(regressors[k]) for k in own]]
    return found


def effects_on_outcomes(
    spec: Spec, linear: Mapping[int, LinearSystem], regressors: list[Regressor], level: int
) -> dict[Node, Floats]:
    """Draws × regressors, by the part that takes an outcome's differences between a level's units.

    That is its part at the level, or if it has none, its highest inside it.
    """
    effects = {inner: within_effects(linear[inner], regressors) for inner in spec.levels_inside(level)}
    found = {}
    for parts in map(spec.parts, spec.outcomes):
        if inside := [part for part in parts if part.level in effects]:
            taking = next((part for part in parts if part.level == level), inside[-1])
            found[taking] = np.sum([effects[n.level][:, linear[n.level].place[n]] for n in inside], axis=0)
    return found


def _counterparts(structure: Structure) -> list[tuple[Node, Node, list[str]]]:
    """Each factor that has the indicators of one at a level inside its own, with that factor and the indicators."""
    spec, indicators = structure.spec, dict[Node, set[str]]()
    for row in spec.rows:
        if row.op == "=~" and row.group == structure.group and not row.is_zero and not row.shrunk:
            indicators.setdefault(Node(row.lhs, row.level), set()).add(row.rhs)
    pairs = {
        (upper, lower.level): (upper, lower, sorted(names))
        for upper, names in indicators.items()
        for lower, others in indicators.items()
        if upper.level in spec.levels_above(lower.level) and names == others and all(map(spec.is_split, names))
    }
    return list(pairs.values())


def moved_by_slopes(spec: Spec, group: int) -> set[Node]:
    """The higher-level variables to which a random slope or a cross-level product adds."""
    structure = structure_of(spec, group)
    pairs = [(part, node) for node in structure.system for part in spec.parts_above(node)]
    pairs += [(upper, lower) for upper, lower, _ in _counterparts(structure)]
    return {upper for upper, node in pairs if any(n.level == upper.level for n in structure.upstream([node]))}


def between_effects(
    structure: Structure, linear: Mapping[int, LinearSystem], regressors: list[Regressor], level: int
) -> Floats:
    """Draws × a level's variables × regressors: what each regressor's cluster mean adds to each variable."""
    between = linear[level]
    found = np.zeros((*between.intercept.shape, len(regressors)))
    for part, effects in effects_on_outcomes(structure.spec, linear, regressors, level).items():
        if part.level == level:
            found[:, between.place[part]] = effects
    for upper, lower, items in (each for each in _counterparts(structure) if each[0].level == level):
        # The lower factor's cluster mean joins the higher factor, in the ratio of their loadings.
        within = linear[lower.level]
        below, above = ([linear[at].place[Node(name, at)] for name in items] for at in (lower.level, level))
        low, high = within.paths[:, below, within.place[lower]], between.paths[:, above, between.place[upper]]
        weights = high / (within.variance[:, below] + between.variance[:, above]).clip(1e-300)
        ratio = (weights * low).sum(axis=-1) / (weights * high).sum(axis=-1).clip(1e-300)
        found[:, between.place[upper]] += ratio[:, None] * within_effects(within, regressors)[:, within.place[lower]]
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
