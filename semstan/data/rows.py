"""One group's rows of the data, as columns, designs and tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.completions import filled
from semstan.data.dataset import Dataset
from semstan.data.patterns import split_rows
from semstan.data.sample import weights_of
from semstan.ir.families import predicting_values
from semstan.ir.splines import regressor_value
from semstan.ir.table import BETWEEN, ROW_LEVEL, Node, Spec

type Product = tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Rows:
    """`dataset` has each missing category as its reference category, and `incomplete` has it missing."""

    spec: Spec
    dataset: Dataset
    group: int
    places: Ints
    incomplete: Dataset

    def __len__(self) -> int:
        return len(self.places)

    def take(self, order: Ints) -> "Rows":
        return replace(self, places=self.places[order])

    @property
    def weights(self) -> Floats | None:
        """With two levels, each row's own times its cluster's."""
        return weights_of(self.dataset.weights, self.places)

    def unit_weights(self, level: int) -> Floats | None:
        """For each row, the weight of its unit at a level, given those above."""
        return weights_of(self.dataset.unit_weights(level), self.dataset.unit(level)[self.places])

    @property
    def mass(self) -> float:
        """The sum of the weights, or the number of rows."""
        return len(self) if (weights := self.weights) is None else float(weights.sum())

    def column(self, name: str) -> Floats:
        return self.dataset.column(name)[self.places]

    def answers(self, name: str) -> Ints:
        """An ordinal item's categories, counted from 1, with one past the last where it is missing."""
        return np.nan_to_num(self.column(name), nan=len(self.spec.categories[name]) + 1).astype(int)

    def predictor(self, name: str) -> Floats:
        return values_as_predictor(self.spec, self.dataset, name)[self.places]

    def outcomes(self, nodes: Sequence[Node]) -> Floats:
        return np.array([self.column(node.name) for node in nodes]).reshape(len(nodes), len(self)).T

    def design(self, products: Sequence[Product]) -> Floats:
        columns = [regressor_value(product, lambda node: self.predictor(node.name)) for product in products]
        return np.array(columns).reshape(len(products), len(self)).T

    def table(self, products: Sequence[Product], outcomes: Sequence[Node]) -> Floats:
        """A column of ones, the predictors, and the outcomes with NaN for a missing value."""
        return np.column_stack([np.ones(len(self)), self.design(products), self.outcomes(outcomes)])

    def unit(self, level: int) -> Ints:
        """Each row's unit at a level, counted within the group."""
        return np.arange(len(self)) if level == ROW_LEVEL else self._units[level][2]

    def first_of(self, level: int) -> Ints:
        """The first row of each of those units."""
        return np.arange(len(self)) if level == ROW_LEVEL else self._units[level][1]

    @cached_property
    def _units(self) -> dict[int, tuple[Ints, Ints, Ints]]:
        levels = enumerate(self.dataset.clusters, BETWEEN)
        return {at: np.unique(own.of_row[self.places], return_index=True, return_inverse=True) for at, own in levels}

    @property
    def _clusters(self) -> tuple[Ints, Ints, Ints]:
        return self._units[BETWEEN]

    @property
    def cluster(self) -> Ints:
        """Each row's cluster, counted within the group."""
        return self._clusters[2]

    @property
    def cluster_numbers(self) -> Ints:
        """The group's clusters as the whole data set counts them."""
        return self._clusters[0]

    @property
    def by_cluster(self) -> "Rows":
        """With each cluster's rows together."""
        return self.take(np.argsort(self.cluster, kind="stable")) if self.dataset.clusters else self

    @property
    def one_per_cluster(self) -> "Rows":
        return self.take(self._clusters[1])


def rows_by_group(spec: Spec, dataset: Dataset) -> list[Rows]:
    places = split_rows(dataset.group) if spec.n_groups > 1 else [np.arange(len(dataset))]
    whole = filled(spec, dataset)
    return [Rows(spec, whole, group, own, dataset) for group, own in enumerate(places)]


def values_as_predictor(spec: Spec, dataset: Dataset, name: str) -> Floats:
    return as_predictor(spec, name, dataset.column(name))


def as_predictor(spec: Spec, name: str, values: Floats) -> Floats:
    """A variable's values as they enter other equations, where an ordinal item's categories count by their labels."""
    if name not in spec.categories:
        return values
    return np.append(np.nan, predicting_values(spec.categories[name]))[np.nan_to_num(values).astype(np.intp)]
