"""The posterior density where some equalities hold, however far out that is.

Each draw is moved onto the null, and weighted by the joint density there over that where it was (Chen, 1994). The move
follows the regression of the other parameters on those tested. Where that leaves the weights uneven, it follows the
change of the mode and of the curvature instead. What is not normal in the posterior mostly cancels. If it does not,
and the likelihood is cheap, the null gets new draws by adaptive importance sampling.
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.optimize import minimize
from scipy.special import gammaln, softmax
from scipy.stats import chi2, norm

from semstan.arrays import Floats
from semstan.ir.formulas import CONSTANT, Linear
from semstan.numerics.batches import matrix_power
from semstan.numerics.unconstrained import Unconstrained
from semstan.results.hypotheses.integrals import (
    ROUNDS,
    Log,
    LogDensity,
    adapted,
    bridge,
    effective_size,
    log_mean,
    split,
    weighted_draws,
)

INNER = 0.97  # the share of a normal that the tested values are averaged over; its tails could outweigh the posterior's
EVEN = 0.85  # the effective share of the weights at which no better move is sought
UNEVEN = 0.25  # and that below which their tail is checked
UNSEEN = 0.2  # times the share that is lost: about how far uneven weights fell short of new draws, in factor models
FEWEST_EFFECTIVE, HIGHEST_K = 20, 0.7
GRADIENT_STEP, CURVATURE_STEP = 0.05, 0.5  # posterior SDs
FLATTEST = 0.01  # the least curvature, where the posterior's is 1
AFRESH, MOST_AFRESH = 20, 8000  # values for each squared dimension that new draws need, and the most in a round
OUTER = 0.01  # the share of the draws beyond which a bound on the density starts


class Null:
    """Coordinates as the `gaps` by which the equalities fail, and the `rest`. The Jacobian is 1."""

    def __init__(self, space: Unconstrained, solved: dict[int, Linear]) -> None:
        others = [number for number in space.numbers if number not in solved]
        self.pivots, self.rest = space.columns(list(solved)), space.columns(others)
        self.weights = np.array([[form.get(number, 0.0) for number in others] for form in solved.values()])
        self.constants = np.array([form.get(CONSTANT, 0.0) for form in solved.values()])

    def gaps(self, points: Floats) -> Floats:
        return points[..., self.pivots] - points[..., self.rest] @ self.weights.T - self.constants

    def points(self, rest: Floats, gaps: Floats | float = 0.0) -> Floats:
        found = np.empty((*rest.shape[:-1], len(self.pivots) + len(self.rest)))
        found[..., self.rest], found[..., self.pivots] = rest, gaps + rest @ self.weights.T + self.constants
        return found


class Moved(NamedTuple):
    """Draws on the null, whose weights (chain × draw, or independent) average to the posterior density there.

    `error` is a further one in the log of that. `ceiling` bounds the log density, if the null lies beyond the draws.
    """

    points: Floats
    log_weights: Floats
    error: float
    ceiling: float

    def density(self, log_factors: Floats) -> Log | None:
        """With each weight multiplied by a factor. None if too few draws would carry the estimate."""
        weights = self.log_weights + log_factors
        if (size := effective_size(weights)) < FEWEST_EFFECTIVE:
            return None
        finite = weights[np.isfinite(weights)]
        if size < UNEVEN * len(finite) and not array_stats.psislw(-finite, r_eff=1.0)[1] < HIGHEST_K:
            return None
        return log_mean(weights).over(Log(0.0, self.error))


def moved(
    density: LogDensity, prior: LogDensity, null: Null, points: Floats, count: int, spare: int, rng: np.random.Generator
) -> Moved:
    """From about `count` values of the joint `density`, and up to `spare` more to find a better move."""
    early, late = split(points, count // 2)
    size, own = len(null.pivots), late.reshape(-1, late.shape[-1])
    fitted, drawn = (np.hstack([null.gaps(each), each[:, null.rest]]) for each in (early, own))
    mean, root = fitted.mean(axis=0), np.linalg.cholesky(np.atleast_2d(np.cov(fitted.T)))
    standard = np.linalg.solve(root, (drawn - mean).T).T
    tested, residuals, at_null = (
        standard[:, :size],
        standard[:, size:],
        np.linalg.solve(root[:size, :size], -mean[:size]),
    )

    def placed(tested: Floats, residuals: Floats, on_null: bool = False) -> Floats:
        both = mean + np.hstack([np.broadcast_to(tested, (len(residuals), size)), residuals]) @ root.T
        return null.points(both[:, size:], 0.0 if on_null else both[:, :size])

    log_volume, radius = np.log(root.diagonal()[:size]).sum(), chi2.ppf(INNER, size)
    window = np.where((tested**2).sum(axis=1) < radius, norm.logpdf(tested).sum(axis=1), -np.inf)
    base = window - np.log(INNER) - log_volume - density(own)

    def weighed(shift: Floats, scale: Floats) -> tuple[Floats, Floats]:
        targets = placed(at_null, shift + residuals @ scale.T, on_null=True)
        return targets, base + density(targets) + np.linalg.slogdet(scale)[1]

    rest = residuals.shape[1]
    tried = [weighed(np.zeros(rest), np.eye(rest))]
    if rest and effective_size(tried[0][1]) < EVEN * len(own):
        here, there = (lambda r: density(placed(0 * at_null, r))), (lambda r: density(placed(at_null, r, True)))
        tried += [weighed(*move) for move in _better_moves(here, there, rest, spare)]
    targets, weights = max(tried, key=lambda one: effective_size(one[1]))
    ceiling = _ceiling(tested, at_null) - log_volume
    if rest and effective_size(weights) < EVEN * len(own) and spare >= AFRESH * rest**2:
        direct = _afresh(density, null, targets, points, min(spare // (ROUNDS + 2), MOST_AFRESH), rng)
        if effective_size(direct[1]) > effective_size(weights):
            return Moved(*direct, ceiling)

    # Where the window reaches past a bound of the priors there are no draws, so its mass there is taken out.
    probes = rng.standard_normal((len(own), size))
    inside = (probes**2).sum(axis=1) < radius
    shares = softmax(weights[inside]) if np.isfinite(weights[inside]).any() else np.full(inside.sum(), 1 / inside.sum())
    covered = max(float(shares @ np.isfinite(prior(placed(probes[inside], residuals[inside])))), 1e-3)
    lost = max(covered * INNER - effective_size(weights) / len(own), 0)
    error = np.hypot(np.sqrt(max(1 - covered, 0) / covered * (shares @ shares)), UNSEEN * lost)
    return Moved(targets.reshape(late.shape), weights.reshape(late.shape[:2]) - np.log(covered), error, ceiling)


def _afresh(
    density: LogDensity, null: Null, near: Floats, points: Floats, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats, float]:
    """New draws on the null, whose posterior may have another shape; weights over the whole integral, and its error."""

    def on_null(rest: Floats) -> Floats:
        return density(null.points(rest))

    like = adapted(on_null, near[:, null.rest], count // 2, rng)
    rest, weights = weighted_draws(on_null, like, 2 * count, rng)
    whole = bridge(density, points, count // 2, rng)
    return null.points(rest), weights - whole.value, whole.error


def _better_moves(here: LogDensity, there: LogDensity, size: int, spare: int) -> list[tuple[Floats, Floats]]:
    """Shifts and scales that give the density `there` the gradient, and the curvature, that the one `here` has at 0."""
    origin, steps = np.zeros(size), GRADIENT_STEP * np.eye(size)

    def slope(density: LogDensity, point: Floats) -> tuple[float, Floats]:
        values = density(np.vstack([point, point + steps, point - steps]))
        if not np.isfinite(values).all():
            return -np.inf, origin
        return values[0], np.subtract(*np.split(values[1:], 2)) / (2 * GRADIENT_STEP)

    tilt = slope(here, origin)[1]

    def descent(point: Floats) -> tuple[float, Floats]:
        value, gradient = slope(there, point)
        return (tilt @ point - value, tilt - gradient) if np.isfinite(value) else (1e30, origin)

    limits = {"maxfun": max(spare // (4 * size), 3), "gtol": 0.05, "ftol": 1e-9}
    shift = minimize(descent, origin, jac=True, method="L-BFGS-B", options=limits).x
    moves = [(shift, np.eye(size))]
    if 2 * size**2 <= spare:
        curvatures = np.array([_curvature(there, shift), _curvature(here, origin)])
        if np.isfinite(curvatures).all():
            stretch = matrix_power(curvatures[0], -0.5, FLATTEST) @ matrix_power(curvatures[1], 0.5, FLATTEST)
            moves.append((shift, stretch))
    return moves


def _curvature(density: Callable[[Floats], Floats], point: Floats) -> Floats:
    """Minus the Hessian, by central differences along each axis and each pair of axes."""
    size, axes = len(point), CURVATURE_STEP * np.eye(len(point))
    first, second = np.reshape(list(combinations(range(size), 2)), (-1, 2)).astype(np.intp).T
    steps = np.vstack([axes, axes[first] + axes[second]])
    values = density(np.vstack([point, point + steps, point - steps]))
    with np.errstate(invalid="ignore"):
        bends = (2 * values[0] - np.add(*np.split(values[1:], 2))) / CURVATURE_STEP**2
        found = np.diag(bends[:size])
        found[first, second] = found[second, first] = (bends[size:] - bends[first] - bends[second]) / 2
    return found


def _ceiling(tested: Floats, at_null: Floats) -> float:
    """A density that falls away from its centre is lower at the null than on average between there and the outermost
    draws. All their mass is taken to lie on the null's side.
    """
    size, far = len(at_null), float(np.linalg.norm(at_null))
    near = float(np.quantile(np.linalg.norm(tested, axis=1), 1 - OUTER))
    if far <= near:
        return np.inf
    ball = size / 2 * np.log(np.pi) - gammaln(size / 2 + 1)
    shell = ball + size * np.log(far) + np.log1p(-((near / far) ** size))
    return float(np.log(OUTER + 3 / len(tested)) + size * np.log(2) - shell)
