"""Values to JSON and back, guided by their declared types. A value of the wrong type raises `TypeError`.

An object is stored under the keys of `schema.py`; a key that a file lacks leaves the attribute's default. A sequence
comes back as a tuple, and a mapping whose keys are not text is a list of pairs.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from types import GenericAlias, UnionType
from typing import Any, TypeAliasType, Union, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd

from semstan.output.saved.indexes import index_from, index_parts
from semstan.output.saved.schema import KEYS


@dataclass(frozen=True)
class Encoding:
    """`arrays` stay out of the JSON, which refers to them by name."""

    arrays: dict[str, np.ndarray]

    def write(self, value: Any, kind: Any) -> Any:
        cls, inner = _parts(kind)
        if cls in (Union, UnionType):
            return _first_that_fits(self.write, value, inner)
        if cls in KEYS:
            _checked(value, cls)
            return {key: self.write(getattr(value, name), own) for key, (name, own) in attributes(cls).items()}
        if cls is Mapping and inner[0] is str:
            return {_checked(name, str): self.write(each, inner[1]) for name, each in _checked(value, cls).items()}
        if cls is Mapping:
            return [self.write(pair, GenericAlias(tuple, inner)) for pair in _checked(value, cls).items()]
        if cls in (tuple, Sequence):
            return [self.write(each, own) for each, own in _with_types(value, cls, inner)]
        return self._write_untyped(_checked(value, cls))

    def read(self, stored: Any, kind: Any) -> Any:
        cls, inner = _parts(kind)
        if cls in (Union, UnionType):
            return _first_that_fits(self.read, stored, inner)
        if cls in KEYS:
            entries = ((*attributes(cls)[key], each) for key, each in _checked(stored, dict).items())
            return cls(**{name: self.read(each, own) for name, own, each in entries})
        if cls is Mapping and inner[0] is str:
            return {name: self.read(each, inner[1]) for name, each in _checked(stored, dict).items()}
        if cls is Mapping:
            return dict(self.read(pair, GenericAlias(tuple, inner)) for pair in _checked(stored, list))
        if cls in (tuple, Sequence):
            return tuple(self.read(each, own) for each, own in _with_types(stored, cls, inner))
        return _checked(self._read_untyped(stored), cls)

    def _write_untyped(self, value: Any) -> Any:
        """A scalar, an array, or a pandas index as the nested lists of `indexes.py`."""
        if isinstance(value, pd.Index):
            return {"index": self._write_untyped(index_parts(value))}
        if isinstance(value, np.ndarray):
            self.arrays[name := f"array{len(self.arrays)}"] = value
            return {"array": name}
        if isinstance(value, list | tuple):
            return list(map(self._write_untyped, value))
        return _checked(value, str | int | float | None)

    def _read_untyped(self, stored: Any) -> Any:
        match stored:
            case {"index": parts}:
                return index_from(self._read_untyped(parts))
            case {"array": name}:
                return self.arrays[name]
        return tuple(map(self._read_untyped, stored)) if isinstance(stored, list) else stored


@cache
def attributes(cls: type) -> dict[str, tuple[str, Any]]:
    """The name and type of the attribute that each key of a stored class holds."""
    types = get_type_hints(cls, localns={"pd": pd})
    entries = (entry.partition("=") for entry in KEYS[cls].split())
    return {key: (name or key, types[name or key]) for key, _, name in entries}


@cache
def _parts(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    """A type's class and arguments, with any alias resolved."""
    cls = get_origin(kind) or kind
    return _parts(cls.__value__) if isinstance(cls, TypeAliasType) else (cls, get_args(kind))


def _with_types(items: Any, cls: type, inner: tuple[Any, ...]) -> Iterable[tuple[Any, Any]]:
    """Each item of a sequence with its type. A tuple without `...` has a fixed length and a type for each place."""
    count = len(_checked(items, list | tuple))
    return zip(items, inner if cls is tuple and ... not in inner else inner[:1] * count, strict=True)


def _first_that_fits(convert: Callable[[Any, Any], Any], value: Any, kinds: Sequence[Any]) -> Any:
    for kind in kinds[:-1]:
        with suppress(TypeError):
            return convert(value, kind)
    return convert(value, kinds[-1])


def _checked(value: Any, cls: Any) -> Any:
    """The value, with a NumPy scalar as Python's. A whole number passes as a float."""
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, int | float if cls is float else cls):
        raise TypeError(f"Expected {cls}, and found {type(value).__name__}.")
    return value
