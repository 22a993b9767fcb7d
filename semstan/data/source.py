"""What the user passes as data, as columns that the language can ask about, and which of them a model uses."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from unicodedata import normalize

import numpy as np
import pandas as pd

from semstan.arrays import Floats, Ints
from semstan.data.column import MOST_DUMMIES, Codebook, Column
from semstan.data.design import Design
from semstan.data.moments import Moments, needs_rows
from semstan.data.times import Times
from semstan.errors import SemstanError, did_you_mean
from semstan.ir.nesting import possible_id_columns
from semstan.options import Options


@dataclass(frozen=True, eq=False)
class Source:
    """One frame of data, of which only the model's columns need have been read.

    Imputed frames lie end to end in `stacked`, of which this one is `part`, so that they all have the same categories
    and groups. `moments` are those that the rows were made to reproduce, one for each group. `weights` has this
    frame's, by level and as the user gave them.
    """

    stacked: pd.DataFrame
    index: pd.Index
    part: int = 0
    codebook: Codebook = field(default_factory=Codebook)
    moments: tuple[Moments, ...] = ()
    recoded: Mapping[str, int] = field(default_factory=dict)  # how many of a column's values were missing codes
    weights: Mapping[str, Floats] = field(default_factory=dict)
    design: Design | None = None
    times: Times | None = None  # of all frames. Their column then has them as plain numbers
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

    def nominal_categories(self, column: str) -> tuple[str | float, ...]:
        if self.from_moments:
            raise needs_rows(f"the nominal outcome {column}")
        return self.column(column).nominal_categories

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

    def is_cluster_level(self, column: str, cluster: Sequence[str], group: str | None) -> bool:
        read = self.column(column)
        values = (read.numbers if read.levels is None else read.places(read.levels))[self.rows]
        groups = np.zeros(len(values), np.intp) if group is None else self.column(group).named[0][self.rows]
        return not len(shared_values(values, self.cluster_codes(cluster, groups))[1])

    def cluster_codes(self, path: Sequence[str], group: Ints) -> Ints:
        """Numbers from 0 by first appearance, or -1 without an id or a group. Each group has its own clusters.

        `path` has the id columns of a level's parents, and then its own.
        """
        codes = group
        for column in path:
            ids, parent = self.column(column).named[0][self.rows], codes
            known, codes = (ids >= 0) & (parent >= 0), np.full(len(ids), -1, dtype=np.intp)
            codes[known] = pd.factorize((ids * (parent.max() + 1) + parent)[known])[0]
        return codes

    def dummy_name(self, column: str, level: str) -> str:
        name = f"{column}_{level}"
        while name in self.columns:
            name += "_"
        return name


def shared_values(column: Floats, cluster: Ints) -> tuple[Floats, Ints]:
    """Each cluster's first value, and the rows that have another."""
    rows = np.flatnonzero(~np.isnan(column) & (cluster >= 0))
    given, own = column[rows], cluster[rows]
    shared = np.full(cluster.max() + 2, np.nan)  # the last is for rows without a cluster
    shared[own[::-1]] = given[::-1]
    # A mean that was computed row by row may differ in its last digits.
    return shared, rows[np.abs(given - shared[own]) > 1e-9 * (np.ptp(given) if len(given) else 0.0)]


@dataclass(frozen=True)
class Selection:
    """`variables` is None for all columns. A `starred` name stands before a `*`, and may be a label instead."""

    variables: frozenset[str] | None = None
    starred: frozenset[str] = frozenset()
    ids: frozenset[str] = frozenset()

    @classmethod
    def of(cls, options: Options, variables: Iterable[str] | None = None, starred: Iterable[str] = ()) -> "Selection":
        ids = frozenset(name for name in (options.group, options.strata, options.psu) if name is not None)
        ids |= possible_id_columns(options.cluster)
        others = (*options.auxiliary, *options.design_columns, *ids, *filter(None, [options.time]))
        named = None if variables is None else frozenset({*variables, *others})
        return cls(named, frozenset(starred), ids)

    def places(self, header: Sequence[str]) -> list[int]:
        if self.variables is None:
            return list(range(len(header)))
        wanted = {normalize("NFC", name) for name in self._columns(header) | self.starred}
        return [place for place, name in enumerate(header) if normalize("NFC", name) in wanted]

    def respelled(self, header: Sequence[str]) -> list[str]:
        """A file's header, with the model's spelling of each name that only one column fits, whatever its case."""
        variables = self._columns(header)
        spellings = _spellings(variables, header)
        if spellings:  # otherwise the text follows the header's case, and a*x beside a column A has a label
            spellings = _spellings(variables | self.starred, header) | spellings
        return [spellings.get(name, name) for name in header]

    def _columns(self, header: Sequence[str]) -> frozenset[str]:
        """The variables; and for one that is no column, such as town_b, those that it could be a dummy of."""
        variables, known = self.variables or self.ids, {name.casefold() for name in header}
        others = (name for name in variables if name.casefold() not in known)
        return variables.union(name[:end] for name in others for end, letter in enumerate(name) if letter == "_")


def _spellings(names: Iterable[str], header: Sequence[str]) -> dict[str, str]:
    """The model's name for each column that differs from it only in case, where both are unique in any case."""
    own = [normalize("NFC", name) for name in names]
    ours, theirs = Counter(map(str.casefold, own)), Counter(map(str.casefold, header))
    unique = {folded: name for name in own if ours[folded := name.casefold()] == theirs[folded] == 1}
    return {column: name for column in header if (name := unique.get(column.casefold(), column)) != column}
