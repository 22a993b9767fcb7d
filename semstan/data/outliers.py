"""Outliers that look like codes for missing values, or like totals.

A real tail thins out gradually, however heavy it is. A code lies beyond a gap that the spacing of the values next
to it can't explain (a test by the spacings of order statistics). The more usual a code, the smaller the gap it needs.
"""

import re
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.column import LARGEST_VALUE

type Role = Literal["continuous", "heavy-tailed", "ordinal", "count", "covariate"]

CHANCE = 1e-4  # that a tail leaves such a gap
CHANCE_IF_LONE = 1e-3  # that even a power law does
CHANCE_IF_ODD = 0.005  # for a code that would be a coincidence too, such as 9 among fractions
CHANCE_IN_RATINGS = 0.03  # which have next to no tail
FAR = 10  # times the range of the other values, for a value that is no usual code
FAR_FROM_RATINGS = 3
ZERO_SDS = 15  # below the mean: more than working hours and log incomes have, and fewer than heights
RARE = 0.05  # of the other rows
MOST_CODES = 9  # at one end
RATINGS = 7  # points, up to which a column that is not declared ordinal may be taken for ratings
FEW_ROWS = 10  # below which any scale has gaps
_USUAL = re.compile(r"[789]|([5-9])\1+|9+[4-9]|99+\d|9+\.9+|999+\.\d+")
FEW = 12  # different values, up to which a column is a scale
TAIL_SIZES = (8, 20)  # numbers of order statistics from which the tail is estimated


class Tail:
    """One end of a column: its distinct `outer` values, a `gap`, and the `rest`, sorted inwards and with counts."""

    def __init__(self, values: Floats, counts: Ints, number: int) -> None:
        self.outer, self.rest, self.counts = values[:number], values[number:], counts
        self.outer_counts, self.rest_counts = counts[:number], counts[number:]
        self.n_outer, self.n_rest = int(self.outer_counts.sum()), int(self.rest_counts.sum())
        self.gap = float(abs(self.outer[-1] - self.rest[0]))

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
        beyond = max(self.n_outer / self._copies, 1.0)
        totals = (np.diff(depths) * (beyond + np.arange(1, len(depths)))).cumsum()
        sizes = {min(size, len(totals)) for size in TAIL_SIZES} - {0}
        return min(((1 + beyond * gap / totals[size - 1]) ** -size for size in sizes), default=1.0)


def is_far(value: float, lowest: float, highest: float, times: float) -> bool:
    """Whether a value lies outside a range by more than so many times its length."""
    return max(value - highest, lowest - value) > times * (highest - lowest) > 0


@lru_cache(maxsize=1024)
def is_usual_code(value: float) -> bool:
    """Such as 8, -9, 77, 98, 999 and 99.9."""
    return _USUAL.fullmatch(f"{abs(value):.7g}" if value % 1 else f"{abs(value):.0f}") is not None


def suspected_codes(column: Floats, role: Role) -> list[float]:
    """The values that look like codes, in rising order."""
    if not _may_have_codes(column):
        return []
    values, counts = np.unique(column[np.abs(column) <= LARGEST_VALUE], return_counts=True)  # others are refused later
    return sorted(_outermost(values, counts, role) + _outermost(values[::-1], counts[::-1], role))


def _may_have_codes(column: Floats) -> bool:
    """A quick test, which spares most long columns the sorting."""
    first = np.sort(column[:1000][np.abs(column[:1000]) <= LARGEST_VALUE])
    if len(first) <= 2 * MOST_CODES:
        return True
    ends = float(np.fmin.reduce(column)), float(np.fmax.reduce(column))
    inner = first[MOST_CODES], first[-1 - MOST_CODES]
    return any(end.is_integer() or is_usual_code(end) or is_far(end, *inner, FAR) for end in ends)


def _outermost(values: Floats, counts: Ints, role: Role) -> list[float]:
    """The codes at the start of `values`, which are sorted from that end inwards."""
    end = len(values)
    # Codes at the other end would pass for part of the scale.
    while end > max(3, len(values) - MOST_CODES) and is_usual_code(values[end - 1]):
        end -= 1
    for number in range(min(MOST_CODES, end - 2), 0, -1):
        tail = Tail(values[:end], counts[:end], number)
        if all(_is_usual_beside(value, tail.rest[0]) for value in tail.outer):
            is_code = _is_negative_code(tail, role) or _is_beyond_the_tail(tail, role)
        else:
            is_code = _is_stray_zero(tail, role) if tail.outer[-1] == 0 else _is_remote(tail, role)
        if is_code:
            return tail.outer.tolist()
    return []


def _is_usual_beside(value: float, nearest: float) -> bool:
    if value > nearest:
        return value > 0 and is_usual_code(value)
    return value < 0 and (is_usual_code(value) or (nearest >= 0 and value in range(-9, 0)))


def _is_rating(tail: Tail, role: Role) -> bool:
    """Whether the rest is an ordinal item, or a short run of whole numbers that does not thin out as counts do."""
    if role in ("ordinal", "count") or len(tail.rest) > RATINGS:
        return role == "ordinal"
    lowest, highest = sorted(tail.rest[[0, -1]])
    if not np.array_equal(np.sort(tail.rest), np.arange(lowest, highest + 1)) or lowest not in (0, 1, -highest):
        return False
    counts = tail.rest_counts[tail.rest.argsort()]
    if lowest == 0:
        return bool(counts[-1] >= max(4, 0.02 * tail.n_rest))
    return bool(counts[-1] >= max(0.005 * tail.n_rest, 3 if counts.argmax() == 0 else 1))


def _is_beyond_the_tail(tail: Tail, role: Role) -> bool:
    """For usual codes. One close to the rest may be the value at which a scale is cut off."""
    is_digit = abs(tail.outer[0]) < 10
    if (is_digit and tail.n_rest < FEW_ROWS) or not tail.exceeds_range(0.1) or _belongs_to_scale(tail, role):
        return False
    if _is_rating(tail, role):
        skips_two_points = len(tail.rest) <= RATINGS and tail.gap >= 3 * tail.spacings.max()
        return bool((skips_two_points and tail.outer[0] != 7) or tail.exponential_chance() < CHANCE_IN_RATINGS)
    is_far_out = tail.gap > FAR * tail.spacings.min() and tail.exceeds_range(0.3)
    if tail.has_fractions or (is_far_out and (tail.is_repeated or not is_digit or tail.rest[0] > 9)):
        return tail.exponential_chance() < CHANCE_IF_ODD
    is_lone_digit = is_digit and tail.n_outer == 1 and len(tail.rest) > 2  # as skewed counts have
    return tail.exponential_chance() < (CHANCE**2 if is_lone_digit else CHANCE)


def _belongs_to_scale(tail: Tail, role: Role) -> bool:
    """As in 1, 3, 9, in -2, -1, 1, 2, and in the times 0, 1, 2, 3, 9 at which everybody was measured."""
    if len(tail.rest) > FEW:
        return False
    is_unit = tail.is_even and tail.spacings[0] <= 1
    if tail.gap <= tail.spacings.max() * (1.5 if is_unit else 3):
        return True
    is_balanced = len(tail.counts) > 3 and tail.counts.max() < 1.25 * tail.counts.min() and abs(tail.outer[0]) < 10
    is_a_week = tail.outer[0] == 7 and 2 * tail.outer_counts[0] > tail.rest_counts.mean()
    is_mirrored = tail.gap <= 2 and tail.outer[0] == -tail.rest[-1]
    return bool(is_mirrored or (role == "covariate" and (is_balanced or is_a_week)))


def _is_negative_code(tail: Tail, role: Role) -> bool:
    """Where nothing else is negative: -99, or -1 below ratings from 1, among fractions, or among large numbers."""
    if tail.outer[-1] > 0 or tail.rest[0] < 0:
        return False
    if tail.outer[-1] <= -10:
        return True
    if _is_rating(tail, role) and np.array_equal(tail.rest[:4], [1, 2, 3, 4]) and tail.rest_counts[0] > 2:
        return bool(tail.outer[0] != -tail.rest[-1] or tail.gap > 2)
    smallest, times = tail.rest[0] or tail.rest[1], 10 if tail.is_repeated else 100
    return bool(len(tail.rest) > FEW and (smallest > -tail.outer[-1] * times or np.mean(tail.rest % 1 > 0) > 0.6))


def _is_remote(tail: Tail, role: Role) -> bool:
    """For values that are no usual codes, such as totals. A unique one must be unlikely under a power law."""
    if not tail.exceeds_range(FAR_FROM_RATINGS):
        return False
    is_rare = tail.n_outer <= RARE * tail.n_rest
    is_second_stretch = not is_rare and sum(not is_usual_code(value) for value in tail.outer) > 2
    if tail.n_rest < 2 * FEW_ROWS or 0 in tail.outer or is_second_stretch:
        return False
    if len(tail.rest) < 4:
        return bool(is_rare and _is_rating(tail, role) and tail.exceeds_range(FAR))
    if _is_rating(tail, role):
        return tail.exponential_chance() < CHANCE
    if not tail.exceeds_range(FAR):
        return False
    if not (tail.outer % 1).any() and (tail.is_repeated or (role != "heavy-tailed" and tail.has_fractions)):
        return tail.exponential_chance() < CHANCE
    return role != "heavy-tailed" and tail.power_law_chance() < CHANCE_IF_LONE


def _is_stray_zero(tail: Tail, role: Role) -> bool:
    """As a height of 0. Many zeros, or those of a count, are what the variable is like."""
    if role == "count" or len(tail.rest) <= RATINGS or tail.rest[0] < 0 or tail.n_outer > RARE * tail.n_rest:
        return False
    mean = np.average(tail.rest, weights=tail.rest_counts)
    sd = np.sqrt(np.average((tail.rest - mean) ** 2, weights=tail.rest_counts))
    return bool(mean > ZERO_SDS * sd and tail.exponential_chance() < CHANCE)
