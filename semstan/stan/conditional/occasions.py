"""The data of a conditional program with lags: each series in order, with a row for every occasion."""

from semstan.data.dataset import Dataset
from semstan.data.schedules import with_every_occasion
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
        return with_every_occasion(dataset, self._of_rows)
