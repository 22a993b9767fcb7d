"""The plans that suit a model, fastest first."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from semstan.planning import one_level, two_levels
from semstan.planning.plan import Plan
from semstan.planning.structure import Structure

# By the number of levels, fastest first.
MARGINAL: dict[int, tuple[Callable[[Structure], Iterator[Plan]], ...]] = {
    1: (one_level.moments, one_level.grid, one_level.pair, one_level.persons),
    2: (two_levels.intercepts, two_levels.clusters),
}
PRIOR = Plan("prior", "There is no likelihood: this program draws from the prior.")


def plans(structure: Structure, form: str = "marginal") -> Iterator[Plan]:
    """All define the same posterior. A later one takes over where an earlier one's quadrature proves too coarse.

    The last samples every latent variable, which suits any model.
    """
    levels = len(structure.spec.levels)
    if form == "marginal":
        for method in MARGINAL[levels]:
            yield from method(structure)
        description = "This model has no faster plan than to sample its latent variables, each in standardized form."
    else:
        description = (
            "This is the conditional form: latent variables are sampled, for each row of the data or each cluster."
        )
    responses = filter(structure.has_latent_response, structure.nonnormal)
    yield Plan("conditional", description, levels, sampled=(*structure.latents, *responses))


def plans_by_unit(structure: Structure) -> Iterator[Plan]:
    """The plans whose programs define `log_lik`, each unit's log likelihood less a constant. There may be none."""
    if structure.spec.categorical:  # the model of a covariate with missing categories pools the units
        return
    for plan in plans(structure):
        if plan.method == "moments":
            description = "The likelihood is exact: latent variables are integrated out for each row."
            yield replace(plan, method="persons", description=description, by_unit=True)
        elif plan.separates_units:
            yield replace(plan, by_unit=True)
