"""Posterior moments and draws of an integrand's features, in which every variable is linear."""

from functools import partial
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.ir.table import WITHIN, Node
from semstan.numerics.evaluation import Evaluation
from semstan.numerics.integrand import Integrand
from semstan.numerics.integration import NODES_AT_ONCE, Piece, on_grid, pieces
from semstan.numerics.linear import chunks
from semstan.numerics.mixture import completed_rows
from semstan.numerics.placement import Placement
from semstan.numerics.polynomials import Polynomial
from semstan.numerics.triangular import positive_root

type MeanAndCov = tuple[Floats, Floats]  # the features' axes first

SHARES = 0  # in place of a level: the probability of each of the subjects' completions, as if it were a feature
PROPOSALS = 16
SHORT_STEPS = 2


def feature_moments(integrand: Integrand) -> dict[int, MeanAndCov]:
    """For the batch and for its clusters' subjects (draws × rows)."""
    if not integrand.dimensions:
        return _mixed(integrand.exactly(), np.ones((1, integrand.shape[-1])))
    if shared := on_grid(integrand, moments=True):
        result, rough = shared
        if len(rough[0]):
            _store((result.mean, result.cov), rough, feature_moments(integrand.take(rough))[WITHIN])
        return {WITHIN: (result.mean, result.cov)}
    regression, subjects = integrand.regression, integrand.regression.subjects
    found = {regression.units.level: _empty(regression.n_features, integrand.shape)}
    if subjects:
        found[WITHIN] = _empty(subjects.n_features, subjects.log_density.shape)
    if subjects and subjects.units.original is not None:
        found[SHARES] = _empty(1, subjects.log_density.shape)
    for piece in pieces(integrand):
        moments = _mixed(piece.evaluation, piece.shares)
        _store(found[regression.units.level], piece.index, moments[regression.units.level])
        for level in (WITHIN, SHARES):
            if subjects and level in found:
                _store(found[level], piece.integrand.places(subjects), moments[level])
    return found


def _mixed(evaluation: Evaluation, shares: Floats) -> dict[int, MeanAndCov]:
    """The moments at each node, mixed by the nodes' shares."""
    integrand, solved = evaluation.integrand, evaluation.posterior(Polynomial.symbol)
    features = [Polynomial.of(value).at(solved) for value in evaluation.features]
    found = {evaluation.units.level: _mixture(_normal_moments(features, (len(shares), *integrand.shape)), shares)}
    if subjects := integrand.regression.subjects:
        rows = evaluation.handed_down(subjects, partial(_value, evaluation, solved))
        shares = shares.take(integrand.owner(subjects), axis=-1)
        if subjects.units.original is not None:
            shares = (shares * _completion_shares(rows)).clip(np.finfo(float).tiny)
            marginal = shares.sum(axis=0, keepdims=True)
            shares, found[SHARES] = shares / marginal, (marginal, np.zeros_like(marginal[None]))
        found[WITHIN] = _mixture(feature_moments(rows)[WITHIN], shares)
    return found


def _completion_shares(rows: Integrand) -> Floats:
    runs, log_densities, _ = completed_rows(rows)
    return runs.shares(log_densities)


def _value(evaluation: Evaluation, solved: Any, node: Node) -> Any:
    value = Polynomial.of(evaluation.value(node)).at(solved)
    return value if any(value.terms) else value.constant


def _empty(size: int, batch: tuple[int, ...]) -> MeanAndCov:
    return np.zeros((size, *batch)), np.zeros((size, size, *batch))


def _store(target: MeanAndCov, index: tuple, moments: MeanAndCov) -> None:
    target[0][:, *index], target[1][:, :, *index] = moments


def _normal_moments(features: list[Polynomial], batch: tuple[int, ...]) -> MeanAndCov:
    """Of linear functions of independent standard normal symbols."""
    mean, cov = _empty(len(features), batch)
    for place, feature in enumerate(features):
        mean[place] = feature.constant
    for symbol in {monomial: None for feature in features for monomial in feature.terms if monomial}:
        weights = [feature.terms.get(symbol, 0.0) for feature in features]
        stacked = np.array(np.broadcast_arrays(np.zeros([1] * len(batch)), *weights)[1:])
        cov += stacked[:, None] * stacked
    return mean, cov


def _mixture(at_nodes: MeanAndCov, shares: Floats) -> MeanAndCov:
    means, covs = at_nodes
    if len(shares) == 1:
        return means[:, 0], covs[:, :, 0]
    mean = np.einsum("fq...,q...->f...", means, shares)
    gaps = means - mean[:, None]
    return mean, np.einsum("fgq...,q...->fg...", covs, shares) + np.einsum("fq...,gq...->fg...", gaps * shares, gaps)


def feature_draws(
    integrand: Integrand, rng: np.random.Generator, moments: dict[int, MeanAndCov] | None = None
) -> dict[int, Floats]:
    """One joint draw, for the batch and its clusters' subjects. `moments` are the batch's, if they are at hand."""
    evaluation = integrand(_drawn_points(integrand, rng, moments)[:, None])
    solved = evaluation.posterior(lambda node: rng.standard_normal(integrand.shape))
    drawn = np.empty((len(evaluation.features), 1, *integrand.shape))
    for place, feature in enumerate(evaluation.features):
        drawn[place] = Polynomial.of(feature).at(solved).constant
    found = {integrand.regression.units.level: drawn[:, 0]}
    if subjects := integrand.regression.subjects:
        rows = evaluation.handed_down(subjects, partial(_value, evaluation, solved))
        found |= {level: features[:, 0] for level, features in feature_draws(rows, rng).items()}
        if subjects.units.original is not None:
            found[SHARES] = _completion_shares(rows)
    return found


def _drawn_points(integrand: Integrand, rng: np.random.Generator, moments: dict[int, MeanAndCov] | None) -> Floats:
    dimensions = integrand.dimensions
    points = np.empty((dimensions, *integrand.shape))
    if integrand.integrator.grid and integrand.integrator.grid.sizes:
        # Discrete items leave a log-concave posterior, which the normal with its moments is close to.
        mean, cov = (moments or feature_moments(integrand))[WITHIN]
        mean, root = mean.reshape(len(mean), -1), positive_root(cov.reshape(len(cov), len(cov), -1), floor=1e-12)
        for part in chunks(mean.shape[-1], PROPOSALS, NODES_AT_ONCE):
            index = np.unravel_index(np.arange(part.start, part.stop), integrand.shape)
            placement = Placement(mean[:dimensions, part], root[:dimensions, :dimensions, part], np.zeros(0))
            start = rng.standard_normal((dimensions, 1, len(index[0])))
            points.reshape(dimensions, -1)[:, part] = _walk(integrand.take(index), placement, start, rng)
    elif dimensions:
        for piece in pieces(integrand):
            points[:, *piece.index] = _walk(piece.integrand, piece.placement, _picked(piece, rng), rng)
    return points


def _picked(piece: Piece, rng: np.random.Generator) -> Floats:
    """A node picked by its share has the posterior's modes. Short Metropolis steps take it off the lattice."""
    chosen = (piece.shares.cumsum(axis=0)[:-1] < rng.random(piece.integrand.shape)).sum(axis=0)
    nodes = np.broadcast_to(piece.standard, (len(piece.standard), *piece.shares.shape))
    point = np.take_along_axis(nodes, chosen[None, None], axis=1)
    log_height = np.take_along_axis(piece.evaluation.log_height, chosen[None], axis=0)
    steps = piece.rule.steps.reshape(-1, *(1 for _ in log_height.shape))
    for _ in range(SHORT_STEPS if steps.any() else 0):
        proposal = point + steps * (rng.random(point.shape) - 0.5)
        proposed = piece.integrand(piece.placement.points(proposal)).log_height
        moves = proposed + rng.exponential(size=proposed.shape) > log_height
        point, log_height = np.where(moves, proposal, point), np.where(moves, proposed, log_height)
    return point


def _walk(integrand: Integrand, placement: Placement, start: Floats, rng: np.random.Generator) -> Floats:
    """Metropolis steps with independent proposals, which can therefore all be evaluated at once."""
    spread = 1 + 0.4 / np.sqrt(len(start))
    standard = np.concatenate([start, spread * rng.standard_normal((len(start), PROPOSALS, *integrand.shape))], axis=1)
    points = placement.points(standard)
    log_weights = integrand(points).log_height + (standard**2).sum(axis=0) / (2 * spread**2)
    point, log_weight = points[:, 0], log_weights[0]
    for step in range(1, PROPOSALS + 1):
        moves = log_weights[step] + rng.exponential(size=integrand.shape) > log_weight
        point, log_weight = np.where(moves, points[:, step], point), np.where(moves, log_weights[step], log_weight)
    return point
