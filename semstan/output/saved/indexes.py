"""Row labels and cluster ids of any type as text, numbers and arrays, and back."""

import datetime
import warnings
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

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


def index_parts(index: pd.Index) -> tuple[str, Any, Any]:
    """The kind of index, its name, and what it takes to build it."""
    name = _written(index.name)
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
    return "labels", name, ([_written(label) for label in index], str(index.dtype))


def index_from(parts: tuple[str, Any, Any]) -> pd.Index:
    kind, name, content = parts
    if kind == "levels":
        return pd.MultiIndex.from_arrays(content)
    builders: dict[str, Callable[..., pd.Index]] = {
        "range": pd.RangeIndex,
        "categories": lambda *content: pd.CategoricalIndex(pd.Categorical.from_codes(*content)),
        "intervals": pd.IntervalIndex.from_arrays,
        "zoned": lambda instants, zone: instants.tz_localize("UTC").tz_convert(zone),
        "array": lambda values, dtype: pd.Index(values.astype(dtype)),
        "labels": lambda labels, dtype: pd.Index(list(map(_read, labels)), dtype=dtype, tupleize_cols=False),
    }
    return builders[kind](*content).set_names([_read(name)])


def _written(label: Any) -> Any:
    if label is None or isinstance(label, str | int | float | np.number | np.bool_):
        return label
    if isinstance(label, tuple):
        return "tuple", [_written(part) for part in label]
    for tag, (cls, write, _) in SCALARS.items():
        if isinstance(label, cls):
            return tag, write(label)
    warnings.warn(f"Ids of type {type(label).__name__} are saved as text.", stacklevel=1)
    return str(label)


def _read(written: Any) -> Any:
    if not isinstance(written, tuple):
        return written
    tag, content = written
    return tuple(map(_read, content)) if tag == "tuple" else SCALARS[tag][2](content)
