"""Frequencies, means, SDs, skewness and correlations of the data or of replicates, by group and level."""

from collections.abc import Iterator

import numpy as np

from semstan.arrays import Flags, Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.patterns import split_rows
from semstan.ir.hidden import hidden_variables
from semstan.ir.table import ROW_LEVEL, Spec
from semstan.numerics.batches import span
from semstan.planning.structure import structure_of
from semstan.results.checks.units import own_outcomes

CORRELATIONS, MEANS, THRESHOLDS = "correlations", "means", "thresholds"

type Key = tuple[str, int, int]  # check, group, level


class SampleStatistics:
    """Computes the statistics of tables (draws × columns × rows). The between level's are of cluster means."""

    def __init__(self, spec: Spec, dataset: Dataset) -> None:
        self.spec, self.outcomes, self.columns = spec, own_outcomes(spec), dataset.names
        # A nominal outcome's codes have no moments, so the columns of its logits stand for it.
        hidden = {*hidden_variables(spec), *spec.nominal}
        self.outcomes = [*self.outcomes, *spec.owners]
        shown = [name for name in dataset.names if name not in hidden]
        self.names = dict.fromkeys(spec.cluster_levels, shown)
        self.names[ROW_LEVEL] = [name for name in shown if name in spec.level(ROW_LEVEL)]
        unit = dataset.unit(spec.top_level)
        self.rows = [span(rows[np.argsort(unit[rows], kind="stable")]) for rows in split_rows(dataset.group)]
        self.starts = [np.flatnonzero(np.diff(unit[rows], prepend=-1)) for rows in self.rows]
        products = (factors for group in range(spec.n_groups) for factors in structure_of(spec, group).products)
        self.nonlinear = any(sum(not spec.is_covariate(node) for node in factors) > 1 for factors in products)
        self.nonlinear |= spec.classes > 1

    def __call__(self, table: Floats) -> dict[Key, Floats]:
        found: dict[Key, Floats] = {}
        for group, (rows, starts) in enumerate(zip(self.rows, self.starts, strict=True)):
            own = table[..., rows] if isinstance(rows, slice) else table.take(rows, axis=-1)
            levels = _within_and_between(own, starts) if self.spec.multilevel else (own,)
            for level, units in zip(self.spec.level_numbers, levels, strict=True):
                names = self.names[level]
                columns = [self.columns.index(name) for name in names]
                raw = own if level == ROW_LEVEL else units
                checks = [
                    *self._shares(raw, level),
                    *self._moments(units if len(names) == units.shape[1] else units[:, columns], names, level),
                ]
                found |= {(check, group, level): figures for check, figures in checks}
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
        means = [] if self.spec.multilevel and level == ROW_LEVEL else [mean[:, scaled]]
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


def _within_and_between(table: Floats, starts: Ints) -> tuple[Floats, Floats]:
    seen, sizes = ~np.isnan(table[0]), np.diff(starts, append=table.shape[-1])
    with np.errstate(invalid="ignore"):
        counts = sizes if seen.all() else np.add.reduceat(seen, starts, axis=-1, dtype=np.intp)
        means = np.add.reduceat(_zeroed(table, seen), starts, axis=-1) / counts
    return table - np.repeat(means, sizes, axis=-1), means


def _correlation(centred: Floats, squares: Floats, seen: Flags) -> Floats:
    """Pairwise-complete correlations; NaN where one of a pair does not vary in the rows that have both."""
    ones = np.ones((seen.shape[1], 1)) if seen.all() else seen.T.astype(float)
    pairs, totals, sums = ones.T @ ones, centred @ ones, squares @ ones
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = sums - totals**2 / pairs
        spread[(spread <= 1e-9 * sums) | (pairs < 3)] = np.nan
        return (centred @ centred.mT - totals * totals.mT / pairs) / np.sqrt(spread * spread.mT)
