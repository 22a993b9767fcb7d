"""Each row's occasion, from its time: the grid, and what is refused about it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from semstan.arrays import Flags, Floats, Ints
from semstan.data.clock import DAY, DAYS, MONTHS, NUMBERS, PERIODS, SECONDS, Clock, span_text, time_text
from semstan.data.dataset import Dataset
from semstan.data.grid import cells, common_step, regularity
from semstan.data.times import Times
from semstan.errors import SemstanError
from semstan.options import Options, duration

# Shares of a series' successive rows that are one step apart. With few, the grid is likelier a mistake than meant.
FEW_NEIGHBOURS, TOO_FEW_UNASKED, TOO_FEW = 0.25, 0.1, 0.01
MOST_OCCASIONS, MOST_FOR_A_ROW = 100_000, 100  # a series beyond both has a mistyped time
MONTH, MONTH_SLACK = 365.25 / 12, 6  # in days; the slack covers February, and months' last working days


class Timetable:
    """A source's rows with their `series`, which is -1 for a row without one. `place` says where a row is."""

    def __init__(self, times: Times, series: Ints, options: Options, place: Callable[[int], str]) -> None:
        assert options.time is not None
        self.times, self.series, self.options, self.place, self.name = times, series, options, place, options.time

    def added_to(self, dataset: Dataset, keep: Flags, lags: set[int], fitted: Clock | None = None) -> Dataset:
        """`dataset` has the rows to `keep`, but all tell the step. New data get the grid of the `fitted` ones."""
        known = ~np.isnan(self.times.numbers)
        if len(lacking := np.flatnonzero(keep & ~known)):
            others = f" and {len(lacking) - 1} more" if len(lacking) > 1 else ""
            raise SemstanError(
                f"{self.name} is missing in {self.place(int(lacking[0]))}{others}. Fill it in, or remove such rows."
            )
        rows = self._in_order(keep)
        self._require_distinct(rows)
        unit, step = (fitted.unit, fitted.step) if fitted else self._step(self._in_order(known & (self.series >= 0)))
        if unit not in self.times.counts:
            raise SemstanError(f"The column {self.name} must be of the same kind as in the data that were fitted.")
        counts = self.times.counts[unit][rows]
        origin = fitted.origin if fitted else float(counts.min())
        clock = Clock(self.name, self.times.labels[keep], unit, step, origin)
        occasion = np.zeros(len(keep), np.intp)
        occasion[rows] = cells((counts - origin) / step, self.series[rows])
        self._require_own_cells(rows, occasion[rows], clock)
        notes = list(self._judged(rows, occasion[rows], clock, lags)) if lags and not fitted else []
        if self.name in dataset.names:
            notes += self._as_trend(dataset.column(self.name), dataset.series, keep, occasion[keep], clock)
        return replace(dataset, occasion=occasion[keep], clock=clock, notes=(*dataset.notes, *notes))

    def _as_trend(self, column: Floats, series: Ints, keep: Flags, occasion: Ints, clock: Clock) -> list[str]:
        """Write the time as a predictor into `column`. It follows the grid, so it is known at skipped occasions too."""
        if clock.unit != NUMBERS:
            column[:] = occasion
            first = self.times.labels[np.nanargmin(np.where(keep, self.times.numbers, np.nan))]
            return [f"As a predictor, {self.name} counts steps of {clock.step_text} since {time_text(first)}."]
        line = clock.step * occasion
        line += (np.bincount(series, column - line) / np.maximum(np.bincount(series), 1))[series]
        if np.abs(line - column).max() < 1e-7 * clock.step:
            return []
        column[:] = line
        return [f"As a predictor, {self.name} is moved to the nearest step of {clock.step_text}."]

    def _in_order(self, chosen: Flags) -> Ints:
        rows = np.flatnonzero(chosen)
        return rows[np.lexsort((self.times.numbers[rows], self.series[rows]))]

    def _gaps(self, rows: Ints, values: Floats | Ints) -> Floats:
        """From each row to the next, or NaN at the end of a series."""
        return np.where(np.diff(self.series[rows]) == 0, np.diff(values), np.nan)

    def _pair(self, rows: Ints, at: int) -> str:
        return " and ".join(f"{time_text(self.times.labels[row])} in {self.place(row)}" for row in rows[at : at + 2])

    def _require_distinct(self, rows: Ints) -> None:
        for at in np.flatnonzero(self._gaps(rows, self.times.numbers[rows]) == 0)[:1]:
            fix = "Remove one, or give a time that tells them apart, such as a date with its clock time."
            if self.options.cluster is None:
                fix += " If the rows are of different persons, name those with cluster= and write level: blocks."
            raise SemstanError(f"A series has the same {self.name} twice: {self._pair(rows, int(at))}. {fix}")

    def _require_own_cells(self, rows: Ints, occasion: Ints, clock: Clock) -> None:
        if len(shared := np.flatnonzero(self._gaps(rows, occasion) == 0)):
            unit = SECONDS if SECONDS in self.times.counts else clock.unit
            shortest = span_text(float(np.nanmin(self._gaps(rows, self.times.counts[unit][rows]))), unit)
            pair = self._pair(rows, int(shared[0]))
            others = f", as do {len(shared) - 1} other pairs" if len(shared) > 1 else ""
            raise SemstanError(
                f"With steps of {clock.step_text}, two rows fall on one occasion: {pair}{others}"
                f". Choose a shorter time_step= (the closest rows are {shortest} apart), or merge or remove such rows."
            )

    def _step(self, rows: Ints) -> tuple[str, float]:
        counts, asked = self.times.counts, self.options.time_step
        if asked is not None:
            return self._asked_step(rows, asked)
        series, first = self.series[rows], next(iter(counts))
        elapsed = common_step(counts[first][rows], series)
        if DAYS not in counts or not elapsed:
            return first, elapsed or 1.0
        later = self._gaps(rows, counts[SECONDS][rows]) > 0
        days, months = (self._gaps(rows, counts[unit][rows])[later] for unit in (DAYS, MONTHS))
        # Where the clocks change, a schedule is regular either in elapsed time or on the local clock.
        local = common_step(np.round(counts[DAYS][rows] * DAY, 3), series) if days.min() > 0 else 0.0
        # Gaps of 28 or 30 days throughout are no months.
        if np.abs(days - MONTH * months).max() < MONTH_SLACK and months.min() > 0 and not _is_every(days, 28, 30):
            return MONTHS, common_step(counts[MONTHS][rows], series)
        is_local = local >= DAY or local > 1.1 * elapsed
        return (DAYS, local / DAY) if is_local else (SECONDS, elapsed)

    def _asked_step(self, rows: Ints, asked: float | str) -> tuple[str, float]:
        counts = self.times.counts
        if not isinstance(asked, str):
            if SECONDS in counts:
                raise SemstanError(
                    f'{self.name} holds dates or times, so time_step= needs a unit, as in "{asked:g} days".'
                )
            return next(iter(counts)), asked
        length, unit = duration(asked)
        if (
            PERIODS in counts
            and unit == MONTHS
            and length % (size := {"M": 1, "Q": 3, "Y": 12}[self.times.labels.freqstr[0]]) == 0
        ):
            return PERIODS, length / size
        if unit not in counts:
            raise SemstanError(
                f'time_step="{asked}" does not suit what {self.name} holds. Give a number, in its own units.'
                if SECONDS not in counts
                else f"{self.name} holds no dates, so it has no months. Give time_step= in days or less."
            )
        if unit == SECONDS and DAYS in counts:
            fit = [
                regularity(counts[own][rows] * size / length, self.series[rows])
                for own, size in ((SECONDS, 1), (DAYS, DAY))
            ]
            if length >= DAY or fit[1] > fit[0] + 1e-6:
                return DAYS, length / DAY
        return unit, length

    def _judged(self, rows: Ints, occasion: Ints, clock: Clock, lags: set[int]) -> Iterator[str]:
        """Notes on a grid that is not the obvious one, or an error if lags can hardly be estimated on it."""
        gaps = self._gaps(rows, occasion)
        if np.isnan(gaps).all():
            raise SemstanError(
                "Every series has a single row, so there is nothing to lag. The data need a row for each occasion, "
                "and cluster= names the persons."
            )
        lengths = np.bincount(self.series[rows][1:], np.nan_to_num(gaps))
        if (share := float(np.mean(gaps[~np.isnan(gaps)] <= min(lags)))) < FEW_NEIGHBOURS:
            few = f"With steps of {clock.step_text}, {share:.0%} of the rows follow another directly"
            advice = self._advice(rows)
            if share < (TOO_FEW_UNASKED if self.options.time_step is None else TOO_FEW):
                raise SemstanError(f"{few}, so a lag can hardly be estimated. {advice}")
            yield f"{few}, so the lags rest mostly on longer gaps. {advice}"
        elif clock.unit != NUMBERS or clock.step != 1:
            yield f"A lag of 1 spans {clock.step_text} ({self.name})."
        own = np.argmax(lengths)
        if lengths[own] > max(MOST_OCCASIONS, MOST_FOR_A_ROW * int(np.count_nonzero(self.series[rows] == own))):
            at = int(np.nanargmax(gaps))
            raise SemstanError(
                f"There are {gaps[at]:,.0f} steps between {self._pair(rows, at)}. Correct the time, or make separate "
                "series of the rows before and after."
            )

    def _advice(self, rows: Ints) -> str:
        unit = SECONDS if SECONDS in self.times.counts else next(iter(self.times.counts))
        usual = float(np.nanmedian(self._gaps(rows, self.times.counts[unit][rows])))
        example = f"{usual:.2g}" if usual < 10 else f"{usual:.0f}"
        if unit == SECONDS:
            word = next(
                word for word, least in (("D", 0.9 * DAY), ("h", 3300), ("min", 55), ("s", 0)) if usual >= least
            )
            example = f'"{usual / duration("1" + word)[0]:.{0 if usual >= 1 else 3}f}{word}"'
        return f"The usual gap is near time_step={example}, which would move each row to the nearest such step."


def _is_every(gaps: Floats, *steps: int) -> bool:
    return any(np.allclose(gaps / step, np.rint(gaps / step)) for step in steps)
