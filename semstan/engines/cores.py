"""How many chains may run at once."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_limit: ContextVar[int | None] = ContextVar("core_limit", default=None)


def available_cores() -> int:
    """The cores that this process may use, which on a shared machine are fewer than the machine has."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _limit.get() or cores)


@contextmanager
def limit_cores(count: int) -> Iterator[None]:
    """Run at most `count` chains at once in this thread, as a worker among others should. Draws do not change."""
    token = _limit.set(count)
    try:
        yield
    finally:
        _limit.reset(token)
