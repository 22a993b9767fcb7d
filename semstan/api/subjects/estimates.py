"""Estimates, and what follows from them."""

from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from semstan.api.subjects.core import FitCore
from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.output import tables
from semstan.output.document import Document
from semstan.output.summary import summary
from semstan.results import estimates, implied, reliability
from semstan.results.icc import icc
from semstan.results.implied import Implied
from semstan.results.series import coefficients

if TYPE_CHECKING:
    from xarray import DataTree


class Estimates(FitCore):
    def summary(self, prob: float = 0.95, mode: bool = False) -> Document:
        """The verdict on convergence, the model, the data, the estimates and the priors, as text and as HTML."""
        return summary(self.fitted, self.diagnostics, self.model.priors, tables.Columns(prob, mode))

    def estimates(self, standardized: bool = False, prob: float = 0.95, mode: bool = False) -> pd.DataFrame:
        """The rows of `model.parameters` with their posterior. `mode=True` adds the posterior mode."""
        return estimates.estimates(self.fitted, standardized, prob, mode)

    def draws(self, name: str, standardized: bool = False) -> Floats:
        """The draws of a label, a `:=` or a parameter such as "f =~ x2", one chain after another."""
        draws = estimates.draws_of(self.fitted, name, standardized)
        return draws.reshape(-1, *draws.shape[2:])

    def probability(self, statement: str, standardized: bool = False) -> float:
        """The posterior probability of a statement such as "ab > 0" or "a > b & `y ~ x` < 1"."""
        return estimates.probability(self.fitted, statement, standardized)

    def r_squared(self, prob: float = 0.95) -> pd.DataFrame:
        """The share of variance explained, for each variable that has predictors."""
        return implied.r_squared(self.fitted, prob)

    def icc(self, prob: float = 0.95) -> pd.DataFrame:
        """Each level of clusters' share of the variance, for each variable that several levels have."""
        return icc(self.fitted, prob)

    def random_coefficients(
        self, prob: float = 0.95, by_cluster: bool = False, standardized: bool = False
    ) -> pd.DataFrame:
        """The mean over clusters, the SD and the standardized mean of each `rv()`; or each cluster's own value."""
        if by_cluster:
            return coefficients.by_cluster(self.fitted, prob, standardized)
        if standardized:
            raise SemstanError(
                "standardized=True is for by_cluster=True. Without it, the table has both kinds of mean."
            )
        return implied.random_coefficients(self.fitted, prob)

    def implied(self, latents: bool = False) -> Implied:
        """The implied `mean`, `cov` and `correlation` of the observed variables, or of the latent ones too."""
        return implied.implied(self.fitted, latents)

    def reliability(self, prob: float = 0.95, scale: str = "observed") -> pd.DataFrame:
        """Omega for the sum of each factor's items; with `scale="latent"`, for that of their latent responses."""
        return reliability.reliability(self.fitted, prob, scale)

    @property
    def inits(self) -> pd.DataFrame:
        """Where the chains started: a row for each free parameter and a column for each chain."""
        return estimates.starts(self.fitted)

    @cached_property
    def idata(self) -> "DataTree":
        """The draws for ArviZ. It gains the densities of `to_arviz` when `az.loo` or `az.psense` asks for them."""
        from semstan.results.checks.densities import DensitiesOnDemand

        return DensitiesOnDemand.of(self.fitted)
