"""Last rows that sum up a table. They are known by their numbers, so their labels may be in any language."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isnan, prod
from statistics import median

import numpy as np

from semstan.arrays import Floats
from semstan.data.outliers import FAR, is_far, is_usual_code

TAIL = 8  # rows that are searched
LEAST_COUNT = 10  # below which a rating may well be the number of rows above it
NEAREST = 2000  # rows that show how common a value is
CHANCE = 5e-5  # that a case matches a statistic of the rows above, in all the columns in which it does
IN_TWO_COLUMNS = CHANCE**0.51  # evidence that settles it only if a second column has the like
TOTAL, COUNT, MEAN, MEDIAN, OUTLYING = "a total", "a count", "a mean", "a median", "a total or a count"
SD, SD_BY_N, VARIANCE = "a standard deviation", "a population standard deviation", "a variance"
STANDARD_ERROR = "a standard error"
KINDS = (TOTAL, COUNT, MEAN, SD, SD_BY_N, VARIANCE, STANDARD_ERROR, MEDIAN)  # in the order of trying


def summary_rows(columns: Sequence[Floats]) -> Iterator[tuple[int, str]]:
    """Each row in which most values are one statistic of the rows above or are outliers, with its kind."""
    if not columns or len(columns[0]) <= (start := max(len(columns[0]) - TAIL, 3)):
        return
    with np.errstate(all="ignore"):  # infinite values are refused later, by name
        running = np.array([_running_statistics(column, start) for column in columns])
        last = np.array([column[start:] for column in columns])
        is_rounded = np.array([abs(last - last.round(decimals)) < 1e-9 for decimals in range(7)])
        steps = 10.0 ** -np.where(is_rounded.any(axis=0), is_rounded.argmax(axis=0), 7)
        # By column, kind, the row before which the statistic ends, and the row of the value.
        matches = abs(last[:, None, None] - running[:, :-2, :, None]) <= 0.5001 * steps[:, None, None]
    # Statistics of fewer rows count too, since a footer may have several rows.
    agreed = np.triu(2 * matches.sum(axis=0) > np.isfinite(last).sum(axis=0))
    extreme = 2 * ((last < running[:, -2]) | (last > running[:, -1])).sum(axis=0) > np.isfinite(last).sum(axis=0)
    for at in np.flatnonzero(agreed.any(axis=(0, 1)) | extreme).tolist():
        row = start + at
        cells = {
            place: _Cell(last[place, at], steps[place, at], columns[place][:row], *running[place, [1, 3, -2, -1], at])
            for place in np.flatnonzero(np.isfinite(last[:, at])).tolist()
        }
        for kind, end in np.argwhere(agreed[..., at]):
            places = np.flatnonzero(matches[:, kind, end, at]).tolist()
            if _is_unlikely([cells[p].chance_of_match(KINDS[kind], running[p, kind, end]) for p in places], len(cells)):
                yield row, KINDS[kind]
        outliers = [cell for cell in cells.values() if cell.is_outlying and not is_usual_code(cell.value)]
        if _is_unlikely([IN_TWO_COLUMNS] * len(outliers), len(cells)):
            yield row, OUTLYING


def _is_unlikely(chances: list[float], n_values: int) -> bool:
    """Whether most of a row's values match, and a case would hardly match in them all."""
    small = [chance for chance in chances if chance < 0.1]
    return 2 * len(small) > n_values and prod(small) < (CHANCE if n_values > 1 else CHANCE**2)


def _running_statistics(column: Floats, start: int) -> Floats:
    """Of the values above each row from `start`: each of `KINDS`, then the minimum and the maximum."""
    body, tail = (
        column[:start][np.isfinite(column[:start])],
        np.where(np.isinf(column[start:-1]), np.nan, column[start:-1]),
    )
    origin = body[0] if len(body) else 0.0
    centred, added = body - origin, tail - origin
    parts = [[len(body), *np.isfinite(tail)], [centred.sum(), *added], [centred @ centred, *added**2]]
    n, total, squares = np.nancumsum(parts, axis=1)
    mean, sd = origin + total / n, np.sqrt((squares - total**2 / n) / (n - 1))
    medians = np.full(len(n), np.nan)
    if len(body) <= NEAREST:  # one more median does nothing to a longer column
        ordered = np.sort(column[:start][~np.isnan(column[:start])]).tolist()
        for at, value in enumerate(column[start:].tolist()):
            medians[at] = median(ordered) if 0 < n[at] <= NEAREST else np.nan
            if not isnan(value):
                ordered.append(value)
    ends = np.fmin.accumulate([body.min(initial=np.inf), *tail]), np.fmax.accumulate([body.max(initial=-np.inf), *tail])
    return np.array([n * mean, n, mean, sd, sd * np.sqrt(1 - 1 / n), sd**2, sd / np.sqrt(n), medians, *ends])


@dataclass
class _Cell:
    """A value, the `step` to which it is rounded, and the values `above` it with their number, SD and range."""

    value: float
    step: float
    above: Floats
    n: float
    sd: float
    lowest: float
    highest: float

    @property
    def is_outlying(self) -> bool:
        return self.n >= 10 and is_far(self.value, self.lowest, self.highest, FAR)

    def chance_of_match(self, kind: str, statistic: float) -> float:
        """The probability that a case has this value, which is the `statistic` of rows above after rounding."""
        value, highest, limits = self.value, max(self.highest, 0), (self.lowest, self.highest)
        is_count, is_exact = (
            kind == COUNT and value >= LEAST_COUNT,
            abs(value - statistic) <= 1e-12 + 1e-6 * abs(statistic),
        )
        if self.is_outlying or (kind == TOTAL and value > 3 * highest > 0) or (is_count and is_far(value, *limits, 1)):
            return 0.0
        if is_exact and value == self.above[-1] + 1:  # a running number is the count so far
            return 1.0
        if is_exact and kind in (MEAN, MEDIAN):
            # A design's centre point is its mean, and so is an imputed value, which other cases have too.
            if not value % 0.25 or np.count_nonzero(self.above == value) > (kind == MEDIAN):
                return 1.0
            return min(self.chance, IN_TWO_COLUMNS if kind == MEAN else 1.0)
        is_large = is_exact and value > highest and (kind == TOTAL or is_count)
        is_telling = is_large or (value % 1 and is_far(value, *limits, 0.1))
        return min(self.chance, IN_TWO_COLUMNS if is_telling else 1.0)

    @cached_property
    def chance(self) -> float:
        """The probability that a case has this value, to its number of decimals."""
        above, step = self.above[-NEAREST:][np.isfinite(self.above[-NEAREST:])], self.step
        share = np.count_nonzero(np.abs(above - self.value) <= step / 2) / max(len(above), 1)
        is_finer = (
            step < 1 and len(above) >= 20 and (abs(above - above.round(round(-np.log10(step)) - 1)) <= 1e-9).all()
        )
        with np.errstate(all="ignore"):
            density = step / self.sd if step == 1 else step / (2.5 * self.sd)  # a footer seldom drops all its decimals
        return float(max(share, density) / (len(above) if is_finer else 1))
