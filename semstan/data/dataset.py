"""The checked numbers that a model is fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from semstan.arrays import Floats, Ints

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that are used, in the user's order.

    `values` has a column for each of `names`, with NaN for a missing value and 1, 2, ... for an ordinal item's
    categories. A between-level variable is repeated over its cluster's rows. `group` and `cluster` count from 0, and
    no cluster spans two groups. `dropped` counts rows by reason. Rows made `from_moments` share only their means and
    covariances with the user's.
    """

    names: tuple[str, ...]
    values: Floats
    group: Ints
    index: "pd.Index"
    cluster: Ints | None = None
    cluster_ids: "pd.Index | None" = None
    dropped: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    from_moments: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def column(self, name: str) -> Floats:
        return self.values[:, self.names.index(name)]

    def columns(self, names: Sequence[str]) -> Floats:
        return self.values[:, [self.names.index(name) for name in names]]
