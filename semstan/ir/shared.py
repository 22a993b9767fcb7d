"""The structure that all groups share, so that one stretch of Stan code can serve any number of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from semstan.arrays import Ints
from semstan.ir.equations import Equations, equations
from semstan.ir.table import Node, Row, Spec


@dataclass(frozen=True)
class Shared:
    """`spec` is a one-group model whose rows are free unless fixed to the same value in every group.

    `places[i][g]` is where row i stands in the full table for group g; None means that it is zero there.
    """

    full: Spec
    spec: Spec
    places: tuple[tuple[int | None, ...], ...]

    @cached_property
    def system(self) -> Equations:
        return equations(self.spec)

    def rows(self, index: int) -> list[Row]:
        """A shared row in each group where it is not zero."""
        return [row for group in range(self.full.n_groups) if (row := self.row(index, group))]

    def row(self, index: int | None, group: int) -> Row | None:
        """A shared row in one group, unless it is zero there."""
        place = None if index is None else self.places[index][group]
        return None if place is None or self.full.rows[place].is_zero else self.full.rows[place]

    def covariance_rows(self, nodes: Sequence[Node], group: int) -> Ints:
        """The full table's row for each entry of these residuals' covariance matrix, or -1 where there is none."""
        indices = [self.system[one].residual_row(other) for one in nodes for other in nodes]
        places = [None if index is None else self.places[index][group] for index in indices]
        return np.reshape([-1 if place is None else place for place in places], (len(nodes), len(nodes)))

    def everywhere(self, index: int | None) -> bool:
        """Whether a shared row is other than zero in every group."""
        return index is not None and len(self.rows(index)) == self.full.n_groups


def shared(spec: Spec) -> Shared:
    places: dict[object, list[int | None]] = {}
    for index, row in enumerate(spec.rows):
        places.setdefault((row.slot, row.random), [None] * spec.n_groups)[row.group] = index
    rows = []
    for number, column in enumerate(places.values()):
        first = next(spec.rows[place] for place in column if place is not None)
        values = {0.0 if place is None else spec.rows[place].value for place in column}
        fixed = len(values) == 1 and None not in values
        first = replace(first, varies=any(spec.rows[place].varies for place in column if place is not None))
        rows.append(replace(first, group=0, value=first.value if fixed else None, parameter=None if fixed else number))
    one_group = replace(spec, rows=tuple(rows), groups=(), constraints=(), similar=(), absent=(), inequalities=())
    one_group = replace(one_group, classes=1)
    return Shared(spec, one_group, tuple(tuple(column) for column in places.values()))
