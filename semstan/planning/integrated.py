"""The plan of the marginal likelihood itself, which NumPy carries out: what Stan would sample is integrated too.

It comes from the same searches as Stan's, but is made for one group and for rows that lack the same variables, so it
can need fewer dimensions. Its quadrature orders are left open, since each unit gets as fine a rule as it needs.
"""

from collections.abc import Collection, Iterable

from semstan.ir.equations import ancestors
from semstan.ir.table import ROW_LEVEL, Node
from semstan.planning.plan import Plan, without
from semstan.planning.searches import fewest_given, general_factors
from semstan.planning.structure import Structure

MOST_GRID_AXES = 2  # of a table for one row


class Sources:
    """The unknown variables with a residual of their own from which some variables can be computed."""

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


def integrated_plans(structure: Structure, known: Collection[Node]) -> dict[int, Plan]:
    """A plan for each level given those above it, where the data have the `known` variables in every unit."""
    sources = Sources(structure, known)
    responses = sources([*structure.latent_responses, *structure.predictors.intersection(structure.linked)])
    required = [*responses, *(node for outcome in structure.linked for node in sources.of_predictor(outcome))]
    given = set(fewest_given([[sources([node]) for node in factors] for factors in structure.products], required))
    inherited = sources(structure.inherited)
    if structure.row_categorical or any(node.is_row_level for node in given):
        given.update(inherited)  # a row's integral has no closed form in any of its cluster's variables
    needed = {*inherited, *sources(node for factors in structure.products for node in factors)}
    discrete = all(family.discrete for family in structure.families.values())
    suits_a_grid = given and discrete and not (needed or responses or structure.spec.multilevel)
    general = _general(structure, known, given) if suits_a_grid else None
    needed.update(general or ())
    # Causes first, but latent responses last: their bounds are then known given all else.
    order = sorted((n for loop in structure.order for n in sorted(loop)), key=structure.latent_responses.__contains__)

    def of_level(level: int) -> Plan:
        own = [node for node in order if node.level == level]
        missing = [node for node in own if node in given and node in structure.linked]
        conditioned = [node for node in own if node in given and node not in missing]
        return Plan(
            "clusters" if level != ROW_LEVEL else "persons" if general is None else "grid",
            "Every latent variable is integrated out, by a rule that is refined for each unit until it is fine enough.",
            level,
            exact=without([node for node in structure.latents if node.level == level], conditioned),
            quadrature=(*conditioned, *missing),
            explicit=(*conditioned, *(node for node in own if node in needed and node not in given)),
            general=general or (),
        )

    return {level: of_level(level) for level in structure.spec.level_numbers}


def _general(structure: Structure, known: Collection[Node], given: set[Node]) -> tuple[Node, ...] | None:
    """The fewest general factors with which a grid can serve: none, one, or two of three correlated factors."""
    sources = Sources(structure, known)
    loadings = {frozenset(sources.of_predictor(node)) for node in structure.linked}
    observed = [node for node in structure.normal_outcomes() if node in known]
    candidates = [*sorted(given), *sorted(set(sources(structure.predictors)) - given)]
    for size in range(MOST_GRID_AXES + 1):
        for general in general_factors(structure, loadings, observed, candidates, size):
            bifactor = any(factors.intersection(general) and factors.difference(general) for factors in loadings)
            if size + bifactor <= MOST_GRID_AXES:
                return general
    return None
