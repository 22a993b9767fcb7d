"""What a planner needs to know of each variable: whether it is known, normal or seen through a link."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from semstan.arrays import Floats
from semstan.data.completions import categorical_columns
from semstan.ir.equations import Term, equations
from semstan.ir.families import FAMILIES, Family
from semstan.ir.matrices import linear_system
from semstan.ir.singular import generic_values
from semstan.ir.table import BETWEEN, WITHIN, Node
from semstan.stan.cells import Cells

LARGEST_SEARCH = 12  # candidates among which every subset is tried


class Structure:
    def __init__(self, cells: Cells, incomplete: frozenset[str]) -> None:
        self.cells, self.spec, self.system = cells, cells.spec, cells.system
        self.incomplete = incomplete.difference(categorical_columns(self.spec))  # those are summed over apart
        self.logits = {Node(name, one.level) for one in self.spec.categorical for name in one.logits}
        self.items = [node for node in self.system if self.family(node)]
        self.predictors = {parent for equation in self.system.values() for parent in equation.parents}

    def family(self, node: Node) -> Family | None:
        name = self.spec.families.get(node.name)
        return FAMILIES[name] if name and self.is_outcome(node) else None

    def is_outcome(self, node: Node) -> bool:
        """Whether this is the equation of a column; that of a split variable is at the within level."""
        between_part = node.level == BETWEEN and self.spec.is_split(node.name)
        return node.name in self.spec.level(node.level).outcomes and not between_part

    def has_latent_response(self, node: Node) -> bool:
        probit = self.spec.families.get(node.name) == "probit" and self.is_outcome(node)
        return probit and (node in self.predictors or bool(self.system[node].covariances))

    def is_known(self, node: Node) -> bool:
        """Whether the data hold the value by which a variable predicts others, in every row."""
        whole = self.is_outcome(node) and not self.spec.is_split(node.name) and not self.has_latent_response(node)
        return self.spec.is_covariate(node) or (whole and node.name not in self.incomplete)

    def has_variance(self, node: Node) -> bool:
        return self.cells.shared.everywhere(self.system[node].variance)

    def normal(self, level: int = WITHIN) -> list[Node]:
        return [
            node for node in self.system if node.level == level and not self.family(node) and node not in self.logits
        ]

    def outcomes(self, level: int = WITHIN) -> list[Node]:
        return [node for node in self.normal(level) if self.is_outcome(node)]

    def unknown(self, term: Term) -> list[Node]:
        return [factor for factor in term.factors if not self.is_known(factor)]

    def is_path(self, node: Node, term: Term) -> bool:
        """Whether a term is one normal variable of the equation's own level."""
        (first, *others) = term.factors
        return not others and first in self.system and first.level == node.level and not self.family(first)

    def nonlinear(self, nodes: Iterable[Node]) -> list[Term]:
        """The terms of these equations that are neither a path nor known."""
        terms = [(node, term) for node in nodes for term in self.system[node].terms]
        return [term for node, term in terms if self.unknown(term) and not self.is_path(node, term)]

    def generic_cov(self, nodes: Sequence[Node]) -> Floats:
        """The covariance of some variables of one level at arbitrary values, which shows what is zero by structure."""
        system = self._generic[nodes[0].level - 1]
        places = [system[0].index(node) for node in nodes]
        return system[1][np.ix_(places, places)]

    def is_regular(self, nodes: Sequence[Node]) -> bool:
        """Whether none of these variables is, in any group, an exact function of the others."""
        partly = any(e.variance is not None and not self.has_variance(n) for n, e in self.system.items())
        if not nodes or partly:
            return not nodes
        full, covs = self.cells.shared.full, [self.generic_cov(nodes)]
        for group in {group for block in self.cells.parameters.blocks for group, _ in block.redundant}:
            system = linear_system(equations(full, group), generic_values(full), nodes[0].level)
            places = [system.place[node] for node in nodes]
            covs.append(system.cov[np.ix_(places, places)])
        return all(np.abs(np.linalg.eigvalsh(cov)).min() > 1e-9 for cov in covs)

    @cached_property
    def _generic(self) -> list[tuple[tuple[Node, ...], Floats]]:
        values = np.random.default_rng(0).uniform(0.3, 0.7, len(self.spec.rows))
        values[[row.is_covariance for row in self.spec.rows]] *= 0.02
        systems = [linear_system(self.system, values, level) for level in range(1, len(self.spec.levels) + 1)]
        return [(system.nodes, system.cov) for system in systems]


def fewest_given(products: Sequence[Sequence[Node]], required: Iterable[Node] = ()) -> list[Node]:
    """The fewest variables, with those required, given which no product has more than one unknown factor left."""
    given = list(dict.fromkeys(required))
    candidates = [
        node for node, _ in Counter(n for product in products for n in product).most_common() if node not in given
    ]
    for size in range(len(candidates) + 1):
        choices = combinations(candidates, size) if len(candidates) <= LARGEST_SEARCH else [tuple(candidates[:size])]
        for chosen in choices:
            if all(sum(node not in given and node not in chosen for node in product) <= 1 for product in products):
                return [*given, *chosen]
    raise AssertionError("giving every factor always suffices")
