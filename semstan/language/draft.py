"""The parameter table while it is being filled in."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

from semstan.errors import SemstanError
from semstan.ir.grouping import grouped
from semstan.ir.table import Row, Spec
from semstan.language.syntax import within_limit

# A weighted sum of rows, and the number that it equals.
type Equality = tuple[dict[int, float], float]


@dataclass
class Draft:
    """Here a row without a value is free. `spec` has the variables, and no rows yet.

    `stated` holds the rows whose value the user gave or freed, which no default overrides. `ties` lists rows that
    must be equal, `similar` rows that are nearly so, and `equal` the targets of `equal()`. `only_predicting` has the
    (name, group, level) of each outcome that there only predicts, and so gets a saturated model.
    """

    spec: Spec
    rows: list[Row] = field(default_factory=list)
    stated: set[int] = field(default_factory=set)
    equal: dict[int, str] = field(default_factory=dict)
    ties: list[list[int]] = field(default_factory=list)
    similar: list[tuple[list[int], float]] = field(default_factory=list)
    equalities: list[Equality] = field(default_factory=list)
    only_predicting: set[tuple[str, int, int]] = field(default_factory=set)
    _places: dict[object, int] = field(default_factory=dict)

    def add(self, row: Row) -> int:
        """The place of this row, or of the one already there that means the same."""
        index = self._places.setdefault((row.group, row.slot), len(self.rows))
        if index == len(self.rows):
            within_limit(index + 1, "rows in the parameter table")
            self.rows.append(row)
        return index

    def copy(self) -> "Draft":
        return Draft(**{name: copy(value) for name, value in vars(self).items()})

    def place(self, row: Row) -> int | None:
        """The index of the row that means the same as this one, if there is one."""
        return self._places.get((row.group, row.slot))

    def is_saturating(self, row: Row) -> bool:
        """Whether a row belongs to the model that an outcome gets where it only predicts."""
        return row.span is None and (row.lhs, row.group, row.level) in self.only_predicting

    def own(self, name: str, op: str, group: int, level: int) -> int | None:
        """The place of a variable's intercept (`~1`) or variance (`~~`)."""
        return self._places.get((group, (name, op, (name if op == "~~" else "",), level)))

    def change(self, index: int, **changes: Any) -> None:
        self.rows[index] = replace(self.rows[index], **changes)

    def release(self, index: int | None) -> None:
        """Free a row that only a default had fixed."""
        if index is not None and index not in self.stated and not self.rows[index].hidden:
            self.change(index, value=None)

    def loadings(self) -> Iterator[tuple[Row, list[int]]]:
        """Each factor's first loading and the places of all, in every group and level."""
        found = grouped(((row.lhs, row.group, row.level), i) for i, row in enumerate(self.rows) if row.op == "=~")
        return ((self.rows[indices[0]], indices) for indices in found.values())

    def name(self, index: int) -> str:
        return self.spec.row_name(self.rows[index])

    def error(self, index: int, message: str) -> SemstanError:
        """An error about a row, whose name opens the message."""
        return SemstanError(f"{self.name(index)} {message}", self.rows[index].span)

    def frozen(self) -> Spec:
        return replace(self.spec, rows=tuple(self.rows))
