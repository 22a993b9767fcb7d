"""Bayes factors, marginal likelihoods, and the densities that ArviZ's own checks need."""

from typing import TYPE_CHECKING

from semstan.api.subjects.core import FitCore
from semstan.errors import SemstanError

if TYPE_CHECKING:
    from xarray import DataTree

    from semstan.results.hypotheses.marginal_likelihood import MarginalLikelihood
    from semstan.results.hypotheses.wording import BayesFactor


class Hypotheses(FitCore):
    def bayes_factor(
        self, hypothesis: "str | FitCore", draws: int | None = None, seed: int | None = None
    ) -> "BayesFactor":
        """The evidence for "b == 0" or "a > b & b > 0" against this model, or for this model against another fit.

        It is above 1 if the data favour the first. `draws` is about how often the likelihood is evaluated.
        """
        from semstan.results.hypotheses.bayes_factor import bayes_factor
        from semstan.results.hypotheses.two_fits import Candidate, two_fits

        if isinstance(hypothesis, FitCore):
            one, other = (Candidate(f.fitted, f.model.priors, f.diagnostics.converged) for f in (self, hypothesis))
            return two_fits(one, other, draws, seed)
        if not isinstance(hypothesis, str):
            raise SemstanError(f'bayes_factor takes text such as "a == 0 & b == 0", or a fit, not {hypothesis!r}.')
        return bayes_factor(self.fitted, hypothesis, self.model.priors, draws, seed, self.diagnostics.converged)

    def marginal_likelihood(self, draws: int | None = None, seed: int | None = None) -> "MarginalLikelihood":
        """The density of the outcomes given the covariates, averaged over the priors: its `log`, and the `error`."""
        from semstan.results.hypotheses.marginal_likelihood import marginal_likelihood

        return marginal_likelihood(self.fitted, draws, seed, self.diagnostics.converged)

    def to_arviz(self, thin: int = 1) -> "DataTree":
        """`idata` with the groups `log_likelihood` and `log_prior`, for `az.loo` and `az.psense`."""
        from semstan.results.checks.densities import with_densities

        return with_densities(self.fitted, thin)
