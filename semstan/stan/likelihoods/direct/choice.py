"""The textbook's way to write a marginal plan, where that is fast enough to be sampled."""

from semstan.planning.plan import Plan
from semstan.planning.structure import Structure
from semstan.stan.likelihoods.direct.intercepts import ClusterMeansLikelihood, ClusterValuesLikelihood, suits_intercepts
from semstan.stan.likelihoods.direct.mixed import MixedLikelihood, suits_mixed
from semstan.stan.likelihoods.direct.published import PublishedLikelihood
from semstan.stan.likelihoods.direct.rows import RowsLikelihood, suits_rows
from semstan.stan.likelihoods.direct.two_factors import TwoFactorsLikelihood, suits_two_factors
from semstan.stan.likelihoods.likelihood import Likelihood


def textbook_writer(structure: Structure, plan: Plan) -> type[Likelihood] | None:
    """None where the formula would be long or slow, or the plan only approximates it."""
    if plan.sites:
        return None
    if plan.method == "prior":
        return Likelihood
    if plan.method == "moments" and structure.from_moments:
        return PublishedLikelihood
    if suits_rows(structure, plan):
        return RowsLikelihood
    if suits_two_factors(structure, plan):
        return TwoFactorsLikelihood
    if suits_mixed(structure, plan):
        return MixedLikelihood
    if suits_intercepts(structure, plan) and not (structure.incomplete and structure.weighted):
        return ClusterValuesLikelihood if structure.incomplete else ClusterMeansLikelihood
    return None
