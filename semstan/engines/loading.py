"""The one place that imports stanli, since only the thread that loads it gets a stack for Stan's gradients."""

import sys
import threading

_this_thread = threading.local()
# If other code has loaded it, there is no asking in which thread, so none can be trusted.
_this_thread.loaded_it = "stanli" not in sys.modules

import stanli  # noqa: E402

__all__ = ["runs_in_this_thread", "stanli"]


def runs_in_this_thread() -> bool:
    return getattr(_this_thread, "loaded_it", False)
