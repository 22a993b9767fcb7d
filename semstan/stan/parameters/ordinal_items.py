"""Which parameters set the SDs of ordinal items' latent responses, and so are sampled standardized."""

from collections import defaultdict
from collections.abc import Callable
from math import inf, sqrt
from typing import NamedTuple

from semstan.ir.ranges import sampled_range
from semstan.ir.table import ROW_LEVEL, Node, Row, Spec

type Key = int | tuple[float]  # a parameter, or a fixed number


class Loading(NamedTuple):
    """An item's loading on `factor`. `sd` is the factor's SD, or None where a typical value has to stand in."""

    value: Key
    factor: Node
    sd: Key | None
    noise: float


class OrdinalItems:
    """Any positive scale gives the same posterior, so whatever would be awkward to follow is left out of the SDs.

    `loadings` are the free loadings of ordinal items. `markers` has each free factor variance that an ordinal marker
    sets, with the factor's SD at which half of that item's variance is explained. `behind` has the item's loadings
    for each threshold, and for each residual variance that equal thresholds set free. Equal parameters follow the first
    group or item that has them. `taken` are parameters that are sampled in a matrix.
    """

    def __init__(self, spec: Spec, taken: set[int | None]) -> None:
        self.spec, self._taken = spec, taken | spec.linked
        self._variances = {(row.outcome, row.group): row for row in spec.rows if row.is_variance}
        self._rows: dict[tuple[Node, int], list[Row]] = defaultdict(list)
        for row in filter(self._is_loading, spec.rows):
            self._rows[row.outcome, row.group].append(row)

        self.markers: dict[int, float] = {}
        for row in (row for rows in self._rows.values() for row in rows):
            variance = self._variance(row)
            if row.value and variance and variance.parameter is not None and self._is_unbounded(variance, lower=0):
                self.markers.setdefault(variance.parameter, self._noise(row) / abs(row.value))
        self.loadings: dict[int, Loading] = {}
        for parameter in self._held_only_by(lambda row: self._is_loading(row) and self._is_unbounded(row)):
            self.loadings[parameter] = self._loading(spec.rows_of(parameter)[0])
        thresholds = self._held_only_by(lambda row: row.is_threshold and self._is_unbounded(row))
        self.behind = {parameter: self._loadings_behind(parameter) for parameter in thresholds}
        for parameter in (parameter for parameter in thresholds if len(spec.holders[parameter]) > 1):
            for row in spec.rows_of(parameter):
                noise = self._variances.get((row.outcome, row.group))
                if noise and noise.parameter is not None and self._is_unbounded(noise, lower=0):
                    self.behind.setdefault(noise.parameter, self.behind[parameter])

    def __contains__(self, parameter: int) -> bool:
        """Whether a parameter has a scale to be standardized by."""
        return parameter in self.markers or parameter in self.loadings or bool(self.behind.get(parameter))

    def _held_only_by(self, test: Callable[[Row], bool]) -> list[int]:
        return [parameter for parameter in self.spec.holders if all(map(test, self.spec.rows_of(parameter)))]

    def _is_unbounded(self, row: Row, lower: float = -inf) -> bool:
        return row.parameter not in self._taken and sampled_range(self.spec, row) == (lower, inf)

    def _is_loading(self, row: Row) -> bool:
        of_item = row.op == "=~" and row.level == ROW_LEVEL and self.spec.family_at(row.outcome).ordinal
        return of_item and not row.is_zero and not row.shrunk and row.random is None

    def _noise(self, row: Row) -> float:
        """The SD of an item's noise. A free one is about as large as in the group that fixes it."""
        variance = self._variances.get((row.outcome, row.group))
        return self.spec.family_at(row.outcome).noise_sd * sqrt((variance and variance.value) or 1.0)

    def _variance(self, row: Row) -> Row | None:
        """The row that holds the variance of a loading's factor, or of its disturbance, if one does."""
        variance = self._variances.get((self.spec.node(row.lhs, row.level), row.group))
        return None if variance and variance.prior and variance.prior.on else variance  # an orthogonalized effect's

    def _sd(self, row: Row) -> Key | None:
        variance = self._variance(row)
        if variance and variance.value:
            return (sqrt(variance.value),)
        return variance.parameter if variance and variance.parameter in self.markers else None

    def _loading(self, row: Row) -> Loading:
        return Loading(key_of(row), self.spec.node(row.lhs, row.level), self._sd(row), self._noise(row))

    def _loadings_behind(self, threshold: int) -> list[Loading]:
        """Those that vary, and are common to all items and groups that have this threshold, as the first has them."""
        first, *others = (self._rows[row.outcome, row.group] for row in self.spec.rows_of(threshold))
        found = (self._loading(row) for row in first if all(key_of(row) in map(key_of, other) for other in others))
        return [
            one
            for one in found
            if one.value in self.loadings or (isinstance(one.value, tuple) and one.sd in self.markers)
        ]


def key_of(row: Row) -> Key:
    return (row.value or 0.0,) if row.parameter is None else row.parameter
