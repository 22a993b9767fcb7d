"""What a time series must reproduce: correlations over time within persons, and how much persons differ."""

from collections.abc import Iterator

import numpy as np

from semstan.arrays import Flags, Floats, Ints
from semstan.data.dataset import Dataset
from semstan.ir.table import Spec
from semstan.numerics.series.form import is_series

LAGS, DIFFERENCES = "lagged correlations", "differences between clusters"
FEWEST_LAGS = 3  # checked; and always one more than the model has
FEWEST_PAIRS = 3


class LaggedStatistics:
    """For one group, whose `rows` are sorted by cluster. Gaps are the data's own: only true neighbours are paired."""

    def __init__(self, spec: Spec, dataset: Dataset, rows: Ints) -> None:
        self.order = np.argsort(dataset.series[rows], kind="stable")
        series = dataset.series[rows[self.order]]
        self.starts = np.flatnonzero(np.diff(series, prepend=-1))
        self.sizes, self.pairs = np.diff(self.starts, append=len(rows)), []
        self.differences = spec.multilevel and is_series(spec)
        if dataset.occasion is not None and len(rows):
            occasion, most = dataset.occasion[rows[self.order]], max(spec.max_lag + 1, FEWEST_LAGS)
            keys = series * (np.ptp(occasion) + most + 1) + occasion - occasion.min()
            for lag in range(1, most + 1):
                self.pairs.append(np.intersect1d(keys, keys + lag, assume_unique=True, return_indices=True)[1:])

    def __call__(self, table: Floats, own: Flags) -> Iterator[tuple[str, Floats]]:
        """From draws × variables × rows. Correlations are draws × lags × later variable × earlier variable."""
        table = table[..., self.order]
        seen = ~np.isnan(table[0])
        counts = np.add.reduceat(seen, self.starts, axis=-1, dtype=np.intp)
        table = np.where(seen, table, 0)
        table = (table - np.repeat(self._sums(table) / counts.clip(1), self.sizes, axis=-1)) * seen
        squares = np.square(table)
        if self.pairs:
            found = np.stack([_correlation(table, squares, seen, *pair) for pair in self.pairs], axis=1)
            found[:, :, ~own] = np.nan
            yield LAGS, found
        if self.differences and own.any():
            variances = self._sums(squares[:, own])
            figures = [np.log(np.sqrt(variances / (counts[own] - 1).clip(1)).clip(1e-150))]
            for later, earlier in self.pairs[:1]:
                products = np.zeros(table[:, own].shape)
                products[..., later] = table[:, own][..., later] * table[:, own][..., earlier]
                figures.append(self._sums(products) / variances.clip(1e-300))
            counted = (counts[own] > FEWEST_PAIRS) & (variances > 1e-12 * variances.mean(axis=-1, keepdims=True))
            yield DIFFERENCES, np.hstack([_spread(figure, counted) for figure in figures])

    def _sums(self, table: Floats) -> Floats:
        return np.add.reduceat(table, self.starts, axis=-1)


def _spread(figure: Floats, counted: Flags) -> Floats:
    count = counted.sum(axis=-1, keepdims=True).clip(1)
    gaps = figure - (figure * counted).sum(axis=-1, keepdims=True) / count
    return np.sqrt((gaps**2 * counted / count).sum(axis=-1))


def _correlation(table: Floats, squares: Floats, seen: Flags, later: Ints, earlier: Ints) -> Floats:
    has_later, has_earlier = seen[:, later].astype(float), seen[:, earlier].T.astype(float)
    spreads = (squares[..., later] @ has_earlier) * (has_later @ squares[..., earlier].mT)
    spreads[(spreads <= 0) | (has_later @ has_earlier < FEWEST_PAIRS)] = np.nan
    return table[..., later] @ table[..., earlier].mT / np.sqrt(spreads)
