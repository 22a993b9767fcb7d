"""The origins of lagged variables, at parameter values."""

from typing import Any

import numpy as np

from semstan.ir.origins import Origins
from semstan.ir.table import Node
from semstan.numerics.equations import Lookup
from semstan.planning.structure import Structure


class NumericOrigins(Origins[Any]):
    """In the structure's group."""

    def __init__(self, structure: Structure, row: Lookup) -> None:
        super().__init__(structure.shared)
        self._group, self._row = structure.group or 0, row

    def number(self, value: float) -> float:
        return value

    def value(self, index: int) -> Any:
        place = self.shared.places[index][self._group]
        return 0.0 if place is None else self._row(place)

    def mean(self, node: Node) -> float:
        return self.spec.sample_means[node.name][self._group]

    def inverse(self, value: Any) -> Any:
        return 1 / np.where(value == 0, np.inf, value)
