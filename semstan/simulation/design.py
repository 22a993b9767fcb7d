"""The sampling design: rows in their groups and clusters, their covariates, and missingness."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from semstan.arrays import Flags, Ints
from semstan.data.centring import centred, simulated_centre
from semstan.data.coding import Levels, cluster_variables, dummy_levels, dummy_origins, known_places
from semstan.data.column import as_text
from semstan.data.dataset import Dataset
from semstan.data.loading import load
from semstan.data.missing_codes import refuse_undeclared_codes
from semstan.data.prepare import prepare_new
from semstan.data.source import Source
from semstan.errors import SemstanError, did_you_mean, whole
from semstan.ir.table import ROW_LEVEL
from semstan.language.options import checked
from semstan.options import Options
from semstan.simulation.clusters import Sizes, checked_sizes, laid_out
from semstan.simulation.population import Population

type Size = int | Mapping[Any, int] | None


def read_covariates(covariates: Any, keywords: Mapping[str, Any] | None = None) -> Source | None:
    if covariates is None:
        return None
    source, *others = load(covariates, replace(checked(**(keywords or {})), time=None))  # the design may number them
    if others or source.from_moments:
        raise SemstanError("covariates must be one table of rows, not imputed frames or Moments.")
    return source


def named_groups(n: Size) -> tuple[str, ...]:
    return tuple(map(as_text, n)) if isinstance(n, Mapping) else ()


@dataclass(frozen=True, eq=False)
class Design:
    """`counts` are each group's rows, or clusters if there are `cluster_sizes`; None leaves that to `covariates`."""

    population: Population
    counts: tuple[int, ...] | None
    cluster_sizes: Sizes
    covariates: Source | None
    levels: Levels
    missing_rates: Mapping[str, float]

    @classmethod
    def of(
        cls, population: Population, n: Size, cluster_size: Any, covariates: Source | None, missing_rate: Any
    ) -> "Design":
        levels = dummy_levels(covariates, population.layout) if covariates else {}
        if covariates:
            _check_columns(population, covariates, levels, has_layout=n is None)
            refuse_undeclared_codes(covariates, population.layout, population.options, levels)
        elif n is None:
            raise SemstanError("Say how many to simulate: n is the number of rows, or of clusters for two levels.")
        counts = None if n is None else _counts(n, population.layout.groups)
        sizes = checked_sizes(
            cluster_size, population.id_columns, needed=population.layout.multilevel and n is not None
        )
        return cls(population, counts, sizes, covariates, levels, _rates(population, levels, missing_rate))

    @property
    def label(self) -> int | str:
        """The sample size as tables show it."""
        if self.counts is None:
            return len(self.covariates.index) if self.covariates else 0
        named = zip(self.population.layout.groups, self.counts, strict=True)
        return self.counts[0] if len(set(self.counts)) == 1 else ", ".join(f"{name}={count}" for name, count in named)

    def draw(self, rng: np.random.Generator) -> tuple[pd.DataFrame, Dataset]:
        """The columns that the model does not generate, as the user will see them and as numbers."""
        spec, options = self.population.layout, self.population.options
        frame = self._layout(rng)
        if options.time and options.time not in frame:
            keys = [name for name in (options.group, *self.population.id_columns) if name]
            number = frame.groupby(keys, sort=False, dropna=False).cumcount() if keys else np.arange(len(frame))
            frame.insert(len(keys), options.time, (number + 1) * _step(options))
        dummies = dummy_origins(spec, self.levels, frame.columns)
        for number, level in enumerate(spec.levels, 1):
            units = self.units(frame, number)
            for name in (name for name in level.covariates if name not in frame and name not in dummies):
                frame[name] = rng.standard_normal(units.max() + 1)[units]
        coding = Dataset((), np.empty((0, 0)), np.empty(0, np.intp), frame.index[:0], dummy_levels=self.levels)
        dataset = prepare_new(Source(frame, frame.index), spec, options, coding)
        for reason, count in dataset.dropped.items():
            raise SemstanError(f"covariates must be complete, but {count} rows are {reason}. See missing_rate=.")
        (dataset,) = centred([dataset], spec, simulated_centre(spec, options.centre))
        return frame, dataset

    def units(self, frame: pd.DataFrame, level: int) -> Ints:
        """Each row's own number, or that of its cluster."""
        spec, options = self.population.layout, self.population.options
        if level == ROW_LEVEL:
            return np.arange(len(frame))
        keys = [name for name in (options.group, *options.id_path(spec, level)) if name]
        return np.asarray(frame.groupby(keys, sort=False, dropna=False).ngroup(), dtype=np.intp)

    def missingness(self, frame: pd.DataFrame, rng: np.random.Generator) -> dict[str, Flags]:
        """Which values are missing, completely at random. A cluster-level variable goes for a whole cluster."""
        levels, found = self._column_levels(), {}
        for name, rate in self.missing_rates.items():
            units = self.units(frame, levels.get(name, ROW_LEVEL))
            found[name] = (rng.random(units.max() + 1) < rate)[units]
        return found

    def _column_levels(self) -> dict[str, int]:
        """Of the columns that have one value for each cluster."""
        spec = self.population.layout
        origins = dummy_origins(spec, self.levels, self.covariates.columns if self.covariates else ())
        names = cluster_variables(spec) if spec.multilevel else ()
        return {origins[name][0] if name in origins else name: spec.node(name).level for name in names}

    def _layout(self, rng: np.random.Generator) -> pd.DataFrame:
        spec, options = self.population.layout, self.population.options
        if self.counts is None:
            assert self.covariates is not None
            return self.covariates.stacked.copy()
        group, units = laid_out(options, self.counts, self.cluster_sizes, rng)
        frame = pd.DataFrame(index=pd.RangeIndex(len(group)))
        if options.group:
            frame[options.group] = np.array(spec.groups)[group]
        for name, unit in units.items():
            frame[name] = unit + 1
        if self.covariates:
            known = self._column_levels()
            levels = {name: known.get(name, ROW_LEVEL) for name in self.covariates.columns if name != options.group}
            # The table's rows stand for the units of its lowest level, and a higher unit takes its first one's values.
            lowest = min(levels.values(), default=spec.top_level)
            lowest = lowest if set(levels.values()) <= {lowest, *spec.levels_above(lowest)} else ROW_LEVEL
            first, unit = self._first_rows(frame, lowest)
            rows = self._covariate_rows(self.covariates, group[first], rng)[unit]
            for name, level in levels.items():
                first, unit = self._first_rows(frame, level)
                frame[name] = self.covariates.stacked[name].array[rows[first][unit]]
        return frame

    def _first_rows(self, frame: pd.DataFrame, level: int) -> tuple[Ints, Ints]:
        """Each unit's first row, and each row's unit."""
        return np.unique(self.units(frame, level), return_index=True, return_inverse=True)[1:]

    def _covariate_rows(self, source: Source, group: Ints, rng: np.random.Generator) -> Ints:
        """All the rows in order if there are just enough, and else a sample of them with replacement."""
        spec, column = self.population.layout, self.population.options.group
        if column in source.columns:
            theirs = known_places(source.column(column), spec.groups)
            pools = [(group == number, np.flatnonzero(theirs == number)) for number in range(spec.n_groups)]
        else:
            pools = [(group >= 0, np.arange(len(source.index)))]
        rows = np.empty(len(group), dtype=np.intp)
        for members, pool in pools:
            if not len(pool):
                raise SemstanError(f"covariates has no rows of the group {spec.groups[group[members][0]]}.")
            rows[members] = pool if len(pool) == members.sum() else rng.choice(pool, members.sum())
        return rows


def _step(options: Options) -> float:
    if isinstance(step := options.time_step or 1, str):
        raise SemstanError(f'Simulated times are plain numbers. For time_step="{step}", give dates in covariates=.')
    return int(step) if step % 1 == 0 else step


def _counts(n: Size, groups: tuple[str, ...]) -> tuple[int, ...]:
    if not isinstance(n, Mapping):
        return (whole("n", n),) * max(len(groups), 1)
    counts = {as_text(name): whole(f"n for {name}", count) for name, count in n.items()}
    if len(n) != len(groups) or counts.keys() != set(groups) or not groups:
        raise SemstanError(f"n must name each group once{': ' if groups else ''}{', '.join(groups)}.")
    return tuple(counts[name] for name in groups)


def _check_columns(population: Population, covariates: Source, levels: Levels, has_layout: bool) -> None:
    spec, options = population.layout, population.options
    known = spec.covariates
    for name in covariates.columns:
        if name in population.id_columns and not has_layout:
            raise SemstanError(f"covariates has the column {name}, so it lays out the clusters itself. Leave n out.")
        if name == options.time and not has_layout:
            raise SemstanError(f"covariates has the column {name}, so it lays out the occasions itself. Leave n out.")
        if name not in (*known, *levels, options.group, options.time, *population.id_columns):
            why = "which the model generates." if name in spec.observed else "which the model does not use."
            raise SemstanError(f"covariates has a column {name}, {why} Leave it out.{did_you_mean(name, known)}")
    for column in (options.group, *population.id_columns) if has_layout else ():
        if column and column not in covariates.columns:
            raise SemstanError(f"Without n, covariates needs the column {column} too.")


def _rates(population: Population, levels: Levels, given: Any) -> dict[str, float]:
    spec = population.layout
    outcomes = (name for name in spec.outcomes if name not in spec.owners)
    times = [population.options.time] if population.options.time else []
    rates = dict(given) if isinstance(given, Mapping) else dict.fromkeys(outcomes, given)
    for name, rate in rates.items():
        if name not in (known := [one for one in (*spec.observed, *levels, *times) if one not in spec.owners]):
            raise SemstanError(f"missing_rate names {name}, which is not a column.{did_you_mean(name, known)}")
        if not isinstance(rate, Real) or not 0 <= float(rate) < 1:
            raise SemstanError(f"missing_rate must be at least 0 and below 1, such as 0.1, not {rate!r}.")
    return {name: float(rates[name]) for name in sorted(rates) if rates[name]}
