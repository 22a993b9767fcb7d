"""A dataset with its missing categories completed in every way, and the joint density of each completion."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from semstan.arrays import Flags, Floats
from semstan.data.completions import Runs, categorical_columns, completions
from semstan.data.dataset import Dataset
from semstan.ir.table import ROW_LEVEL, Spec
from semstan.numerics.blocks import MANY_DRAWS, blocks
from semstan.numerics.integrand import integrands
from semstan.numerics.integration import integrate_with_categories
from semstan.planning.structure import structure_of

type ByLevel = dict[int, dict[str, Floats]]


class Completed:
    """`dataset` has a copy of each independent unit, a row or a cluster, for each of its completions.

    `units` and `rows` lead back to the originals. Inside a cluster's copy the rows are completed in turn, and those
    that have the same `original` are one row's completions.
    """

    def __init__(self, spec: Spec, dataset: Dataset) -> None:
        self.level = spec.top_level
        top = completions(spec, dataset, self.level)
        self.dataset, self.units, self.rows, self.original = top.dataset, Runs(top.unit), Runs(top.row), None
        if structure_of(spec).row_categorical:
            inner = completions(spec, top.dataset, ROW_LEVEL)
            self.dataset, self.rows, self.original = inner.dataset, Runs(top.row[inner.row]), inner.row
        self.uncertain: Flags = np.repeat(self.units.counts > 1, self.units.counts)

    def on_rows(self, by_copy: Any) -> Any:
        return by_copy[..., self.dataset.unit(self.level)]

    def log_densities(self, spec: Spec, values: Floats, chosen: Flags, tolerance: float) -> tuple[Floats, Floats]:
        """The joint log density of each chosen copy's data and categories, and its error: draws × chosen."""
        (value, error), place = np.zeros((2, len(values), chosen.sum())), chosen.cumsum() - 1
        sufficient = spec.multilevel and len(values) >= MANY_DRAWS
        for units in blocks(spec, self.dataset, sufficient, original=self.original, among=self.on_rows(chosen)):
            for draws, integrand in integrands(units, values, {}, tolerance):
                own = draws, place[units.places]
                value[own], error[own] = integrate_with_categories(integrand)
        return value, error

    def shares(self, spec: Spec, values: Floats, tolerance: float) -> Floats:
        """Each copy's posterior probability: draws × copies."""
        found = np.ones((len(values), len(self.uncertain)))
        if self.uncertain.any():
            log_densities = self.log_densities(spec, values, self.uncertain, tolerance)[0]
            found[:, self.uncertain] = Runs(self.units.original[self.uncertain]).shares(log_densities)
        return found

    def mixed(self, spec: Spec, each: ByLevel, shares: Floats, rng: np.random.Generator | None) -> ByLevel:
        """The posterior moments and draws of the original units, from those of the copies and the copies' `shares`.

        Within clusters, `share` is a completion's probability given its cluster's copy, and `share_at_draw` that
        given the cluster's drawn variables too.
        """
        picked, found = self.units.drawn(shares, rng) if rng else shares, {}
        for level, own in each.items():
            count = next(iter(own.values())).shape[1]
            runs, weights, chosen = self.units, shares, picked
            if level != self.level:
                runs = Runs(self.rows.original[:count])
                weights, chosen = (self.on_rows(array)[:, :count] for array in (shares, picked))
            found[level] = runs.mixed(weights * own.get("share", 1.0), own) if "mean" in own else {}
            if rng is None:
                continue
            if "share_at_draw" in own and self.original is not None:
                chosen = chosen * Runs(self.original[:count]).drawn(own["share_at_draw"], rng)
            table = self.dataset.columns(categorical_columns(spec, level))[self.dataset.unit_rows(level)[:count]]
            found[level] |= {"draw": runs.average(chosen, own["draw"]), "categories": runs.average(chosen, table[None])}
        return found


def imputations(spec: Spec, values: Floats, dataset: Dataset, rng: np.random.Generator) -> Iterator[Dataset]:
    """For a model of one level and each draw, the data with the missing categories drawn given that draw."""
    completed = Completed(spec, dataset)
    for shares in completed.shares(spec, values, tolerance=1e-2):
        chosen = np.flatnonzero(completed.units.drawn(shares, rng))
        yield replace(dataset, values=completed.dataset.values.T[:, chosen].T)
