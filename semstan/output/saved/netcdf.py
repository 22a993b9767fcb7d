"""A netCDF file's groups as plain arrays, and their checksums.

The HDF5 library can crash or loop for ever on a damaged file, so the file is read by a child process.
"""

import faulthandler
import io
import json
import pickle
import sys
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from semstan.processes import start_module

if TYPE_CHECKING:
    import xarray as xr

ROOT = "/"
PATIENCE, SLOWEST = 10, 5e6  # seconds to parse any file, and bytes a second beyond that
MOST_COMPRESSED = 1000  # times; a variable that is larger than that has a damaged shape


class Group(NamedTuple):
    attributes: dict[str, Any]
    arrays: dict[str, np.ndarray]
    dimensions: dict[str, tuple[str, ...]]

    @classmethod
    def of(cls, dataset: "xr.Dataset") -> "Group":
        variables = {str(name): variable for name, variable in dataset.variables.items()}
        return cls(
            dict(dataset.attrs),
            {name: variable.to_numpy() for name, variable in variables.items()},
            {name: tuple(map(str, variable.dims)) for name, variable in variables.items()},
        )

    def checksum(self) -> str:
        """Of the contents and not of their layout, so that a faithful copy by another program has the same."""
        digest = sha256()

        def add(*parts: object) -> None:
            digest.update(json.dumps(parts).encode())

        for name, value in sorted(self.attributes.items()):
            add(name, np.asarray(value, dtype=object).ravel().tolist())
        for name, array in sorted(self.arrays.items()):
            add(name, self.dimensions[name], array.shape)
            if array.dtype.kind in "OUT":
                add(array.tolist())
            else:
                add(array.dtype.name)
                digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")))
        return digest.hexdigest()


def read(file: Path) -> dict[str, Group]:
    """The root and the groups in it. Raises `OSError` if the file can't be opened, and `ValueError` if not parsed."""
    file.open("rb").close()
    with start_module(__name__, str(file), quiet=True) as child:
        assert child.stdout is not None
        try:
            answer = pickle.load(child.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise ValueError("The HDF5 library crashed or hung on this file.") from None
        finally:
            child.kill()
    if isinstance(answer, Exception):
        raise answer
    return {name: Group(*parts) for name, parts in answer.items()}


def _parsed(content: bytes) -> dict[str, tuple[Any, ...]]:
    import h5netcdf

    def array(variable: Any) -> np.ndarray:
        if np.prod(variable.shape, dtype=float) > MOST_COMPRESSED * len(content):
            raise ValueError(f"{variable.name} is larger than the file.")
        values = np.asarray(variable[...])
        if values.dtype.kind == "O":
            texts = [text.decode() if isinstance(text, bytes) else str(text) for text in values.flat]
            return np.array(texts, dtype=object).reshape(values.shape)
        return values.astype(bool) if variable.attrs.get("dtype") == "bool" else values  # as xarray writes them

    with h5netcdf.File(io.BytesIO(content), "r", phony_dims="access") as root:
        return {
            name: (
                {key: np.asarray(value, dtype=object).tolist() for key, value in group.attrs.items()},
                {key: array(variable) for key, variable in group.variables.items()},
                {key: tuple(variable.dimensions) for key, variable in group.variables.items()},
            )
            for name, group in {ROOT: root, **root.groups}.items()
        }


def _serve(path: str) -> None:
    answer: object
    try:
        import h5netcdf  # noqa: F401 (a slow import must not count as a hang)
        import h5py  # noqa: F401

        content = Path(path).read_bytes()
        faulthandler.dump_traceback_later(PATIENCE + len(content) / SLOWEST, exit=True)
        answer = _parsed(content)
        faulthandler.cancel_dump_traceback_later()
    except ImportError as error:
        answer = error
    except Exception as error:
        answer = ValueError(f"{type(error).__name__}: {error}")
    pickle.dump(answer, sys.stdout.buffer, protocol=5)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve(sys.argv[1])
