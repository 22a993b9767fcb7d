"""The class that writes each method's likelihood."""

from collections.abc import Callable, Mapping
from functools import partial

from semstan.errors import SemstanError
from semstan.options import Options
from semstan.planning.choice import plans
from semstan.planning.plan import Method, Plan
from semstan.planning.structure import Structure
from semstan.stan.code import lines
from semstan.stan.likelihoods.conditional import ConditionalLikelihood
from semstan.stan.likelihoods.direct.choice import textbook_writer
from semstan.stan.likelihoods.grid import GridLikelihood
from semstan.stan.likelihoods.intercepts import InterceptsLikelihood
from semstan.stan.likelihoods.levels import LevelsLikelihood
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.likelihoods.moderated import ModeratedLikelihood
from semstan.stan.likelihoods.moments import MomentsLikelihood
from semstan.stan.likelihoods.pair import PairLikelihood
from semstan.stan.likelihoods.plain_conditional import PlainConditionalLikelihood
from semstan.stan.likelihoods.random_effects import RandomEffectsLikelihood
from semstan.stan.likelihoods.series import SeriesLikelihood
from semstan.stan.likelihoods.sites import SitesLikelihood
from semstan.stan.likelihoods.units import ClustersLikelihood, PersonsLikelihood
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.vectors import Parameters
from semstan.stan.plain.cells import PlainCells
from semstan.stan.plain.parameters import PlainParameters
from semstan.stan.templates import macros, render

type Writers = Mapping[Method, Callable[[Cells, Plan], Likelihood]]


def likelihood_of(plan: Plan, structure: Structure, options: Options, plain: bool = False) -> Likelihood:
    """Of a model without classes."""
    writers = writers_of(options)
    if plain:
        return _noted(_plain(plan, structure, options, writers))
    return _noted(writers[plan.method](tuned_cells(plan, structure, options), plan))


def writers_of(options: Options) -> Writers:
    return {
        "prior": Likelihood,
        "moments": MomentsLikelihood,
        "intercepts": InterceptsLikelihood,
        "grid": GridLikelihood,
        "pair": PairLikelihood,
        "sites": SitesLikelihood,
        "persons": PersonsLikelihood,
        "moderated": ModeratedLikelihood,
        "clusters": ClustersLikelihood,
        "levels": LevelsLikelihood,
        "series": _series,
        "conditional": partial(ConditionalLikelihood, options=options),
    }


def _series(cells: Cells, plan: Plan) -> Likelihood:
    return (RandomEffectsLikelihood if cells.spec.multilevel else SeriesLikelihood)(cells, plan)


def tuned_cells(plan: Plan, structure: Structure, options: Options) -> Cells:
    informed = plan.method != "prior"
    softplus = options.form == "marginal" and informed
    return Cells(Parameters(structure.shared, options.latent_covariance, softplus, informed), structure)


def _noted(likelihood: Likelihood) -> Likelihood:
    if likelihood.plan.ignores_weights:
        likelihood.code = lines([macros("weights").ignored(), likelihood.code])
    return likelihood


def _plain(plan: Plan, structure: Structure, options: Options, tuned: Writers) -> Likelihood:
    """The textbook's formula for this plan or a later one, or else the conditional form."""

    def cells(sampled: bool) -> PlainCells:
        return PlainCells(PlainParameters(structure.shared, options.latent_covariance, sampled), structure)

    *marginal, conditional = plans(structure, options.form)
    candidates = marginal[marginal.index(plan) :] if plan in marginal else [plan]
    for one in candidates:
        if writer := textbook_writer(structure, one):
            return writer(cells(sampled=False), one)
    # The conditional form can't hold sampling weights, so any plan that can comes first, an exact one if possible.
    others = sorted(
        (one for one in candidates if structure.weighted and not one.ignores_weights), key=lambda one: bool(one.sites)
    )
    if not others:
        try:
            return PlainConditionalLikelihood(cells(sampled=True), conditional, options)
        except SemstanError:  # the few models that it refuses are still owed a program
            if not (others := [one for one in candidates if one != conditional and not one.sites]):
                raise
    likelihood = tuned[others[0].method](cells(sampled=False), others[0])
    likelihood.code = lines([render("textbook/as_tuned", weighted=likelihood.weighted), likelihood.code])
    return likelihood
