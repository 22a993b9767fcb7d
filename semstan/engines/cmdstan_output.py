"""CmdStan's CSV files: a table, between comments that hold the run's settings."""

import re
from collections.abc import Sequence
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.engines.columns import draws_from, shapes_of
from semstan.engines.interface import Draws
from semstan.errors import SemstanError

_FIRST_LINE = "# stan_version_major"
_SETTING = re.compile(r"^#\s+(\w+) = (\S+)", re.MULTILINE)
_SECONDS = re.compile(r"([\d.e+-]+) seconds \(Total\)")


class Chain(NamedTuple):
    """A finished chain without its warmup."""

    file: Path
    columns: list[str]
    table: Floats
    warmup: int
    seed: int
    seconds: float


def read_table(path: Path) -> tuple[list[str], Floats]:
    with path.open(encoding="utf-8", errors="replace") as file:
        lines = (line for line in file if not line.startswith("#"))
        return next(lines).strip().split(","), np.loadtxt(lines, delimiter=",", ndmin=2)


def as_draws(columns: Sequence[str], table: Floats) -> Draws:
    """`table` is chain × draw × column."""
    first = sum(name.endswith("__") for name in columns)
    return draws_from(shapes_of(columns[first:]), table[..., first:], columns[:first], table[..., :first])


def chains_in(folder: Path) -> list[Chain]:
    """The sampler's output that lies in a folder, whatever its files are called."""
    paths = sorted(folder.glob("*.csv"), key=lambda path: (len(path.name), path.name))
    chains = [chain for path in paths if (chain := _chain(path))]
    if not chains:
        raise SemstanError(f"{folder} holds no draws of CmdStan's. Run the commands of its README.md first.")
    first = chains[0]
    for place, chain in enumerate(chains):
        if (chain.columns, chain.table.shape) != (first.columns, first.table.shape):
            raise SemstanError(
                f"{first.file} and {chain.file.name} are not chains of one run: their variables or their numbers of "
                "draws differ. Remove the files of the earlier run."
            )
        for twin in (other for other in chains[:place] if np.array_equal(other.table, chain.table, equal_nan=True)):
            raise SemstanError(f"{twin.file} and {chain.file.name} hold the same draws. Give each chain its own id=.")
    return chains


def _chain(path: Path) -> Chain | None:
    """None for a file that the sampler did not write."""
    with path.open(encoding="utf-8", errors="replace") as file:
        if not file.readline().startswith(_FIRST_LINE):
            return None
        comments = "".join(line for line in file if line.startswith("#"))
    settings = dict(_SETTING.findall(comments))
    if settings.get("method") != "sample":
        return None
    if settings.get("algorithm") != "hmc" or settings.get("engine") != "nuts":
        raise SemstanError(f"{path} was not sampled by NUTS, so its draws can't be judged. Use engine=nuts.")
    unfinished = SemstanError(f"{path} is unfinished or damaged. Let that chain end, or run it again.")
    if not (seconds := _SECONDS.search(comments)):
        raise unfinished
    try:
        columns, table = read_table(path)
        warmup, draws, thin, seed = (int(settings[name]) for name in ("num_warmup", "num_samples", "thin", "seed"))
    except (ValueError, KeyError, StopIteration):
        raise unfinished from None
    table = table[ceil(warmup / thin) :] if settings.get("save_warmup") in ("1", "true") else table
    if not draws or table.shape != (ceil(draws / thin), len(columns)):
        raise unfinished
    return Chain(path, columns, table, warmup, seed, float(seconds[1]))
