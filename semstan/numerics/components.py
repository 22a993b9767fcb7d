"""Posterior moments and draws of the components, of which every variable is a linear function plus normal noise.

The components are the unknown regressors and the standardized residuals of the plan's explicit latents.
"""

from functools import partial
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.ir.polynomials import Polynomial
from semstan.ir.table import ROW_LEVEL, Node
from semstan.numerics.batches import apply, chunks, positive_root, solve_lower
from semstan.numerics.evaluation import Evaluation
from semstan.numerics.integrand import NODES_AT_ONCE, Adaptation, Integrand
from semstan.numerics.integration import Piece, completed_rows, evaluate, on_grid, pieces
from semstan.numerics.regression import Regression

type MeanAndCov = tuple[Floats, Floats]  # the components' axes first
type Moments = dict[int, MeanAndCov]  # by level

SHARES = 0  # in place of a level: the probability of each scored row's completions, as if it were a component
PROPOSALS = 16  # of the independence sampler, for each drawn point
SHORT_STEPS = 2  # of a random walk, which take a drawn point off its quadrature node


def component_moments(integrand: Integrand) -> Moments:
    """The posterior mean and covariance, for the batch and for its clusters' scored rows (draws × rows)."""
    if not integrand.dimensions:
        return _mixed(evaluate(integrand), np.ones((1, integrand.shape[-1])))
    if shared := on_grid(integrand, moments=True):
        result, rough = shared
        if len(rough[0]):
            _store((result.mean, result.cov), rough, component_moments(integrand.take(rough))[ROW_LEVEL])
        return {ROW_LEVEL: (result.mean, result.cov)}
    found: Moments = {}
    for piece in pieces(integrand):
        for level, moments in _mixed(piece.evaluation, piece.shares).items():
            rows = None if level == integrand.units.level else integrand.regression.scored
            if level not in found:
                found[level] = _empty(len(moments[0]), rows.log_density.shape if rows else integrand.shape)
            _store(found[level], piece.integrand.places(rows) if rows else piece.index, moments)
    return found


def _mixed(evaluation: Evaluation, shares: Floats) -> Moments:
    """The moments of the mixture of the normal distributions at the nodes, whose weights are `shares`."""
    integrand, solved = evaluation.integrand, evaluation.posterior(Polynomial.symbol)
    components = [Polynomial.of(value).at(solved) for value in evaluation.components]
    found = {evaluation.units.level: mixture(_normal_moments(components, (len(shares), *integrand.shape)), shares)}
    if scored := integrand.regression.scored:
        rows = evaluation.rows_given(scored, partial(_value, evaluation, solved))
        shares = shares.take(integrand.owner(scored), axis=-1)
        if scored.units.original is not None:
            shares = (shares * _completion_shares(rows)).clip(np.finfo(float).tiny)
            marginal = shares.sum(axis=0, keepdims=True)
            shares, found[SHARES] = shares / marginal, (marginal, np.zeros_like(marginal[None]))
        found[ROW_LEVEL] = mixture(component_moments(rows)[ROW_LEVEL], shares)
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


def _normal_moments(components: list[Polynomial], batch: tuple[int, ...]) -> MeanAndCov:
    """The mean and covariance of linear functions of independent standard normal symbols."""
    mean, cov = _empty(len(components), batch)
    for place, component in enumerate(components):
        mean[place] = component.constant
    for symbol in {monomial: None for component in components for monomial in component.terms if monomial}:
        weights = [component.terms.get(symbol, 0.0) for component in components]
        stacked = np.array(np.broadcast_arrays(np.zeros([1] * len(batch)), *weights)[1:])
        cov += stacked[:, None] * stacked
    return mean, cov


def mixture(at_nodes: MeanAndCov, shares: Floats) -> MeanAndCov:
    means, covs = at_nodes
    if len(shares) == 1:
        return means[:, 0], covs[:, :, 0]
    mean = np.einsum("fq...,q...->f...", means, shares)
    gaps = means - mean[:, None]
    return mean, np.einsum("fgq...,q...->fg...", covs, shares) + np.einsum("fq...,gq...->fg...", gaps * shares, gaps)


def component_draws(
    integrand: Integrand, rng: np.random.Generator, moments: Moments, kept: Floats | None = None
) -> dict[int, Floats]:
    """One joint draw, for the batch and its clusters' scored rows. `moments` are the batch's, if known.

    `kept` are draws that exist of the conditioned variables, as variables × draws × units.
    """
    if kept is None:
        points = _drawn_points(integrand, rng, moments)
    else:
        mean, root = integrand.terms["mean"][: len(kept)], integrand.terms["root"][: len(kept), : len(kept)]
        points = solve_lower(root, (kept - mean)[:, None])[:, 0]
    evaluation = evaluate(integrand, points[:, None])
    solved = evaluation.posterior(lambda node: rng.standard_normal(integrand.shape))
    drawn = np.empty((len(evaluation.components), 1, *integrand.shape))
    for place, component in enumerate(evaluation.components):
        drawn[place] = Polynomial.of(component).at(solved).constant
    found = {integrand.units.level: drawn[:, 0]}
    if scored := integrand.regression.scored:
        rows = evaluation.rows_given(scored, partial(_value, evaluation, solved))
        found |= {level: components[:, 0] for level, components in component_draws(rows, rng, {}).items()}
        if scored.units.original is not None:
            found[SHARES] = _completion_shares(rows)
    return found


def _drawn_points(integrand: Integrand, rng: np.random.Generator, moments: Moments) -> Floats:
    dimensions = integrand.dimensions
    points = np.empty((dimensions, *integrand.shape))
    if integrand.integrator.grid and integrand.integrator.grid.sizes:
        # Discrete outcomes leave a log-concave posterior, which the normal with its moments is close to.
        mean, cov = (moments or component_moments(integrand))[ROW_LEVEL]
        mean, root = mean.reshape(len(mean), -1), positive_root(cov.reshape(len(cov), len(cov), -1), floor=1e-12)
        for part in chunks(mean.shape[-1], PROPOSALS, NODES_AT_ONCE):
            index = np.unravel_index(np.arange(part.start, part.stop), integrand.shape)
            adaptation = Adaptation(mean[:dimensions, part], root[:dimensions, :dimensions, part], np.zeros(0))
            start = rng.standard_normal((dimensions, 1, len(index[0])))
            points.reshape(dimensions, -1)[:, part] = _walk(integrand.take(index), adaptation, start, rng)
    elif dimensions:
        for piece in pieces(integrand):
            points[:, *piece.index] = _walk(piece.integrand, piece.adaptation, _picked(piece, rng), rng)
    return points


def _picked(piece: Piece, rng: np.random.Generator) -> Floats:
    """A quadrature node drawn by its posterior weight, which finds every mode, and moved by short Metropolis steps."""
    chosen = (piece.shares.cumsum(axis=0)[:-1] < rng.random(piece.integrand.shape)).sum(axis=0)
    nodes = np.broadcast_to(piece.standard, (len(piece.standard), *piece.shares.shape))
    point = np.take_along_axis(nodes, chosen[None, None], axis=1)
    log_height = np.take_along_axis(piece.evaluation.log_height, chosen[None], axis=0)
    steps = piece.rule.steps.reshape(-1, *(1 for _ in log_height.shape))
    for _ in range(SHORT_STEPS if steps.any() else 0):
        proposal = point + steps * (rng.random(point.shape) - 0.5)
        proposed = evaluate(piece.integrand, piece.adaptation.points(proposal)).log_height
        moves = proposed + rng.exponential(size=proposed.shape) > log_height
        point, log_height = np.where(moves, proposal, point), np.where(moves, proposed, log_height)
    return point


def _walk(integrand: Integrand, adaptation: Adaptation, start: Floats, rng: np.random.Generator) -> Floats:
    """Metropolis steps with independent proposals, which can therefore all be evaluated at once."""
    spread = 1 + 0.4 / np.sqrt(len(start))
    standard = np.concatenate([start, spread * rng.standard_normal((len(start), PROPOSALS, *integrand.shape))], axis=1)
    points = adaptation.points(standard)
    log_weights = evaluate(integrand, points).log_height + (standard**2).sum(axis=0) / (2 * spread**2)
    point, log_weight = points[:, 0], log_weights[0]
    for step in range(1, PROPOSALS + 1):
        moves = log_weights[step] + rng.exponential(size=integrand.shape) > log_weight
        point, log_weight = np.where(moves, points[:, step], point), np.where(moves, log_weights[step], log_weight)
    return point


def _by_unit(regression: Regression, array: Floats) -> Floats:
    """From (..., draws, patterns) to an array that broadcasts against (..., draws, units)."""
    return array if array.shape[-1] == 1 else array.take(regression.units.pattern, axis=-1)


def _given(regression: Regression, components: Floats) -> Floats:
    """The conditional mean of the asked variables given the components."""
    moved = np.einsum("af...,f...->a...", _by_unit(regression, regression.weights), components)
    return np.moveaxis(regression.mean[len(regression.explicit) :] + moved, 0, -1)


def variable_moments(regression: Regression, mean: Floats, cov: Floats, covariances: bool) -> dict[str, Floats]:
    """Those of the asked variables, from the components'."""
    weights = _by_unit(regression, regression.weights)
    shared = np.einsum("af...,fg...->ag...", weights, cov)
    rest = _by_unit(regression, np.moveaxis(np.diagonal(regression.rest), -1, 0))
    variance = np.moveaxis((shared * weights).sum(axis=1) + rest, 0, -1).clip(0)
    found = {"mean": _given(regression, mean), "variance": variance}
    if covariances:
        full = np.einsum("ag...,bg...->ab...", shared, weights) + _by_unit(regression, regression.rest)
        found["cov"] = full.transpose(2, 3, 0, 1)
    return found


def variable_draw(regression: Regression, components: Floats, rng: np.random.Generator) -> Floats:
    mean = _given(regression, components)
    noise = rng.standard_normal((mean.shape[-1], *mean.shape[:-1]))
    return mean + np.moveaxis(apply(_by_unit(regression, regression.rest_root), noise), 0, -1)
