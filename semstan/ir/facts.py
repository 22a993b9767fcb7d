"""What the language may ask of the data."""

from collections.abc import Sequence
from typing import Protocol


class DataFacts(Protocol):
    @property
    def columns(self) -> tuple[str, ...]:
        """All of them. Only those that the text has as variables, or before a `*`, can be asked about."""

    @property
    def notes(self) -> tuple[str, ...]:
        """Which sheet and which header a file's columns come from, where that could explain a missing one."""

    def groups(self, column: str) -> tuple[str, ...]:
        """A grouping column's values as text, in order of first appearance, without the missing ones."""

    def is_ordered(self, column: str) -> bool:
        """Whether the column's type makes it ordinal unasked: an ordered categorical or a boolean."""

    def categories(self, column: str) -> tuple[str | float, ...]:
        """The categories that occur in an ordinal column, lowest first."""

    def declared_categories(self, column: str) -> tuple[str | float, ...]:
        """The categories that the column's type declares, whether they occur or not; none if it declares none."""

    def nominal_categories(self, column: str) -> tuple[str | float, ...]:
        """Those that occur in a nominal column, the reference first; none if only the model can name them."""

    def dummies(self, column: str) -> tuple[str, ...] | None:
        """The names of the 0/1 columns that stand for a categorical covariate; None for a numeric one."""

    def is_cluster_level(self, column: str, cluster: Sequence[str], group: str | None) -> bool:
        """Whether the column never varies inside the units that these id columns name. Each group has its own."""
