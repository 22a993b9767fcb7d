"""A `StanliEngine` for a thread in which stanli would crash: the real one lives in that thread's own child process.

Requests and answers are pickles on the child's standard input and output. It ends when its input closes.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from functools import partial
from itertools import count
from typing import IO, Any, NoReturn, cast

from semstan.arrays import Floats
from semstan.engines.cores import available_cores, limit_cores
from semstan.engines.interface import Advance, BoundProgram, Draws, EngineError, Run, StanValues
from semstan.engines.stanli_engine import StanliEngine
from semstan.processes import start_module

_this_thread = threading.local()
_keys = count()


class RemoteEngine:
    def __init__(self, program: BoundProgram) -> None:
        child = getattr(_this_thread, "child", None)
        if child is None or not child.is_usable():
            child = _this_thread.child = _Child()
        key = next(_keys)
        self._call = partial(child.call, key)
        self.dimension, self.parameters = self._call("create", program)
        weakref.finalize(self, child.unused.append, key)

    def __reduce__(self) -> NoReturn:
        raise TypeError("An engine cannot be pickled or copied: make another from its code and data.")

    def sample(self, run: Run, advance: Advance | None = None) -> Draws:
        return self._call("sample", run, advance=advance)

    def log_density_gradient(self, q: Floats) -> tuple[float, Floats]:
        return self._call("log_density_gradient", q)

    def unconstrain(self, values: StanValues) -> Floats:
        return self._call("unconstrain", values)

    def constrain(self, q: Floats) -> dict[str, Floats]:
        return self._call("constrain", q)

    def maximize(self, q: Floats) -> Floats:
        return self._call("maximize", q)


class _Child:
    def __init__(self) -> None:
        self.unused: list[int] = []
        self._parent, self._busy = os.getpid(), threading.Lock()
        self._process = start_module(__name__)
        self._end = weakref.finalize(self, _end, self._process, self._parent)

    def is_usable(self) -> bool:
        return self._parent == os.getpid() and self._process.poll() is None

    def call(self, key: int, method: str, *arguments: Any, advance: Advance | None = None, **keywords: Any) -> Any:
        requests, answers = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        with self._busy:
            unused = [self.unused.pop() for _ in range(len(self.unused))]
            try:
                _send(requests, (key, method, arguments, keywords, available_cores(), unused))
                kind, content = pickle.load(answers)
                while kind == "progress":
                    if advance is not None:
                        advance(content)
                    kind, content = pickle.load(answers)
            except BaseException as error:  # such as Ctrl-C, which leaves the child in the middle of its work
                self._end()
                # On Windows a closed pipe is a plain OSError.
                if isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                    raise EngineError("The process that ran Stan for this thread has ended.") from error
                raise
        if kind == "error":
            raise content
        return content


def _end(process: "subprocess.Popen[bytes]", parent: int) -> None:
    if parent == os.getpid():  # a fork inherits this duty, but not the child
        with suppress(OSError), process:
            process.kill()


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    def answer(kind: str, content: object) -> None:
        try:
            _send(answers, (kind, content))
        except OSError:  # the parent is gone, and no exception would stop the chains
            os._exit(1)

    engines: dict[int, StanliEngine] = {}
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        key, method, arguments, keywords, cores, unused = pickle.load(sys.stdin.buffer)
        for old in unused:
            del engines[old]
        if method == "sample":
            keywords["advance"] = partial(answer, "progress")
        try:
            if method == "create":
                engines[key] = StanliEngine(*arguments)
                answer("result", (engines[key].dimension, engines[key].parameters))
            else:
                with limit_cores(cores):
                    answer("result", getattr(engines[key], method)(*arguments, **keywords))
        except Exception as error:
            answer("error", error)


if __name__ == "__main__":
    _serve()
