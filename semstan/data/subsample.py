"""A weighted subsample of rows or clusters that resembles the whole data.

Each group is split into strata by leverage: outliers and rare categories are all kept, unusual units are oversampled,
and the rest stand for many. Within the strata, units are exchanged until the weighted means of their features are those
of the whole group.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.features import Features
from semstan.data.patterns import split_rows
from semstan.ir.table import Spec

ALL_KEPT = 0.5  # a unit's chance to be drawn, were chances in proportion to leverage, from which it is always kept
UNUSUAL = 2.0  # times the mean leverage
SMALLEST_STRATUM = 8  # units that are drawn from it; a smaller one costs more as a stratum than it gains
POOL, CANDIDATES, SWEEPS = 12, 24, 3  # units to choose from for each one drawn; of those in an exchange; rounds


class Stratum(NamedTuple):
    group: int
    weight: float


@dataclass(frozen=True, eq=False)
class Subsample:
    """`stratum` has the place of each row of `dataset` in `strata`. It has `units` rows or clusters."""

    dataset: Dataset
    stratum: Ints
    strata: Sequence[Stratum]
    units: int


class Population:
    """All the units of one level, from which subsamples of any size are drawn."""

    def __init__(self, spec: Spec, dataset: Dataset, level: int) -> None:
        self.spec, self.dataset, self.level = spec, dataset, level
        self._groups = split_rows(dataset.group[dataset.unit_rows(level)])
        self._features: dict[int, Features] = {}
        self.size = sum(map(len, self._groups))

    @property
    def whole(self) -> Subsample:
        strata = [Stratum(group, 1.0) for group in range(len(self._groups))]
        return Subsample(self.dataset, self.dataset.group, strata, self.size)

    def subsample(self, size: int, rng: np.random.Generator) -> Subsample:
        """Of about that many units."""
        if size >= self.size:
            return self.whole
        stratum, strata = np.full(self.size, -1), list[Stratum]()
        for group, (units, share) in enumerate(zip(self._groups, self._shares(size), strict=True)):
            whole = [(np.arange(len(units)), 1.0)]
            for drawn, weight in whole if share >= len(units) else _drawn(self._of_group(group), share, rng):
                stratum[units[drawn]] = len(strata)
                strata.append(Stratum(group, weight))
        of_row = stratum[self.dataset.unit(self.level)]
        rows = np.flatnonzero(of_row >= 0)
        return Subsample(self.dataset.take(rows), of_row[rows], strata, int((stratum >= 0).sum()))

    def _shares(self, size: int) -> list[int]:
        """The same number from each group, or all of a smaller one: a large group's posterior is the more normal."""
        counts = np.sort([len(units) for units in self._groups])
        left = (size - np.cumsum(counts) + counts) / np.arange(len(counts), 0, -1)
        share = max(int(left[np.argmax(left <= counts)]), 4 * SMALLEST_STRATUM)
        return [min(share, len(units)) for units in self._groups]

    def _of_group(self, group: int) -> Features:
        if group not in self._features:
            alone = len(self._groups) == 1
            own = self.dataset if alone else self.dataset.in_group(group)
            self._features[group] = Features(self.spec, own, self.level)
        return self._features[group]


def _drawn(features: Features, size: int, rng: np.random.Generator) -> list[tuple[Ints, float]]:
    """Each stratum's units, and their weight."""
    strata = _strata(features.leverage, size)
    pools = [rng.permutation(units)[: POOL * count] for units, count in strata]
    weights = [len(units) / count for units, count in strata]
    tables = [weight * features.of(pool) for pool, weight in zip(pools, weights, strict=True)]
    orders = _balanced(tables, [count for _, count in strata], rng)
    return [(pool[order], weight) for pool, order, weight in zip(pools, orders, weights, strict=True)]


def _strata(leverage: Floats, size: int) -> list[tuple[Ints, int]]:
    """The units of each stratum, and how many to draw from it: in proportion to its leverage."""
    order = np.argsort(-leverage, kind="stable")
    chance = size * leverage[order] / leverage.sum()
    unusual = int((leverage > UNUSUAL * leverage.mean()).sum())
    kept = min(int((chance[:unusual] >= ALL_KEPT).sum()), size // 2)
    drawn = min(round(chance[kept:unusual].sum()), size // 4, unusual - kept)
    if drawn < SMALLEST_STRATUM:
        unusual, drawn = kept, 0
    parts = (order[:kept], kept), (order[kept:unusual], drawn), (order[unusual:], size - kept - drawn)
    return [(units, min(count, len(units))) for units, count in parts if count]


def _balanced(tables: Sequence[Floats], counts: Sequence[int], rng: np.random.Generator) -> list[Ints]:
    """So many rows of each table, whose sum is near 0: each in turn is exchanged for the best of a few others."""
    orders = [np.arange(len(table)) for table in tables]  # the first are those drawn
    total = np.sum([table[:count].sum(axis=0) for table, count in zip(tables, counts, strict=True)], axis=0)
    norms = [np.square(table).sum(axis=1) / 2 for table in tables]
    for _ in range(SWEEPS):
        for table, norm, order, count in zip(tables, norms, orders, counts, strict=True):
            if count == len(table):
                continue
            for place, others in enumerate(rng.integers(count, len(table), (count, CANDIDATES))):
                others[0] = place
                rest, candidates = total - table[order[place]], order[others]
                best = others[np.argmin(table[candidates] @ rest + norm[candidates])]
                order[place], order[best] = order[best], order[place]
                total = rest + table[order[place]]
    return [order[:count] for order, count in zip(orders, counts, strict=True)]
