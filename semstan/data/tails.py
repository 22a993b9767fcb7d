"""A test for outliers by the spacings of order statistics: how likely a tail is to leave the gap before them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semstan.arrays import Floats, Ints

FEW = 12  # different values, up to which a column is a scale
TAIL_SIZES = (8, 20)  # numbers of order statistics from which the tail is estimated


def is_far(value: float, lowest: float, highest: float, times: float) -> bool:
    """Whether a value lies outside a range by more than so many times its length."""
    return max(value - highest, lowest - value) > times * (highest - lowest) > 0


@dataclass(frozen=True)
class Tail:
    """One end of a column: its distinct `outer` values, a gap, and the `rest`, sorted inwards and with counts."""

    outer: Floats
    outer_counts: Ints
    rest: Floats
    rest_counts: Ints

    @cached_property
    def gap(self) -> float:
        return float(abs(self.outer[-1] - self.rest[0]))

    @cached_property
    def spacings(self) -> Floats:
        return np.abs(np.diff(self.rest[:FEW]))

    @cached_property
    def is_even(self) -> bool:
        """Whether the values next to the gap are successive points of a scale."""
        return bool(self.spacings[:4].max() < 1.5 * self.spacings.min())

    @property
    def has_fractions(self) -> bool:
        return bool((self.rest[:FEW] % 1).any())

    @cached_property
    def n_rest(self) -> int:
        return int(self.rest_counts.sum())

    @property
    def is_repeated(self) -> bool:
        """Whether more than one case has the value just beyond the gap."""
        return bool(self.outer_counts[-1] > self._copies)

    def exceeds_range(self, times: float) -> bool:
        return self.gap > times * abs(self.rest[0] - self.rest[-1])

    def exponential_chance(self) -> float:
        """The probability that an exponential tail leaves such a gap."""
        return self._chance(max(self.gap - self.spacings.min(), 0.0), self._depths)

    def power_law_chance(self) -> float:
        """The same for a power law, in which the log distances from the median have an exponential tail."""
        median = self.rest[np.searchsorted(self.rest_counts.cumsum(), self.n_rest / 2)]
        distance = abs(self.rest[0] - median) + self.spacings.min()
        depths = self._depths[self._depths < 0.8 * distance]
        return self._chance(np.log1p(self.gap / distance), -np.log1p(-depths / distance))

    @cached_property
    def _copies(self) -> float:
        """How often each value is there if whole cases are repeated, as a person's are in a row for each wave."""
        return 1.0 if self.is_even else float(np.median(self.rest_counts[:5]))

    @cached_property
    def _depths(self) -> Floats:
        """How far the nearest cases lie inside the gap's edge. Equal values were rounded, so are spread over a step."""
        size = max(TAIL_SIZES) + 1
        counts = np.ceil(self.rest_counts[:size] / self._copies)
        ends, ranks = counts.cumsum(), np.arange(min(size, counts.sum()))
        own = np.searchsorted(ends, ranks, side="right")
        spread = self.spacings.min() * (1 - (ends[own] - ranks - 0.5) / counts[own])
        return np.abs(self.rest[own] - self.rest[0]) + spread

    def _chance(self, gap: float, depths: Floats) -> float:
        """In an exponential tail, each spacing times the number of cases beyond it has the same mean."""
        beyond = max(self.outer_counts.sum() / self._copies, 1.0)
        totals = (np.diff(depths) * (beyond + np.arange(1, len(depths)))).cumsum()
        sizes = {min(size, len(totals)) for size in TAIL_SIZES} - {0}
        return min(((1 + beyond * gap / totals[size - 1]) ** -size for size in sizes), default=1.0)
