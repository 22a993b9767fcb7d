"""The incomplete rows of a linear model: the cheaper way to the density of each missingness pattern, and its data.

A pattern is either counted as complete and then corrected for its missing values, or has the density of its observed
ones. The latter is found pattern by pattern, or for all rows at once where a few factors make the outcomes independent.
"""

from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.patterns import Pattern, patterns
from semstan.data.sample import Sample, weights_of
from semstan.data.sufficient import cross_product_root
from semstan.stan.linear.regression import Regression
from semstan.stan.ragged import runs, stack

MOST_FACTORS = 6  # for taking rows all at once, where each costs the cube of this number
PATTERN_COST = 1400  # nanoseconds that one pattern's correction adds to a gradient


class MissingPatterns:
    """Tables have the columns (1, x, y). `factors` is 0 if the rows can't be taken all at once."""

    def __init__(self, regression: Regression) -> None:
        self.p, self.q = len(regression.targets), len(regression.known)
        self.width = 1 + self.q + self.p
        self.factors = regression.factors if regression.factors <= MOST_FACTORS else 0

    def data(self, table: Floats, weights: Floats | None = None) -> tuple[Sample, dict[str, Any]]:
        """The moments of (x, y) in the rows that are counted as complete, and the data for the patterns."""
        # A row may be there for its non-normal outcomes alone.
        found = [pattern for pattern in patterns(table) if pattern.observed[-self.p :].any()]
        table = np.where(np.isnan(table), Sample.of((), table).mean, table)
        corrected = [pattern for pattern in found if self._is_corrected(pattern)]
        others = [pattern for pattern in found if not self._is_corrected(pattern)]
        rows = np.concatenate([np.empty(0, dtype=np.intp), *(pattern.rows for pattern in corrected)])
        filled = Sample.of((), table[rows, 1:], None, weights_of(weights, rows))
        values = self._by_pattern("missing", table, weights, [one for one in corrected if not one.observed.all()])
        if self.factors:
            values |= self._all_at_once(table, weights, others)
        else:
            values |= self._by_pattern("observed", table, weights, others)
        return filled, values | {"N_filled": sum(pattern.mass(weights) for pattern in corrected)}

    def _is_corrected(self, pattern: Pattern) -> bool:
        missing, m = int((~pattern.observed).sum()), self.factors
        row_cost = self.p * (8 + m**2 / 3) + 2 * m**3 + 10 * m
        cheaper = m == 0 or PATTERN_COST + 30 * missing**2 <= min(len(pattern.rows), self.width) * row_cost
        return missing == 0 or (2 * missing <= self.p and cheaper)

    def _by_pattern(self, kind: str, table: Floats, weights: Floats | None, found: list[Pattern]) -> dict[str, Any]:
        """`kind` says whether a pattern lists its "missing" or its "observed" outcomes."""
        roots = [cross_product_root(table[pattern.rows], weights_of(weights, pattern.rows)) for pattern in found]
        places = [1 + np.flatnonzero(pattern.observed[-self.p :] == (kind == "observed")) for pattern in found]
        return {
            f"{kind}_patterns": len(found),
            f"{kind}_length": sum(map(len, places)),
            f"{kind}_height": sum(map(len, roots)),
            f"{kind}_count": [pattern.mass(weights) for pattern in found],
            kind: np.concatenate([np.empty(0, dtype=int), *places]),
            f"{kind}_root": stack(roots, self.width),
            **runs(kind, [*map(len, places)]),
            **runs(f"{kind}_root", [*map(len, roots)]),
        }

    def _all_at_once(self, table: Floats, weights: Floats | None, found: list[Pattern]) -> dict[str, Any]:
        # The root is of the observed columns alone, so that a pattern with few of them leaves few rows.
        roots = [
            cross_product_root(table[np.ix_(one.rows, one.observed)], weights_of(weights, one.rows)) for one in found
        ]
        heights = np.array([*map(len, roots)], dtype=int)
        mask = np.repeat(np.reshape([pattern.observed for pattern in found], (-1, self.width)), heights, axis=0)
        rows = np.zeros(mask.shape)
        rows[mask.astype(bool)] = np.concatenate([np.empty(0), *(root.ravel() for root in roots)])
        return {
            "observed_height": len(rows),
            "observed_root": rows,
            "observed_mask": mask[:, -self.p :],
            "observed_count": np.repeat([pattern.mass(weights) for pattern in found] / heights, heights),
        }
