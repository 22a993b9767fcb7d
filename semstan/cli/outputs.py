"""What a command leaves behind: its exit status, and files whose paths are checked before a long run."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from enum import IntEnum
from pathlib import Path

from semstan.errors import SemstanError
from semstan.output.files import table_format


class Status(IntEnum):
    DONE = 0
    ERROR = 1
    USAGE = 2  # argparse's own
    NOT_CONVERGED = 3
    # As shells report these signals: 128 + SIGINT and 128 + SIGPIPE.
    INTERRUPTED = 130
    CLOSED_PIPE = 141


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[str], table: Path | None) -> None:
    """`outputs` are files by their option. None may be an input or another output. One may be a `table`."""
    taken = {os.path.realpath(os.path.expanduser(path)): "an input" for path in inputs}
    for option, path in outputs.items():
        if path is None:
            continue
        real = os.path.realpath(path)
        if real in taken:
            raise SemstanError(f"{option} {path} would overwrite {taken[real]}.")
        taken[real] = f"the file of {option}"
        try:
            _try_writing(path)
        except OSError as error:
            raise SemstanError(f"{option} cannot write to {path}: {error.strerror}.") from error
    if table:
        table_format(table)


def output_path(word: str) -> Path:
    """For argparse. A shell leaves the tilde of `--save=~/fit.nc` as it is."""
    return Path(os.path.expanduser(word))


def _try_writing(path: Path) -> None:
    if path.exists():
        path.open("ab").close()
    tempfile.TemporaryFile(dir=path.parent).close()
