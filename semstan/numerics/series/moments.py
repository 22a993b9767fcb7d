"""Each person's own stationary moments of the within level, and the model that is left for the levels above."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.data.rows import as_predictor
from semstan.ir.dynamics import dynamic_nodes
from semstan.ir.polynomials import total
from semstan.ir.table import ROW_LEVEL, Node, Row, Spec
from semstan.numerics.equations import lookup, response_of
from semstan.numerics.series.form import Form
from semstan.numerics.series.generation import new_series
from semstan.numerics.series.grid import Grid
from semstan.numerics.series.smoother import measured, noise_root
from semstan.numerics.series.states import Given
from semstan.numerics.series.stationary import radius
from semstan.planning.structure import kept_with_spec

# Where equations are not linear, so many occasions are simulated at each draw: in all, and of each person.
SIMULATED, OF_EACH = 20_000, 100


class PersonMoments(NamedTuple):
    """By variable, as in `ImpliedMoments`, but each draws × persons; either axis may have length 1.

    Covariates vary as they do in the person's own rows. `radius` is that of the linear terms' transition matrix.
    """

    mean: dict[Node, Floats]
    variance: dict[Node, Floats]
    residual: dict[Node, Floats]
    predicting: dict[Node, Floats]
    cov: dict[tuple[Node, Node], Floats]
    radius: Floats


class _Raw(NamedTuple):
    mean: dict[Node, Floats]
    cov: dict[tuple[Node, Node], Floats]
    predicting: dict[Node, Floats]


@kept_with_spec
def static_spec(spec: Spec) -> Spec:
    """Without lags, random variances and the clusters' effects on lagged variables: for the upper levels alone."""
    dynamic = dynamic_nodes(spec)

    def static(row: Row) -> Row:
        is_moved = row.is_coefficient and (
            row.random or any(spec.node(name).level > row.level for name in row.predictors)
        )
        if row.lags or (is_moved and row.outcome in dynamic):
            return replace(row, lags=(), value=0.0, parameter=None, random=None)
        return replace(row, random=None) if row.is_variance else row

    return replace(spec, rows=tuple(map(static, spec.rows)))


def moment_nodes(form: Form) -> list[Node]:
    return [*form.measured, *map(Node, form.structure.spec.level(ROW_LEVEL).covariates)]


def simulated_copies(grid: Grid) -> int:
    return -(-max(SIMULATED, OF_EACH * len(grid.starts)) // len(grid.rows)) if grid.form.nonlinear else 0


def person_moments(given: Given, rng: np.random.Generator, covariances: bool = False) -> PersonMoments:
    form, space = given.grid.form, given.space
    nodes = moment_nodes(form)
    pairs = [(a, b) for k, a in enumerate(nodes) for b in (nodes[: k + 1] if covariances else [a])]
    with np.errstate(over="ignore", invalid="ignore"):
        mean, cov, predicting = _simulated(given, pairs, rng) if form.nonlinear else _exact(given, pairs)
    residual = {n: space.residual_cov(n, n) + np.zeros((1, 1)) if n in form.system else cov[n, n] for n in nodes}
    for node, family in form.structure.families.items():
        if node in form.system and not family.normal_residual:
            parts = (given.effects.get(part, 0.0) for part in form.structure.spec.parts_above(node))
            log_mean = total([mean[node] + cov[node, node] / 2, *parts])
            response = response_of(form.system[node], lookup(given.values), log_mean, effects=given.effects)
            residual[node] = family.noise_variance(response) + np.zeros((1, 1))
            cov[node, node] = cov[node, node] + residual[node]
    variance = {node: cov[node, node] for node in nodes}
    return PersonMoments(
        mean, variance, residual, variance | predicting, cov, radius(space.transition[: space.carried])
    )


def _exact(given: Given, pairs: list[tuple[Node, Node]]) -> _Raw:
    """A variable is its stationary noise, plus a linear function of the inputs and of their differences."""
    grid, space = given.grid, given.space
    nodes, (orders, size, _) = moment_nodes(grid.form), grid.differences.shape
    covariates = [grid.dataset.column(node.name)[grid.rows] for node in nodes[len(grid.form.measured) :]]
    features = np.vstack([grid.differences[..., grid.cells].reshape(orders * size, -1), *covariates])
    centre, spreads = np.ones((1, 1)), np.zeros((0, 1, 1))
    if covariates:
        centre = _by_person(grid, features)
        gaps = features - centre[:, grid.person[grid.cells]]
        spreads = noise_root(np.array([_by_person(grid, gaps * own) for own in gaps])).swapaxes(0, 1)

    def at(point: Floats) -> dict[Node, Floats]:
        differences = point[: orders * size].reshape(orders, size, -1)
        state = space.steady_mean(differences)[:, 0]
        own = [measured(one, state, differences[0], None) for one in space.measurements]
        return dict(zip(nodes, [*own, *point[orders * size :, None]], strict=True))

    moves = [at(spread) for spread in spreads if spread.any()]
    measurements = dict(zip(grid.form.measured, space.measurements, strict=True))
    shared = {node: one.of(space.start.cov) for node, one in measurements.items()}
    cov = {(a, b): total([np.zeros((1, 1)), *(move[a] * move[b] for move in moves)]) for a, b in pairs}
    for a, b in (pair for pair in pairs if measurements.keys() >= set(pair)):
        cov[a, b] = cov[a, b] + measurements[b].of(shared[a]) + (measurements[a].variance if a == b else 0.0)
    return _Raw(at(centre if covariates else np.eye(orders * size)[:, :1]), cov, {})


def _by_person(grid: Grid, by_row: Floats) -> Floats:
    """The mean over each person's rows, which stand in the grid's order on the last axis."""
    first = np.searchsorted(grid.cells, grid.starts)
    return np.add.reduceat(by_row, first, axis=-1) / np.diff(first, append=len(grid.cells))


def _simulated(given: Given, pairs: list[tuple[Node, Node]], rng: np.random.Generator) -> _Raw:
    grid, copies, spec = given.grid, simulated_copies(given.grid), given.grid.form.structure.spec
    many = given.repeated(copies)
    new = new_series(grid, many.values, many.effects, {}, rng)

    def averaged(own: Floats) -> Floats:
        return _by_person(grid, own.reshape(-1, copies, own.shape[-1]).mean(axis=1) if len(own) > 1 else own)

    def centred(own: Floats) -> Floats:
        mean = averaged(own)[:, grid.person[grid.cells]]
        return own - (mean.repeat(copies, axis=0) if len(own) > 1 else mean)

    values = {
        node: new.nodes[node][:, grid.cells] if node in new.nodes else grid.dataset.column(node.name)[None, grid.rows]
        for node in moment_nodes(grid.form)
    }
    gaps = {node: centred(own) for node, own in values.items()}
    by_value = {node: centred(as_predictor(spec, node.name, own[:, grid.cells])) for node, own in new.observed.items()}
    return _Raw(
        {node: averaged(own) for node, own in values.items()},
        {(a, b): averaged(gaps[a] * gaps[b]) for a, b in pairs},
        {node: averaged(own**2) for node, own in by_value.items()},
    )
