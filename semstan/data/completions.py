"""The completions of a row or cluster: a copy of it for each combination of the categories that it may be in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from semstan.arrays import Flags, Floats, Ints
from semstan.data.dataset import Clusters, Dataset
from semstan.data.sample import weights_of
from semstan.errors import SemstanError
from semstan.ir.table import ROW_LEVEL, Spec
from semstan.ir.variables import Categorical

MOST_ADDED_ROWS = 200_000  # or ten for each row of the data, if that is more


@dataclass(frozen=True, eq=False)
class Completions:
    """`dataset` has the copies. `row` is the original of each of its rows, and `unit` that of each of its units.

    Units are rows or clusters. The copies of one come together, and the first has the reference categories.
    """

    dataset: Dataset
    row: Ints
    unit: Ints


def run_starts(labels: Ints) -> Ints:
    """Where each run of equal labels begins."""
    return np.flatnonzero(np.diff(labels, prepend=-1))


def of_level(spec: Spec, level: int) -> list[Categorical]:
    return [covariate for covariate in spec.categorical if covariate.level == level]


def categorical_columns(spec: Spec, level: int | None = None) -> list[str]:
    return [name for one in spec.categorical if level in (None, one.level) for name in one.columns]


def indicators(covariate: Categorical, table: Floats) -> Floats:
    """From a table of the covariate's columns, 1 or 0 for each category but the reference: categories × rows."""
    return np.array([(table == own).all(axis=1) for own in covariate.values[1:]], dtype=float)


def completions(spec: Spec, dataset: Dataset, level: int) -> Completions:
    """For the missing categorical covariates of one level."""
    owner = dataset.unit(level)
    first = np.unique(owner, return_index=True)[1]
    places = [dataset.names.index(name) for name in categorical_columns(spec, level)]
    unit, table = np.arange(len(first)), np.empty((len(first), 0))
    for covariate in of_level(spec, level):
        own = dataset.columns(covariate.columns)[first[unit]]
        copied, category = np.nonzero(_possible(covariate, own))
        own = np.where(np.isnan(own[copied]), np.array(covariate.values)[category], own[copied])
        unit, table = unit[copied], np.hstack([table[copied], own])
    counts = np.bincount(unit)
    row = np.repeat(np.arange(len(dataset)), counts[owner])
    copy = run_starts(unit)[owner[row]] + np.arange(len(row)) - run_starts(row)[row]
    values = dataset.values.T[:, row].T.copy(order="F")
    values[:, places] = table[copy]
    copies = replace(dataset, values=values, group=dataset.group[row], index=dataset.index[row]).with_design_of(
        dataset, row
    )
    if dataset.clusters:
        top = dataset.clusters[spec.top_level - 2]
        clusters = replace(top, of_row=top.of_row[row])
        if level != ROW_LEVEL:
            clusters = Clusters(copy, top.ids[unit], weights_of(top.weights, unit))
        copies = replace(copies, clusters=(clusters,))
    return Completions(copies, row, unit)


def filled(spec: Spec, dataset: Dataset) -> Dataset:
    """With each unit's first completion."""
    if not spec.categorical:
        return dataset
    values = dataset.values.copy(order="F")
    for covariate in spec.categorical:
        own = dataset.columns(covariate.columns)
        first = np.array(covariate.values)[_possible(covariate, own).argmax(axis=1)]
        values[:, [dataset.names.index(name) for name in covariate.columns]] = np.where(np.isnan(own), first, own)
    return replace(dataset, values=values)


def _possible(covariate: Categorical, table: Floats) -> Flags:
    """Rows × categories. New data may hold values of no category; such a row has one completion."""
    possible = (np.isnan(table)[:, None] | (table[:, None] == covariate.values)).all(axis=2)
    possible[:, 0] |= ~possible.any(axis=1)
    return possible


def completion_counts(covariates: Sequence[Categorical], dataset: Dataset) -> Floats:
    """How many categories each row may be in: covariates × rows."""
    each = [_possible(one, dataset.columns(one.columns)).sum(axis=1) for one in covariates]
    return np.array(each, dtype=float).reshape(len(covariates), len(dataset))


def require_few_completions(spec: Spec, dataset: Dataset) -> None:
    each = completion_counts(spec.categorical, dataset)
    counts = each.prod(axis=0)
    if counts.sum() - len(dataset) > max(MOST_ADDED_ROWS, 10 * len(dataset)):
        worst = int(counts.argmax())
        names = [one.name for one, own in zip(spec.categorical, each, strict=True) if own[worst] > 1]
        raise SemstanError(
            f"The missing values of categorical covariates can be completed in {counts[counts > 1].sum():,.0f} ways, "
            f"which are too many to sum over. Row {dataset.index[worst]} alone, which lacks {', '.join(names)}, has "
            f'{counts[worst]:,.0f}. Pass a list of imputed frames as the data, or use missing="listwise".'
        )


@dataclass(frozen=True, eq=False)
class Runs:
    """Completions along an array's last axis. Each run of them has one `original`, whose density is their mixture."""

    original: Ints

    @cached_property
    def starts(self) -> Ints:
        return run_starts(self.original)

    @cached_property
    def counts(self) -> Ints:
        return np.diff(self.starts, append=len(self.original))

    def repeated(self, array: Floats) -> Floats:
        return np.repeat(array, self.counts, axis=-1)

    def sum(self, array: Floats) -> Floats:
        return np.add.reduceat(array, self.starts, axis=-1)

    def log_sum(self, log_densities: Floats) -> Floats:
        return np.logaddexp.reduceat(log_densities, self.starts, axis=-1)

    def shares(self, log_densities: Floats) -> Floats:
        """Each completion's probability; all alike where the data have no density."""
        with np.errstate(invalid="ignore"):
            shares = np.exp(log_densities - self.repeated(self.log_sum(log_densities)))
        return np.where(np.isnan(shares), self.repeated(1 / self.counts), shares)

    def drawn(self, shares: Floats, rng: np.random.Generator) -> Floats:
        """1 for one completion of each run, drawn by its share, and 0 for the others."""
        race = shares / rng.exponential(size=shares.shape)
        return 1.0 * (race == self.repeated(np.maximum.reduceat(race, self.starts, axis=-1)))

    def mixed(self, shares: Floats, each: dict[str, Floats]) -> dict[str, Floats]:
        """The `mean`, `variance` and any `cov` of mixtures, from arrays of draws × completions × variables."""
        mean = self.average(shares, each["mean"])
        gaps = each["mean"] - np.repeat(mean, self.counts, axis=1)
        found = {"mean": mean, "variance": self.average(shares, each["variance"] + gaps**2)}
        if "cov" in each:
            found["cov"] = self.average(shares, each["cov"] + gaps[..., None] * gaps[..., None, :])
        return found

    def average(self, shares: Floats, array: Floats) -> Floats:
        weights = shares.reshape(*shares.shape, *(1 for _ in array.shape[2:]))
        return np.add.reduceat(weights * array, self.starts, axis=1)
