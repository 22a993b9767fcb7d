"""Statistics that any model must reproduce, in the data and in replicates, by group and level.

No formula for what a model implies is needed: the replicates show it. So these checks hold for every kind of model.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from semstan.arrays import Flags, Floats, Ints
from semstan.checks.draws import FEWEST_REPLICATES, affordable, enough, thinned
from semstan.checks.replicates import replicates
from semstan.checks.selection import completions, is_selective
from semstan.checks.units import own_outcomes, unit_of
from semstan.data.dataset import Dataset
from semstan.data.patterns import split_rows
from semstan.data.sample import positive_definite
from semstan.families import FAMILIES
from semstan.ir.hidden import hidden_variables
from semstan.ir.table import BETWEEN, WITHIN, Spec
from semstan.numerics.linear import span
from semstan.numerics.structure import structure

if TYPE_CHECKING:
    from semstan.results.fit import Fit

CELLS = 2.5e7  # in all replicates together, unless that makes them too few
COMPLETED_ROWS = 2e5  # over all draws, where missing outcomes have to be predicted
LEAST_LEFT = 0.3  # below this share the difference of two simulated variances is mostly noise
CORRELATIONS = "correlations"

type Key = tuple[str, int, int]  # check, group, level


@dataclass(frozen=True, eq=False)
class Comparison:
    """One kind of statistic in the data and in the replicates of `parameters`, all with draws on the first axis.

    Correlations are matrices over `names`, with NaN for a pair that can't be had or that the model takes as given.
    """

    check: str
    group: int
    level: int
    names: list[str]
    observed: Floats
    replicated: Floats
    parameters: Floats

    @cached_property
    def in_data(self) -> Floats:
        return _average(self.observed)

    @cached_property
    def expected(self) -> Floats:
        return _average(self.replicated)

    @cached_property
    def gaps(self) -> Floats:
        """The data and each replicate, less what that replicate's draw implies: 2 × draws × ..."""
        both = np.stack([self.observed, self.replicated])
        both = np.nan_to_num(np.where(np.isnan(both), self.expected, both))
        return both - _expected(both[1].reshape(both.shape[1], -1), self.parameters).reshape(both.shape[1:])

    def z(self, imputed: bool = False) -> Floats:
        return standardized(self.in_data - self.expected, self.gaps[0].var(axis=0), self.gaps[1].var(axis=0), imputed)

    def discrepancies(self) -> Floats:
        """The size of all the gaps together: 2 × draws."""
        gaps = self.gaps
        if self.check == CORRELATIONS:
            # Strong correlations err together; as in the chi-square, that shared error counts once.
            typical = np.nan_to_num(self.replicated).mean(axis=0)
            np.fill_diagonal(typical, 1)
            sizes, axes = np.linalg.eigh(positive_definite(typical, 0.05))
            whitening = (axes / np.sqrt(sizes)) @ axes.T
            gaps = (whitening @ gaps @ whitening)[..., *np.triu_indices(len(typical))]
        spread = gaps[1].std(axis=0)
        return np.square(gaps[..., spread > 1e-12] / spread[spread > 1e-12]).sum(axis=-1)


def _average(statistics: Floats) -> Floats:
    """Over the draws that have the statistic: a few rare answers may not vary in all."""
    with np.errstate(invalid="ignore"):
        return np.nansum(statistics, axis=0) / (~np.isnan(statistics)).sum(axis=0)


def standardized(residual: Floats, absorbed: Floats, sampling: Floats, imputed: bool) -> Floats:
    """A residual over its standard error, from the statistic's sampling variance and the part that fitting `absorbed`.

    That part is the posterior variance of what the model implies. Imputed frames add noise of their own, so there the
    two are added instead.
    """
    left = sampling + absorbed if imputed else np.maximum(sampling - absorbed, LEAST_LEFT * sampling)
    return residual / np.sqrt(left.clip(1e-300))


def _expected(statistics: Floats, parameters: Floats) -> Floats:
    """What each draw implies, by regressing the other draws' replicates on their parameters."""
    centred = parameters - parameters.mean(axis=0)
    axes, sizes, _ = np.linalg.svd(centred / centred.std(axis=0).clip(1e-150), full_matrices=False)
    axes = axes[:, sizes > 1e-6 * sizes.max(initial=0)][:, : len(axes) // 3]
    leverage = np.square(axes).sum(axis=1, keepdims=True) + 1 / len(axes)
    left = statistics - statistics.mean(axis=0) - axes @ (axes.T @ statistics)
    return statistics - left / (1 - leverage.clip(max=0.9))


def comparisons(fit: "Fit", draws: int | None, rng: np.random.Generator) -> list[Comparison]:
    spec, first = fit.model.spec, fit.model.datasets[0]
    selective = is_selective(spec, first)
    most = affordable(None, len(first), COMPLETED_ROWS, 100, 1000) if selective else 1000
    count = enough(affordable(draws, first.values.size, CELLS, 40, most), FEWEST_REPLICATES, "This check")
    frames, summary = thinned(fit, count), _Summary(spec, first)
    # Imputed frames share their groups' sizes only if the group was not imputed, so each has its own summary.
    summaries = [summary, *(_Summary(spec, dataset) for dataset, _ in frames[1:])]
    observed = [
        own(table)
        for own, (dataset, values) in zip(summaries, frames, strict=True)
        for table in (completions(spec, values, dataset, rng) if selective else [dataset.values.T[None]])
    ]
    replicated = [
        own(table)
        for own, (dataset, values) in zip(summaries, frames, strict=True)
        for table in replicates(spec, values, dataset, rng, complete=selective)
    ]
    values, found = np.concatenate([values for _, values in frames]), []
    for key in observed[0]:
        many = np.concatenate([each[key] for each in replicated])
        one = np.concatenate([each[key] for each in observed])
        one = one if selective else np.broadcast_to(one.mean(axis=0), many.shape)
        rows = [index for index, row in enumerate(spec.rows) if row.free and row.group == key[1]]
        found.append(Comparison(*key, summary.names[key[2]], one, many, values[:, rows]))
    return found


class _Summary:
    """Tables (draws × columns × rows) to their statistics. The between level is that of the clusters' means."""

    def __init__(self, spec: Spec, dataset: Dataset) -> None:
        self.spec, self.outcomes, self.columns = spec, own_outcomes(spec), dataset.names
        hidden = hidden_variables(spec)
        shown = [name for name in dataset.names if name not in hidden]
        self.names = {WITHIN: [name for name in shown if name in spec.level(WITHIN)], BETWEEN: shown}
        unit = unit_of(dataset)
        self.rows = [span(rows[np.argsort(unit[rows], kind="stable")]) for rows in split_rows(dataset.group)]
        self.starts = [np.flatnonzero(np.diff(unit[rows], prepend=-1)) for rows in self.rows]
        products = (factors for group in range(spec.n_groups) for factors in structure(spec, group).products)
        self.curved = any(sum(not spec.is_covariate(node) for node in factors) > 1 for factors in products)

    def __call__(self, table: Floats) -> dict[Key, Floats]:
        found: dict[Key, Floats] = {}
        for group, (rows, starts) in enumerate(zip(self.rows, self.starts, strict=True)):
            own = table[..., rows] if isinstance(rows, slice) else table.take(rows, axis=-1)
            levels = _by_level(own, starts) if self.spec.two_level else {WITHIN: own}
            for level, units in levels.items():
                names = self.names[level]
                columns = [self.columns.index(name) for name in names]
                raw = own if level == WITHIN else units
                checks = [
                    *self._shares(raw, level),
                    *self._moments(units if len(names) == units.shape[1] else units[:, columns], names, level),
                ]
                found |= {(check, group, level): figures for check, figures in checks}
        return found

    def _shares(self, table: Floats, level: int) -> Iterator[tuple[str, Floats]]:
        shares: dict[str, list[Floats]] = {}
        for name, family in self.spec.families.items():
            column = table[:, self.columns.index(name)]
            if FAMILIES[family].discrete and (name in self.names[WITHIN]) == (level == WITHIN):
                codes = range(1, len(self.spec.categories[name]) + 1) if name in self.spec.categories else [0]
                own = shares.setdefault("category frequencies" if name in self.spec.categories else "zeros", [])
                own += [np.sqrt(np.count_nonzero(column == code, axis=-1)) for code in codes]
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
        scaled = own & (~np.isin(names, list(self.spec.categories)) | self.spec.two_level)
        means = [] if self.spec.two_level and level == WITHIN else [mean[:, scaled]]
        if scaled.any():
            yield "means and SDs" if means else "SDs", np.hstack([*means, sd[:, scaled]])
        if self.curved and (normal := own & ~np.isin(names, list(self.spec.families))).any():
            yield "skewness", ((squares * centred).sum(axis=-1) / counts / sd.clip(1e-100) ** 3)[:, normal]
        if len(names) > 1:
            correlation = _correlation(centred, squares, seen)
            correlation[:, ~(own | own[:, None]) | np.eye(len(names), dtype=bool)] = np.nan
            yield CORRELATIONS, correlation


def _zeroed(table: Floats, seen: Flags) -> Floats:
    return table if seen.all() else np.where(seen, table, 0)


def _by_level(table: Floats, starts: Ints) -> dict[int, Floats]:
    seen, sizes = ~np.isnan(table[0]), np.diff(starts, append=table.shape[-1])
    with np.errstate(invalid="ignore"):
        counts = sizes if seen.all() else np.add.reduceat(seen, starts, axis=-1, dtype=np.intp)
        means = np.add.reduceat(_zeroed(table, seen), starts, axis=-1) / counts
    return {WITHIN: table - np.repeat(means, sizes, axis=-1), BETWEEN: means}


def _correlation(centred: Floats, squares: Floats, seen: Flags) -> Floats:
    """Each pair's, over the rows that have both; NaN where one of them does not vary there."""
    ones = np.ones((seen.shape[1], 1)) if seen.all() else seen.T.astype(float)
    pairs, totals, sums = ones.T @ ones, centred @ ones, squares @ ones
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = sums - totals**2 / pairs
        spread[(spread <= 1e-9 * sums) | (pairs < 3)] = np.nan
        return (centred @ centred.mT - totals * totals.mT / pairs) / np.sqrt(spread * spread.mT)
