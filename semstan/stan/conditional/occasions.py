"""The data of a conditional program with lags: each series in order, with a row for every occasion."""

from dataclasses import replace

import numpy as np

from semstan.arrays import Ints
from semstan.data.dataset import Dataset
from semstan.ir.table import ROW_LEVEL
from semstan.planning.structure import Structure


class EveryOccasion(Structure):
    """A skipped occasion is a row in which every outcome is missing."""

    def __init__(self, own: Structure) -> None:
        self._of_rows = own.full.level(ROW_LEVEL).outcomes
        incomplete = own.incomplete.union(self._of_rows if own.skips else ())
        super().__init__(
            own.full, own.group, incomplete, own.from_moments, own.largest_sd, own.weighted, own.unit_counts, own.skips
        )

    def view(self, dataset: Dataset) -> Dataset:
        """Covariates that are no trend keep their last value, on which nothing then depends."""
        assert dataset.occasion is not None
        places = grid_places(dataset)
        order = np.argsort(places)
        source = np.repeat(order, np.diff(places[order], append=places.max() + 1))
        steps, whole = np.arange(len(source)) - places[source], dataset.take(source)
        values = whole.values.copy(order="F")
        values[np.ix_(steps > 0, [*map(dataset.names.index, self._of_rows)])] = np.nan
        for name in dataset.trends:
            values[:, dataset.names.index(name)] = dataset.trend_at(name, source, steps)
        return replace(whole, values=values, occasion=dataset.occasion[source] + steps)


def grid_places(dataset: Dataset) -> Ints:
    """Where each row stands among all occasions, group by group and series by series."""
    assert dataset.occasion is not None
    order = np.lexsort((dataset.occasion, dataset.series, dataset.group))
    steps = np.where(np.diff(dataset.series[order]), 1, np.diff(dataset.occasion[order]))
    return np.append(0, steps.cumsum())[np.argsort(order)]
