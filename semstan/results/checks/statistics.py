"""Statistics that any model must reproduce, in the data and in replicates, by group and level.

No formula for what a model implies is needed: the replicates show it. So these checks hold for every kind of model.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import ndtri

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.logits import mark_logits
from semstan.data.patterns import split_rows
from semstan.data.sample import positive_definite
from semstan.ir.table import Spec
from semstan.numerics.batches import chunks
from semstan.numerics.series.form import is_series
from semstan.numerics.series.likelihood import why_no_filter
from semstan.results.checks.draws import FEWEST_REPLICATES, affordable, draw_count, enough, thinned
from semstan.results.checks.new_rows import incomplete_predictors
from semstan.results.checks.predictive_draws import predictive_draws
from semstan.results.checks.replicates import replicates
from semstan.results.checks.sample_statistics import CORRELATIONS, Key, SampleStatistics
from semstan.results.checks.units import own_outcomes
from semstan.results.fitted import Fitted

CELLS = 2.5e7  # in all replicates together, unless that makes them too few
SERIES = 3  # what a cell of a time series costs, against one of independent rows
FEWEST = 40  # replicates, by default
COMPLETED_ROWS = 2e5  # over all draws, where missing outcomes have to be predicted
COMPLETED_AT_ONCE = 2**22  # cells; the draws of a batch share the search for each row's mode
LEAST_LEFT = 0.3  # below this share the difference of two simulated variances is mostly noise
SIGNIFICANCE = 0.01  # over all pairs of variables


class Statistics(Protocol):
    """Computes some statistics of tables (draws × columns × rows). `names` are each level's variables."""

    names: dict[int, list[str]]

    def __call__(self, table: Floats) -> dict[Key, Floats]: ...


@dataclass(frozen=True, eq=False)
class Comparison:
    """One kind of statistic in the data and in the replicates of `parameters`, all with draws on the first axis.

    Correlations are matrices over `names`, with NaN for a pair that can't be had or that the model takes as given.
    """

    check: str
    group: int
    level: int
    names: list[str]
    observed: Floats
    replicated: Floats
    parameters: Floats

    @cached_property
    def in_data(self) -> Floats:
        return _average(self.observed)

    @cached_property
    def expected(self) -> Floats:
        return _average(self.replicated)

    @cached_property
    def gaps(self) -> Floats:
        """The residuals of the data and of each replicate from their expectation at its draw: 2 × draws × ..."""
        both = np.stack([self.observed, self.replicated])
        both = np.nan_to_num(np.where(np.isnan(both), self.expected, both))
        return both - _expected(both[1].reshape(both.shape[1], -1), self.parameters).reshape(both.shape[1:])

    def z(self, imputed: bool = False) -> Floats:
        return standardized(self.in_data - self.expected, self.gaps[0].var(axis=0), self.gaps[1].var(axis=0), imputed)

    def discrepancies(self) -> Floats:
        """The sum of squared standardized residuals, of the data and of the replicates: 2 × draws."""
        gaps = self.gaps
        if self.check == CORRELATIONS:
            # Strong correlations err together; as in the chi-square, that shared error counts once.
            typical = np.nan_to_num(self.replicated).mean(axis=0)
            np.fill_diagonal(typical, 1)
            sizes, axes = np.linalg.eigh(positive_definite(typical, 0.05))
            whitening = (axes / np.sqrt(sizes)) @ axes.T
            gaps = (whitening @ gaps @ whitening)[..., *np.triu_indices(len(typical))]
        spread = gaps[1].std(axis=0)
        return np.square(gaps[..., spread > 1e-12] / spread[spread > 1e-12]).sum(axis=-1)


def _average(statistics: Floats) -> Floats:
    """The mean over the draws that have the statistic: an item with rare answers may not vary in all."""
    with np.errstate(invalid="ignore"):
        return np.nansum(statistics, axis=0) / (~np.isnan(statistics)).sum(axis=0)


def standardized(residual: Floats, absorbed: Floats, sampling: Floats, imputed: bool) -> Floats:
    """A residual over its standard error, from the statistic's sampling variance and the part that fitting `absorbed`.

    That part is the posterior variance of what the model implies. Imputed frames add noise of their own, so there the
    two are added instead.
    """
    left = sampling + absorbed if imputed else np.maximum(sampling - absorbed, LEAST_LEFT * sampling)
    return residual / np.sqrt(left.clip(1e-300))


def _expected(statistics: Floats, parameters: Floats) -> Floats:
    """The statistics' expectation at each draw, by leave-one-out regression of replicates on parameters."""
    centred = parameters - parameters.mean(axis=0)
    axes, sizes, _ = np.linalg.svd(centred / centred.std(axis=0).clip(1e-150), full_matrices=False)
    axes = axes[:, sizes > 1e-6 * sizes.max(initial=0)][:, : len(axes) // 3]
    leverage = np.square(axes).sum(axis=1, keepdims=True) + 1 / len(axes)
    left = statistics - statistics.mean(axis=0) - axes @ (axes.T @ statistics)
    return statistics - left / (1 - leverage.clip(max=0.9))


def comparisons(
    fit: Fitted,
    draws: int | None,
    rng: np.random.Generator,
    statistics: Callable[[Spec, Dataset], Statistics] = SampleStatistics,
) -> list[Comparison]:
    spec, first = fit.spec, fit.datasets[0]
    selective = is_selective(spec, first)
    count = draw_count(draws, first.values.size * (SERIES if spec.has_lags else 1), CELLS, FEWEST, 1000)
    if selective:
        count = draw_count(draws, len(first), COMPLETED_ROWS, FEWEST, count)
        count = affordable(spec, first, draws, count, FEWEST, passes=2, scored=True)
    enough(count, FEWEST_REPLICATES, "This check")
    frames, summary = thinned(fit, count), statistics(spec, first)
    # Imputed frames share their groups' sizes only if the group was not imputed, so each has its own summary.
    summaries = [summary, *(statistics(spec, dataset) for dataset, _ in frames[1:])]
    observed = [
        own(table)
        for own, (dataset, values) in zip(summaries, frames, strict=True)
        for table in (completions(spec, values, dataset, rng) if selective else [dataset.values.T[None]])
    ]
    replicated = [
        own(table)
        for own, (dataset, values) in zip(summaries, frames, strict=True)
        for table in replicates(spec, values, dataset, rng, complete=selective, stationary=not fit.posterior.prior_only)
    ]
    values, found = np.concatenate([values for _, values in frames]), []
    for key in observed[0]:
        many = np.concatenate([each[key] for each in replicated])
        one = np.concatenate([each[key] for each in observed])
        one = one if selective else np.broadcast_to(one.mean(axis=0), many.shape)
        rows = [index for index, row in enumerate(spec.rows) if row.free and spec.group_of(row.group) == key[1]]
        found.append(Comparison(*key, summary.names[key[2]], one, many, values[:, rows]))
    return found


def is_selective(spec: Spec, dataset: Dataset) -> bool:
    """Whether, within groups, the rows that lack an outcome differ in another; and the outcomes can be predicted."""
    missing = np.isnan(dataset.columns(own_outcomes(spec)))
    if not missing.any() or incomplete_predictors(spec, dataset) or (is_series(spec) and why_no_filter(spec)):
        return False
    table = dataset.columns(spec.outcomes)
    gaps, variances = np.zeros((2, table.shape[1], missing.shape[1]))
    for rows in split_rows(dataset.group):
        seen, lacking = ~np.isnan(table[rows]), missing[rows].astype(float)
        counts, filled = seen.sum(axis=0).clip(1)[:, None], np.nan_to_num(table[rows])
        centred, both = (filled - filled.sum(axis=0) / counts.T) * seen, seen.T @ lacking
        gaps += centred.T @ lacking
        variances += np.square(centred).sum(axis=0)[:, None] / counts * both * (1 - both / counts)
    z = np.abs(gaps[variances > 0]) / np.sqrt(variances[variances > 0])
    return bool(len(z) and z.max() > -ndtri(SIGNIFICANCE / 2 / len(z)))


def completions(spec: Spec, values: Floats, dataset: Dataset, rng: np.random.Generator) -> Iterator[Floats]:
    """The data with missing outcomes imputed, as tables of draws × columns × rows, a few draws at a time.

    Replicates can't drop out as the data did, so statistics of the observed values would show selection as misfit.
    Completed data can be compared with complete replicates (Gelman et al., 2005), at some cost in power.
    """
    names = [name for name in own_outcomes(spec) if np.isnan(dataset.column(name)).any()]
    # A complete row matters only as one of a cluster.
    rows = np.flatnonzero(np.isnan(dataset.columns(names)).any(axis=1) | spec.multilevel | spec.has_lags)
    lacking = dataset.take(rows)
    for draws in chunks(len(values), lacking.values.size, COMPLETED_AT_ONCE):
        found = predictive_draws(spec, values[draws], lacking, len(rows), names, rng, means=False)
        for part in chunks(draws.stop - draws.start, dataset.values.size):
            table = np.tile(dataset.values.T, (part.stop - part.start, 1, 1))
            for name, layers in found.items():
                table[:, dataset.names.index(name), rows] = layers[0, part]
            mark_logits(spec, dataset.names, table.swapaxes(0, 1))
            yield table
