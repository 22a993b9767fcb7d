"""The reference engine: the program compiled to C++ by CmdStan.

cmdstanpy finds CmdStan and builds. The chains are started here, since its own `sample` neither reports progress to
a caller nor stops when a notebook is interrupted.
"""

import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain as joined
from pathlib import Path

import numpy as np

from semstan.arrays import Floats
from semstan.engines import cmdstan_inputs as inputs
from semstan.engines.cmdstan_build import executable
from semstan.engines.cmdstan_output import as_draws, read_table
from semstan.engines.cores import available_cores
from semstan.engines.interface import Advance, BoundProgram, Draws, EngineError, Run
from semstan.engines.progress import IterationCounter, refresh_interval

_POLL_SECONDS = 0.02


class CmdStanEngine:
    """The first use of a program compiles it, which takes most of a minute."""

    def __init__(self, program: BoundProgram) -> None:
        self._program = program
        self._data = inputs.as_json(program.data)
        self._executable = str(executable(program.code))

    def log_density_gradient(self, q: Floats) -> tuple[float, Floats]:
        """With the Jacobian. Where Stan rejects the point or has no finite answer: minus infinity, and zeros."""
        point = ["log_prob", "unconstrained_params=point.json", "jacobian=1", "data", f"file={inputs.DATA_FILE}"]
        with self._folder({"point.json": inputs.as_json({"params_r": q})}) as folder:
            command = [self._executable, *point, "output", "file=density.csv", inputs.FULL_PRECISION]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
            if done.returncode == 0:
                (row,) = read_table(folder / "density.csv")[1]
                if np.isfinite(row).all():
                    return float(row[0]), row[1:]
            elif "Error during log_prob calculation" not in done.stderr:
                raise EngineError(f"Stan could not compute the density: {_last_words(done.stderr)}")
        return -np.inf, np.zeros(len(q))

    def sample(self, run: Run, advance: Advance | None = None) -> Draws:
        chains = range(1, len(run.starts) + 1)
        refresh = f"refresh={refresh_interval(run.iterations)}"
        commands = [[self._executable, *joined(*inputs.sample_arguments(run, chain)), refresh] for chain in chains]
        with self._folder(inputs.run_files(self._program, run)) as folder:
            _run_all(commands, folder, IterationCounter(advance or (lambda _: None)))
            headers, tables = zip(*(read_table(folder / inputs.draws_file(chain)) for chain in chains), strict=True)
        return as_draws(headers[0], np.stack(tables))

    @contextmanager
    def _folder(self, files: Mapping[str, str]) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="semstan-") as folder:
            for name, text in {inputs.DATA_FILE: self._data, **files}.items():
                Path(folder, name).write_text(text)
            yield Path(folder)


def _run_all(commands: list[list[str]], folder: Path, counter: IterationCounter) -> None:
    """A process for each command, a core for each process. None outlives an error or Ctrl-C."""
    waiting = deque(enumerate(commands))
    running: dict[Path, subprocess.Popen[bytes]] = {}
    with ExitStack() as cleanup:
        while waiting or running:
            while waiting and len(running) < available_cores():
                number, command = waiting.popleft()
                log = folder / f"console_{number}.txt"
                with log.open("wb") as out:
                    running[log] = cleanup.enter_context(subprocess.Popen(command, cwd=folder, stdout=out, stderr=out))
                cleanup.callback(running[log].kill)
            time.sleep(_POLL_SECONDS)
            for log, process in list(running.items()):
                status, console = process.poll(), log.read_text(errors="replace")
                counter.hear(log, console)
                if status == 0:
                    del running[log]
                elif status is not None:
                    raise EngineError(f"Stan could not sample (exit status {status}): {_last_words(console)}")


def _last_words(console: str) -> str:
    return "\n".join(console.strip().splitlines()[-6:])
