"""Writing a file so that it is either whole or not there."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from socket import gethostname
from tempfile import TemporaryDirectory
from zlib import crc32

from semstan.errors import SemstanError

type PathLike = str | os.PathLike[str]

UNFINISHED, CONTENT, LOCK = "semstan-unfinished-", "content", "lock"
LONGEST_WRITE = 3600  # seconds


def resolved(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise SemstanError(f"A file is named by its path, as text or a Path, not by {type(path).__name__}.")
    return Path(path).expanduser().resolve()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once the block has ended well.

    A process that is killed meanwhile leaves a folder in plain sight, which the next write beside it removes.
    """
    from filelock import FileLock  # slow to import, and most fits write no file

    target = resolved(path)
    try:
        _remove_abandoned(target.parent)
        with (
            TemporaryDirectory(dir=target.parent, prefix=_own_prefix(), ignore_cleanup_errors=True) as folder,
            ExitStack() as held,
        ):
            with suppress(OSError, NotImplementedError):  # a file system without locks; then only age tells
                held.enter_context(FileLock(Path(folder, LOCK), timeout=0))
            scratch = Path(folder, CONTENT + target.suffix)
            yield scratch
            with scratch.open("r+b") as file:
                os.fsync(file)  # or a power cut could leave an empty file in the place of the old one
            scratch.replace(target)
    except OSError as error:
        raise SemstanError(f"Can't write {path}: {error.strerror or error}.") from error


def suffix_of(path: PathLike, known: tuple[str, ...], what: str) -> str:
    suffix = resolved(path).suffix.lower().removeprefix(".")
    if suffix not in known:
        raise SemstanError(f"{what} can be written as {', '.join('.' + each for each in known)}, but not as {path}.")
    return suffix


def table_format(path: PathLike) -> str:
    return suffix_of(path, ("csv", "xlsx"), "A table")


def _own_prefix() -> str:
    """Locks may not reach across machines, so the folder says on which one it was made."""
    return f"{UNFINISHED}{crc32(gethostname().encode()):08x}-"


def _remove_abandoned(parent: Path) -> None:
    from filelock import FileLock

    for folder in parent.glob(f"{UNFINISHED}{'[0-9a-f]' * 8}-{'?' * 8}"):
        with suppress(OSError, NotImplementedError):  # as when its writer is alive, and holds the lock
            if time.time() - folder.stat().st_mtime < LONGEST_WRITE:
                # Content appears only after its writer has taken the lock.
                if not folder.name.startswith(_own_prefix()) or not any(folder.glob(f"{CONTENT}*")):
                    continue
                with FileLock(folder / LOCK, timeout=0):
                    pass
            shutil.rmtree(folder)
