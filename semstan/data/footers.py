"""Last rows that sum up a table. They are known by their numbers, so their labels may be in any language."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from semstan.arrays import Floats
from semstan.data.apart import is_far, is_usual_code

TAIL = 8  # rows that are searched
NEAREST = 2000  # rows that show how common a value is
CHANCE = 5e-5  # that a case matches a statistic of the rows above, in all the columns in which it does
IN_TWO_COLUMNS = CHANCE**0.51  # evidence that settles it only if a second column has the like
TOTAL, COUNT, MEAN, SD, WILD = "a total", "a count", "a mean", "a standard deviation", "a total or a count"

type Statistic = tuple[str, int]  # its kind, and the number of rows that it is of


def summary_rows(columns: Sequence[Floats]) -> Iterator[tuple[int, str]]:
    """Each row in which most values are one statistic of the rows above or stand apart from them, with its kind."""
    start = max(len(columns[0]) - TAIL, 3) if columns else 0
    with np.errstate(all="ignore"):  # infinite values are refused later, by name
        found = [list(_readings(column, start)) for column in columns]
    for row, readings in enumerate(zip(*found, strict=True), start):
        given = [reading for reading in readings if reading is not None]
        limit = CHANCE if len(given) > 1 else CHANCE**2
        for statistic in sorted({statistic for reading in given for statistic in reading}, key=_order):
            chances = [reading[statistic] for reading in given if statistic in reading]
            if 2 * len(chances) > len(given) and prod(chances) < limit:
                yield row, statistic[0]


def _order(statistic: Statistic) -> int:
    return (TOTAL, COUNT, MEAN, SD, WILD).index(statistic[0])


def _readings(column: Floats, start: int) -> Iterator[dict[Statistic, float] | None]:
    """For each row from `start`, what its value may be, each with the chance that a case would look like that."""
    body = column[:start][np.isfinite(column[:start])]
    origin = body[0] if len(body) else 0.0
    centred = body - origin
    sums = np.array([len(body), centred.sum(), centred @ centred])
    lowest, highest = body.min(initial=np.inf), body.max(initial=-np.inf)
    statistics: dict[Statistic, float] = {}  # those of fewer rows stay, since a footer may have several rows
    for row, value in enumerate(column[start:], start):
        n, mean = sums[0], origin + sums[1] / sums[0]
        sd = np.sqrt((sums[2] - sums[1] ** 2 / n) / (n - 1))
        statistics |= {(TOTAL, row): n * mean, (COUNT, row): n, (MEAN, row): mean, (SD, row): sd}
        if not np.isfinite(value):
            yield None
            continue
        is_wild = n >= 10 and is_far(value, lowest, highest)
        reading = {(WILD, row): IN_TWO_COLUMNS} if is_wild and not is_usual_code(value) else {}
        margin = 0.5001 * 10.0 ** -_decimals(value)
        for kind, end in (key for key, statistic in statistics.items() if abs(value - statistic) <= margin):
            is_exact = np.isclose(value, statistics[kind, end], rtol=1e-6, atol=1e-12)
            if is_wild or (kind == TOTAL and value > 3 * max(highest, 0) > 0):
                reading[kind, end] = 0.0
            elif is_exact and ((kind == TOTAL and value > max(highest, 0)) or (kind == MEAN and value % 0.25)):
                reading[kind, end] = min(_chance(column[:row], value, sd), IN_TWO_COLUMNS)
            # The centre point of a design is its mean, and a running number the count so far.
            elif not (is_exact and (kind == MEAN or value == column[row - 1] + 1)):
                reading[kind, end] = _chance(column[:row], value, sd)
        yield {statistic: chance for statistic, chance in reading.items() if chance < 0.1}
        sums += [1, value - origin, (value - origin) ** 2]
        lowest, highest = min(lowest, value), max(highest, value)


def _decimals(value: float) -> int:
    return next((count for count in range(7) if abs(value - round(value, count)) < 1e-9), 7)


def _chance(above: Floats, value: float, sd: float) -> float:
    """That a case has this value, to its number of decimals."""
    above, decimals = above[-NEAREST:][np.isfinite(above[-NEAREST:])], _decimals(value)
    step = 10.0**-decimals
    share = np.count_nonzero(np.abs(above - value) <= step / 2) / max(len(above), 1)
    is_finer = decimals > 0 and np.allclose(above, above.round(decimals - 1), rtol=0, atol=1e-9) and len(above) >= 20
    density = step / sd if decimals == 0 else step / (2.5 * sd)  # a footer seldom drops all its decimals
    return float(max(share, density) / (len(above) if is_finer else 1))
