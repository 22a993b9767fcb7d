"""The linear part of a time series, whose autocovariances are moments too.

They are all in the spectral density T(z) C T(1/z)', where T(z) has the total effects with each coefficient times z to
the power of its lag. That is a rational function, so its values at enough random z have the rank of them all.
"""

from collections.abc import Iterator

from semstan.analysis.identification.linear_part import LinearPart, Spectrum
from semstan.analysis.identification.modular import PRIME, total_effects
from semstan.arrays import Ints
from semstan.ir.dynamics import lagged_nodes

MOST_POINTS = 40  # each has a whole matrix of moments, so only a single variable's longest lags could need more


class LaggedPart(LinearPart):
    def spectra(self) -> Iterator[Spectrum]:
        """The means, slopes and cluster parts keep the one z at which the model was set up."""
        yield from super().spectra()
        order = sum(lagged_nodes(self.spec).values())
        for z in self.rng.integers(2, PRIME, size=min(2 * order + 2, max(MOST_POINTS, self.spec.max_lag + 3))).tolist():
            (forth, ahead), (back, behind) = self._at(z), self._at(pow(z, -1, PRIME))
            if ahead is not None and behind is not None:
                yield Spectrum(1, ahead, behind, forth, back)

    def responses(self) -> Iterator[tuple[int, Ints]]:
        """Covariates that change over time act at every frequency."""
        yield from super().responses()
        changing = any(name in self.spec.level(1).covariates for name in self.inputs)
        for z in self.rng.integers(2, PRIME, size=min(self.spec.max_lag + 2, MOST_POINTS) * changing).tolist():
            if (total := self._at(z)[1]) is not None:
                yield z, total

    def _at(self, z: int) -> tuple[Ints, Ints | None]:
        weights = self.weights(self.path_lags, z)
        return weights, total_effects(self.matrix(self.paths, len(self.place), weights))
