"""The completions of the units that lack a category, and the sum of each unit's densities over them.

Every plan first takes each missing value as its reference category. For each incomplete unit it then adds the log of
the summed densities of all its completions, less the log density of that first one. Whatever does not depend on the
categories cancels from that difference, so it is left out.
"""

from typing import Any, Literal, NamedTuple

import numpy as np

from semstan.arrays import Ints
from semstan.data.completions import completions, filled, run_starts
from semstan.data.rows import Rows
from semstan.stan.algebra import Sum
from semstan.stan.code import Code
from semstan.stan.expressions import Expression, call, infix
from semstan.stan.templates import macros


class Copies(NamedTuple):
    """Completed `rows`. For each: the place of its `original` row, and the number of its `copy` of a row or cluster."""

    rows: Rows
    original: Ints
    copy: Ints

    def take(self, places: Ints) -> "Copies":
        return Copies(self.rows.take(places), self.original[places], self.copy[places])


def copies_of(rows: Rows, level: int, incomplete_only: bool = True) -> Copies:
    """The first unit counts as incomplete if none is, which changes no density and spares the program empty arrays."""
    spec = rows.spec
    found = completions(spec, rows.incomplete.take(rows.places), level)
    everyone, copy = np.arange(len(found.dataset)), found.dataset.unit(level)
    copies = Copies(Rows(spec, filled(spec, found.dataset), rows.group, everyone, found.dataset), found.row, copy)
    kept = np.bincount(found.unit) > 1 if incomplete_only else np.ones(found.unit[-1] + 1, dtype=bool)
    kept[0] |= not kept.any()
    return copies.take(np.flatnonzero(kept[found.unit[copy]]))


class CompletionSum:
    """A sum over `size` completions of `count` units. `suffix` tells apart several such sums in one program.

    The "members" are the rows of the clusters' completions.
    """

    def __init__(self, units: Literal["rows", "clusters", "members"], suffix: str = "") -> None:
        self.suffix, self.size, self.count = suffix, f"M{suffix}", f"U{suffix}"
        self.declarations: Code = macros("categories/completions").declarations(units, suffix)

    def data(self, unit: Ints) -> tuple[dict[str, Any], Ints]:
        """From each completion's unit; a unit's first completion comes first. Also returns the units, as summed."""
        by_unit = np.argsort(unit, kind="stable")
        starts = run_starts(unit[by_unit])
        counts = np.diff(starts, append=len(unit))
        rank = np.arange(len(unit)) - np.repeat(starts, counts)
        order = by_unit[np.lexsort((-np.repeat(counts, counts), rank))]
        values = {"U": len(starts), "M": len(unit), "K": counts.max()}
        values |= {"completion_order": order + 1, "completion_last": np.bincount(rank).cumsum()}
        return {name + self.suffix: value for name, value in values.items()}, unit[order[: len(starts)]]

    def summed(self, log_densities: Sum, lines: list[Code]) -> Expression:
        """For each unit, the log of the sum of its completions' densities."""
        lines.append(macros("categories/completions").log_joint(self.suffix, log_densities.filled(self.size)))
        return call("sum_completions", f"log_joint{self.suffix}", f"completion_last{self.suffix}")

    def relative(self, log_densities: Sum, lines: list[Code]) -> Expression:
        """The same, less the first completion's log density."""
        return infix(self.summed(log_densities, lines), "-", call("head", f"log_joint{self.suffix}", self.count))
