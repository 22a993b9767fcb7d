"""Last rows that sum up a table. They are known by their numbers, so their labels may be in any language."""

from collections.abc import Iterator, Sequence
from math import prod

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
KINDS = (TOTAL, COUNT, MEAN, SD, SD_BY_N, VARIANCE, STANDARD_ERROR, MEDIAN, OUTLYING)  # in the order of trying

type Statistic = tuple[str, int]  # its kind, and the number of rows that it is of


def summary_rows(columns: Sequence[Floats]) -> Iterator[tuple[int, str]]:
    """Each row in which most values are one statistic of the rows above or are outliers, with its kind."""
    start = max(len(columns[0]) - TAIL, 3) if columns else 0
    with np.errstate(all="ignore"):  # infinite values are refused later, by name
        found = [list(_matches(column, start)) for column in columns]
    for row, matches in enumerate(zip(*found, strict=True), start):
        given = [match for match in matches if match is not None]
        limit = CHANCE if len(given) > 1 else CHANCE**2
        statistics = {statistic for match in given for statistic in match}
        for statistic in sorted(statistics, key=lambda statistic: KINDS.index(statistic[0])):
            chances = [match[statistic] for match in given if statistic in match]
            if 2 * len(chances) > len(given) and prod(chances) < limit:
                yield row, statistic[0]


def _matches(column: Floats, start: int) -> Iterator[dict[Statistic, float] | None]:
    """For each row from `start`, the statistics that its value matches, each with the probability that a case would."""
    body = column[:start][np.isfinite(column[:start])]
    origin = body[0] if len(body) else 0.0
    centred = body - origin
    sums = np.array([len(body), centred.sum(), centred @ centred])
    lowest, highest = body.min(initial=np.inf), body.max(initial=-np.inf)
    statistics: dict[Statistic, float] = {}  # those of fewer rows stay, since a footer may have several rows
    for row, value in enumerate(column[start:], start):
        n, mean = sums[0], origin + sums[1] / sums[0]
        sd = np.sqrt((sums[2] - sums[1] ** 2 / n) / (n - 1))
        latest = {TOTAL: n * mean, COUNT: n, MEAN: mean, SD: sd, SD_BY_N: sd * np.sqrt(1 - 1 / n), VARIANCE: sd**2}
        latest[STANDARD_ERROR] = sd / np.sqrt(n)
        if 0 < n <= NEAREST:  # one more median does nothing to a longer column
            latest[MEDIAN] = np.nanmedian(column[:row])
        statistics |= {(kind, row): statistic for kind, statistic in latest.items()}
        if not np.isfinite(value):
            yield None
            continue
        is_outlying = n >= 10 and is_far(value, lowest, highest, FAR)
        match = {(OUTLYING, row): IN_TWO_COLUMNS} if is_outlying and not is_usual_code(value) else {}
        margin = 0.5001 * 10.0 ** -_decimals(value)
        for (kind, end), statistic in statistics.items():
            if abs(value - statistic) <= margin:
                chance = _chance_of_match(kind, statistic, value, column[:row], (lowest, highest), sd)
                match[kind, end] = 0.0 if is_outlying else chance
        yield {statistic: chance for statistic, chance in match.items() if chance < 0.1}
        sums += [1, value - origin, (value - origin) ** 2]
        lowest, highest = min(lowest, value), max(highest, value)


def _chance_of_match(
    kind: str, statistic: float, value: float, above: Floats, limits: tuple[float, float], sd: float
) -> float:
    """The probability that a case has this `value`, the `statistic` of the rows `above` after rounding."""
    highest, is_exact = max(limits[1], 0), np.isclose(value, statistic, rtol=1e-6, atol=1e-12)
    if (kind == TOTAL and value > 3 * highest > 0) or (
        kind == COUNT and value >= LEAST_COUNT and is_far(value, *limits, 1)
    ):
        return 0.0
    if is_exact and value == above[-1] + 1:  # a running number is the count so far
        return 1.0
    if is_exact and kind in (MEAN, MEDIAN):
        # A design's centre point is its mean, and so is an imputed value, which other cases have too.
        if not value % 0.25 or np.count_nonzero(above == value) > (kind == MEDIAN):
            return 1.0
        return min(_chance(above, value, sd), IN_TWO_COLUMNS if kind == MEAN else 1.0)
    is_large = is_exact and value > highest and (kind == TOTAL or (kind == COUNT and value >= LEAST_COUNT))
    is_telling = is_large or (value % 1 and is_far(value, *limits, 0.1))
    return min(_chance(above, value, sd), IN_TWO_COLUMNS if is_telling else 1.0)


def _decimals(value: float) -> int:
    return next((count for count in range(7) if abs(value - round(value, count)) < 1e-9), 7)


def _chance(above: Floats, value: float, sd: float) -> float:
    """The probability that a case has this value, to its number of decimals."""
    above, decimals = above[-NEAREST:][np.isfinite(above[-NEAREST:])], _decimals(value)
    step = 10.0**-decimals
    share = np.count_nonzero(np.abs(above - value) <= step / 2) / max(len(above), 1)
    is_finer = decimals > 0 and np.allclose(above, above.round(decimals - 1), rtol=0, atol=1e-9) and len(above) >= 20
    density = step / sd if decimals == 0 else step / (2.5 * sd)  # a footer seldom drops all its decimals
    return float(max(share, density) / (len(above) if is_finer else 1))
