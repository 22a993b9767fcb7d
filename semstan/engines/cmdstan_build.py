"""Compile a program with CmdStan once, and keep the executable."""

import hashlib
import json
import os
import platform
import shutil
import tempfile
from pathlib import Path

import cmdstanpy
from filelock import FileLock
from platformdirs import user_cache_path

from semstan.errors import SemstanError

_OLDEST_VERSION = (2, 37)
_BUILD_VARIABLES = ("CXX", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "MAKEFLAGS", "STANCFLAGS")
_HOW_TO_INSTALL = """
Install it in one of two ways:
  conda install -c conda-forge cmdstan    (then work in that activated environment)
  install_cmdstan                         (comes with semstan; needs a C++ compiler and make)
or set the environment variable CMDSTAN to the folder of a copy that you have.
The default backend, stanli, needs none of this."""


def executable(code: str) -> Path:
    """The compiled program. Of several processes that ask at once, one builds and the others wait."""
    folder = cache_folder() / _key(code, _installation())
    target = folder / ("model.exe" if os.name == "nt" else "model")
    if not target.exists():
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / "lock"):
                if not target.exists():
                    _build(code, target)
        except OSError as error:
            raise SemstanError(
                f"The compiled program cannot be kept in {folder}: {error.strerror}. "
                "Set the environment variable SEMSTAN_CACHE to a folder that you may write to."
            ) from error
    return target


def cache_folder() -> Path:
    return Path(os.environ.get("SEMSTAN_CACHE") or user_cache_path("semstan")).absolute()


def _installation() -> Path:
    wanted = "The backend cmdstan needs CmdStan {}.{} or later".format(*_OLDEST_VERSION)
    try:
        home = Path(cmdstanpy.cmdstan_path())
    except ValueError:
        where = f" in {os.environ['CMDSTAN']}" if os.environ.get("CMDSTAN") else ""
        raise SemstanError(f"{wanted}, and none was found{where}.{_HOW_TO_INSTALL}") from None
    version = cmdstanpy.cmdstan_version()
    if version is not None and version < _OLDEST_VERSION:
        raise SemstanError(f"{wanted}, but {home} holds {version[0]}.{version[1]}.{_HOW_TO_INSTALL}")
    return home


def _key(code: str, home: Path) -> str:
    """The cache key, from all that affects the build. `home` has the libraries, and a makefile with the version."""
    settings = [path.read_bytes().hex() for path in (home / "makefile", home / "make" / "local") if path.exists()]
    environment = [os.environ.get(name) for name in _BUILD_VARIABLES]
    recipe = json.dumps([code, str(home), platform.system(), platform.machine(), settings, environment])
    return hashlib.sha256(recipe.encode()).hexdigest()[:32]


def _build(code: str, target: Path) -> None:
    """Build aside and rename, so that `target` is whole or absent however the build ends."""
    for abandoned in target.parent.glob("build-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix="build-", dir=target.parent, ignore_cleanup_errors=True) as scratch:
        source = Path(scratch) / "model.stan"
        source.write_text(code, encoding="utf-8")
        try:
            with cmdstanpy.disable_logging():
                built = cmdstanpy.compile_stan_file(source)
        except ValueError as error:
            last_words = "\n".join(str(error).strip().splitlines()[-20:])
            raise SemstanError(
                "CmdStan could not compile the program. It needs make and a C++ compiler; "
                f"if it came from conda, activate its environment. Its last words were:\n{last_words}"
            ) from error
        source.replace(target.with_suffix(".stan"))
        Path(built).replace(target)
