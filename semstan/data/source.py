"""What the user passes as data, as columns that the language can ask about."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from semstan.data import tables
from semstan.data.clusters import cluster_codes, shared_values
from semstan.data.column import MOST_DUMMIES, Codebook, Column, as_text
from semstan.data.footers import OUTLYING, summary_rows
from semstan.data.missing_codes import check_named, codes_of, has_all_codes_listed, without
from semstan.data.moments import Moments, needs_rows
from semstan.data.selection import Selection
from semstan.errors import SemstanError, did_you_mean
from semstan.options import Options


@dataclass(frozen=True, eq=False)
class Source:
    """One frame of data, of which only the model's columns need have been read.

    Imputed frames lie end to end in `stacked`, of which this one is `part`, so that they all have the same categories
    and groups. `moments` are those that the rows were made to reproduce, one for each group.
    """

    stacked: pd.DataFrame
    index: pd.Index
    part: int = 0
    codebook: Codebook = field(default_factory=Codebook)
    moments: tuple[Moments, ...] = ()
    recoded: Mapping[str, int] = field(default_factory=dict)  # how many of a column's values were missing codes
    _read: dict[str, Column] = field(default_factory=dict, repr=False)

    @property
    def from_moments(self) -> bool:
        return bool(self.moments)

    @property
    def rows(self) -> slice:
        return slice(self.part * len(self.index), (self.part + 1) * len(self.index))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return self.codebook.columns or tuple(self.stacked.columns)

    @property
    def unique_names(self) -> list[str]:
        """Of the columns that were read. A name that several share is refused only when it is asked for."""
        return list(self.stacked.columns.drop_duplicates(keep=False))

    @property
    def notes(self) -> tuple[str, ...]:
        return self.codebook.notes

    def column(self, name: str) -> Column:
        if name not in self._read:
            if name not in self.columns:
                raise SemstanError(f"The data have no column {name}.{did_you_mean(name, self.columns)}")
            if (count := self.columns.count(name)) > 1:
                raise SemstanError(f"The data have {count} columns called {name}. Rename or remove all but one.")
            self._read[name] = Column(name, self.stacked[name], self.row_name, self.codebook)
        return self._read[name]

    def row_name(self, position: int) -> str:
        part, row = divmod(position, len(self.index))
        name = f"data row {row + 1}" if self.codebook.is_file else f"row {self.index[row]}"
        return name + (f" of frame {part + 1}" if len(self.stacked) > len(self.index) else "")

    def without_codes(self, options: Options) -> "Source":
        """With a missing value for each of the `missing_codes`."""
        masked, counts = {}, {}
        for name in self.unique_names:
            if (codes := codes_of(name, options)) and self.from_moments:
                raise needs_rows("missing_codes=")
            if codes and (found := without(self.column(name), codes, options)):
                masked[name], counts[name] = found
        if not masked:
            return self
        stacked = self.stacked.copy(deep=False)
        for name, series in masked.items():
            stacked[name] = series.array
        return replace(self, stacked=stacked, recoded=counts, _read={})

    def refuse_footer(self, options: Options) -> None:
        """Refuse a row of summary statistics. In a file, an exact one is refused even under `missing_codes=[]`."""
        if self.from_moments or (options.missing_codes == () and not self.codebook.is_file):
            return
        names = [name for name in self.unique_names if name not in (options.group, options.cluster)]
        columns = [column for column in map(self.column, names) if not column.is_declared]
        declared = any(has_all_codes_listed(name, options) for name in names)
        for row, kind in summary_rows([column.numerals[self.rows] for column in columns]):
            if kind != OUTLYING or not declared:
                position = self.rows.start + row
                cells = ", ".join(map(as_text, self.stacked.iloc[position].dropna().iloc[:4]))
                remedy = "say so with missing_codes=[]" if kind == OUTLYING else "move it to the top"
                raise SemstanError(
                    f"What stands in {self.row_name(position)} ({cells}) looks like {kind} of the rows above, not a "
                    f"case. Remove all such rows, or {remedy} if it is a case."
                )

    def require_same_missing(self, name: str) -> None:
        """Imputed frames share one model, and so one model for whatever was left missing."""
        if self.part:
            missing = self.column(name).series.isna().to_numpy()
            for row in np.flatnonzero(missing[self.rows] != missing[: len(self.index)])[:1]:
                raise SemstanError(
                    f"{name} is missing in {self.row_name(int(row) + self.rows.start * int(not missing[row]))}, but "
                    "not in every frame. If the data before imputation are in the list, leave them out."
                )

    def groups(self, column: str) -> tuple[str, ...]:
        return tuple(self.column(column).named[1])

    def is_ordered(self, column: str) -> bool:
        return self.column(column).is_ordered

    def categories(self, column: str) -> tuple[str | float, ...]:
        if self.from_moments:
            raise needs_rows(f"the ordinal outcome {column}")
        return self.column(column).categories

    def declared_categories(self, column: str) -> tuple[str | float, ...]:
        return self.column(column).declared_categories

    def dummies(self, column: str) -> tuple[str, ...] | None:
        levels = self.column(column).levels
        if levels is None:
            return None
        if len(levels) < 2:
            lack = f"no variance: every value is {levels[0]!r}" if levels else "no values"
            raise SemstanError(f"{column} has {lack}. Take it out of the model.")
        if len(levels) > min(MOST_DUMMIES, len(self.index) - 1):
            raise SemstanError(
                f"{column} holds {len(levels)} different categories, such as {levels[0]!r}: too many to predict with. "
                "Turn it into numbers, merge categories, or use it as cluster=."
            )
        return tuple(self.dummy_name(column, level) for level in levels[1:])

    def is_cluster_level(self, column: str, cluster: str, group: str | None) -> bool:
        read = self.column(column)
        values = (read.numbers if read.levels is None else read.places(read.levels))[self.rows]
        groups = np.zeros(len(values), np.intp) if group is None else self.column(group).named[0][self.rows]
        return not len(shared_values(values, cluster_codes(self.column(cluster), self.rows, groups))[1])

    def dummy_name(self, column: str, level: str) -> str:
        name = f"{column}_{level}"
        while name in self.columns:
            name += "_"
        return name


def load(data: Any, options: Options | None = None, named: Sequence[Iterable[str]] = ()) -> tuple[Source, ...]:
    """One source for each imputed frame, with all columns or with those `named`, as `Selection.of` takes them."""
    options = options or Options()
    sources = read(data, options, Selection.of(options, *named))
    check_named(options, sources[0].columns)
    for source in sources:
        source.refuse_footer(options)
    return sources


def read(data: Any, options: Options, selection: Selection) -> tuple[Source, ...]:
    if isinstance(data, Source):
        return (data,)
    if isinstance(data, Moments):
        rows = data.rows()
        return (Source(rows, rows.index, moments=(data,)).without_codes(options),)
    if isinstance(data, Mapping) and any(isinstance(value, Moments) for value in data.values()):
        return (_grouped_moments(data, options.group).without_codes(options),)
    is_list = isinstance(data, list | tuple) and any(map(tables.is_table, data))
    frames, codebooks = zip(*(tables.table(table, selection) for table in (data if is_list else [data])), strict=True)
    first = Source(tables.stacked(frames), frames[0].index, codebook=codebooks[0]).without_codes(options)
    return tuple(replace(first, part=part) for part in range(len(frames)))


def _grouped_moments(data: Mapping[Any, Any], group: str | None) -> Source:
    if not all(isinstance(moments, Moments) for moments in data.values()):
        raise SemstanError("Either every group is given as semstan.Moments, or none is.")
    if group is None:
        raise SemstanError('Moments are given for several groups, so say what to call them, as in group="school".')
    (first_name, first), *others = data.items()
    if group in first.names:
        raise SemstanError(f"{group} is a variable of the covariance matrices, so it can't also name their groups.")
    for name, moments in others:
        if odd := sorted(set(first.names) ^ set(moments.names)):
            raise SemstanError(f"Each group needs the same variables, but {first_name} and {name} differ in {odd[0]}.")
    rows = pd.concat([moments.rows() for moments in data.values()], ignore_index=True)
    rows[group] = np.repeat([as_text(name) for name in data], [moments.n for moments in data.values()])
    return Source(rows, rows.index, moments=tuple(data.values()))
