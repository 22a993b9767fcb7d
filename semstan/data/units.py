"""The units of each level above the rows: their numbers and labels, and whether they lie as `cluster=` says."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from semstan.arrays import Flags, Floats, Ints
from semstan.data.coding import as_fitted
from semstan.data.column import as_text
from semstan.data.dataset import Clusters, Dataset
from semstan.data.source import Source, shared_values
from semstan.errors import SemstanError
from semstan.ir.table import ROW_LEVEL, Spec
from semstan.options import Options

# Ids that restart in each parent nearly all recur. If no more than this share do, they were meant to be unique.
RARELY = 0.1


@dataclass
class Units:
    """One level in all the rows of a source. `path` has its parents' columns and then its own.

    `codes` counts from 0, and is -1 in a row that lacks one of those ids, or its group.
    """

    source: Source
    spec: Spec
    level: int
    path: tuple[str, ...]
    ids: list[pd.Series]
    codes: Ints

    @classmethod
    def of(cls, source: Source, spec: Spec, options: Options, level: int, group: Ints) -> "Units":
        path = options.id_path(spec, level)
        ids = [source.column(name).series.iloc[source.rows] for name in path]
        return cls(source, spec, level, path, ids, source.cluster_codes(path, group))

    @property
    def lacks_id(self) -> Flags:
        return self._own < 0

    @property
    def _own(self) -> Ints:
        return self.source.column(self.path[-1]).named[0][self.source.rows]

    def _unit(self, row: int, first: int = 0, last: int | None = None) -> str:
        """As "class 3 of school 12"."""
        return " of ".join(f"{ids.name} {as_text(ids.iloc[row])}" for ids in reversed(self.ids[first:last]))

    def _row(self, row: int) -> str:
        return self.source.row_name(self.source.rows.start + int(row))

    def spell_as(self, fitted: Clusters) -> None:
        """Nested levels have labels of text, which need no respelling."""
        if len(self.path) == 1:
            self.ids = [as_fitted(self.ids[0], fitted.ids)]

    def repeat(self, name: str, column: Floats) -> None:
        """Give all of a unit's rows the value that some have."""
        shared, odd = shared_values(column, self.codes)
        for row in odd[:1]:
            rows = np.flatnonzero((self.codes == self.codes[row]) & ~np.isnan(column))
            differs = np.isin(rows, odd)
            usual, stray = rows[0], row
            if differs.sum() > len(rows) / 2 and np.ptp(column[rows[differs]]) == 0:
                usual, stray = stray, usual
            level = self.spec.level_name(self.level)
            named, where = f"only at the {level} level", "both levels"
            if len(self.spec.levels) > 2:
                named, where = f"at the {level} level and at none below", "the level where it varies too"
            raise SemstanError(
                f"{name} is named {named}, but varies inside {self._unit(row)}: "
                f"{column[usual]:.10g} and {column[stray]:.10g}, the latter in {self._row(stray)}. Correct the data, "
                f"or name it at {where}."
            )
        column[:] = shared[self.codes]

    def require_one_parent(self) -> None:
        """An id may recur in other parents. But if few do, and those in only part of a unit's rows, it is a slip."""
        if len(self.path) == 1:
            return
        ungrouped = np.zeros(len(self.codes), np.intp)
        units = self.source.cluster_codes(self.path, ungrouped)
        rows = np.flatnonzero(units >= 0)
        _, first, sizes = np.unique(units[rows], return_index=True, return_counts=True)
        first = rows[first]
        own = self._own[first]
        parents = np.bincount(own)
        recurs = parents[own] > 1
        if not recurs.any() or np.count_nonzero(parents > 1) > max(RARELY * np.count_nonzero(parents), 1):
            return
        stray = np.flatnonzero(recurs)[sizes[recurs].argmin()]
        if not recurs.all() and 2 * sizes[stray] <= np.median(sizes[~recurs]) + 1 > 2:
            usual = max((one for one in np.flatnonzero(own == own[stray]) if one != stray), key=sizes.__getitem__)
            row, other = int(first[stray]), int(first[usual])
            raise SemstanError(
                f"{self._unit(row, -1)} lies in {self._unit(other, 0, -1)}, but in "
                f"{self._row(row)} it is in {self._unit(row, 0, -1)}. Nearly all other ids of "
                f"{self.path[-1]} have one parent, so this looks like a slip. Correct it, or give a different unit a "
                "different id. Levels that don't nest are listed: "
                f'cluster=["{self.path[-2]}", "{self.path[-1]}"].'
            )

    def clusters(self, kept: Flags | slice, group: Ints, notes: list[str]) -> Clusters:
        """With the ids as the user wrote them, after their parents', and with their groups if some occur in several."""
        of_row = pd.factorize(self.codes[kept])[0]
        first = ~pd.Index(of_row).duplicated()
        columns = [own.iloc[kept].iloc[first] for own in self.ids]
        ids = pd.Index(columns[0])
        if len(columns) > 1:
            labels = ["/".join(map(as_text, path)) for path in zip(*columns, strict=True)]
            ids = pd.Index(labels, name="/".join(self.path))
        if not ids.is_unique:
            reused = f"Some ids of {ids.name}, such as {ids[ids.duplicated()][0]}"
            notes.append(f"{reused}, occur in several groups; they count as one cluster in each.")
            groups = (self.spec.groups[own] for own in group[kept][first])
            ids = pd.Index([f"{name} ({group})" for name, group in zip(ids, groups, strict=True)], name=ids.name)
        return Clusters(of_row, ids)


def crossed_pairs(spec: Spec) -> Iterator[tuple[int, int]]:
    return (pair for pair in combinations(spec.cluster_levels, 2) if pair[1] not in spec.levels_above(pair[0]))


def require_distinct_levels(dataset: Dataset, spec: Spec) -> None:
    """Each level needs several units, and other units than every other level has."""
    for group in range(spec.n_groups):
        where, rows = spec.where(group), dataset.group == group
        counts = {level: len(np.unique(dataset.unit(level)[rows])) for level in spec.level_numbers}
        for level in spec.cluster_levels:
            name = spec.level(level).name or "cluster"
            if counts[level] < 2:
                between = "clusters" if name == "cluster" else "its units. Take it out of cluster="
                raise SemstanError(f"There is only one {name}{where}, so nothing can vary between {between}.")
            if counts[level] == counts[ROW_LEVEL]:
                raise SemstanError(
                    f"Every {name}{where} has a single row, so the levels can't be told apart. Check cluster=."
                )
        for inner, outer in combinations(spec.cluster_levels, 2):
            if counts[inner] != counts[outer] or _cells(dataset, inner, outer, rows) != counts[inner]:
                continue
            one, other = spec.level_name(inner), spec.level_name(outer)
            advice = "Take one of them out of cluster=."
            if outer in spec.levels_above(inner):
                advice = f'The outer level comes first: if each {other} lies in one {one}, write "{one}/{other}". '
                advice += "Otherwise take one of them out of cluster=."
            raise SemstanError(
                f"Every {other}{where} has a single {one}, so the two levels can't be told apart. {advice}"
            )


def crossing_notes(dataset: Dataset, spec: Spec) -> Iterator[str]:
    """On levels that are listed as crossed, and nest or look as if they should."""
    for pair in crossed_pairs(spec):
        few, many = sorted(pair, key=lambda level: len(dataset.unit_ids(level)))
        n_few, n_many = len(dataset.unit_ids(few)), len(dataset.unit_ids(many))
        one, other, cells = spec.level_name(few), spec.level_name(many), _cells(dataset, few, many)
        if cells == n_many:
            yield (
                f"{one} and {other} are listed as crossed, but each {other} lies in one {one}. The model is the same "
                f'with "{one}/{other}" in cluster=, which is fitted faster.'
            )
        elif 2 * cells <= len(dataset) and 2 * cells >= n_few * n_many:
            yield (
                f"{one} and {other} are crossed, so {one} {dataset.unit_ids(few)[0]} is one unit in every {other} that "
                f'has it. If the ids of {one} only start anew in each {other}, write "{other}/{one}" in cluster=.'
            )


def _cells(dataset: Dataset, one: int, other: int, rows: Flags | slice = slice(None)) -> int:
    """How many pairs of units of two levels have rows."""
    return len(np.unique((dataset.unit(one) * len(dataset) + dataset.unit(other))[rows]))
