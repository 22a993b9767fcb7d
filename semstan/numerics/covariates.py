"""The covariates: the hidden model of those that are incomplete or split into levels, and their sample moments."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.sample import Sample
from semstan.ir.equations import Equation
from semstan.ir.grouping import grouped
from semstan.ir.hidden import auxiliaries, hidden_variables
from semstan.ir.matrices import linear_system
from semstan.ir.polynomials import Monomial, Polynomial, product
from semstan.ir.splines import Hinge
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.numerics.batches import first_to_last
from semstan.numerics.completed import Completed
from semstan.numerics.latents import completion_probabilities, plausible_values
from semstan.planning.structure import kept_with_spec, structure_of

DRAWS = 8  # over which the categories' posterior probabilities are averaged
TOLERANCE = 1e-2  # of the integrals behind those, which need only be rough


class CovariateModel(NamedTuple):
    """A model of its own, and the places of its rows in the full table."""

    spec: Spec
    rows: list[int]


@kept_with_spec
def covariate_model(spec: Spec) -> CovariateModel | None:
    variances = (row for row in spec.rows if row.hidden and row.is_variance)
    names = {row.lhs for row in variances if row.free or (spec.has_lags and not row.is_zero)}
    names = names.union(hidden_variables(spec)).difference(auxiliaries(spec))
    rows = [
        index
        for index, row in enumerate(spec.rows)
        if row.hidden and row.op != ":~" and not row.knot and row.lhs in names
    ]
    if not rows:
        return None

    def among(own: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in own if name in names)

    model = replace(
        spec,
        rows=tuple(spec.rows[index] for index in rows),
        levels=tuple(
            replace(level, latents=among(level.latents), outcomes=among(level.outcomes)) for level in spec.levels
        ),
        absent=tuple(pair for pair in spec.absent if pair[1] in names),
        definitions=(),
        constraints=(),
        inequalities=(),
        similar=(),
        families={},
        categories={},
        distributional={node: own for node, own in spec.distributional.items() if node.name not in spec.owners},
    )
    return CovariateModel(model, rows)


def draw_covariates(spec: Spec, values: Floats, dataset: Dataset, rng: np.random.Generator) -> dict[Node, Floats]:
    """The modelled covariates given their observed values: completed, and split into their parts."""
    covariates = covariate_model(spec)
    if not covariates:
        return {}
    nodes = structure_of(covariates.spec).system
    return plausible_values(covariates.spec, values[..., covariates.rows], dataset, nodes, rng)


class Covariates:
    """One group's covariates at one level, each unit counting once, or else by its weight."""

    def __init__(self, nodes: list[Node], table: Floats, weights: Floats | None = None) -> None:
        self.nodes = nodes
        self.shares = np.full(len(table), 1 / len(table)) if weights is None else weights / weights.sum()
        self.mean = self.shares @ table
        self.centred = table - self.mean
        self._columns = dict(zip(nodes, self.centred.T, strict=True))
        cov = self.centred.T * self.shares @ self.centred
        self._moments: dict[Monomial, float] = {(): 1.0, **{(node,): 0.0 for node in nodes}}
        self._moments.update({(a, b): cov[i, j] for i, a in enumerate(nodes) for j, b in enumerate(nodes)})

    def moment(self, monomial: Monomial) -> float:
        if monomial not in self._moments:
            self._moments[monomial] = product(self._columns[node] for node in monomial) @ self.shares
        return self._moments[monomial]

    def hinge(self, hinge: Hinge) -> Polynomial:
        """A covariate's hinge as its mean plus a symbol, which has moments like any centred covariate."""
        node = hinge[0]
        symbol = Node(f"{node.name} at {hinge.knot}", node.level)
        values = hinge.knot.hinge(self._columns[node] + self.mean[self.nodes.index(node)])
        self._columns[symbol] = values - self.shares @ values
        return Polynomial.symbol(symbol) + self.shares @ values


def covariate_samples(spec: Spec, values: Floats, dataset: Dataset) -> dict[tuple[int, int], Covariates]:
    """The covariates by (group, level). A missing category counts as each category, by its posterior probability."""
    weights: dict[int, Floats] = {}
    if spec.categorical:
        completed, some = Completed(spec, dataset), first_to_last(len(values), DRAWS)
        by_level = completion_probabilities(spec, values[some], completed, TOLERANCE)
        dataset, weights = completed.dataset, {level: own.mean(axis=0) for level, own in by_level.items()}
    found = {}
    for number, level in enumerate(spec.levels, 1):
        rows, nodes = dataset.unit_rows(number), [Node(name, number) for name in level.covariates]
        table, shares = dataset.columns(level.covariates), weights.get(number, np.ones(len(rows)))
        given = dataset.weights if number == ROW_LEVEL else dataset.unit_weights(number)
        shares = shares if given is None else shares * given
        for group in range(spec.n_groups):
            own = dataset.group[rows] == group
            found[group, number] = Covariates(nodes, table[rows[own]], shares[own])
    return found


def with_pooled_covariates(spec: Spec, values: Floats, dataset: Dataset) -> Floats:
    """Values at which each incomplete covariate has its moments over all its units, as a complete one has."""
    names = hidden_variables(spec) if spec.multilevel else ()
    if not (hidden := {node for node in spec.latent_nodes if node.name in names and not node.is_row_level}):
        return values
    values = values.copy()
    for group in range(spec.n_groups):
        system = structure_of(spec, group).system
        links = grouped(
            (node.level, (term.row, equation, system[term.factors[0]]))
            for node, equation in system.items()
            for term in equation.terms
            if term.row is not None and term.factors[0] in hidden and term.factors[0].level != node.level
            if not spec.is_latent(node)
        )
        for own in links.values():
            rows, covariates, parts = zip(*own, strict=True)
            _pool(list({one.node: one for one in covariates}.values()), parts, values, dataset.sample.groups[group])
            values[..., list(rows)] = 0
    return values


def _pool(covariates: Sequence[Equation], parts: Sequence[Equation], values: Floats, sample: Sample) -> None:
    """Regress the cluster parts on the covariates' predictors, and add that to the covariates' equations, in place."""
    nodes = {part.node for part in parts}  # which may covary with those of another level's covariates
    system = {
        one.node: replace(one, covariances={n: k for n, k in one.covariances.items() if n in nodes}) for one in parts
    }
    above = [linear_system(system, values, level) for level in dict.fromkeys(node.level for node in system)]
    given = [node for node in covariates[0].parents if node.level == covariates[0].node.level]
    regressors = (factors[0] for between in above for factors in between.regressors)
    places = [sample.names.index(node.name) for node in (*given, *regressors)]
    sd, size = sample.sd[places], len(given)
    correlation = sample.correlation[np.ix_(places, places)]
    weights = np.linalg.lstsq(correlation[:size, :size], correlation[:size, size:])[0]
    effects = np.concatenate([between.slopes for between in above], axis=-1) * sd[size:]
    slopes = effects @ weights.T / sd[:size]
    residual = effects @ (correlation[size:, size:] - correlation[size:, :size] @ weights) @ effects.mT
    residual = sum((between.residual_cov for between in above), residual)
    for i, equation in enumerate(covariates):
        values[..., equation.intercept] -= slopes[..., i, :] @ sample.mean[places[:size]]
        for term in (term for term in equation.terms if term.factors[0] in given):
            values[..., term.row] += slopes[..., i, given.index(term.factors[0])]
        for j, other in enumerate(covariates[: i + 1]):
            values[..., equation.covariances.get(other.node, equation.variance)] += residual[..., i, j]
