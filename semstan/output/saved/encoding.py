"""Values to JSON and back, guided by their declared types. A value of the wrong type raises `TypeError`.

An object is stored under the keys of `schema.py`; a key that a file lacks leaves the attribute's default. A sequence
comes back as a tuple, and a mapping whose keys are not text is a list of pairs.
"""

import datetime
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from types import GenericAlias, UnionType
from typing import Any, TypeAliasType, Union, get_args, get_origin, get_type_hints
from uuid import UUID

import numpy as np
import pandas as pd

from semstan.output.saved.schema import KEYS

# Labels that JSON has no type for, subclasses first: how each is written, and how it is read.
SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "na": (type(pd.NA), str, lambda _: pd.NA),
    "nat": (type(pd.NaT), str, lambda _: pd.NaT),
    "timestamp": (datetime.datetime, str, pd.Timestamp),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, str, pd.Timedelta),
    "period": (pd.Period, lambda period: (str(period), period.freqstr), lambda parts: pd.Period(*parts)),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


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
        """A scalar, an array, or a pandas index as nested lists of those."""
        if isinstance(value, pd.Index):
            return {"index": self._write_untyped(_index_parts(value))}
        if isinstance(value, np.ndarray):
            self.arrays[name := f"array{len(self.arrays)}"] = value
            return {"array": name}
        if isinstance(value, list | tuple):
            return list(map(self._write_untyped, value))
        return _checked(value, str | int | float | None)

    def _read_untyped(self, stored: Any) -> Any:
        match stored:
            case {"index": parts}:
                return _index_from(self._read_untyped(parts))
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


def _index_parts(index: pd.Index) -> tuple[str, Any, Any]:
    """The kind of index, its name, and what it takes to build it."""
    name = _label_to_json(index.name)
    if isinstance(index, pd.RangeIndex):
        return "range", name, (index.start, index.stop, index.step)
    if isinstance(index, pd.MultiIndex):
        return "levels", name, [index.get_level_values(level) for level in range(index.nlevels)]
    if isinstance(index, pd.CategoricalIndex):
        return "categories", name, (index.codes, index.categories, bool(index.ordered))
    if isinstance(index, pd.IntervalIndex):
        return "intervals", name, (index.left, index.right, index.closed)
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        return "zoned", name, (index.tz_convert(None), str(index.tz).removeprefix("UTC") or "UTC")
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "biufmM":
        values = index.to_numpy()
        return "array", name, (values.view(np.int64) if values.dtype.kind in "mM" else values, str(values.dtype))
    return "labels", name, ([_label_to_json(label) for label in index], str(index.dtype))


def _index_from(parts: tuple[str, Any, Any]) -> pd.Index:
    kind, name, content = parts
    if kind == "levels":
        return pd.MultiIndex.from_arrays(content)
    builders: dict[str, Callable[..., pd.Index]] = {
        "range": pd.RangeIndex,
        "categories": lambda *content: pd.CategoricalIndex(pd.Categorical.from_codes(*content)),
        "intervals": pd.IntervalIndex.from_arrays,
        "zoned": lambda instants, zone: instants.tz_localize("UTC").tz_convert(zone),
        "array": lambda values, dtype: pd.Index(values.astype(dtype)),
        "labels": lambda labels, dtype: pd.Index(list(map(_label_from_json, labels)), dtype=dtype, tupleize_cols=False),
    }
    return builders[kind](*content).set_names([_label_from_json(name)])


def _label_to_json(label: Any) -> Any:
    if label is None or isinstance(label, str | int | float | np.number | np.bool_):
        return label
    if isinstance(label, tuple):
        return "tuple", [_label_to_json(part) for part in label]
    for tag, (cls, write, _) in SCALARS.items():
        if isinstance(label, cls):
            return tag, write(label)
    warnings.warn(f"Ids of type {type(label).__name__} are saved as text.", stacklevel=1)
    return str(label)


def _label_from_json(written: Any) -> Any:
    if not isinstance(written, tuple):
        return written
    tag, content = written
    return tuple(map(_label_from_json, content)) if tag == "tuple" else SCALARS[tag][2](content)
