"""Writing a file so that it is either whole or not there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from semstan.errors import SemstanError

type PathLike = str | os.PathLike[str]


def resolved(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise SemstanError(f"A file is named by its path, as text or a Path, not by {type(path).__name__}.")
    return Path(path).expanduser().resolve()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once the block has ended well."""
    target = resolved(path)
    try:
        with TemporaryDirectory(dir=target.parent, prefix=".semstan") as folder:
            scratch = Path(folder, target.name)
            yield scratch
            scratch.replace(target)
    except OSError as error:
        raise SemstanError(f"Can't write {path}: {error.strerror or error}.") from error


def suffix_of(path: PathLike, known: tuple[str, ...], what: str) -> str:
    suffix = resolved(path).suffix.lower().removeprefix(".")
    if suffix not in known:
        raise SemstanError(f"{what} can be written as {', '.join('.' + each for each in known)}, but not as {path}.")
    return suffix
