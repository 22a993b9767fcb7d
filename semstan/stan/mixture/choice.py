"""The class that writes a mixture's likelihood."""

from semstan.errors import SemstanError
from semstan.options import Options
from semstan.planning.choice import plans
from semstan.planning.plan import Plan
from semstan.planning.structure import Structure
from semstan.stan.code import lines
from semstan.stan.likelihoods.choice import tuned_cells, writers_of
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.mixture.by_unit import ByUnitMixture
from semstan.stan.mixture.conditional import ConditionalMixture
from semstan.stan.mixture.linear import LinearMixture
from semstan.stan.mixture.textbook import TextbookMixture, suits_textbook
from semstan.stan.parameters.cells import Cells
from semstan.stan.plain.cells import PlainCells
from semstan.stan.plain.parameters import PlainParameters
from semstan.stan.templates import render


def mixture_of(plan: Plan, structure: Structure, options: Options, plain: bool = False) -> Likelihood:
    if plain:
        return _plain(plan, structure, options)
    return _tuned(tuned_cells(plan, structure, options), plan, options)


def _tuned(cells: Cells, plan: Plan, options: Options) -> Likelihood:
    if plan.method == "conditional":
        return ConditionalMixture(cells, plan, options)
    if plan.method == "mixture":
        return LinearMixture(cells, plan)
    return ByUnitMixture(cells, plan, writers_of(options)[plan.method])


def _plain(plan: Plan, structure: Structure, options: Options) -> Likelihood:
    """The textbook's formula for this plan or a later one, or else the conditional form."""
    cells = PlainCells(PlainParameters(structure.shared, options.latent_covariance, sampled_effects=False), structure)
    *marginal, conditional = plans(structure, options.form)
    for one in marginal[marginal.index(plan) :] if plan in marginal else ():
        if suits_textbook(structure, one):
            return TextbookMixture(cells, one)
    try:
        return ConditionalMixture(cells, conditional, options)
    except SemstanError:  # the models that it refuses are still owed a program
        if plan == conditional:
            raise
    likelihood = _tuned(cells, plan, options)
    likelihood.code = lines([render("textbook/as_tuned", weighted=structure.weighted), likelihood.code])
    return likelihood
