"""Variables that a likelihood declares, written as if there were one group.

With several groups each is stacked under the name `x_all`, and the loop over groups takes out its own `x`. A variable
whose first size is one of the declared integers differs in length between groups, so its pieces lie end to end.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from semstan.stan.names import Names

FIRST_SIZE = re.compile(r"(?<=\[)[^,\]]+")


@dataclass(frozen=True)
class Declaration:
    type: str
    name: str
    comment: str = ""
    value: str = ""
    common: bool = False  # the same for all groups

    def __str__(self) -> str:
        value = f" = {self.value}" if self.value else ""
        return f"{self.type} {self.name}{value};" + (f"  // {self.comment}" if self.comment else "")

    @property
    def sizes(self) -> list[str]:
        return [size.strip() for inside in re.findall(r"\[(.*?)\]", self.type) for size in inside.split(",")]


@dataclass(frozen=True)
class Stacker:
    names: Names
    data: Sequence[Declaration]
    grouped: bool

    def name(self, declaration: Declaration) -> str:
        return self.names(f"{declaration.name}_all") if self._stacks(declaration) else declaration.name

    def declared(self, declaration: Declaration) -> list[Declaration]:
        """What stands in the data or parameters block."""
        if not self._stacks(declaration):
            return [declaration]
        kind = declaration.type
        if size := self._ragged(declaration):
            kind = FIRST_SIZE.sub(lambda _: f"sum({self.names(f'{size}_all')})", kind, count=1)
        else:
            kind = kind.replace("[", "[G, ", 1) if kind.startswith("array") else f"array[G] {kind}"
        stacked = Declaration(kind, self.name(declaration), declaration.comment)
        return [stacked, *(Declaration("array[G] int", end) for end in self._ends(declaration.name))]

    def piece(self, declaration: Declaration) -> str:
        """The part of the stacked variable that belongs to group g."""
        size = self._ragged(declaration)
        index = ":".join(f"{end}[g]" for end in self._ends(size)) if size else "g"
        return f"{self.name(declaration)}[{index}]"

    def local(self, declaration: Declaration) -> list[Declaration]:
        if not self._stacks(declaration):
            return []
        return [Declaration(re.sub(r"<.*?>", "", declaration.type), declaration.name, value=self.piece(declaration))]

    def values(self, declarations: Sequence[Declaration], groups: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        stacked: dict[str, Any] = {}
        for declaration in declarations:
            pieces = [group[declaration.name] for group in groups]
            if not self._stacks(declaration):
                stacked[declaration.name] = pieces[0]
                continue
            stacked[self.name(declaration)] = np.concatenate(pieces) if self._ragged(declaration) else np.array(pieces)
            if ends := self._ends(declaration.name):
                stacked |= {ends[0]: np.cumsum(pieces) - pieces + 1, ends[1]: np.cumsum(pieces)}
        return stacked

    def _stacks(self, declaration: Declaration) -> bool:
        return self.grouped and not declaration.common

    def _ragged(self, declaration: Declaration) -> str | None:
        first = declaration.sizes[:1]
        return next((d.name for d in self.data if [d.name] == first and not d.common), None)

    def _ends(self, size: str) -> list[str]:
        used = any(d.name == size and d.type.startswith("int") for d in self.data)
        return [self.names(f"{size}_{end}") for end in ("from", "to")] if used else []
