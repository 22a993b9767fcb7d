"""Writing a file so that it is either whole or not there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from semstan.errors import SemstanError

type PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once the block has ended well."""
    target = Path(path).expanduser().resolve()
    try:
        with TemporaryDirectory(dir=target.parent, prefix=".semstan") as folder:
            scratch = Path(folder, target.name)
            yield scratch
            scratch.replace(target)
    except OSError as error:
        raise SemstanError(f"Can't write {path}: {error.strerror or error}.") from error


def suffix_of(path: PathLike, known: tuple[str, ...], what: str) -> str:
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in known:
        raise SemstanError(f"{what} can be written as {', '.join('.' + each for each in known)}, but not as {path}.")
    return suffix
