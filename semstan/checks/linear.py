"""A linear normal model as what it implies: in each group, a regression of all outcomes on all covariates."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semstan.arrays import Floats
from semstan.checks.condensed import Condensed, Normal
from semstan.checks.units import own_outcomes
from semstan.data.dataset import Dataset
from semstan.ir.table import Node, Spec
from semstan.numerics.linear import chunks, linear_system
from semstan.numerics.structure import structure


def why_not_linear(spec: Spec) -> str | None:
    """What keeps the outcomes from being jointly normal and independent between rows, given the covariates."""
    for name, family in spec.families.items():
        return f"the {'ordinal' if name in spec.categories else family} outcome {name}"
    if spec.two_level:
        return "two levels"
    for group in range(spec.n_groups):
        for factors in structure(spec, group).products:
            if not all(map(spec.is_covariate, factors)):
                return f"the product {':'.join(node.name for node in factors)}"
    return None


@dataclass(frozen=True, eq=False)
class LinearGroup:
    """One group of one dataset. Covariates with holes are among the `outcomes`, at the places in `hidden`."""

    spec: Spec
    group: int
    outcomes: list[str]
    inputs: list[tuple[Node, ...]]
    hidden: list[int]
    data: Condensed

    @cached_property
    def parts(self) -> list[tuple[int, list[int], Condensed]]:
        """With their signs: all that is modelled, less the modelled covariates, on which the rest is conditional."""
        everything = [(1, list(range(len(self.outcomes))), self.data)]
        return everything + ([(-1, self.hidden, self.data.only(self.hidden))] if self.hidden else [])

    @property
    def n_moments(self) -> int:
        return sum(sign * data.n_moments for sign, _, data in self.parts)

    def normals(self, values: Floats) -> Iterator[tuple[slice, Normal]]:
        """What the draws imply, a run of them at a time."""
        system = structure(self.spec, self.group).system
        for draws in chunks(len(values), self.data.numbers_per_draw + len(system) ** 2):
            linear = linear_system(system, values[draws])
            added = np.zeros((*linear.intercept.shape, 1 + len(self.inputs)))
            added[..., 0] = linear.intercept
            added[..., [1 + self.inputs.index(factors) for factors in linear.inputs]] = linear.slopes
            places = [linear.place[Node(name)] for name in self.outcomes]
            yield draws, Normal(linear.spread(added)[:, places], linear.cov_with(places)[:, places])

    def centre(self, values: Floats) -> Normal:
        """The posterior mean of what is implied, which unlike that of the parameters no identification changes."""
        sums = [[array.sum(axis=0, keepdims=True) for array in normal] for _, normal in self.normals(values)]
        return Normal(*(np.sum(arrays, axis=0) / len(values) for arrays in zip(*sums, strict=True)))

    def log_likelihood(self, normal: Normal) -> Floats:
        return np.sum([sign * data.log_likelihood(normal.only(own)) for sign, own, data in self.parts], axis=0)

    def discrepancy(self, residuals: Floats, normal: Normal) -> Floats:
        each = [sign * data.discrepancy(residuals[:, own], normal.only(own).cov) for sign, own, data in self.parts]
        return np.sum(each, axis=0)


def linear_groups(spec: Spec, dataset: Dataset) -> list[LinearGroup]:
    found, own = [], own_outcomes(spec)
    for group, sample in enumerate(dataset.sample.groups):
        model, rows = structure(spec, group), dataset.group == group if spec.groups else slice(None)
        outcomes = [node.name for node in model.outcomes if sample.counts[dataset.names.index(node.name)]]
        inputs = [*((Node(name),) for name in spec.levels[0].covariates), *model.products]
        columns = [dataset.columns([node.name for node in factors])[rows].prod(axis=1) for factors in inputs]
        data = Condensed.of(np.column_stack([np.ones(sample.n), *columns]), dataset.columns(outcomes)[rows])
        hidden = [place for place, name in enumerate(outcomes) if name not in own]
        found.append(LinearGroup(spec, group, outcomes, inputs, hidden, data))
    return found
