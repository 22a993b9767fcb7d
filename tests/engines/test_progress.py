import io
import sys

import pytest

from semstan.engines import progress
from semstan.engines.progress import progress_bar


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(monkeypatch, stream, quiet_seconds, enabled=True):
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet_seconds)
    with progress_bar(200, enabled) as advance:
        if advance is not None:
            advance(50)
    return stream.getvalue()


def test_a_long_run_shows_a_bar_in_a_terminal(monkeypatch):
    assert "Sampling  25%" in shown(monkeypatch, Terminal(), 0)


def test_a_long_run_shows_a_bar_in_a_notebook(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    assert "Sampling  25%" in shown(monkeypatch, io.StringIO(), 0)


@pytest.mark.parametrize(
    ("stream", "quiet_seconds", "enabled"),
    [(Terminal, 3600, True), (Terminal, 0, False), (io.StringIO, 0, True)],
    ids=["short run", "turned off", "log file"],
)
def test_otherwise_nothing_is_shown(monkeypatch, stream, quiet_seconds, enabled):
    assert shown(monkeypatch, stream(), quiet_seconds, enabled) == ""
