"""The occasions of series laid end to end, and how the state at each follows from an earlier one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semstan.arrays import Ints


@dataclass(frozen=True)
class Links:
    """Has a place for each row, and for those skipped occasions that a state of `order` occasions reaches back to.

    A place is `back` occasions before its `row`. Its state follows from that at the place `before`, which is `gap`
    occasions earlier. A gap of 0 is the start of a series, and -1 marks a place that is only part of a later state.
    """

    row: Ints
    back: Ints
    gap: Ints
    before: Ints
    series: Ints

    @classmethod
    def of(cls, rows: Ints, series: Ints, occasion: Ints, order: int) -> "Links":
        """Of some `rows`, which are in the order of their series and occasions."""
        gap = np.where(np.diff(series, prepend=-1) == 0, np.diff(occasion, prepend=0), 0)
        # Across fewer occasions than it holds, a state has no density given the one before. So those are filled in.
        is_short = (gap > 0) & (gap < order)
        extra = np.where(is_short, gap, order) - 1
        own = np.repeat(np.arange(len(rows)), extra + 1)
        places = np.arange(len(own))
        back = np.cumsum(extra + 1)[own] - 1 - places
        gaps = np.where(is_short[own], 1, np.where(back > 0, -1, gap[own]))
        return cls(rows[own], back, gaps, places - np.where(gaps > 1, order, gaps == 1), series[own])

    @cached_property
    def position(self) -> Ints:
        """Of each place in its series."""
        return np.arange(len(self.series)) - np.searchsorted(self.series, self.series)


@dataclass(frozen=True)
class Gaps:
    """A table of gaps that starts with a single step for each unit. Each further one is a `first` and then a `second`.

    Those stand in earlier rounds. `wanted` has the place in the table of each distinct gap that was asked for, and
    `cell` says which of these each link has.
    """

    first: Ints
    second: Ints
    round_size: Ints
    wanted: Ints
    cell: Ints

    @classmethod
    def of(cls, unit: Ints, gap: Ints, units: int) -> "Gaps":
        """By halves, so that a gap of any length takes few rounds."""
        wanted, cell = np.unique(gap * units + unit, return_inverse=True)

        def halves(keys: Ints) -> tuple[Ints, Ints]:
            length, own = np.divmod(keys, units)
            return length // 2 * units + own, (length + 1) // 2 * units + own

        table, new = units + np.arange(units), wanted
        while len(new := np.setdiff1d(new, table)):
            table, new = np.union1d(table, new), np.concatenate(halves(new))
        first, second = (np.searchsorted(table, half) for half in halves(table[units:]))
        _, round_size = np.unique(np.ceil(np.log2(table[units:] // units)), return_counts=True)
        return cls(first, second, round_size, np.searchsorted(table, wanted), cell)
