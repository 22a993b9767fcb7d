"""From Stan's progress lines to a progress bar."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from semstan.engines.interface import Advance

_QUIET_SECONDS = 1.5
_ITERATION = re.compile(r"Iteration:\s*(\d+) /")


def refresh_interval(iterations: int) -> int:
    """Iterations between progress lines: about a hundred lines a chain."""
    return max(1, iterations // 100)


class IterationCounter:
    """Reads Stan's lines, which count each chain's iterations so far, and passes on how many are new."""

    def __init__(self, advance: Advance) -> None:
        self._advance = advance
        self._done: dict[object, int] = {}

    def hear(self, chain: object, text: str) -> None:
        reached = max(map(int, _ITERATION.findall(text)), default=0)
        if (new := reached - self._done.get(chain, 0)) > 0:
            self._done[chain] = reached
            self._advance(new)


@contextmanager
def progress_bar(total: int, enabled: bool = True) -> Iterator[Advance | None]:
    """Yield the `advance` of a bar of `total` iterations, or None if it is not wanted or nobody would see it.

    The bar appears once the run has proved long, and goes when it ends. Until then tqdm is not even imported.
    """
    if not (enabled and _is_watched()):
        yield None
        return
    began, done = time.monotonic(), 0
    bar: Any = None

    def advance(iterations: int) -> None:
        nonlocal bar, done
        done += iterations
        if bar is not None:
            bar.update(iterations)
        elif time.monotonic() - began >= _QUIET_SECONDS:
            bar = _new_bar(total, done)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _new_bar(total: int, done: int) -> Any:
    # The text bar works in a notebook too, where tqdm's widget would need ipywidgets.
    from tqdm import tqdm

    layout = "Sampling {percentage:3.0f}% |{bar}| {remaining} left"
    return tqdm(total=total, initial=done, leave=False, dynamic_ncols=True, smoothing=0.05, bar_format=layout)
