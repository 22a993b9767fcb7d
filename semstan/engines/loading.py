"""The one place that imports stanli, since only the thread that loads it gets a stack for Stan's gradients."""

import sys
import threading

# If the user has loaded it, there is no asking where, and imports are made on the main thread.
_HOME = threading.main_thread() if "stanli" in sys.modules else threading.current_thread()

import stanli  # noqa: E402

__all__ = ["runs_in_this_thread", "stanli"]


def runs_in_this_thread() -> bool:
    return threading.current_thread() is _HOME
