"""Time every feature, each fit in a process of its own, and print Markdown tables.

python benchmarks/speed.py                           # every table
python benchmarks/speed.py features after --only sem product
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from workloads import FEATURES, LARGE, PUBLIC, WORKLOADS

import semstan

AFTER_A_FIT = ("summary", "ppp", "residuals", "loo", "sensitivity", "scores", "save", "report")
AFTER_LARGE = (
    *("million_rows", "missing_100000", "product_100000", "100_items", "30_groups"),
    *("5000_slopes", "5000_latent_slopes", "poisson_slope", "ordinal_two_level", "nine_effects_skipped"),
)
CONDITIONAL: dict[str, Any] = {"form": "conditional", "chains": 2, "draws": 900}  # too few draws to be repeated
type Table = Iterator[list[str]]


def measure(name: str, size: int, folder: str, options: dict[str, Any], after: bool) -> dict[str, float]:
    """From data in memory to posterior in memory. Imports, and with CmdStan the build, are done beforehand."""
    work = WORKLOADS[name]
    frame, settings = work.data(size, Path(folder)), {"seed": 1, "progress": False} | work.sampling
    semstan.fit("y ~ x", {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}, draws=10, progress=False)
    if options.get("backend") == "cmdstan":
        semstan.fit(work.model, frame, **work.options, **options, **settings | {"draws": 1})
    began = time.perf_counter()
    fit = semstan.fit(work.model, frame, **work.options, **options, **settings)
    found = {"seconds": time.perf_counter() - began, "memory": _peak_megabytes()}
    free = fit.estimates().query("free")
    found |= {"ess": free.ess_bulk.min(), "r_hat": free.r_hat.max()}
    with tempfile.TemporaryDirectory() as scratch:
        for call in AFTER_A_FIT if after else ():
            arguments = {"save": [Path(scratch, "fit.nc")], "report": [Path(scratch, "fit.html")]}.get(call, [])
            began = time.perf_counter()
            getattr(fit, call)(*arguments)
            found[call] = time.perf_counter() - began
    return found | {"memory_after": _peak_megabytes()}


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def isolated(name: str, size: int = 1, folder: str = "", after: bool = False, **options: Any) -> dict[str, float]:
    # Loading ArviZ and the rest is paid once in a process, so it is kept out of the calls after a fit.
    preload = "import arviz, arviz_stats, h5netcdf, matplotlib.pyplot, scipy.stats; " * after
    script = f"{preload}import json, speed; print(json.dumps(speed.measure(*{(name, size, folder, options, after)!r})))"
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def command_line_seconds(name: str, size: int, command: str, *more: str) -> float:
    """A whole process, from a CSV file to the printed summary or program."""
    work, flags = WORKLOADS[name], [*more]
    for option, value in work.options.items():
        words = [f"{key}={item}" for key, item in value.items()] if isinstance(value, dict) else value
        flag, words = f"--{option.replace('_', '-')}", [] if words is True else words
        words = words if isinstance(words, list) else [str(words)]
        flags += [f"{flag}={word}" for word in words] if option == "cluster" else [flag, *words]
    with tempfile.TemporaryDirectory() as scratch:
        work.data(size, Path()).to_csv(file := Path(scratch, "data.csv"), index=False)
        began = time.perf_counter()
        done = subprocess.run([sys.executable, "-m", "semstan", command, work.model, file, *flags], capture_output=True)
        if done.returncode not in (0, 3):
            sys.exit(done.stderr.decode())
        return time.perf_counter() - began


def figures(found: dict[str, float]) -> list[str]:
    return [
        f"{found['seconds']:.1f}",
        f"{found['ess'] / found['seconds']:,.{int(found['ess'] < 10 * found['seconds'])}f}",
    ]


def features(names: list[str], folder: str) -> Table:
    yield ["Model", "s", "ESS/s", "MB", "×10: s", "ESS/s", "MB", "Conditional: s", "ESS/s"]
    for name in (name for name in names if name in FEATURES):
        usual, large, conditional = isolated(name), isolated(name, 10), isolated(name, **CONDITIONAL)
        sized = [text for found in (usual, large) for text in (*figures(found), f"{found['memory']:.0f}")]
        yield [name, *sized, *figures(conditional)]


def command_line(names: list[str], folder: str) -> Table:
    yield ["Model", "code: s", "fit: s", "×10: s"]
    for name in (name for name in names if name in FEATURES):
        calls = [(1, "code"), (1, "fit", "--seed=1"), (10, "fit", "--seed=1")]
        yield [name, *(f"{command_line_seconds(name, *call):.1f}" for call in calls)]


def cmdstan(names: list[str], folder: str) -> Table:
    yield ["Model", "CmdStan: s", "ESS/s", "×10: s", "ESS/s"]
    for name in (name for name in names if name in FEATURES and "CMDSTAN" in os.environ):
        yield [name, *(text for size in (1, 10) for text in figures(isolated(name, size, backend="cmdstan")))]


def after(names: list[str], folder: str) -> Table:
    yield ["Model", "fit", *AFTER_A_FIT, "MB"]
    for name in (name for name in names if name in FEATURES or name in AFTER_LARGE):
        found = isolated(name, after=True)
        yield [name, *(f"{found[call]:.2f}" for call in ("seconds", *AFTER_A_FIT)), f"{found['memory_after']:.0f}"]


def large(names: list[str], folder: str) -> Table:
    yield ["Model", "Chains × draws", "s", "ESS/s", "R-hat", "MB"]
    for name in (name for name in names if name in LARGE or (name in PUBLIC and folder)):
        found, sampling = isolated(name, folder=folder), {"chains": 4, "draws": 1000} | WORKLOADS[name].sampling
        yield [
            name,
            "{chains} × {draws}".format(**sampling),
            *figures(found),
            f"{found['r_hat']:.3f}",
            f"{found['memory']:.0f}",
        ]


TABLES: dict[str, Callable[[list[str], str], Table]] = {
    table.__name__: table for table in (features, command_line, cmdstan, after, large)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", choices=list(TABLES), help="cmdstan needs the variable CMDSTAN")
    parser.add_argument("--only", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS), metavar="MODEL")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="holds pisa_jordan.csv and bfi.csv")
    arguments = parser.parse_args()
    for table in arguments.tables or TABLES:
        rows = TABLES[table](arguments.only, str(arguments.data.resolve()) if arguments.data else "")
        heading = next(rows)
        print(f"\n| {' | '.join(heading)} |\n|{'---|' * len(heading)}", flush=True)
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
