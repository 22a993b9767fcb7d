"""New series. Linear ones come from the state-space form; any others are run forward, occasion by occasion."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.rows import as_predictor
from semstan.ir.dynamics import dynamic_nodes
from semstan.ir.equations import Lagged, residual_blocks
from semstan.ir.polynomials import product, total
from semstan.ir.table import Node
from semstan.numerics.batches import product_of
from semstan.numerics.equations import lookup, response_of
from semstan.numerics.series.form import form_of
from semstan.numerics.series.grid import Grid
from semstan.numerics.series.smoother import Known, noise_root, smoothed
from semstan.numerics.series.space import StateSpace
from semstan.planning.structure import Structure

RUN_IN = 40  # occasions before the first, where products move the state


class NewSeries(NamedTuple):
    """`nodes` are as in `Generated`. The outcomes that predict by their value have to be `observed` on the way."""

    nodes: dict[Node, Floats]
    observed: dict[Node, Floats]


def new_rows(
    structure: Structure,
    values: Floats,
    design: Dataset,
    inherited: Callable[[Node], Floats],
    given: Mapping[Node, Floats],
    rng: np.random.Generator,
) -> NewSeries:
    """For one group's rows, in the design's order. `inherited` gives a cluster-level variable in each of those rows."""
    form = form_of(structure.full, structure.group or 0, complete=True)
    grid, flat = Grid.of_group(form, design), values.reshape(-1, values.shape[-1])
    cells = grid.cells[np.argsort(grid.rows)]
    first = np.searchsorted(np.sort(grid.rows), grid.latest[grid.starts])
    effects = {node: inherited(node)[..., first].reshape(-1, len(first)) for node in structure.inherited}
    known = {node: np.full((len(flat), len(grid)), np.nan) for node in given if node in form.system}
    for node, own in known.items():
        if node.name in design.schedules:
            own[:] = grid.column(node.name)
        own[:, cells] = given[node].reshape(-1, len(cells))
    found = new_series(grid, flat, effects, known, rng)
    shape = *values.shape[:-1], len(cells)
    return NewSeries(*({node: own[:, cells].reshape(shape) for node, own in each.items()} for each in found))


def new_series(
    grid: Grid, values: Floats, effects: Mapping[Node, Floats], known: Known, rng: np.random.Generator
) -> NewSeries:
    """Draws × cells. A linear model is conditioned on the `known` values; in another they are set as they come."""
    space = StateSpace(grid.form, lookup(values), effects)
    if grid.form.nonlinear:
        return _Forward(space, grid, values, effects, rng).run(known)
    drawn = smoothed(space, grid, known, len(values), rng, moments=False).draw
    return NewSeries(dict(zip(grid.form.measured, drawn, strict=True)), {})


class _Forward:
    """Arrays are draws × persons. A series that has ended stays at its last cell, and is no longer written."""

    def __init__(
        self, space: StateSpace, grid: Grid, values: Floats, effects: Mapping[Node, Floats], rng: np.random.Generator
    ) -> None:
        self.space, self.grid, self.row, self.effects, self.rng = space, grid, lookup(values), effects, rng
        self.form, self.spec, self.shape = grid.form, grid.form.structure.spec, (len(values), len(grid.starts))
        self.cells = grid.starts
        factors = {one for own in self.form.system.values() for term in own.terms for one in term.with_lags}
        covariates = (one for one in factors if one.node.is_row_level and one.node not in self.form.system)
        self.covariates = {one: np.nan_to_num(grid.covariate(one.node.name, one.lag)) for one in covariates}
        self.roots = {block: noise_root(self._cov(block)) for block in residual_blocks(self.form.system)}
        self.predicting: dict[Lagged, Any] = {}
        dynamic = dynamic_nodes(self.spec)
        self.early = RUN_IN * any(node in dynamic for node, _ in self.form.nonlinear)  # occasions before the first
        self._start()

    def _cov(self, block: tuple[Node, ...]) -> Floats:
        return np.array([[np.broadcast_to(self.space.residual_cov(a, b), self.shape) for b in block] for a in block])

    def _start(self) -> None:
        """From the stationary distribution of the linear terms. A run-in then lets the products take effect."""
        size, differences = self.space.carried, self.grid.differences[..., self.grid.starts]
        for _ in range(1 + self.early):
            differences[:-1] -= differences[1:]
        noise = self.rng.standard_normal((size, 1, *self.shape))
        state = self.space.steady_mean(differences)[:size] + product_of(
            noise_root(self.space.start.cov[:size, :size]), noise
        )
        self.predicting = {
            Lagged(node, lag + 1): own for (node, lag), own in zip(self.form.carried, state[:, 0], strict=True)
        }

    def _value(self, one: Lagged) -> Any:
        if one in self.covariates:
            return self.covariates[one][self.cells] - self.early * self.grid.dataset.trends.get(one.node.name, 0.0)
        return self.predicting[one] if one.node.is_row_level else self.effects[one.node]

    def _predictor(self, node: Node) -> Floats:
        equation = self.form.system[node]
        terms = [
            product([1.0 if term.row is None else self.row(term.row), *map(self._value, term.with_lags)])
            for term in equation.terms
        ]
        return total(
            [np.zeros(self.shape), *terms, 0.0 if equation.intercept is None else self.row(equation.intercept)]
        )

    def _whole(self, node: Node, own: Floats) -> Floats:
        return total([own, *(self.effects[part] for part in self.spec.parts_above(node))])

    def _observed(self, node: Node, own: Floats) -> Floats:
        equation = self.form.system[node]
        logits = [self._whole(logit.node, self._predictor(logit.node)) for logit in equation.logits]
        response = response_of(equation, self.row, self._whole(node, own), logits, self.effects)
        return self.spec.family(node.name).draw(self.rng, response)

    def _solved(self, loop: tuple[Node, ...], residuals: dict[Node, Floats]) -> Floats:
        """A feedback loop is linear, so its equations at unit vectors give its matrix."""

        def at(point: Floats) -> Floats:
            self.predicting |= dict(zip(map(Lagged, loop), point, strict=True))
            return np.array([self._predictor(node) + residuals[node] for node in loop])

        found = at(np.zeros(len(loop)))
        if len(loop) == 1:
            return found
        paths = np.stack([at(unit) - found for unit in np.eye(len(loop))], axis=-1)
        rest = np.eye(len(loop)) - np.moveaxis(paths, 0, -2)
        return np.moveaxis(np.linalg.solve(rest, np.moveaxis(found, 0, -1)[..., None])[..., 0], -1, 0)

    def run(self, known: Known) -> NewSeries:
        form, grid = self.form, self.grid
        nodes, observed = (
            {node: np.empty((self.shape[0], len(grid))) for node in own} for own in (form.system, form.by_value)
        )
        for step in range(-self.early, grid.lengths.max()):
            going, self.early = step < grid.lengths, max(-step, 0)
            self.cells = grid.starts + np.clip(step, 0, grid.lengths - 1)
            residuals: dict[Node, Floats] = {}
            for block, root in self.roots.items():
                noise = product_of(root, self.rng.standard_normal((len(block), 1, *self.shape)))
                residuals.update(zip(block, noise[:, 0], strict=True))
            for loop in (loop for loop in form.structure.order if loop[0].is_row_level):
                for node, own in zip(loop, self._solved(loop, residuals), strict=True):
                    value = own
                    if node in form.by_value:
                        drawn = self._observed(node, own)
                        observed[node][:, self.cells[going]] = drawn[:, going]
                        value = as_predictor(self.spec, node.name, drawn)
                    if node in known:
                        value = np.where(np.isnan(known[node][:, self.cells]), value, known[node][:, self.cells])
                    self.predicting[Lagged(node)] = value
                    nodes[node][:, self.cells[going]] = (own if node in form.by_value else value)[:, going]
            self.predicting = {Lagged(node, lag + 1): self.predicting[Lagged(node, lag)] for node, lag in form.carried}
        return NewSeries(nodes, observed)
