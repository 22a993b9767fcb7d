"""Every occasion of one group's series, skipped ones included, laid end to end."""

from functools import cached_property
from math import comb

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.schedules import scheduled
from semstan.ir.table import ROW_LEVEL, Node
from semstan.numerics.series.form import Form, Input


class Grid:
    """A *cell* is an occasion of a series: from its first row to its last, and then so many `ahead`.

    `persons` are the innermost clusters that have these `rows`, or else the one series. Without lags a cluster's rows
    simply follow one another. `future` has covariates of the occasions ahead, as persons × occasions.
    """

    def __init__(self, form: Form, dataset: Dataset, rows: Ints, ahead: int = 0) -> None:
        self.form, self.dataset = form, dataset
        series = dataset.unit(ROW_LEVEL + 1)[rows] if dataset.clusters else np.zeros(len(rows), dtype=np.intp)
        timed = dataset.occasion is not None and form.structure.full.has_lags
        order = np.lexsort((dataset.occasion[rows], series) if dataset.occasion is not None else (series,))
        self.rows = rows[order]
        self.persons, first, person = np.unique(series[order], return_index=True, return_inverse=True)
        occasion = dataset.occasion[self.rows] if timed and dataset.occasion is not None else np.arange(len(rows))
        self.lengths = np.maximum.reduceat(occasion, first) - occasion[first] + 1 + ahead
        self.starts = self.lengths.cumsum() - self.lengths
        self.cells = (self.starts - occasion[first])[person] + occasion  # of the rows
        self.person = np.repeat(np.arange(len(first)), self.lengths)  # of the cells
        latest = np.searchsorted(self.cells, np.arange(len(self.person)), side="right") - 1
        self.latest, self.since = self.rows[latest], np.arange(len(self.person)) - self.cells[latest]
        self.ahead = (self.starts + self.lengths - ahead)[:, None] + np.arange(ahead)
        self.future: dict[str, Floats] = {}

    @classmethod
    def of_group(cls, form: Form, dataset: Dataset) -> "Grid":
        return cls(form, dataset, np.flatnonzero(dataset.group == (form.structure.group or 0)))

    def __len__(self) -> int:
        return len(self.person)

    def rows_of(self, persons: slice) -> Ints:
        person = self.person[self.cells]
        return self.rows[(person >= persons.start) & (person < persons.stop)]

    def spread(self, by_row: Floats) -> Floats:
        """From the dataset's rows, on the last axis, to the cells. Those without a row are NaN."""
        found = np.full((*by_row.shape[:-1], len(self)), np.nan)
        found[..., self.cells] = by_row[..., self.rows]
        return found

    def column(self, name: str) -> Floats:
        found = self.spread(self.dataset.column(name))
        if name in self.dataset.schedules:
            skipped = self.since > 0
            found[skipped] = scheduled(self.dataset, name, self.latest[skipped], self.since[skipped])
        if name in self.future:
            found[self.ahead] = self.future[name]
        return found

    def covariate(self, name: str, lag: int = 0) -> Floats:
        """A straight line in time is known at every occasion. Any other covariate is needed only where it has a row."""
        if name in self.dataset.trends and name not in self.future:
            return self.dataset.trend_at(name, self.latest, self.since - lag)
        return self.column(name)

    def _input(self, factors: Input, earlier: int = 0) -> Floats:
        return np.prod([np.ones(len(self)), *(self.covariate(node.name, lag + earlier) for node, lag in factors)], 0)

    @cached_property
    def inputs(self) -> Floats:
        """Inputs × cells, with 0 where they are unknown."""
        return np.nan_to_num([self._input(factors) for factors in self.form.inputs])

    @cached_property
    def differences(self) -> Floats:
        """Orders × inputs × cells: the inputs, and then the backward differences of those that are trends."""
        found = np.zeros((self.form.degree + 1, *self.inputs.shape))
        found[0] = self.inputs
        for place, factors in enumerate(self.form.inputs):
            if all(node.name in self.dataset.trends for node, _ in factors):
                earlier = [self._input(factors, steps) for steps in range(min(len(factors), self.form.degree) + 1)]
                for order in range(1, len(earlier)):
                    found[order, place] = sum((-1) ** k * comb(order, k) * earlier[k] for k in range(order + 1))
        return found

    def known_effects(self) -> dict[Node, Floats]:
        """Each person's cluster-level covariates."""
        spec, first = self.form.structure.spec, self.latest[self.starts]
        nodes = filter(spec.is_covariate, self.form.structure.inherited)
        return {node: self.dataset.column(node.name)[first] for node in nodes}
