"""Lagged variables as vectors over the occasions. Their values before a series begins are parameters."""

from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from semstan.arrays import Ints
from semstan.data.rows import Rows
from semstan.ir.table import BETWEEN, ROW_LEVEL, Node, Spec
from semstan.stan.algebra import ONE, ZERO, Sum, scalar, total, vector
from semstan.stan.code import Code
from semstan.stan.columns import Columns, Source
from semstan.stan.conditional.centres import Centres
from semstan.stan.expressions import Name, joined
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import macros


class Deviation(NamedTuple):
    """What a parameter holds, if that is a variable less its mean."""

    of: Node


class Values(Protocol):
    """What lags need of the program's variables."""

    spec: Spec
    cells: Cells
    columns: dict[int, Columns]
    jacobians: list[Code]

    def size(self, level: int) -> Name | str: ...
    def value(self, node: Node, level: int) -> Sum: ...
    def sample(self, declaration: Code, like: tuple[Node] | tuple[float, float] | Deviation) -> Name: ...
    def define(self, definition: Code) -> Name: ...


class Lags:
    """The program must have every occasion of each series, in order. `size` counts the series, if there are many.

    What belongs to a series is a vector over them, or a scalar if there is only one.
    """

    def __init__(self, values: Values) -> None:
        self.values, self.spec, self._write = values, values.spec, macros("conditional/lags")
        self.size = values.size(BETWEEN) if self.spec.multilevel else None
        self._lagged: dict[tuple[Node, int], Sum] = {}
        self._before: dict[tuple[Node, int], Sum] = {}
        self._centres = None if values.cells.notation else Centres(values.columns[ROW_LEVEL])

    def lagged(self, node: Node, lag: int) -> Sum:
        """The value by which a variable predicts, so many occasions earlier."""
        if (node, lag) not in self._lagged:
            self._lagged[node, lag] = self._shifted(node, lag) if lag else self._current(node)
        return self._lagged[node, lag]

    def before(self, node: Node, lag: int) -> Sum:
        """The value so many occasions before each series' first."""
        if self.spec.is_covariate(node):
            start, step = self.trend(node)
            return start - step * (lag - 1)
        if (node, lag) not in self._before:
            structure = self.values.cells.structure
            is_latent = node in structure.latents or structure.has_latent_response(node)
            self._before[node, lag] = (self._around_centre if is_latent and self._centres else self._whole)(node, lag)
        return self._before[node, lag]

    def centre(self, node: Node) -> Sum:
        """A latent's stationary mean at its predictors' means. The plain program has 0 in its place."""
        if not self._centres or not (mean := self._centres.centre(node, node)):
            return ZERO
        return scalar(self.values.define(self._write.centre(self._name(node), node, mean)))

    def trend(self, node: Node) -> tuple[Sum, Sum]:
        """A covariate at the occasion before each series' first, and its change from one occasion to the next."""
        name = node.name
        start, step = self._declare(
            self._write.trend(self._name(node), node, self.size),
            lambda rows: self._each(rows.dataset.trend_at(name, rows.places[_first(rows)], -1)),
            lambda rows: rows.dataset.trends[name],
        )
        return self._of_series(start), scalar(step)

    def average(self, node: Node) -> Sum:
        """An outcome's observed mean in each series, or else in all."""

        def means(rows: Rows) -> Any:
            column = rows.column(node.name)
            seen = np.isfinite(column)
            sums, counts = (np.add.reduceat(np.where(seen, own, 0.0), _first(rows)) for own in (column, 1))
            return self._each(np.where(counts > 0, sums / counts.clip(1), sums.sum() / max(counts.sum(), 1)))

        return self._of_series(*self._declare(self._write.average(self._name(node), node, self.size), means))

    def sample_mean(self, node: Node) -> Sum:
        """A column's, over all series."""
        declaration = self._write.sample_mean(self._name(node), node)
        return scalar(*self._declare(declaration, lambda rows: rows.spec.sample_means[node.name][rows.group]))

    @cached_property
    def first(self) -> Name:
        return self._declare(self._write.first(self.size), lambda rows: _first(rows) + 1)[0]

    @cached_property
    def last(self) -> Name:
        return self._declare(self._write.last(self.size), lambda rows: np.append(_first(rows)[1:], len(rows)))[0]

    @cached_property
    def is_first(self) -> Sum:
        return vector(*self._declare(self._write.is_first(), lambda rows: np.isin(range(len(rows)), _first(rows))))

    def _whole(self, node: Node, lag: int) -> Sum:
        """An outcome is sampled with its parts above, which move far with the slope of an uncentred covariate."""
        name = self.values.sample(self._write.before(self._name(node), node, lag, self.size), like=(node,))
        return self._of_series(name) - total(self.values.value(part, BETWEEN) for part in self.spec.parts_above(node))

    def _around_centre(self, node: Node, lag: int) -> Sum:
        """The data say little about it, so in units of its residual SD it makes no funnel with that."""
        values, is_scaled = self.values, self.values.cells.structure.has_variance(node)
        sd = values.cells.sd(node) if is_scaled else ONE
        declaration = self._write.deviation_before(self._name(node), node, lag, self.size, is_scaled)
        name = values.sample(declaration, like=(0.0, 1.0) if is_scaled else Deviation(node))
        if sd.names:
            values.jacobians.append(self._write.scale_jacobian(self.size, sd))
        return self.centre(node) + sd * self._of_series(name)

    def _current(self, node: Node) -> Sum:
        value = self.values.value(node, ROW_LEVEL)
        if value.is_simple:
            return value
        return vector(self.values.define(self._write.within(self.values.cells.variable(node), node, value)))

    def _shifted(self, node: Node, lag: int) -> Sum:
        name = joined("lag_" if lag == 1 else f"lag{lag}_", self._name(node))
        later, before = self.lagged(node, lag - 1), self.before(node, lag)
        first = self.first if self.size else None
        return vector(self.values.define(self._write.lagged(name, node, lag, later, before, first)))

    def _name(self, node: Node) -> Name:
        return Name(node.name, node)

    def _declare(self, declarations: Code, *sources: Source) -> list[Name]:
        return self.values.columns[ROW_LEVEL].declare(lambda *_: declarations, "", *sources)

    def _of_series(self, name: Name) -> Sum:
        return vector(name) if self.size else scalar(name)

    def _each(self, values: Any) -> Any:
        return values if self.size else values[0]


def _first(rows: Rows) -> Ints:
    return np.flatnonzero(np.diff(rows.dataset.series[rows.places], prepend=-1))
