"""The `time=` column as people have it: numbers, dates, clock times, periods, or any of those as text."""

import re
import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from semstan.arrays import Floats
from semstan.data.clock import DAY, DAYS, MONTHS, NUMBERS, PERIODS, SECONDS, Clock
from semstan.data.column import Column
from semstan.errors import SemstanError

YEARS = 1800, 2200  # whole numbers such as 20240131 and 202401 are dates if their years all lie between these
_OFFSET = re.compile(r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$")
_TIME_OF_DAY = re.compile(r"\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?")
_PERIODS = {"M": re.compile(r"(\d{4})[-/M](0[1-9]|1[0-2])"), "Q": re.compile(r"(\d{4})[- ]?[Qq]([1-4])")}


class Times(NamedTuple):
    """The times as `labels`, and as numbers in each unit that they can be counted in; NaN is a missing time."""

    labels: pd.Index
    counts: dict[str, Floats]

    def take(self, rows: slice) -> "Times":
        return Times(self.labels[rows], {unit: own[rows] for unit, own in self.counts.items()})

    @property
    def numbers(self) -> Floats:
        return next(iter(self.counts.values()))


def read_times(column: Column) -> Times:
    series = column.series
    if isinstance(series.dtype, pd.CategoricalDtype) and series.cat.categories.dtype.kind != "O":
        series = series.astype(object).infer_objects()
    if isinstance(series.dtype, pd.PeriodDtype):
        return _of_periods(pd.PeriodIndex(series))
    if series.dtype.kind == "M":
        return _of_dates(pd.DatetimeIndex(series))
    if series.dtype.kind == "m" or pd.api.types.infer_dtype(series) == "timedelta":
        return _of_durations(pd.TimedeltaIndex(series))
    if series.dtype.kind == "O" and (found := _of_text(column)):
        return found
    return _of_numbers(column)


def positions(clock: Clock) -> Floats:
    """Each row's time in steps, before it was moved to an occasion."""
    times = clock.times
    if isinstance(times, pd.DatetimeIndex):
        counts = _of_dates(times).counts[clock.unit]
    elif isinstance(times, pd.TimedeltaIndex):
        counts = _of_durations(times).numbers
    else:
        counts = _of_periods(times).numbers if isinstance(times, pd.PeriodIndex) else np.asarray(times, dtype=float)
    return (counts - clock.origin) / clock.step


def _of_numbers(column: Column) -> Times:
    numbers = column.numbers
    for row in np.flatnonzero(np.isinf(numbers))[:1]:
        raise SemstanError(f"The column {column.name} is {column.value_at(int(row))}. Correct it, or remove the row.")
    given = numbers[~np.isnan(numbers)]
    is_whole = bool((given % 1 == 0).all())
    for digits, layout in ((4, "%Y%m%d"), (2, "%Y%m")):
        years = given // 10**digits
        if is_whole and len(given) and YEARS[0] < years.min() and years.max() < YEARS[1]:
            with suppress(ValueError):
                dates = pd.to_datetime(pd.Index(numbers).astype("Int64").astype("string"), format=layout)
                return _of_dates(dates) if digits == 4 else _of_periods(dates.to_period("M"))
    fits = is_whole and len(given) == len(numbers) and np.abs(given).max() < 2**62
    return Times(pd.Index(numbers.astype(np.int64) if fits else numbers), {NUMBERS: numbers})


def _of_periods(periods: pd.PeriodIndex) -> Times:
    if periods.freqstr[0] not in "MQY":
        return _of_dates(periods.to_timestamp())
    return Times(periods, {PERIODS: np.where(periods.isna(), np.nan, periods.asi8)})


def _of_durations(durations: pd.TimedeltaIndex) -> Times:
    return Times(durations, {SECONDS: np.asarray(durations / pd.Timedelta(1, "s"))})


def _of_dates(dates: pd.DatetimeIndex, local: pd.DatetimeIndex | None = None) -> Times:
    """`local` is what the clock showed, where that can't be told from the time zone."""
    local, epoch = dates.tz_localize(None) if local is None else local, pd.Timestamp(0, unit="s")
    elapsed = (dates if dates.tz is None else dates.tz_convert(None)) - epoch
    counts = {
        SECONDS: np.asarray(elapsed / pd.Timedelta(1, "s")),
        DAYS: np.asarray((local - epoch) / pd.Timedelta(1, "s")) / DAY,
        MONTHS: np.asarray(12 * local.year + local.month, dtype=float),
    }
    return Times(dates, counts)


def _of_text(column: Column) -> Times | None:
    """None if the texts are numbers. Python's dates and times are read by their text too."""
    codes, texts = column.named
    if not texts or not column.holds_words_or_times:
        return None

    def by_row(values: pd.Index) -> pd.Index:
        return values.take(codes, allow_fill=True, fill_value=np.nan)

    for frequency, pattern in _PERIODS.items():
        if all(map(pattern.fullmatch, texts)):
            spelled = [pattern.sub(r"\1Q\2" if frequency == "Q" else r"\1-\2", text) for text in texts]
            return _of_periods(by_row(pd.PeriodIndex(spelled, freq=frequency)))
    if all(map(_TIME_OF_DAY.fullmatch, texts)):
        return _of_durations(by_row(pd.to_timedelta([text + ":00" * (text.count(":") == 1) for text in texts])))
    local = [_OFFSET.sub(r"\1", text) for text in texts]
    if (dates := _dates(column, local)) is not None:
        if local == texts:
            return _of_dates(by_row(dates))
        with suppress(ValueError):
            return _of_dates(by_row(pd.to_datetime(texts, format="ISO8601", utc=True)), by_row(dates))
    if column.is_declared and column.is_ordered:
        places = column.places(column.declared_categories) + 1
        return Times(pd.Index(places), {NUMBERS: places})
    read = pd.to_datetime(local, format="ISO8601", errors="coerce")
    row = int(np.argmax(codes == np.argmax(read.isna())))
    raise SemstanError(
        f"The column {column.name} holds {column.value_at(row)}, which can't be read as a number or a date. Write "
        "dates as 2024-03-01 or 2024-03-01 09:30, or convert the column with pandas.to_datetime(values, format=...)."
    )


def _dates(column: Column, texts: list[str]) -> pd.DatetimeIndex | None:
    """In the one layout that fits them all."""
    with suppress(ValueError):
        return pd.to_datetime(texts, format="ISO8601")
    found = {}
    with warnings.catch_warnings(action="ignore"):  # that a guess goes against `dayfirst`
        layouts = {guess_datetime_format(text, dayfirst=first) for first in (True, False) for text in texts[:40]}
    for layout in sorted(one for one in layouts if one and not re.match(r"%Y.?%d", one)):
        with suppress(ValueError):
            found[layout] = pd.to_datetime(texts, format=layout)
    dates = next(iter(found.values()), None)
    for other in found.values():
        for code in np.flatnonzero(other != dates)[:1]:
            row = int(np.argmax(column.named[0] == code))
            raise SemstanError(
                f"{column.name} holds dates such as {column.value_at(row)}, where either the day or the month "
                f"may come first. Write them as 2024-03-01, or convert them with pandas.to_datetime and "
                f"{' or '.join(f'format={layout!r}' for layout in found)}."
            )
    return dates
