"""Values that stand apart from the rest of their column, as codes for missing values and totals do.

An honest tail thins out gradually, however heavy it is. A code lies beyond a gap that the spacing of the values next
to it can't explain, and the more usual it is as a code, the less of a gap it takes.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from semstan.arrays import Floats, Ints

type Role = Literal["continuous", "ordinal", "count", "covariate"]

CHANCE = 1e-4  # that a tail leaves such a gap
CHANCE_IF_ODD = 0.005  # for a code among fractions, or one that several cases hit far out
CHANCE_IN_RATINGS = 0.03  # which have next to no tail
FAR = 10  # times the range of the other values: for a repeated value that is no usual code
FARTHEST = 1000  # the same, for a single one
MOST_CODES = 9  # at one end
FEW = 12  # different values, up to which a column is a scale
RATINGS = 7  # points, up to which a column that is not declared ordinal may be taken for ratings
FEW_ROWS = 20  # below which any scale has gaps
_USUAL = re.compile(r"[789]|([5-9])\1+|9+[4-9]|99+\d|9+\.9+")


def is_usual_code(value: float) -> bool:
    """Such as 8, -9, 77, 98, 999 and 99.9."""
    return _USUAL.fullmatch(f"{abs(value):.7g}" if value % 1 else f"{abs(value):.0f}") is not None


def is_far(value: float, lowest: float, highest: float, times: float = FAR) -> bool:
    return max(value - highest, lowest - value) > times * (highest - lowest) > 0


def standing_apart(column: Floats, role: Role) -> list[float]:
    """The values that look like codes, in rising order."""
    ends = float(np.fmin.reduce(column)), float(np.fmax.reduce(column))
    if not any(end.is_integer() or is_usual_code(end) for end in ends):  # which spares most columns the sorting
        return []
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    return sorted(_outermost(values, counts, role) + _outermost(values[::-1], counts[::-1], role))


def _outermost(values: Floats, counts: Ints, role: Role) -> list[float]:
    """The codes at the start of `values`, which are sorted from that end inwards."""
    end = len(values)
    # Codes at the other end would pass for part of the scale.
    while end > max(3, len(values) - MOST_CODES) and is_usual_code(values[end - 1]):
        end -= 1
    for number in range(min(MOST_CODES, end - 2), 0, -1):
        gap = _Gap(values[:number], counts[:number], values[number:end], counts[number:end], role)
        if gap.sets_apart():
            return gap.outer.tolist()
    return []


@dataclass(frozen=True)
class _Gap:
    """Between the `outer` values and the `rest`. Both are sorted inwards, and have their counts."""

    outer: Floats
    outer_counts: Ints
    rest: Floats
    rest_counts: Ints
    role: Role

    @cached_property
    def width(self) -> float:
        return float(abs(self.outer[-1] - self.rest[0]))

    @cached_property
    def spacings(self) -> Floats:
        return np.abs(np.diff(self.rest[:FEW]))

    @cached_property
    def is_even(self) -> bool:
        """Whether the values next to the gap are successive points of a scale."""
        return bool(self.spacings[:4].max() < 1.5 * self.spacings.min())

    @cached_property
    def limits(self) -> tuple[float, float]:
        return min(self.rest[0], self.rest[-1]), max(self.rest[0], self.rest[-1])

    @cached_property
    def is_rating(self) -> bool:
        """Whether the rest is an ordinal item, or else runs 1, 2, 3, ... as few counts do."""
        from_one = np.array_equal(np.sort(self.rest[:RATINGS]), np.arange(1, len(self.rest) + 1))
        return self.role == "ordinal" or bool(self.role != "count" and from_one and self.rest_counts.min() > 1)

    def sets_apart(self) -> bool:
        if not all(map(self._is_usual, self.outer)):
            return self._is_remote() or self._is_stray_zero()
        if self._is_token_negative():
            return True
        return not self._belongs_to_scale() and self._chance() < self._least_chance()

    def _least_chance(self) -> float:
        """That with which an honest tail is still trusted to leave the gap."""
        is_small = abs(self.outer[0]) < 10
        if (is_small and self.rest_counts.sum() < FEW_ROWS) or not is_far(self.outer[-1], *self.limits, times=0.1):
            return 0.0  # such as a value at which a scale is cut off
        if self.is_rating:
            return CHANCE_IN_RATINGS
        is_far_out = self.width > FAR * self.spacings.min() and is_far(self.outer[-1], *self.limits, times=0.3)
        if (self.rest[:FEW] % 1).any() or (self._is_repeated and is_far_out):
            return CHANCE_IF_ODD
        is_lone_digit = is_small and self.outer_counts.sum() == 1 and len(self.rest) > 2  # as skewed counts have
        return 0.0 if is_lone_digit else CHANCE

    def _is_usual(self, value: float) -> bool:
        if value > self.rest[0]:
            return value > 0 and is_usual_code(value)
        return value < 0 and (is_usual_code(value) or (self.rest[0] >= 0 and value in range(-9, 0)))

    def _belongs_to_scale(self) -> bool:
        """As in 1, 3, 9, in -2, -1, 1, 2, and in the times 0, 1, 2, 3, 9 at which everybody was measured."""
        if len(self.rest) > FEW:
            return False
        is_unit = self.is_even and self.spacings[0] <= 1
        if self.width <= self.spacings.max() * (1.5 if is_unit else 3):
            return True
        counts = np.concatenate([self.outer_counts, self.rest_counts])
        is_balanced = len(counts) > 3 and counts.max() < 1.25 * counts.min()
        is_design = self.role == "covariate" and is_balanced and abs(self.outer[0]) < 10
        return bool(is_design or (self.width <= 2 and self.outer[0] == -self.rest[-1]))

    @cached_property
    def _copies(self) -> float:
        """How often each value is there if whole cases are repeated, as a person's are in a row for each wave."""
        return 1.0 if self.is_even else float(np.median(self.rest_counts[:5]))

    @property
    def _is_repeated(self) -> bool:
        return bool(self.outer_counts[-1] > self._copies)

    def _chance(self) -> float:
        """In an exponential tail, each gap between successive values times the number beyond it has the same mean."""
        step = self.spacings.min()
        beyond = max(self.outer_counts.sum() / self._copies, 1.0)
        counts = np.ceil(self.rest_counts[:21] / self._copies)
        ends, ranks = counts.cumsum(), np.arange(min(21, counts.sum()))
        own = np.searchsorted(ends, ranks, side="right")
        # Equal values were rounded, so they are spread over one step.
        depths = np.abs(self.rest[own] - self.rest[0]) + step * (1 - (ends[own] - ranks - 0.5) / counts[own])
        scaled = (np.diff(depths) * (beyond + ranks[1:])).cumsum()
        gap = beyond * max(self.width - step, 0.0)
        return min((1 + gap / scaled[number - 1]) ** -number for number in (min(8, len(scaled)), len(scaled)))

    def _is_token_negative(self) -> bool:
        """Where nothing else is negative: -99, or -1 below ratings from 1 or among incomes in the thousands."""
        if self.outer[-1] > 0 or self.rest[0] < 0:
            return False
        if self.outer[-1] <= -10:
            return True
        if self.is_rating and np.array_equal(self.rest[:4], [1, 2, 3, 4]) and self.rest_counts[0] > 2:
            return bool(self.outer[0] != -self.rest[-1] or self.width > 2)
        smallest = self.rest[0] or self.rest[1]
        times = 10 if self._is_repeated else 100
        return bool(len(self.rest) > FEW and smallest > -self.outer[-1] * times)

    def _is_remote(self) -> bool:
        if len(self.rest) < 4 or self.rest_counts.sum() < FEW_ROWS or (self.outer % 1).any() or 0 in self.outer:
            return False
        if sum(not is_usual_code(value) for value in self.outer) > 2:  # a second stretch of values
            return False
        times = FAR if self.is_rating or self._is_repeated else FARTHEST
        return is_far(self.outer[-1], *self.limits, times) and self._chance() < CHANCE

    def _is_stray_zero(self) -> bool:
        """As a height of 0. Many zeros, or those of a count, are what the variable is like."""
        if self.role == "count" or self.outer[-1] != 0 or len(self.rest) <= FEW or self.rest[0] < 0:
            return False
        is_rare = 4 * self.outer_counts.sum() < self.rest_counts.sum()
        mean = np.average(self.rest, weights=self.rest_counts)
        sd = np.sqrt(np.average((self.rest - mean) ** 2, weights=self.rest_counts))
        return bool(is_rare and mean > FAR * sd and self._chance() < CHANCE)
