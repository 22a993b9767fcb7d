import signal

import pytest


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_interrupts():
    """A shell that runs the tests in the background has them ignore Ctrl-C, unlike a user's terminal."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
