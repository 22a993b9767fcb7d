"""New rows of a fitted series. Its grid was shifted to suit its times, so theirs must be shifted alike."""

from dataclasses import replace

import numpy as np

from semstan.arrays import Ints
from semstan.data.dataset import Dataset
from semstan.data.grid import cells_beside
from semstan.data.times import positions


def on_fitted_grids(new: Dataset, fitted: Dataset, series: Ints) -> Dataset:
    """`series` numbers those of the fitted rows as the new rows number theirs."""
    assert new.clock and fitted.clock and new.occasion is not None and fitted.occasion is not None
    times, known_times = positions(new.clock), positions(fitted.clock)
    occasion, values = new.occasion.copy(), new.values.copy(order="F")
    for one in np.intersect1d(new.series, series):
        rows, known = np.flatnonzero(new.series == one), np.flatnonzero(series == one)
        occasion[rows] = cells_beside(times[rows], occasion[rows], known_times[known], fitted.occasion[known])
        if (name := new.clock.column) in fitted.trends:
            steps = occasion[rows] - fitted.occasion[known[0]]
            values[rows, new.names.index(name)] = fitted.trend_at(name, known[:1], steps)
    return replace(new, values=values, occasion=occasion)
