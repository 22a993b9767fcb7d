"""The fewest variables given which the rest of a model is linear and normal."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache

from semstan.ir.equations import ancestors
from semstan.ir.table import BETWEEN, WITHIN, Node
from semstan.numerics.structure import Structure

SEARCH_WIDTH = 64


@dataclass(frozen=True)
class Conditioning:
    """How one level's unknown variables are integrated out.

    `conditioned` are integrated numerically: latents first, then latent responses. So are the `missing` values of
    continuous linked outcomes that predict. `exact` are the other variables that some input depends on: given the
    former the density is normal in them. Whatever else is unknown never has to be named.
    """

    conditioned: tuple[Node, ...]
    missing: tuple[Node, ...]
    exact: tuple[Node, ...]

    @property
    def dimensions(self) -> int:
        return len(self.conditioned) + len(self.missing)


def conditioning(model: Structure, known: Collection[Node]) -> dict[int, Conditioning]:
    """The choice for each level, where the data give the `known` variables in every unit."""

    @cache
    def sources(node: Node) -> frozenset[Node]:
        """The unknown variables with a residual of their own from which `node` can be computed."""
        if node in known:
            return frozenset()
        if node in model.linked:
            return behind([*model.system[node].parents, *model.between_part(node)]) | {node}
        return behind(model.system[node].parents) if is_determined(model, node) else frozenset([node])

    def behind(nodes: Iterable[Node]) -> frozenset[Node]:
        return frozenset().union(*map(sources, nodes))

    handed_down = behind(model.handed_down)
    place = {node: index for index, loop in enumerate(model.order) for node in loop}

    def cost(nodes: frozenset[Node]) -> tuple:
        # A dimension for each row costs more than any number of them for each cluster.
        return sum(node.level == WITHIN for node in nodes), len(nodes), sorted((place[node], node) for node in nodes)

    linked = [other for node in model.linked for other in (*model.system[node].parents, *model.between_part(node))]
    options = [behind([*linked, *model.latent_responses, *model.causes.intersection(model.linked)])]
    for factors in model.products:
        all_but_one = [behind(factors[:free] + factors[free + 1 :]) for free in range(len(factors))]
        options = sorted({chosen | more for chosen in options for more in all_but_one}, key=cost)[:SEARCH_WIDTH]
    chosen = options[0]
    if any(node.level == WITHIN for node in chosen):
        chosen |= handed_down  # a row's integral has no closed form in any of its cluster's variables
    exact = (handed_down | behind(node for factors in model.products for node in factors)) - chosen

    def of(level: int, nodes: Iterable[Node]) -> tuple[Node, ...]:
        own = (node for node in nodes if node.level == level)
        return tuple(sorted(own, key=lambda node: (node in model.latent_responses, place[node], node)))

    missing = chosen.intersection(model.linked)
    return {
        level: Conditioning(of(level, chosen - missing), of(level, missing), of(level, exact))
        for level in (WITHIN, BETWEEN)
    }


def is_determined(model: Structure, node: Node) -> bool:
    """Whether a variable has no residual, so that it follows from its parents."""
    return model.system[node].variance is None and node not in ancestors(model.system, node)
