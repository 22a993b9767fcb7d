"""What a search for a mixture's modes leaves behind."""

from typing import NamedTuple

from semstan.arrays import Floats


class Found(NamedTuple):
    """A mode as the table's values, and how many starts ended there."""

    values: Floats
    starts: int


class Search(NamedTuple):
    """`modes` has the highest first, all under like labels. Of the `starts`, so many were `finished`.

    `units` is the size of the subsample, if it had one. A `rough` search had no program to optimize.
    """

    modes: tuple[Found, ...]
    starts: int
    finished: int
    units: int | None = None
    rough: bool = False
