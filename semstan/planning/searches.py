"""The two searches behind every plan: for the latents to condition on, and for a general factor."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np

from semstan.arrays import Floats
from semstan.ir.equations import ancestors
from semstan.ir.table import Node
from semstan.planning.structure import Structure

BEAM = 64  # partial choices kept after each product, so that the search stays quick however many there are
UNCORRELATED = 1e-12  # a partial covariance at generic values that can only be rounding error


class Sources:
    """Traces variables back, through equations without a residual, to the unknown ones that determine them."""

    def __init__(self, structure: Structure, known: Collection[Node]) -> None:
        self.structure = structure
        self._found: dict[Node, tuple[Node, ...]] = dict.fromkeys(known, ())

    def __call__(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(source for node in nodes for source in self._of(node)))

    def of_predictor(self, node: Node) -> tuple[Node, ...]:
        return self([*self.structure.system[node].parents, *self.structure.spec.parts_above(node)])

    def _of(self, node: Node) -> tuple[Node, ...]:
        if node not in self._found:
            system = self.structure.system
            if node in self.structure.linked:
                self._found[node] = (*self.of_predictor(node), node)
            elif system[node].variance is None and node not in ancestors(system, node):
                self._found[node] = self(system[node].parents)
            else:
                self._found[node] = (node,)
        return self._found[node]


def fewest_given(
    products: Sequence[Sequence[Node]],
    required: Iterable[Node] = (),
    sources: Callable[[Iterable[Node]], tuple[Node, ...]] = tuple,
) -> tuple[Node, ...]:
    """The fewest variables, after those required, given which no product has more than one unknown factor left.

    A factor is known once its `sources` are. Of equally few, those in the most products are taken, and then those that
    are written first.
    """
    counts = Counter(node for factors in products for factor in factors for node in sources([factor]))
    rank = {node: place for place, (node, _) in enumerate(counts.most_common())}
    given = list(dict.fromkeys(required))

    def cost(nodes: frozenset[Node]) -> tuple[int, int, list[int]]:
        # A dimension for each row costs more than any number of them for each cluster.
        return sum(node.is_row_level for node in nodes), len(nodes), sorted(rank[node] for node in nodes)

    choices = [frozenset[Node]()]
    for factors in filter(None, products):
        all_but_one = [set(sources(others)).difference(given) for others in combinations(factors, len(factors) - 1)]
        choices = sorted({chosen | more for chosen in choices for more in all_but_one}, key=cost)[:BEAM]
    return *given, *sorted(choices[0], key=rank.__getitem__)


def general_factors(
    structure: Structure,
    loadings: Collection[frozenset[Node]],
    observed: Sequence[Node],
    candidates: Sequence[Node],
    size: int,
) -> Iterator[tuple[Node, ...]]:
    """Each set of `size` candidates given which, and the `observed` normal outcomes, the other factors are independent
    and no item depends on two of them. `loadings` has the factors of each item.

    Examples are one of two correlated factors, and the general factor of a bifactor or second-order model.
    """
    measured = frozenset[Node]().union(*loadings)
    nodes = list(dict.fromkeys([*candidates, *sorted(measured)]))
    cov = _partial(structure.generic_cov([*observed, *nodes]), len(observed))
    for general in combinations(candidates, size):
        if all(len(factors.difference(general)) <= 1 for factors in loadings):
            places = [nodes.index(node) for node in (*general, *measured.difference(general))]
            specific = _partial(cov[np.ix_(places, places)], size)
            if (np.abs(np.triu(specific, 1)) < UNCORRELATED).all():
                yield general


def _partial(cov: Floats, given: int) -> Floats:
    """The covariance of the other variables given the first so many, which may be singular."""
    slopes = np.linalg.lstsq(cov[:given, :given], cov[:given, given:])[0]
    return cov[given:, given:] - cov[given:, :given] @ slopes
