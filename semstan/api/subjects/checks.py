"""Checks of fit and of the priors, scores and predictions. `draws` is how many of the posterior's draws are used."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from semstan.api.subjects.core import FitCore, Names
from semstan.errors import listed
from semstan.inference.posterior import Change, Posterior
from semstan.results.edits import require_unchanged

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from semstan.results.checks.indices import PValue
    from semstan.results.checks.loo_result import Loo


class Checks(FitCore):
    def ppp(self, draws: int | None = None, seed: int | None = None) -> "PValue":
        """The posterior predictive p-value: near 0.5 if the model could have made the data, and near 0 if not."""
        from semstan.results.checks.indices import ppp

        return ppp(self.fitted, draws, seed)

    def fit_indices(self, prob: float = 0.95, draws: int | None = None) -> pd.DataFrame:
        """BRMSEA, BCFI, BTLI and SRMR, for the models where they are valid; with nested levels, also for each."""
        from semstan.results.checks.indices import fit_indices

        return fit_indices(self.fitted, prob, draws)

    def residuals(self, draws: int | None = None, seed: int | None = None, kind: str = "correlations") -> pd.DataFrame:
        """Observed against expected correlations, `"means"` or `"thresholds"`, the worst first."""
        from semstan.results.checks.residuals import residuals

        return residuals(self.fitted, draws, seed, kind)

    def predictive(self, prior: bool = False, draws: int | None = None, seed: int | None = None) -> pd.DataFrame:
        """Replicates of the outcomes from the posterior, or from the `prior`."""
        from semstan.results.checks.replicates import predictive

        return predictive(self.fitted, self._sample_prior if prior else None, draws, seed)

    def plot_predictive(
        self,
        names: Names = None,
        kind: str = "distributions",
        prior: bool = False,
        group: str | None = None,
        prob: float = 0.95,
        draws: int | None = None,
        seed: int | None = None,
    ) -> "Figure":
        """The data against replicates: each outcome's distribution, or with `kind` its "correlations" or "lags"."""
        from semstan.output.plots.predictive import plot_predictive

        sampler = self._sample_prior if prior else None
        return plot_predictive(self.fitted, listed("names", names), kind, sampler, group, prob, draws, seed)

    def loo(self, draws: int | None = None, level: str | int | None = None) -> "Loo":
        """Leave-one-out cross-validation, with every latent variable integrated out.

        A unit of `level` is predicted from all others: by default of the outermost, and a row if levels are crossed.
        """
        from semstan.results.checks.loo import loo

        return loo(self.fitted, draws, level)

    def sensitivity(self, draws: int | None = None) -> pd.DataFrame:
        """How far each posterior moves as the priors or the likelihood gain weight."""
        from semstan.results.checks.sensitivity import sensitivity

        return sensitivity(self.fitted, draws)

    def plot_prior_posterior(self, names: Names = None, seed: int | None = None, likelihood: bool = False) -> "Figure":
        """Each parameter's posterior density over its prior's. Its marginal `likelihood` may take another run."""
        from semstan.output.plots.priors import plot_prior_posterior

        return plot_prior_posterior(self.fitted, names, seed, likelihood)

    def scores(
        self,
        data: Any = None,
        level: str | int | None = None,
        plausible: int = 5,
        draws: int | None = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Each latent variable's posterior mean, SD and plausible values, for the fitted rows or for new `data`."""
        from semstan.results.checks.scores import scores

        return scores(self.fitted, data, level, plausible, draws, seed)

    def predict(
        self,
        data: Any,
        outcomes: Names = None,
        clusters: str | Mapping[Any, str] = "fitted",
        prob: float = 0.95,
        draws: int | None = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """The outcomes that new rows lack, or the named `outcomes` as if they were missing."""
        from semstan.results.checks.prediction import predict

        return predict(self.fitted, data, listed("outcomes", outcomes), clusters, prob, draws, seed)

    def _sample_prior(self, draws: int, seed: int) -> Posterior:
        require_unchanged(self.posterior, Change.PRIORS, "Drawing from the prior")
        backend = self.posterior.backend
        return self.model.sample(
            2, -(-draws // 2), seed=seed, prior_only=True, progress=False, backend=backend
        ).posterior
