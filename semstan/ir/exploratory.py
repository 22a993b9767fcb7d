"""Exploratory blocks: factors that are identified by a rotation criterion."""

from dataclasses import dataclass

from semstan.errors import abridged
from semstan.ir.variables import Node

CRITERIA = ("geomin", "oblimin", "varimax")
TARGET = "target"
SALIENT = 0.3  # the size of a standardized loading from which an item is usually said to belong to a factor


@dataclass(frozen=True)
class Exploratory:
    """The factors of one `efa()` block in one group and level, and the `items` that load freely on all of them.

    `target` is items × factors, with None where nothing is aimed at. A block whose loadings are tied to an earlier
    one's `follows` that block's rotation, and gives its place among the blocks. In the model that is sampled, the
    first of the `anchors` loads on the first factor alone, the second on the first two, and so on.
    """

    name: str
    group: int
    level: int
    factors: tuple[str, ...]
    items: tuple[str, ...]
    rotation: str = CRITERIA[0]
    oblique: bool = True
    target: tuple[tuple[float | None, ...], ...] = ()
    follows: int | None = None
    anchors: tuple[str, ...] = ()

    @property
    def nodes(self) -> list[Node]:
        return [Node(name, self.level) for name in self.factors]

    @property
    def restrictions(self) -> int:
        """How many of the table's free parameters the rotation determines."""
        pairs = len(self.factors) * (len(self.factors) - 1) // 2
        return 0 if self.follows is not None else 2 * pairs if self.oblique else pairs

    @property
    def method(self) -> str:
        """As a reader would name the rotation: `oblique geomin`."""
        return (
            self.rotation
            if self.rotation == "varimax"
            else f"{'oblique' if self.oblique else 'orthogonal'} {self.rotation}"
        )


def most_factors(items: int) -> int:
    """Ledermann's bound: beyond it a factor model has more parameters than its items have covariances."""
    return max(count for count in range(items + 1) if not count or (items - count) ** 2 >= items + count)


def too_many_factors(count: int, items: tuple[str, ...]) -> str:
    most = most_factors(len(items))
    return (
        f"{count} exploratory {'factors are' if count > 1 else 'factor is'} too many for {len(items)} "
        f"items ({abridged(list(items), 4)}), whose covariances can identify at most {most}. "
        f"{'Use fewer factors, or more items' if most else 'A factor needs three items'}."
    )
