"""Sets of variables that add up to one outcome with known weights: growth factors, and a random intercept and slopes.

Such a set is a regression on time scores or on within-level predictors, so its origin and collinearity matter to
priors just as those of any predictors do.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from semstan.arrays import Floats
from semstan.ir.shared import Shared
from semstan.ir.table import Node


@dataclass(frozen=True, eq=False)
class Effect:
    """A variable that enters its outcome times its time `scores`, one for each wave, and times its `multipliers`."""

    node: Node
    scores: Floats
    multipliers: tuple[Node, ...] = ()


@dataclass(frozen=True, eq=False)
class Effects:
    """`members` has the intercept first. `within` is the variable whose coefficients they are, if they are random."""

    outcomes: tuple[Node, ...]
    members: tuple[Effect, ...]
    within: Node | None = None

    @property
    def parts(self) -> tuple[Effect, ...]:
        """All the variables whose equations add up to the outcome's."""
        return (*([Effect(self.within, np.ones(1))] if self.within else []), *self.members)


def effect_sets(shared: Shared, starts: Floats) -> list[Effects]:
    """Each modelled variable is a part of one set; most are alone in theirs."""
    found: list[Effects] = []
    taken: set[Node] = set()
    singles = (Effects((node,), (Effect(node, np.ones(1)),)) for node in shared.system)
    for effects in (*_random_effects(shared), *_growth_factors(shared, starts), *singles):
        if taken.isdisjoint(nodes := {part.node for part in effects.parts}):
            found.append(effects)
            taken |= nodes
    return found


def loadings_of(shared: Shared) -> dict[Node, dict[Node, int]]:
    """The shared row of each factor's loading on each indicator, zeros included."""
    found: dict[Node, dict[Node, int]] = {}
    for index, row in enumerate(shared.spec.rows):
        if row.op == "=~" and row.random is None:
            found.setdefault(Node(row.lhs, row.level), {})[row.outcome] = index
    return found


def fixed_values(shared: Shared, index: int) -> list[float]:
    """Of a shared row, in each group that fixes it."""
    values = (shared.full.rows[place].value for place in shared.places[index] if place is not None)
    return [value for value in values if value is not None]


def _random_effects(shared: Shared) -> Iterator[Effects]:
    one = np.ones(1)
    for node, equation in shared.system.items():
        if node.is_row_level and shared.spec.multilevel:
            slopes = {term.factors[-1]: term.factors[:-1] for term in equation.terms if term.row is None}
            intercept = [Effect(part, one) for part in _between_part(shared, node)]
            if members := (*intercept, *(Effect(slope, one, factors) for slope, factors in slopes.items())):
                yield Effects((node,), members, node)


def _between_part(shared: Shared, node: Node) -> list[Node]:
    """The random intercept: an outcome's cluster part, or for a factor with random slopes its between factor."""
    if shared.spec.is_split(node.name):
        return list(shared.spec.parts_above(node))
    if all(term.row is not None for term in shared.system[node].terms):
        return []
    loadings = loadings_of(shared)
    indicators = {Node(indicator.name, shared.spec.top_level) for indicator in loadings.get(node, ())}
    return [factor for factor, own in loadings.items() if own.keys() == indicators][:1]


def _growth_factors(shared: Shared, starts: Floats) -> Iterator[Effects]:
    """A factor whose loadings are all fixed, with those that have two or more fixed loadings on its indicators."""
    loadings = loadings_of(shared)
    fixed = {factor: [fixed_values(shared, index) for index in own.values()] for factor, own in loadings.items()}
    timed = [factor for factor in loadings if sum(map(bool, fixed[factor])) > 1]
    intercepts = [factor for factor in timed if all(values and all(values) for values in fixed[factor])]

    def scores(factor: Node, waves: tuple[Node, ...]) -> Floats:
        places = (shared.places[own[wave]] if wave in (own := loadings[factor]) else None for wave in waves)
        by_wave = [each or (None,) * shared.full.n_groups for each in places]
        return np.array([0.0 if place is None else starts[place] for each in by_wave for place in each])

    def roughness(factor: Node) -> tuple[int, float]:
        values = np.concatenate(fixed[factor])
        return -len(loadings[factor]), float(values.std() / np.abs(values).mean())

    for intercept in sorted(intercepts, key=roughness):
        waves = tuple(loadings[intercept])
        others = [factor for factor in timed if factor != intercept and loadings[factor].keys() <= set(waves)]
        members = tuple(Effect(factor, scores(factor, waves)) for factor in (intercept, *others))
        design = np.array([member.scores for member in members])
        lengths = np.linalg.norm(design, axis=1, keepdims=True)
        if others and lengths.all() and np.linalg.matrix_rank(design / lengths) == len(members):
            yield Effects(waves, members)
