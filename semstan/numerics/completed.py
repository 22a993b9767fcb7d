"""A dataset with its missing categories completed in every way, and the joint density of each completion."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from semstan.arrays import Flags, Floats
from semstan.data.completions import categorical_columns, completions, of_level
from semstan.data.dataset import Dataset
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.numerics.blocks import MANY_DRAWS, blocks
from semstan.numerics.equations import linear_predictor, lookup
from semstan.numerics.integrand import integrands
from semstan.numerics.integration import integrate
from semstan.numerics.mixture import Runs, log_probability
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
        """Of the chosen copies' data and categories, with the errors of integration: draws × chosen."""
        value = self._log_probabilities(spec, values, chosen)
        error, place = np.zeros_like(value), chosen.cumsum() - 1
        sufficient = spec.multilevel and len(values) >= MANY_DRAWS
        for units in blocks(spec, self.dataset, sufficient, original=self.original, among=self.on_rows(chosen)):
            for draws, integrand in integrands(units, values, {}, tolerance):
                log_integral, error[draws, place[units.places]] = integrate(integrand)
                value[draws, place[units.places]] += log_integral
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

    def _log_probabilities(self, spec: Spec, values: Floats, chosen: Flags) -> Floats:
        rows = self.dataset.unit_rows(self.level)[chosen]
        found = np.zeros((len(values), len(rows)))
        for group in np.unique(self.dataset.group[rows]):
            own = self.dataset.group[rows] == group
            found[:, own] = self._in_group(spec, int(group), values, rows[own])
        return found

    def _in_group(self, spec: Spec, group: int, values: Floats, rows: Any) -> Any:
        def column(node: Node) -> Floats:
            return self.dataset.column(node.name)[rows]

        def logit(node: Node) -> Any:
            return linear_predictor(structure_of(spec, group).system[node], lookup(values), column)

        return log_probability({one: spec.logits(one) for one in of_level(spec, self.level)}, column, logit)


def imputations(spec: Spec, values: Floats, dataset: Dataset, rng: np.random.Generator) -> Iterator[Dataset]:
    """For a model of one level and each draw, the data with the missing categories drawn given that draw."""
    completed = Completed(spec, dataset)
    for shares in completed.shares(spec, values, tolerance=1e-2):
        chosen = np.flatnonzero(completed.units.drawn(shares, rng))
        yield replace(dataset, values=completed.dataset.values.T[:, chosen].T)
