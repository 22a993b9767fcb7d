"""Incomplete rows of a linear model: which way each pattern of missing values is scored, and the data for that.

A pattern is scored as if complete and then corrected for its holes, or on what it has. The latter goes pattern by
pattern, or for all rows at once where a few factors make the items independent.
"""

from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.patterns import Pattern, patterns
from semstan.data.sample import Sample
from semstan.data.sufficient import cross_product_root
from semstan.stan.declarations import Declaration
from semstan.stan.ragged import runs, stack

MOST_FACTORS = 6  # for scoring rows through their factors
PATTERN_COST = 1400  # nanoseconds of a gradient for one pattern's correction


class Holes:
    """Tables have `width` columns, (1, x, y), the last `outcomes` being y. `factors` is 0 if they can't be used."""

    def __init__(self, outcomes: int, width: int, factors: int) -> None:
        self.outcomes, self.width = outcomes, width
        self.factors = factors if factors <= MOST_FACTORS else 0

    def declarations(self) -> list[Declaration]:
        found = [Declaration("real", "N_filled", "the rows that these moments describe, with any holes filled")]
        found += self._loop_declarations("holes", "patterns of those rows, listed by what they lack")
        if not self.factors:
            return found + self._loop_declarations("seen", "the other patterns, listed by what they have")
        return [
            *found,
            Declaration("int<lower=0>", "seen_height", "the other rows, condensed pattern by pattern"),
            Declaration(f"matrix[seen_height, {self.width}]", "seen_rows"),
            Declaration(f"matrix[seen_height, {self.outcomes}]", "seen_mask", "1 for the values that they have"),
            Declaration("vector[seen_height]", "seen_share", "how many rows each stands for"),
        ]

    def data(self, table: Floats) -> tuple[Sample, dict[str, Any]]:
        """The moments of (x, y) in the rows that are scored as if complete, and the data for the patterns."""
        # A row may be there for its items alone.
        found = [pattern for pattern in patterns(table) if pattern.observed[-self.outcomes :].any()]
        table = np.where(np.isnan(table), Sample.of((), table).mean, table)
        seen, corrected = [p for p in found if self._as_seen(p)], [p for p in found if not self._as_seen(p)]
        filled = Sample.of((), stack([table[pattern.rows] for pattern in corrected], self.width)[:, 1:])
        values = self._loop("holes", table, [pattern for pattern in corrected if not pattern.observed.all()], False)
        values |= self._through_factors(table, seen) if self.factors else self._loop("seen", table, seen, True)
        return filled, values | {"N_filled": filled.n}

    def _as_seen(self, pattern: Pattern) -> bool:
        holes, m = int((~pattern.observed).sum()), self.factors
        row_cost = self.outcomes * (8 + m**2 / 3) + 2 * m**3 + 10 * m
        cheaper = m > 0 and min(len(pattern.rows), self.width) * row_cost < PATTERN_COST + 30 * holes**2
        return 2 * holes > self.outcomes or (holes > 0 and cheaper)

    def _loop_declarations(self, name: str, remark: str) -> list[Declaration]:
        ends = [f"{name}{part}_{end}" for part in ("", "_rows") for end in ("from", "to")]
        return [
            Declaration("int<lower=0>", f"{name}_patterns", remark),
            Declaration("int<lower=0>", f"{name}_length"),
            Declaration("int<lower=0>", f"{name}_height"),
            Declaration(f"vector[{name}_patterns]", f"{name}_count"),
            Declaration(f"array[{name}_length] int", name),
            Declaration(f"matrix[{name}_height, {self.width}]", f"{name}_rows", "with each pattern's cross-product"),
            *(Declaration(f"array[{name}_patterns] int", end) for end in ends),
        ]

    def _loop(self, name: str, table: Floats, found: list[Pattern], listed: bool) -> dict[str, Any]:
        blocks = [cross_product_root(table[pattern.rows]) for pattern in found]
        places = [1 + np.flatnonzero(pattern.observed[-self.outcomes :] == listed) for pattern in found]
        return {
            f"{name}_patterns": len(found),
            f"{name}_length": sum(map(len, places)),
            f"{name}_height": sum(map(len, blocks)),
            f"{name}_count": [len(pattern.rows) for pattern in found],
            name: np.concatenate([np.empty(0, dtype=int), *places]),
            f"{name}_rows": stack(blocks, self.width),
            **runs(name, [*map(len, places)]),
            **runs(f"{name}_rows", [*map(len, blocks)]),
        }

    def _through_factors(self, table: Floats, found: list[Pattern]) -> dict[str, Any]:
        # Only the columns that a pattern has are condensed, so that one with few items leaves few rows.
        blocks = [cross_product_root(table[np.ix_(pattern.rows, pattern.observed)]) for pattern in found]
        heights = np.array([*map(len, blocks)], dtype=int)
        mask = np.repeat(np.reshape([pattern.observed for pattern in found], (-1, self.width)), heights, axis=0)
        rows = np.zeros(mask.shape)
        rows[mask.astype(bool)] = np.concatenate([np.empty(0), *(block.ravel() for block in blocks)])
        return {
            "seen_height": len(rows),
            "seen_rows": rows,
            "seen_mask": 1 * mask[:, -self.outcomes :],
            "seen_share": np.repeat([len(pattern.rows) for pattern in found] / heights, heights),
        }
