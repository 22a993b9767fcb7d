"""Values that stand apart from the rest of their column, as codes for missing values and totals do.

An honest tail thins out gradually, however heavy it is. A code lies beyond a gap that the spacing of the values next
to it can't explain, and the more usual it is as a code, the less of a gap it takes.
"""

import re
from typing import Literal

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.column import LARGEST_VALUE
from semstan.data.gaps import FEW, Gap, is_far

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


def is_usual_code(value: float) -> bool:
    """Such as 8, -9, 77, 98, 999 and 99.9."""
    return _USUAL.fullmatch(f"{abs(value):.7g}" if value % 1 else f"{abs(value):.0f}") is not None


def standing_apart(column: Floats, role: Role) -> list[float]:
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
        gap = Gap(values[:number], counts[:number], values[number:end], counts[number:end])
        if all(_is_usual_beside(value, gap.rest[0]) for value in gap.outer):
            is_apart = _is_token_negative(gap, role) or _is_beyond_the_tail(gap, role)
        else:
            is_apart = _is_stray_zero(gap, role) if gap.outer[-1] == 0 else _is_remote(gap, role)
        if is_apart:
            return gap.outer.tolist()
    return []


def _is_usual_beside(value: float, nearest: float) -> bool:
    if value > nearest:
        return value > 0 and is_usual_code(value)
    return value < 0 and (is_usual_code(value) or (nearest >= 0 and value in range(-9, 0)))


def _is_rating(gap: Gap, role: Role) -> bool:
    """Whether the rest is an ordinal item, or a short run of whole numbers that does not thin out as counts do."""
    if role in ("ordinal", "count") or len(gap.rest) > RATINGS:
        return role == "ordinal"
    lowest, highest = sorted(gap.rest[[0, -1]])
    if not np.array_equal(np.sort(gap.rest), np.arange(lowest, highest + 1)) or lowest not in (0, 1, -highest):
        return False
    counts = gap.rest_counts[gap.rest.argsort()]
    if lowest == 0:
        return bool(counts[-1] >= max(4, 0.02 * gap.n_rest))
    return bool(counts[-1] >= max(0.005 * gap.n_rest, 3 if counts.argmax() == 0 else 1))


def _is_beyond_the_tail(gap: Gap, role: Role) -> bool:
    """For usual codes. One close to the rest may be the value at which a scale is cut off."""
    is_digit = abs(gap.outer[0]) < 10
    if (is_digit and gap.n_rest < FEW_ROWS) or not gap.exceeds_range(0.1) or _belongs_to_scale(gap, role):
        return False
    if _is_rating(gap, role):
        skips_two_points = len(gap.rest) <= RATINGS and gap.width >= 3 * gap.spacings.max()
        return bool((skips_two_points and gap.outer[0] != 7) or gap.exponential_chance() < CHANCE_IN_RATINGS)
    is_far_out = gap.width > FAR * gap.spacings.min() and gap.exceeds_range(0.3)
    if gap.has_fractions or (is_far_out and (gap.is_repeated or not is_digit or gap.rest[0] > 9)):
        return gap.exponential_chance() < CHANCE_IF_ODD
    is_lone_digit = is_digit and gap.outer_counts.sum() == 1 and len(gap.rest) > 2  # as skewed counts have
    return gap.exponential_chance() < (CHANCE**2 if is_lone_digit else CHANCE)


def _belongs_to_scale(gap: Gap, role: Role) -> bool:
    """As in 1, 3, 9, in -2, -1, 1, 2, and in the times 0, 1, 2, 3, 9 at which everybody was measured."""
    if len(gap.rest) > FEW:
        return False
    is_unit = gap.is_even and gap.spacings[0] <= 1
    if gap.width <= gap.spacings.max() * (1.5 if is_unit else 3):
        return True
    counts = np.concatenate([gap.outer_counts, gap.rest_counts])
    is_balanced = len(counts) > 3 and counts.max() < 1.25 * counts.min() and abs(gap.outer[0]) < 10
    is_a_week = gap.outer[0] == 7 and 2 * gap.outer_counts[0] > gap.rest_counts.mean()
    is_mirrored = gap.width <= 2 and gap.outer[0] == -gap.rest[-1]
    return bool(is_mirrored or (role == "covariate" and (is_balanced or is_a_week)))


def _is_token_negative(gap: Gap, role: Role) -> bool:
    """Where nothing else is negative: -99, or -1 below ratings from 1, among fractions, or among large numbers."""
    if gap.outer[-1] > 0 or gap.rest[0] < 0:
        return False
    if gap.outer[-1] <= -10:
        return True
    if _is_rating(gap, role) and np.array_equal(gap.rest[:4], [1, 2, 3, 4]) and gap.rest_counts[0] > 2:
        return bool(gap.outer[0] != -gap.rest[-1] or gap.width > 2)
    smallest, times = gap.rest[0] or gap.rest[1], 10 if gap.is_repeated else 100
    return bool(len(gap.rest) > FEW and (smallest > -gap.outer[-1] * times or np.mean(gap.rest % 1 > 0) > 0.6))


def _is_remote(gap: Gap, role: Role) -> bool:
    """For values that are no usual codes, such as totals. One that no other case has must defy the heaviest tail."""
    is_rare = gap.outer_counts.sum() <= RARE * gap.n_rest
    is_second_stretch = not is_rare and sum(not is_usual_code(value) for value in gap.outer) > 2
    if gap.n_rest < 2 * FEW_ROWS or 0 in gap.outer or is_second_stretch:
        return False
    if len(gap.rest) < 4:
        return bool(is_rare and _is_rating(gap, role) and gap.exceeds_range(FAR))
    if _is_rating(gap, role):
        return gap.exceeds_range(FAR_FROM_RATINGS) and gap.exponential_chance() < CHANCE
    if not gap.exceeds_range(FAR):
        return False
    if not (gap.outer % 1).any() and (gap.is_repeated or (role != "heavy-tailed" and gap.has_fractions)):
        return gap.exponential_chance() < CHANCE
    return role != "heavy-tailed" and gap.power_law_chance() < CHANCE_IF_LONE


def _is_stray_zero(gap: Gap, role: Role) -> bool:
    """As a height of 0. Many zeros, or those of a count, are what the variable is like."""
    if role == "count" or len(gap.rest) <= RATINGS or gap.rest[0] < 0 or gap.outer_counts.sum() > RARE * gap.n_rest:
        return False
    mean = np.average(gap.rest, weights=gap.rest_counts)
    sd = np.sqrt(np.average((gap.rest - mean) ** 2, weights=gap.rest_counts))
    return bool(mean > ZERO_SDS * sd and gap.exponential_chance() < CHANCE)
