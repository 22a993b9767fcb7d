"""Sets of effects that add up to one outcome with known weights: growth factors, or a random intercept and slopes.

Each is a regression on time scores or on within-level predictors, so priors must mind its origin and collinearity.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from semstan.arrays import Floats
from semstan.data.rows import Product
from semstan.ir.dynamics import lagged_node
from semstan.ir.equations import Term
from semstan.ir.grouping import grouped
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

    @property
    def by_level(self) -> list["Effects"]:
        """The members that can covary."""
        levels = grouped((member.node.level, member) for member in self.members)
        return [replace(self, members=tuple(own)) for own in levels.values()]

    @property
    def with_means(self) -> list[Effect]:
        """The members, less the lower parts of an effect that varies at several levels."""
        return list({member.node.name: member for member in self.members}.values())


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
        if row.op == "=~" and row.random is None and not row.shrunk:
            found.setdefault(Node(row.lhs, row.level), {})[row.outcome] = index
    return found


def fixed_values(shared: Shared, index: int) -> list[float]:
    """Of a shared row, in each group that fixes it."""
    values = (shared.full.rows[place].value for place in shared.places[index] if place is not None)
    return [value for value in values if value is not None]


def _random_effects(shared: Shared) -> Iterator[Effects]:
    for node in (node for node in shared.system if shared.spec.levels_above(node.level)):
        intercepts = _intercepts(shared, node)
        slopes = {slope: factors for part in (node, *intercepts) for slope, factors in _slopes(shared, part, ())}
        if members := dict.fromkeys(intercepts, ()) | slopes:
            yield Effects((node,), tuple(Effect(one, np.ones(1), own) for one, own in members.items()), node)


def _slopes(shared: Shared, node: Node, multipliers: Product) -> Iterator[tuple[Node, Product]]:
    """The random coefficients of an equation, and of their equations in turn, with all that each multiplies."""
    for term in (term for term in shared.system[node].terms if term.row is None):
        if term.lags and any(has_equation_of_its_own(shared, one) for one in term.factors[:-1]):
            continue  # a random lag moves no mean, so it has no origin to be rid of
        yield term.factors[-1], (own := multipliers + columns_of(term)[:-1])
        yield from _slopes(shared, term.factors[-1], own)


def has_equation_of_its_own(shared: Shared, node: Node) -> bool:
    return any(row.is_coefficient and not row.hidden and row.outcome == node for row in shared.spec.rows)


def columns_of(term: Term) -> Product:
    """Its factors, of which a lagged one is a variable of its own. A design takes that as latent."""
    return tuple(map(lagged_node, term.factors, term.lags)) if term.lags else term.factors


def _intercepts(shared: Shared, node: Node) -> list[Node]:
    """The random intercepts: an outcome's cluster parts, or for a factor with random slopes its higher factors."""
    if shared.spec.is_split(node.name):
        return list(shared.spec.parts_above(node))
    if all(term.row is not None for term in shared.system[node].terms):
        return []
    loadings, found = loadings_of(shared), []
    for level in shared.spec.levels_above(node.level):
        indicators = {Node(indicator.name, level) for indicator in loadings.get(node, ())}
        found += [factor for factor, own in loadings.items() if own.keys() == indicators][:1]
    return found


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
