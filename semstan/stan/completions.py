"""Sums over missing categories: the layout of the completions, and the categories' log probabilities.

Every plan first scores the data with each missing value in its reference category. For each incomplete unit it then
adds the log of the summed densities of all its completions, less the log density of that first one. Whatever does not
depend on the categories cancels from that difference, so it is left out.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.completions import completions, filled, indicators, of_level, run_starts
from semstan.data.dataset import Clusters
from semstan.data.rows import Rows
from semstan.ir.table import WITHIN, Categorical, Node
from semstan.stan.algebra import Sum, total, vector
from semstan.stan.columns import Columns
from semstan.stan.declarations import Declaration
from semstan.stan.part import Line
from semstan.stan.templates import macros


class Copies(NamedTuple):
    """Completed `rows`. For each: the place of its `original` row, and the number of its `copy` of a row or cluster."""

    rows: Rows
    original: Ints
    copy: Ints

    def take(self, places: Ints) -> "Copies":
        return Copies(self.rows.take(places), self.original[places], self.copy[places])


def copies_of(rows: Rows, level: int, incomplete_only: bool = True) -> Copies:
    """The first unit counts as incomplete if none is, which changes no density and spares the program empty arrays."""
    spec, whole, places = rows.spec, rows.incomplete, rows.places
    own = replace(whole, values=whole.values[places], group=whole.group[places], index=whole.index[places])
    if whole.clusters:
        own = replace(own, clusters=(Clusters(rows.cluster, whole.clusters[0].ids[rows.cluster_numbers]),))
    found = completions(spec, own, level)
    everyone = np.arange(len(found.dataset))
    copy = everyone if level == WITHIN or found.dataset.cluster is None else found.dataset.cluster
    copies = Copies(Rows(spec, filled(spec, found.dataset), rows.group, everyone, found.dataset), found.row, copy)
    kept = np.bincount(found.unit) > 1 if incomplete_only else np.ones(found.unit[-1] + 1, dtype=bool)
    kept[0] |= not kept.any()
    return copies.take(np.flatnonzero(kept[found.unit[copy]]))


class Layers:
    """The order in which `sum_completions` takes the completions. `suffix` tells apart several such sums."""

    def __init__(self, units: str, suffix: str = "") -> None:
        self.units = units
        self.size, self.count, self._depth, self._order, self._last = (
            name + suffix for name in ("M", "U", "K", "by_layer", "layer_last")
        )
        self._terms = f"log_joint{suffix}"

    def declarations(self) -> list[Declaration]:
        return [
            Declaration("int<lower=1>", self.count, self.units),
            Declaration("int<lower=1>", self.size, "their completions"),
            Declaration("int<lower=1>", self._depth, "the most that one has"),
            Declaration(f"array[{self.size}] int", self._order, "all first completions, then all second ones, ..."),
            Declaration(f"array[{self._depth}] int", self._last, "where each of those runs ends"),
        ]

    def data(self, unit: Ints) -> tuple[dict[str, Any], Ints]:
        """From each completion's unit; a unit's first completion comes first. Also returns the units, as summed."""
        by_unit = np.argsort(unit, kind="stable")
        starts = run_starts(unit[by_unit])
        counts = np.diff(starts, append=len(unit))
        layer = np.arange(len(unit)) - np.repeat(starts, counts)
        order = by_unit[np.lexsort((-np.repeat(counts, counts), layer))]
        values = {self.count: len(starts), self.size: len(unit), self._depth: int(counts.max())}
        return values | {self._order: order + 1, self._last: np.bincount(layer).cumsum()}, unit[order[: len(starts)]]

    def summed(self, log_densities: Sum, lines: list[Line]) -> str:
        """For each unit, the log of the sum of its completions' densities."""
        terms = log_densities.filled(self.size)
        value = f"{terms if log_densities.is_simple else f'({terms})'}[{self._order}]"
        lines.append(Declaration(f"vector[{self.size}]", self._terms, value=value))
        return f"sum_completions({self._terms}, {self._last})"

    def relative(self, log_densities: Sum, lines: list[Line]) -> str:
        """The same, less the first completion's log density."""
        return f"{self.summed(log_densities, lines)} - head({self._terms}, {self.count})"


def log_probability(columns: Columns, level: int, logit: Callable[[Node], Sum], lines: list[Line]) -> Sum:
    """Of each unit's categories at one level, under their multinomial logit models."""
    terms = []
    for covariate in of_level(columns.structure.spec, level):
        names = []
        for place, (name, _) in enumerate(columns.cells.spec.logits(covariate)):
            value = logit(Node(name, level))
            if not (value.is_simple and value.is_vector):
                own = columns.cells.names(name + columns.suffix, key=(columns.size, "logit"))
                lines.append(Declaration(f"vector[{columns.size}]", own, value=value.filled(columns.size)))
                value = vector(own)
            names.append(str(value))
            source = partial(_indicator, covariate, place)
            chosen = columns.declare(macros("columns").chosen, name, source)
            terms.append(vector(chosen) * value)
        terms.append(vector(f"log({' + '.join(['1', *(f'exp({name})' for name in names)])})") * -1)
    return total(terms)


def _indicator(covariate: Categorical, place: int, rows: Rows) -> Floats:
    return indicators(covariate, np.column_stack([rows.column(name) for name in covariate.columns]))[place]
