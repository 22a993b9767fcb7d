"""The shortest plain way to write a vector, a matrix or a list of indices from its entries."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.stan.algebra import Sum
from semstan.stan.expressions import (
    Expression,
    Index,
    Name,
    Number,
    Operand,
    array_of,
    at,
    call,
    expression,
    row_of,
    span,
    transposed,
)
from semstan.stan.loops import Place

LONGEST_INDEX_LIST = 16


def indices(places: Sequence[int]) -> Expression:
    """Places counted from 0 as a Stan range or list."""
    if list(places) == list(range(places[0], places[-1] + 1)):
        return span(places[0] + 1, places[-1] + 1)
    return array_of(place + 1 for place in places)


def vector_of(entries: Sequence[Expression], sizes: Mapping[Name | str, int]) -> Expression:
    """`sizes` are the lengths of the vectors that entries come from."""
    sources = [_source(entry) for entry in entries]
    runs: list[list[Expression]] = []
    for place, source in enumerate(sources):
        follows = sources[place - 1] == (source[0], source[1] - 1) if source else entries[place - 1] == entries[place]
        if place and follows:
            runs[-1].append(entries[place])
        else:
            runs.append([entries[place]])
    vectors, places = {source[0] for source in sources if source}, [source[1] for source in sources if source]
    if all(sources) and len(vectors) == 1 and (len(runs) == 1 or len(entries) <= LONGEST_INDEX_LIST):
        name = vectors.pop()
        size = next(sizes.get(leaf, 0) for leaf in name.leaves)
        return name if places == list(range(size)) else at(name, indices(places))
    if len(runs) == 1 and len(entries) > 1:
        return call("rep_vector", entries[0], len(entries))
    # append_row can't join two scalars.
    if len(entries) <= 4 or len(runs) > len(entries) / 3 or any(len(a) + len(b) == 2 for a, b in pairwise(runs)):
        return transposed(row_of(entries))
    return appended("row", [vector_of(run, sizes) if len(run) > 1 else run[0] for run in runs])


def appended(side: str, pieces: Sequence[Operand]) -> Expression:
    """Pieces joined by `append_row` or `append_col`."""
    return by_halves(f"append_{side}", pieces)


def by_halves(function: str, pieces: Sequence[Operand]) -> Expression:
    """An associative function of two arguments applied to any number, nested as little as possible."""
    if len(pieces) == 1:
        return expression(pieces[0])
    half = (len(pieces) + 1) // 2
    return call(function, by_halves(function, pieces[:half]), by_halves(function, pieces[half:]))


def matrix_of(rows: Sequence[Sequence[Operand]]) -> Expression:
    return row_of(map(row_of, rows))


def _source(entry: Expression) -> tuple[Expression, int] | None:
    """The vector that an entry is taken from, and its place there counted from 0."""
    match entry.tree if isinstance(entry, Sum) else entry:
        case Index(Name() | Index() as vector, (Number(place) | Place(place),)):
            return vector, int(place) - 1
    return None


def sparse_rows(name: str, matrix: Floats) -> dict[str, Any]:
    """The data of a matrix for `csr_matrix_times_vector`."""
    rows, columns = np.nonzero(matrix)
    starts = np.searchsorted(rows, np.arange(len(matrix) + 1)) + 1
    return {name: matrix[rows, columns], f"{name}_size": len(rows), f"{name}_from": starts, f"{name}_at": columns + 1}
