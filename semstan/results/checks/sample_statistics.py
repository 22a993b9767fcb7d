"""Frequencies, means, SDs, skewness and correlations of the data or of replicates, by group and level."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from semstan.arrays import Flags, Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.patterns import split_rows
from semstan.ir.hidden import hidden_variables
from semstan.ir.table import ROW_LEVEL, Spec
from semstan.numerics.batches import span
from semstan.planning.structure import structure_of
from semstan.results.checks.lagged import LaggedStatistics
from semstan.results.checks.units import own_outcomes

CORRELATIONS, MEANS, THRESHOLDS = "correlations", "means", "thresholds"

type Key = tuple[str, int, int]  # check, group, level


class SampleStatistics:
    """Computes the statistics of tables (draws × columns × rows).

    A level's are of its units' means, less those of the units that they are in.
    """

    def __init__(self, spec: Spec, dataset: Dataset) -> None:
        self.spec, self.outcomes, self.columns = spec, own_outcomes(spec), dataset.names
        # A nominal outcome's codes have no moments, so the columns of its logits stand for it.
        hidden = {*hidden_variables(spec), *spec.nominal}
        self.outcomes = [*self.outcomes, *spec.owners]
        shown = [name for name in dataset.names if name not in hidden]
        inside = {level: (level, *spec.levels_inside(level)) for level in spec.level_numbers}
        self.names = {level: [name for name in shown if spec.node(name).level in own] for level, own in inside.items()}
        order = np.lexsort([dataset.unit(level) for level in spec.level_numbers])
        self.rows = [span(order[rows]) for rows in split_rows(dataset.group[order])]
        self.nestings = [list(_nestings(spec, dataset, rows)) for rows in self.rows]
        products = (factors for group in range(spec.n_groups) for factors in structure_of(spec, group).products)
        self.nonlinear = any(sum(not spec.is_covariate(node) for node in factors) > 1 for factors in products)
        self.lagged = [(rows, LaggedStatistics(spec, dataset, rows)) for rows in split_rows(dataset.group)]
        self.nonlinear |= spec.classes > 1

    def __call__(self, table: Floats) -> dict[Key, Floats]:
        found: dict[Key, Floats] = {}
        for group, (rows, nestings) in enumerate(zip(self.rows, self.nestings, strict=True)):
            means, deviations = _by_level(_taken(table, rows), nestings)
            for level, units in deviations.items():
                names = self.names[level]
                columns = [self.columns.index(name) for name in names]
                checks = [
                    *self._shares(means[level], level),
                    *self._moments(units if len(names) == units.shape[1] else units[:, columns], names, level),
                ]
                found |= {(check, group, level): figures for check, figures in checks}
        names = self.names[ROW_LEVEL]
        for group, (rows, lagged) in enumerate(self.lagged):
            if lagged.pairs or lagged.differences:
                own = table[:, [self.columns.index(name) for name in names]].take(rows, axis=-1)
                found |= {(check, group, ROW_LEVEL): each for check, each in lagged(own, np.isin(names, self.outcomes))}
        return found

    def _shares(self, table: Floats, level: int) -> Iterator[tuple[str, Floats]]:
        shares: dict[str, list[Floats]] = {}
        for name in (name for name in self.spec.families if name not in self.spec.owners):
            column = table[:, self.columns.index(name)]
            if self.spec.family(name).discrete and self.spec.node(name).level == level:
                codes = range(1, len(self.spec.categories[name]) + 1) if name in self.spec.categories else [0]
                own = shares.setdefault("category frequencies" if name in self.spec.categories else "zeros", [])
                own += [np.sqrt(np.count_nonzero(column == code, axis=-1)) for code in codes]
            elif self.spec.node(name).level == level:
                for value in self.spec.family(name).point_masses:
                    own = shares.setdefault("zeros" if self.spec.family(name).limits is None else "censored values", [])
                    own.append(np.sqrt(np.count_nonzero(column == value, axis=-1)))
        return ((check, np.column_stack(figures)) for check, figures in shares.items())

    def _moments(self, table: Floats, names: list[str], level: int) -> Iterator[tuple[str, Floats]]:
        seen = ~np.isnan(table[0])
        counts = np.array([np.count_nonzero(column) for column in seen]).clip(1)
        filled = _zeroed(table, seen)
        mean = filled.sum(axis=-1) / counts
        centred = filled - mean[..., None]
        np.copyto(centred, 0, where=~seen)
        squares = np.square(centred)
        sd = np.sqrt(squares.sum(axis=-1) / counts)
        own = np.isin(names, self.outcomes)
        # An ordinal item's mean and SD are in its frequencies, except for how they divide over the levels.
        scaled = own & (~np.isin(names, [*self.spec.categories, *self.spec.owners]) | self.spec.multilevel)
        means = [] if self.spec.levels_above(level) else [mean[:, scaled]]
        if scaled.any():
            yield "means and SDs" if means else "SDs", np.hstack([*means, sd[:, scaled]])
        if self.nonlinear and (normal := own & ~np.isin(names, list(self.spec.families))).any():
            yield "skewness", ((squares * centred).sum(axis=-1) / counts / sd.clip(1e-100) ** 3)[:, normal]
            if self.spec.classes > 1:  # too few classes of like size leave a flat distribution, not a skewed one
                yield "kurtosis", (np.square(squares).sum(axis=-1) / counts / sd.clip(1e-75) ** 4)[:, normal]
        if len(names) > 1:
            correlation = _correlation(centred, squares, seen)
            correlation[:, ~(own | own[:, None])] = np.nan
            owners = np.array([self.spec.owners.get(name, name) for name in names])
            correlation[:, owners == owners[:, None]] = np.nan  # those of one outcome's columns follow from its shares
            yield CORRELATIONS, correlation


def _zeroed(table: Floats, seen: Flags) -> Floats:
    return table if seen.all() else np.where(seen, table, 0)


def _taken(table: Floats, places: Ints | slice) -> Floats:
    return table[..., places] if isinstance(places, slice) else table.take(places, axis=-1)


class _Nesting(NamedTuple):
    """The units of an `inner` level, which in this `order` run through one `owner` after another."""

    inner: int
    outer: int
    owner: Ints
    order: Ints | slice
    starts: Ints

    def means(self, table: Floats) -> Floats:
        table = _taken(table, self.order)
        seen, sizes = ~np.isnan(table[0]), np.diff(self.starts, append=table.shape[-1])
        with np.errstate(invalid="ignore"):
            counts = sizes if seen.all() else np.add.reduceat(seen, self.starts, axis=-1, dtype=np.intp)
            return np.add.reduceat(_zeroed(table, seen), self.starts, axis=-1) / counts


def _nestings(spec: Spec, dataset: Dataset, rows: Ints | slice) -> Iterator[_Nesting]:
    """Each level with those directly inside it, from the rows outwards."""
    units = {
        level: np.unique(dataset.unit(level)[rows], return_index=True, return_inverse=True)
        for level in spec.cluster_levels
    }
    for outer in spec.cluster_levels:
        for inner in [level for level in spec.cluster_levels if spec.level(level).parent == outer] or [ROW_LEVEL]:
            owner = units[outer][2] if inner == ROW_LEVEL else units[outer][2][units[inner][1]]
            order = np.argsort(owner, kind="stable")
            yield _Nesting(inner, outer, owner, span(order), np.flatnonzero(np.diff(owner[order], prepend=-1)))


def _by_level(table: Floats, nestings: list[_Nesting]) -> tuple[dict[int, Floats], dict[int, Floats]]:
    """The units' means, and their deviations. Rows lose the means of crossed levels one after another."""
    means, deviations = {ROW_LEVEL: table}, {ROW_LEVEL: table}
    for one in nestings:
        left = deviations[one.inner]
        centre = one.means(left)
        if one.outer not in means:
            means[one.outer] = deviations[one.outer] = (
                centre if left is means[one.inner] else one.means(means[one.inner])
            )
        deviations[one.inner] = left - centre.take(one.owner, axis=-1)
    return means, deviations


def _correlation(centred: Floats, squares: Floats, seen: Flags) -> Floats:
    """Pairwise-complete correlations; NaN where one of a pair does not vary in the rows that have both."""
    ones = np.ones((seen.shape[1], 1)) if seen.all() else seen.T.astype(float)
    pairs, totals, sums = ones.T @ ones, centred @ ones, squares @ ones
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = sums - totals**2 / pairs
        spread[(spread <= 1e-9 * sums) | (pairs < 3)] = np.nan
        return (centred @ centred.mT - totals * totals.mT / pairs) / np.sqrt(spread * spread.mT)
