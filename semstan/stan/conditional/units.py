"""What a conditional program calls the units of each level, and the data that say which lies in which."""

from typing import Any

from semstan.data.rows import Rows
from semstan.ir.table import BETWEEN, ROW_LEVEL, Spec
from semstan.stan.code import Code
from semstan.stan.columns import size_of
from semstan.stan.expressions import Name
from semstan.stan.templates import macros


class Units:
    """With two levels these are `N` rows in `J` clusters. More levels go by their own names."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.are_named = spec, len(spec.levels) > 2
        self._indices: dict[tuple[int, int], Name] = {}
        if len(spec.levels) == 2:
            self.index(ROW_LEVEL, BETWEEN)

    def word(self, level: int) -> str:
        if level == ROW_LEVEL:
            return "occasion" if self.spec.has_lags else "row"
        return self.spec.level_name(level) if self.are_named else "cluster"

    def size(self, level: int) -> Name | str:
        """The name of a level's number of units."""
        return Name(f"N_{self.word(level)}", ("size", level)) if self.are_named and level > 1 else size_of(level)

    def index(self, level: int, above: int) -> Name:
        """The data that give each unit of `level` its cluster at the level `above`. Asking for them declares them."""
        return self._indices.setdefault((level, above), self.index_name(level, above))

    def index_name(self, level: int, above: int) -> Name:
        if not self.are_named:
            return Name("cluster")
        return Name(f"{self.word(above)}_of" + ("" if level == ROW_LEVEL else f"_{self.word(level)}"), (level, above))

    def declarations(self, plain: bool) -> Code:
        sizes = [(self.size(level), self.word(level)) for level in self.spec.cluster_levels]
        indices = [
            (name, self.size(level), self.size(above), self.word(level), self.word(above))
            for (level, above), name in sorted(self._indices.items())
        ]
        return macros("conditional/units").declarations(sizes, indices, self.are_named, plain)

    def data(self, rows: Rows) -> dict[Any, Any]:
        found: dict[Any, Any] = {self.size(level): len(rows.first_of(level)) for level in self.spec.level_numbers}
        return found | {name: rows.unit(to)[rows.first_of(of)] + 1 for (of, to), name in self._indices.items()}
