"""Rows laid out in the units of nested and crossed levels, from `n` and `cluster_size`.

`n` counts the units of the first column in `cluster=`, and the levels nested in it fix the number of rows. Those rows
are then dealt out at random to the units of the other entries.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from semstan.arrays import Ints
from semstan.data.patterns import split_rows
from semstan.errors import SemstanError, whole
from semstan.ir.nesting import entries, id_path
from semstan.options import Options

type ClusterSize = int | Sequence[int] | Mapping[str, int | Sequence[int]] | None
type Sizes = Mapping[str, tuple[int, ...]]  # by id column: what its units hold in turn, be it rows or units


def checked_sizes(given: Any, columns: Sequence[str], needed: bool) -> Sizes:
    """`columns` are the levels' id columns."""
    if not needed:
        if given is not None and (not isinstance(given, Iterable) or list(given)):
            raise SemstanError("cluster_size goes with a multilevel model and with n, the number of clusters.")
        return {}
    by_column = given if isinstance(given, Mapping) else {columns[0]: given}
    sizes = {name: tuple(whole("cluster_size", size) for size in _listed(own)) for name, own in by_column.items()}
    if sizes.keys() == set(columns) and all(sizes.values()):
        return {name: sizes[name] for name in columns}
    if len(columns) == 1:
        raise SemstanError("For a multilevel model n counts clusters. Give their size too, as in cluster_size=10.")
    example = ", ".join(f'"{name}": 5' for name in columns)
    raise SemstanError(
        "n counts the units of the first column in cluster=. Give a size for each level too: how many rows a unit "
        f"holds, or how many units of the level nested in it, as in cluster_size={{{example}}}."
    )


def _listed(given: Any) -> Iterable[Any]:
    return [] if given is None else given if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def laid_out(
    options: Options, counts: Sequence[int], sizes: Sizes, rng: np.random.Generator
) -> tuple[Ints, dict[str, Ints]]:
    """Each row's group, and its unit by id column. All count from 0, and no unit lies in two groups or parents."""
    first, *others = [id_path(entry, sizes) for entry in entries(options.cluster)] or [()]
    group, units = np.repeat(np.arange(len(counts)), counts), dict[str, Ints]()
    for name in first:
        holder = np.repeat(np.arange(len(group)), _in_turn(sizes[name], group))
        group, units = group[holder], {outer: own[holder] for outer, own in units.items()} | {name: holder}
    for path in others:
        scope = next((units[name] for name in reversed(path) if name in units), group)
        inner = np.arange(len(group))
        for name in (name for name in reversed(path) if name not in units):
            scopes = scope[np.unique(inner, return_index=True)[1]]
            units[name] = inner = _dealt(sizes[name], scopes, rng)[inner]
    return group, units


def _in_turn(sizes: Sequence[int], group: Ints) -> Ints:
    """The sizes start anew in each group."""
    return np.concatenate([np.resize(sizes, count) for count in np.bincount(group)])


def _dealt(sizes: Sequence[int], scopes: Ints, rng: np.random.Generator) -> Ints:
    """A unit for each member, within its scope. They are dealt like cards, so that neighbours get different ones."""
    found, taken = np.empty(len(scopes), np.intp), 0
    for members in split_rows(scopes):
        room = np.resize(sizes, len(members))
        room = room[: np.searchsorted(room.cumsum(), len(members)) + 1]
        unit = np.repeat(np.arange(len(room)), room)[: len(members)]
        turn = np.arange(len(unit)) - (room.cumsum() - room)[unit]
        found[members] = taken + unit[np.lexsort((rng.random(len(unit)), turn))]
        taken += len(room)
    return found
