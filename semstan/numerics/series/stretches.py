"""Series cut where the data fix their state, with a person's like stretches reduced to a few that have their sums of
products. So the filter's cost hardly grows with the occasions."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from semstan.arrays import Flags, Floats, Ints
from semstan.data.patterns import pattern_codes, split_rows
from semstan.numerics.series.grid import Grid

NO_RANK = 1e-13  # a singular value, as a share of the largest, that can only be rounding error


@dataclass(frozen=True, eq=False)
class Stretches:
    """What a filter runs over, the longest first. Each is `lengths` cells from its start, and belongs to a `person`.

    The first `lead` occasions of a stretch only tell its state. It stands for `counts` like ones. `values` is
    measurements × columns × ... × cells, with 0 where not `seen`; `differences` are the grid's at each start.
    """

    person: Ints
    starts: Ints
    lengths: Ints
    lead: Ints
    counts: Floats
    differences: Floats
    values: Floats
    seen: Flags
    inputs: Floats

    @classmethod
    def whole(cls, grid: Grid, values: Floats, seen: Flags) -> "Stretches":
        count = len(grid.starts)
        each = np.arange(count), grid.starts, grid.lengths, np.zeros(count, dtype=np.intp), np.ones(count)
        return cls(*each, grid.differences[..., grid.starts], values, seen, grid.inputs).longest_first()

    def take(self, chosen: Ints) -> "Stretches":
        names = "person", "starts", "lengths", "lead", "counts", "differences"
        return replace(self, **{name: getattr(self, name)[..., chosen] for name in names})

    def longest_first(self) -> "Stretches":
        return self.take(np.argsort(-self.lengths, kind="stable"))

    @property
    def active(self) -> Ints:
        """How many stretches reach each step."""
        return np.searchsorted(-self.lengths, -np.arange(self.lengths[0]), side="left")


class _Reduced(NamedTuple):
    """Stretches of one length. `table` is stretches × occasions × (measurements and inputs)."""

    person: Ints
    counts: Floats
    table: Floats
    seen: Flags


def reduced(grid: Grid, values: Floats, seen: Flags, fixed: Flags) -> Stretches:
    """`values` is measurements × cells. The state is `fixed` at a cell by the data of the `order` cells up to it."""
    order, table = grid.form.order, np.vstack([values, grid.inputs]).T
    is_first = np.zeros(len(grid), dtype=bool)
    is_first[grid.starts] = True
    starts = np.flatnonzero(is_first | np.r_[False, fixed[:-1]])
    lengths, lead = np.diff(starts, append=len(grid)), np.where(is_first[starts], 0, order)
    kinds = _kinds(pattern_codes(seen.T), starts - lead, lengths + lead, lead)
    person, left, parts = grid.person[starts], np.ones(len(starts), dtype=bool), list[_Reduced]()
    _, alike, counts = np.unique(kinds * len(grid.starts) + person, return_inverse=True, return_counts=True)
    # The reduced stretches are about as many as one has numbers, and each needs its lead.
    columns = np.r_[0, seen.sum(axis=0).cumsum()]
    numbers = columns[starts + lengths] - columns[starts - lead] + len(grid.inputs)
    pays = np.flatnonzero((lead == order) & (counts[alike] * lengths > numbers * (lengths + lead)))
    sizes = np.log2(counts[alike[pays]]).astype(np.intp)  # like sizes go together, so that padding stays small
    for own in split_rows(np.unique(kinds[pays] * 64 + sizes, return_inverse=True)[1]) if len(pays) else ():
        chosen = pays[own]
        cells = starts[chosen, None] + np.arange(-order, lengths[chosen[0]])
        parts.append(_Reduced(*_by_person(table[cells], person[chosen]), seen[:, cells[0]]))
        left[chosen] = False
    # What is left goes on from one stretch to the next.
    opens = left & (is_first[starts] | np.r_[True, ~left[:-1]])
    rest = np.bincount(opens.cumsum()[left] - 1, lengths[left]).astype(np.intp) + lead[opens]
    first, added = starts[opens] - lead[opens], [len(part.person) for part in parts]
    spans = np.repeat(np.array([part.table.shape[1] for part in parts], dtype=np.intp), added)
    table = np.vstack([table, *(part.table.reshape(-1, table.shape[1]) for part in parts)]).T.copy()
    differences = np.pad(grid.differences[..., first], [(0, 0), (0, 0), (0, len(spans))])
    starts = np.r_[first, len(grid) + spans.cumsum() - spans]
    differences[0] = table[len(values) :, starts]
    return Stretches(
        np.concatenate([person[opens], *(part.person for part in parts)]),
        starts,
        np.r_[rest, spans],
        np.r_[lead[opens], np.full(len(spans), order)],
        np.concatenate([np.ones(len(first)), *(part.counts for part in parts)]),
        differences,
        table[: len(values), None],
        np.hstack([seen, *(np.tile(part.seen, count) for part, count in zip(parts, added, strict=True))]),
        table[len(values) :],
    ).longest_first()


def _kinds(codes: Ints, starts: Ints, lengths: Ints, lead: Ints) -> Ints:
    """A number that stretches share if they have the same missing values, from a 64-bit hash of their cells' codes."""
    first = lengths.cumsum() - lengths
    step = np.arange(lengths.sum()) - np.repeat(first, lengths)
    weights = np.random.default_rng(0).integers(2**63, size=lengths.max() + 1, dtype=np.uint64)
    terms = (codes[np.repeat(starts, lengths) + step] + 1).astype(np.uint64) * weights[step]
    return np.unique(np.add.reduceat(terms, first) + (lead > 0) * weights[-1], return_inverse=True)[1]


def _by_person(table: Floats, person: Ints) -> tuple[Ints, Floats, Floats]:
    """For each person, the fewest stretches with the same sums of products, by a singular value decomposition."""
    flat = table.reshape(len(table), -1)
    scale = np.abs(flat).max(axis=0)
    persons, first, place, counts = np.unique(person, return_index=True, return_inverse=True, return_counts=True)
    padded = np.zeros((len(persons), counts.max(), flat.shape[1]))
    padded[place, np.arange(len(flat)) - first[place]] = flat / np.where(scale > 0, scale, 1)
    _, sizes, axes = np.linalg.svd(padded, full_matrices=False)
    own, axis = np.nonzero(sizes > NO_RANK * sizes[:, :1])
    found = sizes[own, axis, None] * axes[own, axis] * scale
    return persons[own], (counts / np.bincount(own))[own], found.reshape(-1, *table.shape[1:])
