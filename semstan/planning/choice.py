"""The plans that suit a model. Stan's and NumPy's come from the same `Structure` and the same searches."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from semstan.ir.table import ROW_LEVEL, Node
from semstan.planning import marginal
from semstan.planning.levels import any_levels
from semstan.planning.mixture import mixtures, summed
from semstan.planning.moderated import moderated
from semstan.planning.plan import Plan, without
from semstan.planning.random_effects import random_effects
from semstan.planning.searches import Sources, fewest_given, general_factors
from semstan.planning.series import series
from semstan.planning.sites import sites
from semstan.planning.structure import Structure

# By the number of levels, fastest first.
MARGINAL = {
    1: (marginal.moments, moderated, marginal.small_grid, marginal.pair, sites, marginal.large_grid, marginal.persons),
    2: (marginal.intercepts, marginal.clusters),
}
PRIOR = Plan("prior", "There is no likelihood: this program draws from the prior.")
UNWEIGHTED = "The program has no weights; its draws are moved to the weighted posterior afterwards."
MOST_GRID_AXES = 2  # of a table for one row


def plans(structure: Structure, form: str = "marginal") -> Iterator[Plan]:
    """For Stan, fastest first. All define the same posterior.

    A later one takes over where an earlier one's quadrature or pseudo-observations prove too coarse. The last samples
    every latent variable, which suits any model.
    """
    for plan in _plans(structure, form):
        # A mixture that samples latents refuses weights.
        if structure.weighted and plan.classes == 1 and (plan.sampled or plan.method == "conditional"):
            plan = replace(plan, description=f"{plan.description} {UNWEIGHTED}", ignores_weights=True)
        yield replace(plan, crossed=True) if structure.spec.is_crossed else plan


def _plans(structure: Structure, form: str) -> Iterator[Plan]:
    levels = len(structure.spec.levels)
    # Without latents the forms differ only in how they treat missing values, and the marginal one holds weights.
    if form == "marginal" or (structure.weighted and not structure.latents and structure.full.classes == 1):
        yield from mixtures(structure, plans_by_unit) if structure.full.classes > 1 else _marginal(structure)
        description = "This model has no faster plan than to sample its latent variables, each in standardized form."
    else:
        description = (
            "This is the conditional form: latent variables are sampled, for each row of the data or each cluster."
        )
    responses = filter(structure.has_latent_response, structure.nonnormal)
    yield summed(structure, Plan("conditional", description, levels, sampled=(*structure.latents, *responses)))


def _marginal(structure: Structure) -> Iterator[Plan]:
    """For a model without classes, or for one class."""
    if structure.spec.has_lags or structure.spec.random_variances:
        yield from random_effects(structure) if structure.spec.multilevel else series(structure)
        return
    for method in (moderated,) if structure.spec.varying else MARGINAL.get(len(structure.spec.levels), (any_levels,)):
        yield from method(structure)


def plans_by_unit(structure: Structure) -> Iterator[Plan]:
    """The plans whose programs define `log_lik`, each unit's log likelihood less a constant. There may be none."""
    if structure.spec.categorical:  # the model of a covariate with missing categories pools the units
        return
    for plan in _marginal(structure):
        if plan.method == "moments":
            description = "The likelihood is exact: latent variables are integrated out for each row."
            yield replace(plan, method="persons", description=description, by_unit=True)
        elif plan.separates_units:
            yield replace(plan, by_unit=True)


def integrated_plans(
    structure: Structure, known: Collection[Node], sited: bool = False, nonlinear: Collection[Node] = ()
) -> dict[int, Plan]:
    """For NumPy: a plan for each level given those above it, where every unit has the `known` variables.

    What Stan would sample is integrated too. It is made for one group and for rows that lack the same variables, so it
    can need fewer dimensions. Its quadrature orders are left open, since each unit gets as fine a rule as it needs.
    If the non-normal outcomes are `sited`, normal pseudo-observations stand in for them, and only products need nodes.
    So do any `nonlinear` variables, such as a random lag.
    """
    sources = Sources(structure, known)
    responses = sources([*structure.latent_responses, *structure.linked_predictors])
    required = [*responses, *(node for outcome in structure.linked for node in sources.of_predictor(outcome))]
    given = set(fewest_given(structure.products, () if sited else [*required, *sources(nonlinear)], sources))
    inherited = sources(structure.inherited)
    if structure.row_categorical or any(node.is_row_level for node in given):
        given.update(inherited)  # a row's integral has no closed form in any of its cluster's variables
    needed = {*inherited, *sources(node for factors in structure.products for node in factors)}
    suits_a_grid = given and structure.is_discrete and not (needed or responses or structure.spec.multilevel)
    general = _general(sources, known, given) if suits_a_grid else None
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


def _general(sources: Sources, known: Collection[Node], given: set[Node]) -> tuple[Node, ...] | None:
    """The fewest general factors with which a grid can serve: none, one, or two of three correlated factors."""
    structure = sources.structure
    loadings = {frozenset(sources.of_predictor(node)) for node in structure.linked}
    observed = [node for node in structure.normal_outcomes() if node in known]
    candidates = [*sorted(given), *sorted(set(sources(structure.predictors)) - given)]
    for size in range(MOST_GRID_AXES + 1):
        for general in general_factors(structure, loadings, observed, candidates, size):
            bifactor = any(factors.intersection(general) and factors.difference(general) for factors in loadings)
            if size + bifactor <= MOST_GRID_AXES:
                return general
    return None
