import gc
import signal

import pytest

# At Python's default of 700, looking for cycles among so many modules and tests takes a fifth of the time.
gc.set_threshold(20_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_interrupts():
    """A shell that runs the tests in the background has them ignore Ctrl-C, unlike a user's terminal."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
