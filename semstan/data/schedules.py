"""Covariates that keep to a schedule, as a weekend does. They are known at skipped occasions too."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset, Schedule

ALIKE = 1e-7  # of a column's SD: what rounding leaves between two cycles of a sine
LONGEST_PERIOD = 366  # a year of days
FIRST_LOOK = 500  # rows of one series, which rule out most periods at little cost
FEWEST_REPEATS = 6  # of values other than the commonest, as four weekends give. Fewer could agree by chance


def schedule_of(dataset: Dataset, name: str) -> Schedule | None:
    """The first that all of the values keep to, and that enough of them repeat."""
    assert dataset.occasion is not None
    seen = np.flatnonzero(~np.isnan(column := dataset.column(name)))
    alike = ALIKE * column[seen].std()
    longest = seen[dataset.series[seen] == np.bincount(dataset.series[seen]).argmax()][:FIRST_LOOK]
    varying = seen[_ranges(dataset.series[seen], column[seen]) > alike]
    for schedule in _candidates(int(np.ptp(dataset.occasion))):
        if all(_ranges(_slots(dataset, schedule, rows), column[rows]).max() <= alike for rows in (longest, seen)):
            first = np.unique(_slots(dataset, schedule, varying), return_index=True)[1]
            repeats = np.unique(np.rint(np.delete(column[varying], first) / alike), return_counts=True)[1]
            if repeats.sum() - repeats.max(initial=0) >= FEWEST_REPEATS:
                return schedule
    return None


def _candidates(span: int) -> Iterator[Schedule]:
    """Those that tell the most occasions come first."""
    periods = range(2, min(span // 2, LONGEST_PERIOD) + 1)
    yield from (Schedule(period, shared) for period in periods for shared in (True, False))
    yield Schedule(0, True)


def _slots(dataset: Dataset, schedule: Schedule, rows: Ints, steps: Ints | int = 0) -> Ints:
    """A number that occasions share if the schedule gives them one value, for those so many `steps` after the rows."""
    assert dataset.occasion is not None
    owner, occasion = (dataset.group if schedule.shared else dataset.series)[rows], dataset.occasion[rows] + steps
    return (occasion % schedule.period if schedule.period else occasion) * (owner.max(initial=0) + 1) + owner


def _ranges(slots: Ints, values: Floats) -> Floats:
    """For each value, the range of those in its slot."""
    slots = np.unique(slots, return_inverse=True)[1]
    lowest, highest = np.full(len(slots), np.inf), np.full(len(slots), -np.inf)
    np.minimum.at(lowest, slots, values)
    np.maximum.at(highest, slots, values)
    return (highest - lowest)[slots]


def scheduled(dataset: Dataset, name: str, rows: Ints, steps: Ints) -> Floats:
    """The value so many occasions after these rows. It is NaN where no row tells it."""
    seen = np.flatnonzero(~np.isnan(column := dataset.column(name)))
    slots = _slots(dataset, dataset.schedules[name], np.r_[seen, rows], np.r_[0 * seen, steps])
    slots = np.unique(slots, return_inverse=True)[1]
    table = np.full(len(slots), np.nan)
    table[slots[: len(seen)]] = column[seen]
    return table[slots[len(seen) :]]


def with_every_occasion(dataset: Dataset, outcomes: Collection[str]) -> Dataset:
    """Each series in order, with a row for each skipped occasion in which the `outcomes` are missing unless scheduled.

    Covariates that are no trend keep their last value, on which nothing then depends.
    """
    assert dataset.occasion is not None
    places = grid_places(dataset)
    order = np.argsort(places)
    source = np.repeat(order, np.diff(places[order], append=places.max() + 1))
    steps, whole = np.arange(len(source)) - places[source], dataset.take(source)
    values, skipped = whole.values.copy(order="F"), steps > 0
    values[np.ix_(skipped, [*map(dataset.names.index, outcomes)])] = np.nan
    for name in dataset.trends:
        values[:, dataset.names.index(name)] = dataset.trend_at(name, source, steps)
    for name in dataset.schedules:
        values[skipped, dataset.names.index(name)] = scheduled(dataset, name, source[skipped], steps[skipped])
    return replace(whole, values=values, occasion=dataset.occasion[source] + steps)


def with_scheduled_occasions(dataset: Dataset, outcomes: Collection[str]) -> Dataset:
    """The same, without the rows that have none of the `outcomes`; but each series keeps its first."""
    whole = with_every_occasion(dataset, outcomes)
    is_first = np.diff(whole.series, prepend=-1) != 0
    return whole.take(np.flatnonzero(is_first | ~np.isnan(whole.columns(list(outcomes))).all(axis=1)))


def grid_places(dataset: Dataset) -> Ints:
    """Where each row stands among all occasions, group by group and series by series."""
    assert dataset.occasion is not None
    order = np.lexsort((dataset.occasion, dataset.series, dataset.group))
    steps = np.where(np.diff(dataset.series[order]), 1, np.diff(dataset.occasion[order]))
    return np.append(0, steps.cumsum())[np.argsort(order)]


def schedule_note(names: Sequence[str], schedule: Schedule) -> str:
    values = f"The values of {', '.join(names)}"
    if schedule.period:
        return f"{values} repeat every {schedule.period} occasions, and are taken to do so at skipped and future ones."
    return f"{values} are the same for all at each occasion, so the others' rows give them where one is skipped."
