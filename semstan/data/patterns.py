"""Rows sorted by which of their values are missing."""

from dataclasses import dataclass

import numpy as np

from semstan.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Pattern:
    """The rows, in their original order, that have exactly the `observed` columns."""

    observed: Flags
    rows: Ints

    def mass(self, weights: Floats | None) -> float:
        """The sum of its rows' weights, or else their number."""
        return len(self.rows) if weights is None else float(weights[self.rows].sum())


def split_rows(codes: Ints) -> list[Ints]:
    """The rows that have code 0, those that have code 1, and so on."""
    counts = np.bincount(codes)
    order = np.argsort(codes.astype(np.min_scalar_type(len(counts))), kind="stable")  # a radix sort for short codes
    return np.split(order, np.cumsum(counts)[:-1])


def pattern_codes(flags: Flags) -> Ints:
    """A number for each row, shared by equal rows and counting from 0 by first appearance."""
    import pandas as pd

    packed = np.packbits(np.ascontiguousarray(flags), axis=1)
    words = np.pad(packed, ((0, 0), (0, -packed.shape[1] % 4))).view(np.uint32)
    codes = np.zeros(len(flags), dtype=np.intp)
    for word in words.T:
        codes = pd.factorize(codes << 32 | word)[0]
    return codes


def patterns(values: Floats) -> list[Pattern]:
    """The patterns of missing values, by first appearance."""
    observed = ~np.isnan(values)
    if observed.all():
        return [Pattern(observed[0], np.arange(len(values)))] if len(values) else []
    return [Pattern(observed[rows[0]], rows) for rows in split_rows(pattern_codes(observed))]
