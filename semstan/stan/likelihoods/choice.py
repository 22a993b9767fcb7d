"""The class that writes each method's likelihood."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from semstan.errors import SemstanError
from semstan.options import Options
from semstan.planning.choice import plans
from semstan.planning.plan import Method, Plan
from semstan.planning.structure import Structure
from semstan.stan.likelihoods.conditional import ConditionalLikelihood
from semstan.stan.likelihoods.direct.choice import textbook_writer
from semstan.stan.likelihoods.grid import GridLikelihood
from semstan.stan.likelihoods.intercepts import InterceptsLikelihood
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.likelihoods.moments import MomentsLikelihood
from semstan.stan.likelihoods.pair import PairLikelihood
from semstan.stan.likelihoods.plain_conditional import PlainConditionalLikelihood
from semstan.stan.likelihoods.units import ClustersLikelihood, PersonsLikelihood
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.vectors import Parameters
from semstan.stan.plain.cells import PlainCells
from semstan.stan.plain.parameters import PlainParameters


def likelihood_of(plan: Plan, structure: Structure, options: Options, plain: bool = False) -> Likelihood:
    marginal, covariance = options.form == "marginal", options.latent_covariance
    writers: dict[Method, Callable[[Cells, Plan], Likelihood]] = {
        "prior": Likelihood,
        "moments": MomentsLikelihood,
        "intercepts": InterceptsLikelihood,
        "grid": GridLikelihood,
        "pair": PairLikelihood,
        "persons": PersonsLikelihood,
        "clusters": ClustersLikelihood,
        "conditional": partial(PlainConditionalLikelihood if plain else ConditionalLikelihood, options=options),
    }
    if plain and plan.sampled and plan.method != "conditional":
        # Standardizing sampled latents by their posterior only tunes a program, so the plain one is the textbook's.
        with suppress(SemstanError):  # unless the model has none
            return likelihood_of(next(plans(structure, "conditional")), structure, options, plain)
    if plain:
        cells = PlainCells(PlainParameters(structure.shared, covariance, plan.method == "conditional"), structure)
        return (textbook_writer(structure, plan) or writers[plan.method])(cells, plan)
    informed = plan.method != "prior"
    parameters = Parameters(structure.shared, covariance, softplus=marginal and informed, informed=informed)
    return writers[plan.method](Cells(parameters, structure), plan)
