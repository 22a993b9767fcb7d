"""The fewest variables given which the rest of a model is linear and normal."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import combinations

from semstan.ir.equations import ancestors
from semstan.ir.table import BETWEEN, WITHIN, Node
from semstan.numerics.structure import Structure

SEARCH_WIDTH = 64


@dataclass(frozen=True)
class Conditioning:
    """How one level's unknown variables are integrated out.

    `conditioned` are integrated numerically: latents first, then latent responses. So are the `missing` values of
    continuous linked outcomes that predict. `exact` are the other variables that must be named, and the density is
    normal in them given the former. Where a grid can serve all rows, the conditioned variables are independent given
    the `stem`, and an item depends on at most one of those outside it.
    """

    conditioned: tuple[Node, ...]
    missing: tuple[Node, ...]
    exact: tuple[Node, ...]
    stem: tuple[Node, ...] | None = None

    @property
    def dimensions(self) -> int:
        return len(self.conditioned) + len(self.missing)


class Sources:
    """The unknown variables with a residual of their own from which some variables can be computed."""

    def __init__(self, model: Structure, known: Collection[Node]) -> None:
        self.model = model
        self._found: dict[Node, frozenset[Node]] = dict.fromkeys(known, frozenset())

    def __call__(self, nodes: Iterable[Node]) -> frozenset[Node]:
        return frozenset().union(*map(self._of, nodes))

    def of_predictor(self, node: Node) -> frozenset[Node]:
        return self([*self.model.system[node].parents, *self.model.between_part(node)])

    def _of(self, node: Node) -> frozenset[Node]:
        if node not in self._found:
            system = self.model.system
            if node in self.model.linked:
                self._found[node] = self.of_predictor(node) | {node}
            elif system[node].variance is None and node not in ancestors(system, node):
                self._found[node] = self(system[node].parents)
            else:
                self._found[node] = frozenset([node])
        return self._found[node]


def conditioning(model: Structure, known: Collection[Node]) -> dict[int, Conditioning]:
    """The choice for each level, where the data give the `known` variables in every unit."""
    sources = Sources(model, known)
    place = {node: index for index, loop in enumerate(model.order) for node in loop}

    def cost(nodes: frozenset[Node]) -> tuple:
        # A dimension for each row costs more than any number of them for each cluster.
        return sum(node.level == WITHIN for node in nodes), len(nodes), sorted((place[node], node) for node in nodes)

    def of(level: int, nodes: Iterable[Node]) -> tuple[Node, ...]:
        own = (node for node in nodes if node.level == level)
        return tuple(sorted(own, key=lambda node: (node in model.latent_responses, place[node], node)))

    forced = sources([*model.latent_responses, *model.causes.intersection(model.linked)])
    options = [forced.union(*map(sources.of_predictor, model.linked))]
    for factors in model.products:
        all_but_one = [sources(factors[:free] + factors[free + 1 :]) for free in range(len(factors))]
        options = sorted({chosen | more for chosen in options for more in all_but_one}, key=cost)[:SEARCH_WIDTH]
    chosen, handed_down = options[0], sources(model.handed_down)
    if model.row_categorical or any(node.level == WITHIN for node in chosen):
        chosen |= handed_down  # a row's integral has no closed form in any of its cluster's variables
    needed = handed_down | sources(node for factors in model.products for node in factors)
    only_items = chosen and not needed and not forced and all(family.discrete for family in model.families.values())
    stem = _stem(model, sources, chosen) if only_items else None
    exact, missing = needed.union(stem or ()) - chosen, chosen.intersection(model.linked)
    return {
        level: Conditioning(of(level, chosen - missing), of(level, missing), of(level, exact), stem)
        for level in (WITHIN, BETWEEN)
    }


def _stem(model: Structure, sources: Sources, chosen: frozenset[Node]) -> tuple[Node, ...] | None:
    """Up to two variables that separate the others, so that no table for a row has more than two axes.

    That is one of two correlated factors, two of three, or the general factor of a bifactor or second-order model.
    """
    items = set(map(sources.of_predictor, model.linked))
    blocks = (block for block in model.residual_blocks if block[0] not in model.linked)
    cliques = items | {sources(block).union(*map(sources.of_predictor, block)) for block in blocks}
    candidates = [*sorted(chosen), *sorted(sources(model.causes) - chosen)]
    for stem in (stem for size in range(3) for stem in combinations(candidates, size)):
        linked_sets: list[frozenset[Node]] = []
        for clique in (clique.difference(stem) for clique in cliques):
            touched = [other for other in linked_sets if other & clique]
            linked_sets = [*(other for other in linked_sets if not other & clique), clique.union(*touched)]
        straddles = any(item.intersection(stem) and item.difference(stem) for item in items)
        if all(len(nodes & chosen) <= 1 for nodes in linked_sets) and len(stem) + straddles <= 2:
            return stem
    return None
