"""What the user passes as data, as columns that the language can ask about."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from semstan.data.clusters import cluster_codes, shared_values
from semstan.data.column import MOST_DUMMIES, Codebook, Column, as_text
from semstan.data.moments import Moments, needs_rows
from semstan.errors import SemstanError, did_you_mean


@dataclass(frozen=True, eq=False)
class Source:
    """One frame of data.

    Imputed frames lie end to end in `stacked`, of which this one is `part`, so that they all have the same categories
    and groups. `moments` are those that the rows stand in for, one for each group.
    """

    stacked: pd.DataFrame
    index: pd.Index
    part: int = 0
    codebook: Codebook = field(default_factory=Codebook)
    moments: tuple[Moments, ...] = ()
    _read: dict[str, Column] = field(default_factory=dict, repr=False)

    @property
    def from_moments(self) -> bool:
        return bool(self.moments)

    @property
    def rows(self) -> slice:
        return slice(self.part * len(self.index), (self.part + 1) * len(self.index))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.stacked.columns)

    @property
    def notes(self) -> tuple[str, ...]:
        return self.codebook.notes

    def column(self, name: str) -> Column:
        if name not in self._read:
            if name not in self.columns:
                raise SemstanError(f"The data have no column {name}.{did_you_mean(name, self.columns)}")
            if (count := self.columns.count(name)) > 1:
                raise SemstanError(f"The data have {count} columns called {name}. Rename or remove all but one.")
            self._read[name] = Column(name, self.stacked[name], self._row_name, self.codebook)
        return self._read[name]

    def _row_name(self, position: int) -> str:
        part, row = divmod(position, len(self.index))
        name = f"data row {row + 1}" if self.codebook.is_file else f"row {self.index[row]}"
        return name + (f" of frame {part + 1}" if len(self.stacked) > len(self.index) else "")

    def require_same_holes(self, name: str) -> None:
        """Imputed frames share one model, and so one model for whatever was left missing."""
        if self.part:
            missing = self.column(name).series.isna().to_numpy()
            for row in np.flatnonzero(missing[self.rows] != missing[: len(self.index)])[:1]:
                raise SemstanError(
                    f"{name} is missing in {self._row_name(int(row) + self.rows.start * int(not missing[row]))}, but "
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


def load(data: Any, group: str | None = None) -> tuple[Source, ...]:
    """One source for each imputed frame. `group` names the column that tells a mapping of `Moments` apart."""
    if isinstance(data, Source):
        return (data,)
    if isinstance(data, Moments):
        rows = data.rows()
        return (Source(rows, rows.index, moments=(data,)),)
    if isinstance(data, Mapping) and any(isinstance(value, Moments) for value in data.values()):
        return (_grouped_moments(data, group),)
    is_list = isinstance(data, list | tuple) and any(map(_is_table, data))
    frames, codebooks = zip(*map(_table, data if is_list else [data]), strict=True)
    first = Source(_stacked(frames), frames[0].index, codebook=codebooks[0])
    return tuple(replace(first, part=part) for part in range(len(frames)))


def _is_table(item: Any) -> bool:
    """As opposed to one row of a table."""
    if isinstance(item, Mapping):
        return all(isinstance(column, list | np.ndarray | pd.Series) for column in item.values())
    return isinstance(item, str | os.PathLike | Moments) or len(getattr(item, "shape", ())) == 2


def _table(data: Any) -> tuple[pd.DataFrame, Codebook]:
    if isinstance(data, str | os.PathLike):
        from semstan.data.files.tables import read_table

        frame, codebook = read_table(data)
    else:
        frame, codebook = _frame(data), Codebook()
    if frame.empty:
        raise SemstanError(f"The data have no {'rows' if len(frame.columns) else 'columns'}.")
    names = [name if isinstance(name, str) else as_text(name) for name in frame.columns]
    return frame.set_axis(names, axis="columns"), codebook


def _frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data  # pandas copies on write, so later changes to it stay with the user
    try:
        return data.to_pandas() if hasattr(data, "to_pandas") else pd.DataFrame(data)
    except (TypeError, ValueError) as error:
        raise SemstanError(
            "The data must be a table, a file's path, a list of imputed tables, semstan.Moments, or a dict of Moments "
            f"by group. Pandas makes no table of this {type(data).__name__}: {error}"
        ) from None


def _stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    first = frames[0]
    for number, frame in enumerate(frames[1:], 2):
        ours, theirs = Counter(first.columns), Counter(frame.columns)
        if odd := [*(ours - theirs), *(theirs - ours)]:
            raise SemstanError(f"Imputed frames must have the same columns, but 1 and {number} differ in {odd[0]}.")
        if len(frame) != len(first):
            raise SemstanError(
                f"Imputed frames must have the same rows, but frame 1 has {len(first)} and {number} has {len(frame)}."
            )
        if not frame.index.equals(first.index) and frame.index.isin(first.index).any():
            raise SemstanError(
                f"Imputed frames must have the same rows in the same order, but the index of frame {number} differs "
                "from that of frame 1."
            )
        if first.columns.has_duplicates and not frame.columns.equals(first.columns):
            raise SemstanError(f"The data have several columns called {ours.most_common(1)[0][0]}. Rename them.")
    if len(frames) == 1:
        return first
    stacked = pd.concat(frames, ignore_index=True)
    for name, before, after in zip(first.columns, first.dtypes, stacked.dtypes, strict=True):
        if isinstance(before, pd.CategoricalDtype) and before != after:
            raise SemstanError(f"The imputed frames declare different categories for {name}. Give them the same.")
    return stacked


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
