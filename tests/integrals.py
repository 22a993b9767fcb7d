"""Integrals of a density that is known only by its values: Laplace's method, corrected by importance sampling."""

from functools import cache, reduce

import numpy as np
from scipy import special, stats

STEP = 0.02  # of finite differences, which are exact for a normal density and otherwise only place the draws
BY_MIXTURE = 2**19  # draws; more than that look further out for modes
TAILS = stats.t(7)  # of each coordinate of the proposal; ordinal and Student t outcomes give tails beyond the normal's


def by_differences(density):
    """A function that gives the value, gradient and Hessian of a log density which takes many points at once."""

    def derivatives(point):
        steps, size = STEP * np.eye(len(point)), len(point)
        pairs = (steps[:, None] + steps).reshape(size * size, size)
        found = density(point + np.r_[np.zeros((1, size)), steps, -steps, pairs])
        value, up, down, both = np.split(found, [1, 1 + size, 1 + 2 * size])
        return value[0], (up - down) / (2 * STEP), (both.reshape(size, size) - up - up[:, None] + value) / STEP**2

    return derivatives


def _if_normal(density, point, gradient, hessian):
    """The log integral by Laplace's method, if a step to the mode and one to each side of it show a normal density."""
    curvatures, axes = np.linalg.eigh(-hessian)
    if curvatures.min() <= 0:
        return None
    root, z = axes / np.sqrt(curvatures), 1 + np.random.default_rng(0).random(len(point))
    mode = point + root @ (gradient @ root)
    top, *sides = density(np.array([mode, mode + root @ z, mode - root @ z]))
    normal = all(abs(top - side - z @ z / 2) < 1e-5 for side in sides)
    return top - np.log(curvatures / (2 * np.pi)).sum() / 2 if normal else None


def log_integral(density, derivatives, point, draws):
    """Exact for a normal density. Any other needs `draws`, a power of 2, and gives NaN without them."""
    if not len(point):
        return density(point[None])[0]
    local = derivatives(point)
    if (exact := _if_normal(density, point, *local[1:])) is not None:
        return exact
    if not draws:
        return np.nan
    if draws >= BY_MIXTURE:
        return _by_mixture(density, derivatives, point, BY_MIXTURE // 8, 1.5 * (draws // BY_MIXTURE) ** 3)
    centre, root = _mode(density, derivatives, point, local)
    # More draws can learn a better proposal first, and many can look further out for a second mode.
    for widening in () if draws < 1000 else (1.0,) if draws < 8000 else (1.8, 1.3):
        (z, log_proposal), root = _proposal(len(point), draws // 4), widening * root
        weights = special.softmax(density(centre + z @ root.T) - log_proposal)
        cov = 0.9 * np.atleast_2d(np.cov(z.T, aweights=weights, ddof=0)) + 0.1 * np.eye(len(point))
        centre, root = centre + root @ (weights @ z), root @ np.linalg.cholesky(cov)
    z, log_proposal = _proposal(len(point), draws)
    return np.logaddexp.reduce(density(centre + z @ root.T) - log_proposal) + np.log(np.diag(root)).sum()


def _by_mixture(density, derivatives, point, draws, reach):
    """For several modes or a curved ridge: the proposal mixes normal approximations at many points of the integrand."""
    rng = np.random.default_rng(0)
    starts = (
        start for start in point + reach * rng.normal(size=(24, len(point))) if np.isfinite(density(start[None])[0])
    )
    modes = parts = [_mode(density, derivatives, start, derivatives(start)) for start in starts]
    for size in (draws // 8, draws // 8, draws):
        proposals = [stats.multivariate_t(centre, root @ root.T, df=5, seed=rng) for centre, root in parts]
        points = np.concatenate([one.rvs(size // len(parts)).reshape(-1, len(point)) for one in proposals])
        log_proposal = reduce(np.logaddexp, (one.logpdf(points) for one in proposals)) - np.log(len(parts))
        log_weights = density(points) - log_proposal
        centres = rng.choice(points, 100, p=special.softmax(log_weights))
        parts = modes + [(centre, _local_root(derivatives(centre)[2])) for centre in centres]
    return special.logsumexp(log_weights) - np.log(len(points))


def _local_root(hessian):
    curvatures, axes = np.linalg.eigh(-hessian)
    return axes / np.sqrt(np.abs(curvatures).clip(0.5))


def _mode(density, derivatives, point, local):
    """By Newton's method, with the Cholesky factor of the normal approximation there."""
    for _ in range(40):
        value, gradient, hessian = local
        curvatures, axes = np.linalg.eigh(-hessian)
        cov = axes / np.abs(curvatures).clip(0.05) @ axes.T
        step = cov @ gradient
        if gradient @ step < 1e-3:
            return point + step, np.linalg.cholesky(cov)
        better = (point + step / 2**k for k in range(12) if density((point + step / 2**k)[None])[0] > value)
        if (found := next(better, None)) is None:
            break
        point, local = found, derivatives(found)
    return point, np.linalg.cholesky(cov)


@cache
def _proposal(size, draws):
    """Quasi-random points, and the log of their number times their density, scaled to be exact for a normal."""
    z = TAILS.ppf(stats.qmc.Sobol(size, seed=0).random(draws // 2).clip(1e-9, 1 - 1e-9))
    z = np.r_[z, -z]
    log_proposal = TAILS.logpdf(z).sum(axis=1)
    return z, log_proposal + special.logsumexp(stats.norm.logpdf(z).sum(axis=1) - log_proposal)
