"""A model with its posterior. Methods delegate, and import SciPy, ArviZ and Matplotlib only when called."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import pandas as pd

from semstan.api.refusals import refusals
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.errors import listed
from semstan.inference.diagnostics import Diagnostics
from semstan.inference.posterior import Change, Posterior
from semstan.ir.table import Spec
from semstan.options import Options
from semstan.output import spreadsheets, tables
from semstan.output.document import Document
from semstan.output.equations.document import Latex
from semstan.output.files import PathLike
from semstan.output.highlighting import StanCode
from semstan.output.plots.diagram import Diagram, diagram
from semstan.output.summary import Provenance, run_line, summary, versions
from semstan.results import curves, diagnostics, estimates, implied, reliability, slopes
from semstan.results.edits import require_unchanged
from semstan.results.fitted import Fitted
from semstan.results.icc import icc
from semstan.results.implied import Implied
from semstan.results.items import item_parameters

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from xarray import DataTree

    from semstan.results.checks.indices import PValue
    from semstan.results.checks.loo import Loo

type Names = Sequence[str] | str | None
type Numbers = Sequence[float] | None
type Held = Mapping[str, float] | None


class ModelLike(Protocol):
    """What a fit needs of its `Model`. That class imports this module, so it can't be named here."""

    text: str
    options: Options
    spec: Spec
    datasets: tuple[Dataset, ...]

    @property
    def priors(self) -> pd.DataFrame: ...
    @property
    def stan_code(self) -> StanCode: ...
    def equations(self) -> Latex: ...
    @property
    def sample(self) -> Callable[..., "Fit"]: ...


class Fit[M: ModelLike]:
    """What `semstan.fit` returns. Start with `summary()`. Intervals are central, with probability `prob`."""

    def __init__(self, model: M, posterior: Posterior, stan_code: str) -> None:
        self.model = model
        self.stan_code = StanCode(stan_code)
        self.posterior = posterior
        self.fitted = Fitted(model.spec, model.options, model.datasets, posterior)
        if posterior.edited:
            vars(self).update(refusals(type(self), posterior))

    def __repr__(self) -> str:
        return f"{run_line(self.fitted)} See fit.summary().\n{self.diagnostics!r}"

    # Estimates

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
        """The between level's share of variance, for each variable that both levels have."""
        return icc(self.fitted, prob)

    def random_coefficients(self, prob: float = 0.95) -> pd.DataFrame:
        """The mean over clusters, the SD and the standardized mean of each `rv()` coefficient."""
        return implied.random_coefficients(self.fitted, prob)

    def implied(self, latents: bool = False) -> Implied:
        """The implied `mean`, `cov` and `correlation` of the observed variables, or of the latent ones too."""
        return implied.implied(self.fitted, latents)

    def reliability(self, prob: float = 0.95, scale: str = "observed") -> pd.DataFrame:
        """Omega for the sum of each factor's items; with `scale="latent"`, for that of their latent responses."""
        return reliability.reliability(self.fitted, prob, scale)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """R-hat, ESS, divergences, tree depth and E-BFMI, with a verdict."""
        return diagnostics.diagnostics(self.fitted)

    @property
    def inits(self) -> pd.DataFrame:
        """Where the chains started: a row for each free parameter and a column for each chain."""
        return estimates.starts(self.fitted)

    @cached_property
    def idata(self) -> "DataTree":
        """The draws for ArviZ."""
        from semstan.results.inference_data import inference_data

        return inference_data(self.fitted)

    @cached_property
    def versions(self) -> dict[str, str]:
        """The versions of the software that made this fit."""
        return versions(self.posterior.backend)

    # Checks. `draws` is how many of the posterior's draws are used.

    def ppp(self, draws: int | None = None, seed: int | None = None) -> "PValue":
        """The posterior predictive p-value: near 0.5 if the model could have made the data, and near 0 if not."""
        from semstan.results.checks.indices import ppp

        return ppp(self.fitted, draws, seed)

    def fit_indices(self, prob: float = 0.95, draws: int | None = None) -> pd.DataFrame:
        """BRMSEA, BCFI and BTLI, for the models where they are valid."""
        from semstan.results.checks.indices import fit_indices

        return fit_indices(self.fitted, prob, draws)

    def residuals(self, draws: int | None = None, seed: int | None = None) -> pd.DataFrame:
        """Observed against expected correlations, the worst pair first."""
        from semstan.results.checks.residuals import residuals

        return residuals(self.fitted, draws, seed)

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
        """The data against replicates: each outcome's distribution, or with `kind="correlations"` each pair's."""
        from semstan.output.plots.predictive import plot_predictive

        sampler = self._sample_prior if prior else None
        return plot_predictive(self.fitted, listed("names", names), kind, sampler, group, prob, draws, seed)

    def loo(self, draws: int | None = None) -> "Loo":
        """Leave-one-out cross-validation by row, or by cluster, with every latent variable integrated out."""
        from semstan.results.checks.loo import loo

        return loo(self.fitted, draws)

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
        clusters: str = "fitted",
        prob: float = 0.95,
        draws: int | None = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """The outcomes that new rows lack, or the named `outcomes` as if they were missing."""
        from semstan.results.checks.prediction import predict

        return predict(self.fitted, data, listed("outcomes", outcomes), clusters, prob, draws, seed)

    # Interactions

    def simple_slopes(
        self,
        outcome: str,
        predictor: str,
        moderator: str | None = None,
        at: Sequence[float | str] | None = None,
        hold: Held = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """The slope `at` values of the moderator (its mean ± 1 SD), other predictors at their means or at `hold`."""
        found = slopes.moderations(self.fitted, outcome, predictor, moderator, hold)
        return slopes.simple_slopes(found, at, prob)

    def johnson_neyman(
        self,
        outcome: str,
        predictor: str,
        moderator: str | None = None,
        between: Numbers = None,
        hold: Held = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """The stretches of the moderator over which the slope is negative, uncertain or positive."""
        found = slopes.moderations(self.fitted, outcome, predictor, moderator, hold)
        return slopes.johnson_neyman(found, between, prob)

    def plot_simple_slopes(
        self,
        outcome: str,
        predictor: str,
        moderator: str | None = None,
        at: Sequence[float | str] | None = None,
        hold: Held = None,
        prob: float = 0.95,
    ) -> "Figure":
        """The expected outcome against the predictor, with a line for each value of the moderator."""
        from semstan.output.plots.slopes import plot_simple_slopes

        found = slopes.moderations(self.fitted, outcome, predictor, moderator, hold)
        return plot_simple_slopes(found, at, prob)

    def smooth(
        self,
        outcome: str | None = None,
        predictor: str | None = None,
        at: Sequence[float] | None = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """The curve of each `s(x)` over its range or `at` these values, with the other predictors at their means."""
        from semstan.results.smooths import curves, smooth_curves

        return smooth_curves(curves(self.fitted, outcome, predictor), at, prob)

    def plot_smooth(self, outcome: str | None = None, predictor: str | None = None, prob: float = 0.95) -> "Figure":
        """Those curves with their bands, over the data."""
        from semstan.output.plots.smooths import plot_smooths
        from semstan.results.smooths import curves

        return plot_smooths(curves(self.fitted, outcome, predictor), prob)

    def cluster_lines(
        self,
        outcome: str,
        predictor: str,
        clusters: Any = None,
        at: Sequence[float] | None = None,
        prob: float = 0.95,
        draws: int | None = None,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Each cluster's regression line in a two-level model, over the range of its data or `at` these values."""
        from semstan.results.cluster_lines import ClusterLines

        return ClusterLines.of(self.fitted, outcome, predictor, draws, seed).table(clusters, at, prob)

    def plot_cluster_lines(
        self,
        outcome: str,
        predictor: str,
        clusters: Any = None,
        prob: float = 0.95,
        draws: int | None = None,
        seed: int | None = None,
    ) -> "Figure":
        """All those lines with the population's; or for some `clusters` a panel each, with data and unpooled line."""
        from semstan.output.plots.cluster_lines import plot_cluster_lines
        from semstan.results.cluster_lines import ClusterLines

        return plot_cluster_lines(ClusterLines.of(self.fitted, outcome, predictor, draws, seed), clusters, prob)

    def plot_johnson_neyman(
        self,
        outcome: str,
        predictor: str,
        moderator: str | None = None,
        between: Numbers = None,
        hold: Held = None,
        prob: float = 0.95,
    ) -> "Figure":
        """The slope against the moderator, with the stretches marked where its interval excludes zero."""
        from semstan.output.plots.slopes import plot_johnson_neyman

        found = slopes.moderations(self.fitted, outcome, predictor, moderator, hold)
        return plot_johnson_neyman(found, between, prob)

    # Items

    def item_parameters(self, prob: float = 0.95) -> pd.DataFrame:
        """Discrimination and difficulty, for a factor with mean 0 and SD 1."""
        return item_parameters(self.fitted, prob)

    def item_curves(
        self, items: Names = None, factor: str | None = None, theta: Numbers = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """Each category's probability, or the item's expected value, along the standardized factor."""
        return curves.item_curves(self.fitted, items, factor, theta, prob)

    def item_information(
        self, items: Names = None, factor: str | None = None, theta: Numbers = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """Each item's Fisher information along the standardized factor."""
        return curves.item_information(self.fitted, items, factor, theta, prob)

    def test_information(
        self, items: Names = None, factor: str | None = None, theta: Numbers = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """The Fisher information of each factor's items together."""
        return curves.total_information(self.fitted, items, factor, theta, prob)

    def plot_items(self, items: Names = None, factor: str | None = None, prob: float = 0.95) -> "Figure":
        """Item characteristic curves with posterior bands."""
        from semstan.output.plots.items import plot_items

        return plot_items(self.item_curves(items, factor, prob=prob))

    def plot_information(self, items: Names = None, factor: str | None = None, prob: float = 0.95) -> "Figure":
        """Item and test information, side by side for each factor."""
        from semstan.output.plots.items import plot_information

        tables = self.item_information(items, factor, prob=prob), self.test_information(items, factor, prob=prob)
        return plot_information(*tables)

    # Pictures. `names` are labels, parameters, or kinds such as "loadings".

    def plot_trace(
        self, names: Names = None, standardized: bool = False, warmup: bool = True, first: int | None = None
    ) -> "Figure":
        """Each chain's draws in order, or the `first` so many, after any `warmup` draws that the fit holds.

        A name may also be a sampled latent with a row's or a cluster's id, as in "visual[3]".
        """
        from semstan.output.plots.chains import plot_trace

        return plot_trace(self._showing(names), names, standardized, warmup, first)

    def plot_autocorrelation(self, names: Names = None, standardized: bool = False, lags: int = 30) -> "Figure":
        """How strongly each chain's draws correlate with those up to `lags` earlier. Names are as in `plot_trace`."""
        from semstan.output.plots.chains import plot_autocorrelation

        return plot_autocorrelation(self._showing(names), names, standardized, lags)

    def plot_density(self, names: Names = None, standardized: bool = False, prob: float = 0.95) -> "Figure":
        """Posterior densities with their medians and intervals."""
        from semstan.output.plots.parameters import plot_density

        return plot_density(self._showing(names), names, standardized, prob)

    def plot_forest(self, names: Names = None, standardized: bool = False, prob: float = 0.95) -> "Figure":
        """Medians with 50% and `prob` intervals; by default of loadings, regressions, covariances and `:=`."""
        from semstan.output.plots.parameters import plot_forest

        return plot_forest(self._showing(names), names, standardized, prob)

    def diagram(
        self, path: PathLike | None = None, standardized: bool = True, group: str | None = None, prob: float = 0.95
    ) -> Diagram:
        """A path diagram with posterior medians, written to a .svg, .png or .pdf `path` if one is given."""
        return diagram(self.fitted, path, standardized, group, prob)

    # Files

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, for `semstan.load` and for ArviZ. It holds the data too."""
        from semstan.output.saved.storage import save

        save(self.fitted, self._provenance, path)

    def report(self, path: PathLike, prob: float = 0.95) -> None:
        """Write one self-contained HTML page."""
        from semstan.output.report import report

        report(
            self.fitted, self.diagnostics, self._provenance, self.model.equations(), self.model.stan_code, path, prob
        )

    def save_tables(self, path: PathLike, prob: float = 0.95) -> None:
        """Write raw and standardized estimates to .csv, or with R², ICCs and priors to .xlsx."""
        spreadsheets.save_tables(self.fitted, self.model.priors, path, prob)

    @property
    def _provenance(self) -> Provenance:
        return Provenance(self.model.text, self.stan_code, self.model.priors, self.versions)

    def _showing(self, names: Names) -> Fitted:
        return self.fitted.with_added if names is None else self.fitted.showing(listed("names", names) or ())

    def _sample_prior(self, draws: int, seed: int) -> Posterior:
        require_unchanged(self.posterior, Change.PRIORS, "Drawing from the prior")
        backend = self.posterior.backend
        return self.model.sample(
            2, -(-draws // 2), seed=seed, prior_only=True, progress=False, backend=backend
        ).posterior
