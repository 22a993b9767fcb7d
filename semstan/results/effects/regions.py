"""Each effect along one moderator, for its Johnson-Neyman regions and its plot."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.errors import SemstanError, one_of
from semstan.ir.polynomials import Polynomial
from semstan.ir.table import Node, Spec
from semstan.results.effects.conditions import Conditional, by_variable
from semstan.results.effects.products import DIRECT, FEEDBACK, INDIRECT, TOTAL, TOTAL_INDIRECT, Effect
from semstan.results.quantities import node_name
from semstan.results.slopes import Moderated, named_node


@dataclass(frozen=True)
class ModeratedEffect(Moderated):
    """`curve` is the effect as a polynomial in the moderator alone."""

    of: Conditional
    effect: Effect
    curve: Polynomial

    def slopes(self, moderator: Floats) -> Floats:
        blank = np.zeros(self.of.fit.posterior.values.shape[:-1])
        return self._along(self.curve + blank, {}, self.moderator, moderator)

    @property
    def key(self) -> dict[str, object]:
        own = {"effect": self.effect.kind, "via": self.effect.via, "moderator": self.moderator.node.name}
        return self.of.pair.key | own


def moderated_effects(
    found: list[Conditional], moderator: str | None, kind: str | None, hold: Any
) -> list[ModeratedEffect]:
    """The effects that depend on the moderator. A sum of one effect is left out, unless its `kind` is asked for."""
    spec = found[0].fit.spec
    node = _moderator(spec, moderator, [node for each in found for node in each.moderators], found[0])
    fixed = by_variable(found, "hold", hold, '{"age": 40}')
    if node in fixed:
        raise SemstanError(f"{node.name} is the moderator, so it can't be held. Choose its range with between=.")
    effects = []
    for each in found:
        point = _point(each, fixed)
        for effect in each.effects if kind else _distinct(each.effects):
            if node in each.columns(polynomial := each.polynomial(effect, fixed)):
                effects.append(ModeratedEffect(each.values(node), each, effect, each.held(polynomial, point, node)))
    if kind is not None:
        one_of(kind, [one.effect.kind for one in effects], f"a kind of effect that {node.name} moderates")
    return [one for one in effects if kind in (None, one.effect.kind)]


def _moderator(spec: Spec, name: str | None, candidates: list[Node], first: Conditional) -> Node:
    effect = f"the effect of {first.pair.predictor.name} on {first.pair.outcome.name}"
    if not candidates:
        raise SemstanError(f"Nothing moderates {effect}. See fit.effects().")
    if name is not None:
        return named_node(spec, name, candidates, f"a moderator of {effect}")
    if len(names := dict.fromkeys(node_name(spec, node) for node in candidates)) > 1:
        raise SemstanError(f"Several variables moderate {effect}. Choose one with moderator=: {', '.join(names)}.")
    return candidates[0]


def _point(each: Conditional, fixed: dict[Node, Any]) -> dict[Node, Floats | float]:
    point: dict[Node, Floats | float] = {}
    for node, given in fixed.items():
        own = each.values(node)
        if len(values := own.chosen(given, "hold")) > 1:
            raise SemstanError(f"hold= takes one value for each variable, not {given!r}.")
        point |= own.point(values[0])
    return point


def _distinct(effects: list[Effect]) -> list[Effect]:
    direct = sum(effect.kind == DIRECT for effect in effects)
    indirect = sum(effect.kind in (INDIRECT, FEEDBACK) for effect in effects)
    is_new = {TOTAL: direct and indirect, TOTAL_INDIRECT: indirect > 1}
    return [effect for effect in effects if is_new.get(effect.kind, True)]
