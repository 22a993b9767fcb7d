"""The within level's variables at every occasion, given the data and a draw of each cluster's variables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.rows import as_predictor
from semstan.ir.table import Node, Spec
from semstan.numerics.batches import chunks
from semstan.numerics.equations import lookup
from semstan.numerics.series.form import all_forms
from semstan.numerics.series.grid import Grid
from semstan.numerics.series.smoother import Smoothed, left_out, smoothed
from semstan.numerics.series.space import StateSpace

NUMBERS_AT_ONCE = 2**23  # of the steps that a smoother holds

type Drawn = Mapping[Node, Floats]  # draws × the dataset's units at each variable's level


@dataclass(frozen=True, eq=False)
class Given:
    """A grid at some draws of the table's `values`, of the clusters' variables, and perhaps of the rows' latents."""

    grid: Grid
    values: Floats
    drawn: Drawn

    def in_runs(self) -> Iterator[tuple[slice, "Given"]]:
        form = self.grid.form
        numbers = len(self.grid) * (len(form.state) + 2) * (2 * len(form.state) + len(form.measured) + 2)
        for draws in chunks(len(self.values), numbers, NUMBERS_AT_ONCE):
            yield draws, self.run(draws)

    def run(self, draws: slice | Ints) -> "Given":
        return Given(self.grid, self.values[draws], {node: own[draws] for node, own in self.drawn.items()})

    def repeated(self, copies: int) -> "Given":
        """Each draw so many times running, without the rows' latents."""
        above = {node: own for node, own in self.drawn.items() if not node.is_row_level}
        return Given(self.grid, self.values, above).run(np.arange(len(self.values)).repeat(copies))

    @cached_property
    def effects(self) -> dict[Node, Floats]:
        """Draws × persons, or just persons for a covariate."""
        grid, inherited = self.grid, self.grid.form.structure.inherited
        first = grid.latest[grid.starts]
        drawn = {
            node: own[:, grid.dataset.unit(node.level)[first]] for node, own in self.drawn.items() if node in inherited
        }
        return grid.known_effects() | drawn

    @cached_property
    def space(self) -> StateSpace:
        return StateSpace(self.grid.form, lookup(self.values), self.effects)

    def cluster_parts(self, node: Node) -> Floats:
        """What an outcome has beside its within part: draws × cells."""
        parts = self.grid.form.structure.spec.parts_above(node)
        return sum((self.effects[part][:, self.grid.person] for part in parts), np.zeros((1, 1)))

    @cached_property
    def known(self) -> dict[Node, Floats]:
        """The normal outcomes' within parts, and the rows' latents that were drawn: draws × cells."""
        grid, structure = self.grid, self.grid.form.structure
        found = {node: grid.column(node.name) - self.cluster_parts(node) for node in structure.normal_outcomes()}
        return found | {node: grid.spread(own) for node, own in self.drawn.items() if node in grid.form.system}

    def observed_predictors(self) -> dict[Node, Floats]:
        """The values by which the other non-normal outcomes predict."""
        spec, nodes = self.grid.form.structure.spec, self.grid.form.by_value
        return {node: as_predictor(spec, node.name, self.grid.column(node.name))[None] for node in nodes}

    def smoothed(self, rng: np.random.Generator | None, moments: bool = True) -> Smoothed:
        return smoothed(self.space, self.grid, self.known, len(self.values), rng, moments)


def grids(spec: Spec, dataset: Dataset, rows: Ints | None = None) -> list[Grid]:
    """Of all variables, for each group that has any rows, or any of these."""
    rows = np.arange(len(dataset)) if rows is None else rows
    by_group = ((form, rows[dataset.group[rows] == form.structure.group]) for form in all_forms(spec))
    return [Grid(form, dataset, own) for form, own in by_group if len(own)]


def row_posterior(
    spec: Spec,
    values: Floats,
    dataset: Dataset,
    drawn: Drawn,
    nodes: Sequence[Node],
    rng: np.random.Generator | None,
    moments: bool,
) -> dict[str, Floats]:
    """The `mean` and `variance`, a `draw` if there is an `rng`, or all three: draws × rows × nodes."""
    names = [*(("mean", "variance") if moments else ()), *(("draw",) if rng else ())]
    found = {name: np.empty((len(values), len(dataset), len(nodes))) for name in names}
    for grid in grids(spec, dataset):
        for draws, given in Given(grid, values, drawn).in_runs():
            own = given.smoothed(rng, moments)._asdict()
            for name, array in found.items():
                for place, node in enumerate(nodes):
                    array[draws, grid.rows, place] = own[name][grid.form.measured.index(node)][:, grid.cells]
    return found


def given_other_occasions(spec: Spec, values: Floats, dataset: Dataset, names: Sequence[str]) -> Floats:
    """Without clusters: the log density of these outcomes in each row, given all else that was seen: draws × rows."""
    found, nodes = np.empty((len(values), len(dataset))), [Node(name) for name in names]
    for grid in grids(spec, dataset):
        for draws, given in Given(grid, values, {}).in_runs():
            found[draws, grid.rows] = left_out(given.space, grid, given.known, nodes, len(given.values))[:, grid.cells]
    return found
