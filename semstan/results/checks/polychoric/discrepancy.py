"""The maximum likelihood discrepancy between one group's sample moments and a model's, as if all were continuous."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.numerics.batches import chunks
from semstan.results.checks.misfit import standardized_residuals
from semstan.results.checks.polychoric.moments import SampleMoments
from semstan.results.checks.units import own_outcomes


@dataclass(frozen=True, eq=False)
class Discrepancy:
    """`implied` are the fitted moments, and `correlations` their whole matrix, which fills in for missing pairs."""

    sample: SampleMoments
    implied: Floats
    correlations: Floats

    @cached_property
    def _log_sds(self) -> tuple[Ints, Ints]:
        """The continuous outcomes' places among the outcomes, and those of their log SDs among the moments."""
        layout = self.sample.layout
        places = np.flatnonzero([not len(cuts) for cuts in layout.cuts])
        return places, layout.starts[places] + 1

    @cached_property
    def _units(self) -> Floats:
        """Each outcome's residual SD on the scale of its mean and slopes."""
        units = np.ones(len(self.correlations))
        units[self._log_sds[0]] = np.exp(self.implied[self._log_sds[1]])
        return units

    @cached_property
    def _slopes(self) -> Ints:
        """Their places: outcomes × slopes."""
        layout = self.sample.layout
        return layout.starts[1:, None] + np.arange(-layout.n_slopes, 0)

    def _matrices(self, moments: Floats) -> Floats:
        """Covariance matrices, with the sample's SDs as units."""
        (i, j), (places, own) = self.sample.layout.pairs, self._log_sds
        found, sd = np.tile(self.correlations, (len(moments), 1, 1)), np.ones((len(moments), len(self.correlations)))
        found[:, i, j] = found[:, j, i] = moments[:, self.sample.layout.starts[-1] :]
        sd[:, places] = np.exp(moments[:, own] - self.sample.estimates[own])
        return found * sd[:, :, None] * sd[:, None, :]

    @cached_property
    def observed(self) -> Floats:
        return self._matrices(self.sample.estimates[None])

    @cached_property
    def _location_weights(self) -> Floats:
        """The quadratic form in means, thresholds and slopes.

        The weighted mean of an item's threshold residuals is one of its latent response's mean. What is left of each
        counts as such a residual would, by its weight.
        """
        layout, precision = self.sample.layout, np.linalg.inv(self.correlations)
        size = layout.starts[-1]
        means, found = np.zeros((len(precision), size)), np.zeros((size, size))
        for place, (start, cuts) in enumerate(zip(layout.starts, layout.cuts, strict=False)):
            if len(cuts):
                own = slice(start, start + len(cuts))
                weights = 1 / self.sample.variances[own] / (1 / self.sample.variances[own]).sum()
                means[place, own] = -weights
                found[own, own] = precision[place, place] * (np.diag(weights) - np.outer(weights, weights))
            else:
                means[place, start] = 1 / self._units[place]
        for places in self._slopes.T:
            found[np.ix_(places, places)] = precision / np.outer(self._units, self._units)
        return found + means.T @ precision @ means

    @cached_property
    def weights(self) -> Floats:
        """The discrepancy's quadratic approximation: half its Hessian where the residuals are 0."""
        layout, precision = self.sample.layout, np.linalg.inv(self.correlations)
        (i, j), first, (places, sds) = layout.pairs, layout.starts[-1], self._log_sds
        found = np.pad(self._location_weights, (0, len(i)))
        found[first:, first:] = precision[i][:, i] * precision[j][:, j] + precision[i][:, j] * precision[j][:, i]
        found[sds, first:] = precision[i, j] * ((places[:, None] == i) | (places[:, None] == j))
        found[first:, sds] = found[sds, first:].T
        found[np.ix_(sds, sds)] = np.eye(len(sds)) + (precision * self.correlations)[np.ix_(places, places)]
        return found

    def quadratic(self, moments: Floats) -> Floats:
        residuals = self.sample.estimates - moments
        return (residuals @ self.weights * residuals).sum(axis=1)

    def exact(self, moments: Floats) -> Floats:
        found = []
        for some in chunks(len(moments), self.observed.size):
            ratio = np.linalg.solve(self._matrices(moments[some]), self.observed)
            found.append(np.trace(ratio, axis1=1, axis2=2) - np.linalg.slogdet(ratio)[1] - ratio.shape[1])
        residuals = (self.sample.estimates - moments)[:, : len(self._location_weights)]
        return np.concatenate(found) + (residuals @ self._location_weights * residuals).sum(axis=1)

    def residuals(self, moments: Floats) -> Floats:
        """Those of the SRMR."""
        return standardized_residuals(self.observed, self._matrices(moments))

    def baseline(self, moments: Floats) -> tuple[float, int, float]:
        """The independence model's discrepancy from these moments, its degrees of freedom, and what noise adds to it.

        Incomplete covariates stay related to each other and to the complete ones.
        """
        layout = self.sample.layout
        own, cov = np.isin(layout.outcomes, own_outcomes(layout.spec)), self._matrices(moments[None])[0]
        units = self._units.copy()
        units[self._log_sds[0]] = np.exp(self.sample.estimates[self._log_sds[1]])
        total = np.diag(cov) + np.square(moments[self._slopes] / units[:, None]).sum(axis=1)
        value = np.log(total[own]).sum() + np.linalg.slogdet(cov[~own][:, ~own])[1] - np.linalg.slogdet(cov)[1]
        variances, pairs = np.diag(self.sample.cov), own[layout.pairs].any(axis=0)
        noise = variances[layout.starts[-1] :][pairs].sum() + (variances[self._slopes] / units[:, None] ** 2)[own].sum()
        return float(value), int(pairs.sum() + own.sum() * layout.n_slopes), float(noise)
