"""The one place that imports stanli, since only the thread that loads it gets a stack for Stan's gradients."""

import ctypes
import sys
import threading
from concurrent.futures import ThreadPoolExecutor


def _thread_number() -> int:
    """CPython numbers its threads from 1, in the order of their start."""
    state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))()
    return ctypes.PYFUNCTYPE(ctypes.c_uint64, ctypes.c_void_p)(("PyThreadState_GetID", ctypes.pythonapi))(state)


def _is_the_only_thread_so_far() -> bool:
    with ThreadPoolExecutor(1) as pool:
        return (_thread_number(), pool.submit(_thread_number).result()) == (1, 2)


_this_thread = threading.local()
# If other code has loaded it, there is no asking in which thread. A child process then adds a quarter to a small fit.
_this_thread.loaded_it = "stanli" not in sys.modules or _is_the_only_thread_so_far()

import stanli  # noqa: E402

__all__ = ["runs_in_this_thread", "stanli"]


def runs_in_this_thread() -> bool:
    return getattr(_this_thread, "loaded_it", False)
