"""Incomplete within-level covariates with their cluster parts counted in, as a complete covariate's are."""

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.equations import Equation
from semstan.ir.hidden import hidden_variables
from semstan.ir.matrices import linear_system
from semstan.ir.table import BETWEEN, WITHIN, Node, Spec
from semstan.planning.structure import structure_of


def with_pooled_covariates(spec: Spec, values: Floats, dataset: Dataset) -> Floats:
    """Values at which each such covariate has its moments over all rows, and no part at the between level."""
    hidden = {Node(name, BETWEEN) for name in hidden_variables(spec)} if spec.multilevel else set()
    if not hidden:
        return values
    values = values.copy()
    for group in range(spec.n_groups):
        system = structure_of(spec, group).system
        links = {
            term.row: (equation, system[term.factors[0]])
            for node, equation in system.items()
            for term in equation.terms
            if term.row is not None and term.factors[0] in hidden and node.level == WITHIN and not spec.is_latent(node)
        }
        if links:
            _pool([*links.values()], values, dataset, group)
            values[..., list(links)] = 0
    return values


def _pool(pairs: list[tuple[Equation, Equation]], values: Floats, dataset: Dataset, group: int) -> None:
    """Regress the cluster parts on the within-level predictors, and add that to the covariates' equations, in place."""
    covariates, parts = zip(*pairs, strict=True)
    between = linear_system({part.node: part for part in parts}, values, BETWEEN)
    given = [node for node in covariates[0].parents if node.level == WITHIN]
    sample = dataset.sample.groups[group]
    places = [sample.names.index(node.name) for node in (*given, *(factors[0] for factors in between.regressors))]
    sd, size = sample.sd[places], len(given)
    correlation = sample.correlation[np.ix_(places, places)]
    weights = np.linalg.lstsq(correlation[:size, :size], correlation[:size, size:])[0]
    effects = between.slopes * sd[size:]
    slopes = effects @ weights.T / sd[:size]
    residual = (
        between.residual_cov + effects @ (correlation[size:, size:] - correlation[size:, :size] @ weights) @ effects.mT
    )
    for i, equation in enumerate(covariates):
        values[..., equation.intercept] -= slopes[..., i, :] @ sample.mean[places[:size]]
        for term in (term for term in equation.terms if term.factors[0] in given):
            values[..., term.row] += slopes[..., i, given.index(term.factors[0])]
        for j, other in enumerate(covariates[: i + 1]):
            values[..., equation.covariances.get(other.node, equation.variance)] += residual[..., i, j]
