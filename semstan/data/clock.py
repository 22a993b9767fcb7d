"""What the occasions of a time series stand for in the user's own times."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from semstan.arrays import Ints

if TYPE_CHECKING:
    import pandas as pd

# What times are counted in. Days and months follow the calendar and the local clock, and seconds are those that elapse.
NUMBERS, PERIODS, SECONDS, DAYS, MONTHS = "numbers", "periods", "seconds", "days", "months"
DAY = 86_400.0  # in seconds
_SPANS = (("week", 7 * DAY), ("day", DAY), ("hour", 3600.0), ("minute", 60.0))


@dataclass(frozen=True, eq=False)
class Clock:
    """`times` has each row's time. Occasions are a `step` apart, in the `unit`, and occasion 0 is at `origin`."""

    column: str
    times: "pd.Index"
    unit: str = NUMBERS
    step: float = 1.0
    origin: float = 0.0

    def take(self, rows: Ints) -> "Clock":
        return replace(self, times=self.times[rows])

    def later(self, rows: Ints, steps: Ints | int) -> "pd.Index":
        """The time so many occasions after each of these rows."""
        import pandas as pd

        times, ahead = self.times[rows], np.broadcast_to(np.multiply(steps, self.step), len(rows))
        if self.unit in (NUMBERS, PERIODS):
            return times + (ahead.astype(np.int64) if self.step % 1 == 0 else ahead)
        if self.unit == SECONDS:
            return times + pd.to_timedelta(ahead, "s")
        zone = times.tz
        local = times.tz_localize(None)
        if self.unit == DAYS:
            moved = local + pd.to_timedelta(ahead, "D").round("ms")
        else:
            offset = pd.offsets.MonthEnd if self.times.is_month_end.all() else lambda n: pd.DateOffset(months=n)
            moved = pd.DatetimeIndex([time + offset(int(n)) for time, n in zip(local, ahead, strict=True)])
        return moved.tz_localize(zone, ambiguous=np.ones(len(rows), bool), nonexistent="shift_forward")

    @property
    def step_text(self) -> str:
        return span_text(self.step, self.unit)


def span_text(length: float, unit: str) -> str:
    """A length of time in words, such as "5", "2 hours" or "1 year"."""
    if unit == NUMBERS:
        return f"{length:.6g}"
    word = unit.removesuffix("s")
    if unit == MONTHS and length % 12 == 0:
        word, length = "year", length / 12
    elif unit in (DAYS, SECONDS):
        seconds = round(length * (DAY if unit == DAYS else 1.0), 6)
        word, size = next((span for span in _SPANS if seconds % span[1] == 0), ("second", 1.0))
        length = seconds / size
    return f"{length:.6g} {word}{'' if length == 1 else 's'}"


def time_text(time: object) -> str:
    return f"{time:.12g}" if isinstance(time, float) else str(time).removesuffix(" 00:00:00").removeprefix("0 days ")
