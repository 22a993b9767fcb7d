"""The kinds of value in a saved fit, each with its way to JSON and back. `schema.py` says which kind is where.

A value of the wrong kind raises `TypeError`. Arrays stay out of the JSON, which refers to them by name.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd

from semstan.output.saved.indexes import index_from, index_parts

type Arrays = dict[str, np.ndarray]


class Kind(Protocol):
    def write(self, value: Any, arrays: Arrays) -> Any: ...

    def read(self, stored: Any, arrays: Arrays) -> Any: ...


@dataclass(frozen=True)
class Scalar:
    types: Any

    def write(self, value: Any, arrays: Arrays) -> Any:
        return _checked(value.item() if isinstance(value, np.generic) else value, self.types)

    def read(self, stored: Any, arrays: Arrays) -> Any:
        return _checked(stored, self.types)


@dataclass(frozen=True)
class Many:
    """A list of any length, which comes back as a tuple."""

    kind: Kind

    def write(self, value: Any, arrays: Arrays) -> Any:
        return [self.kind.write(each, arrays) for each in _checked(value, list | tuple)]

    def read(self, stored: Any, arrays: Arrays) -> Any:
        return tuple([self.kind.read(each, arrays) for each in _checked(stored, list)])


class Tuple:
    """A list of a fixed length, with a kind for each place."""

    def __init__(self, *kinds: Kind) -> None:
        self.kinds = kinds

    def write(self, value: Any, arrays: Arrays) -> Any:
        return [kind.write(each, arrays) for kind, each in zip(self.kinds, _checked(value, list | tuple), strict=True)]

    def read(self, stored: Any, arrays: Arrays) -> Any:
        return tuple(kind.read(each, arrays) for kind, each in zip(self.kinds, _checked(stored, list), strict=True))


class ByKey:
    """A mapping whose keys are not text, as a list of pairs."""

    def __init__(self, key: Kind, value: Kind) -> None:
        self.pairs = Many(Tuple(key, value))

    def write(self, value: Any, arrays: Arrays) -> Any:
        return self.pairs.write(list(_checked(value, Mapping).items()), arrays)

    def read(self, stored: Any, arrays: Arrays) -> Any:
        return dict(self.pairs.read(stored, arrays))


@dataclass(frozen=True)
class ByName:
    kind: Kind

    def write(self, value: Any, arrays: Arrays) -> Any:
        return {_checked(name, str): self.kind.write(each, arrays) for name, each in _checked(value, Mapping).items()}

    def read(self, stored: Any, arrays: Arrays) -> Any:
        return {name: self.kind.read(each, arrays) for name, each in _checked(stored, dict).items()}


@dataclass(eq=False)
class Either:
    """The first of these kinds that fits."""

    kinds: list[Kind] = field(repr=False)

    def write(self, value: Any, arrays: Arrays) -> Any:
        for kind in self.kinds[:-1]:
            with suppress(TypeError):
                return kind.write(value, arrays)
        return self.kinds[-1].write(value, arrays)

    def read(self, stored: Any, arrays: Arrays) -> Any:
        for kind in self.kinds[:-1]:
            with suppress(TypeError):
                return kind.read(stored, arrays)
        return self.kinds[-1].read(stored, arrays)


class Record:
    """An object of a class, as `key=kind`, or as `key=(attribute, kind)` where the attribute has another name.

    A key that a file lacks leaves the attribute's default.
    """

    def __init__(self, cls: type, /, **keys: Kind | tuple[str, Kind]) -> None:
        self.cls, self.keys = cls, {key: own if isinstance(own, tuple) else (key, own) for key, own in keys.items()}

    def write(self, value: Any, arrays: Arrays) -> Any:
        _checked(value, self.cls)
        return {key: kind.write(getattr(value, name), arrays) for key, (name, kind) in self.keys.items()}

    def read(self, stored: Any, arrays: Arrays) -> Any:
        found = {}
        for key, each in _checked(stored, dict).items():
            name, kind = self.keys[key]
            found[name] = kind.read(each, arrays)
        return self.cls(**found)


class Array:
    def write(self, value: Any, arrays: Arrays) -> Any:
        name = f"array{len(arrays)}"
        arrays[name] = _checked(value, np.ndarray)
        return {"array": name}

    def read(self, stored: Any, arrays: Arrays) -> Any:
        return arrays[_checked(stored, dict)["array"]]


class Index:
    """Row labels or cluster ids, as the nested lists of `indexes.py`."""

    def write(self, value: Any, arrays: Arrays) -> Any:
        if isinstance(value, pd.Index):
            return {"index": self.write(index_parts(value), arrays)}
        if isinstance(value, list | tuple):
            return [self.write(each, arrays) for each in value]
        return (ARRAY if isinstance(value, np.ndarray) else SCALAR).write(value, arrays)

    def read(self, stored: Any, arrays: Arrays) -> Any:
        if isinstance(stored, dict):
            return index_from(self.read(stored["index"], arrays)) if "index" in stored else ARRAY.read(stored, arrays)
        return tuple(self.read(each, arrays) for each in stored) if isinstance(stored, list) else stored


TEXT, WHOLE, NUMBER, FLAG, NOTHING = Scalar(str), Scalar(int), Scalar(int | float), Scalar(bool), Scalar(type(None))
SCALAR = Scalar(str | int | float | None)
ARRAY, INDEX = Array(), Index()


def optional(kind: Kind) -> Kind:
    return Either([NOTHING, kind])


def _checked(value: Any, types: Any) -> Any:
    if not isinstance(value, types):
        raise TypeError(f"Expected {types}, and found {type(value).__name__}.")
    return value
