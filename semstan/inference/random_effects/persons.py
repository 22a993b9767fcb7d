"""A normal approximation to each person's posterior of the sampled effects, from Stan's gradient.

Given the parameters the persons are independent, so one gradient of the whole density has that of every person.
"""

from dataclasses import dataclass

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.inference.target import Target
from semstan.numerics.pseudo_observations import Normals, times

MOST_STEPS = 60  # of Newton's method
NARROW = 0.001  # posterior SDs: the differences on the way to the mode
SETTLED = 0.3  # posterior SDs: the longest step after which they have arrived
REACH = 3.0  # of a step, in prior SDs
FLAT, MOST_TRIALS = 0.3, 12  # a line search ends where the slope is this share of the first
WIDE_STEPS, DAMPING = 3, 0.7  # with differences over the whole posterior, which take in its skewness
STEP = 1e-4  # of a coordinate's unit, for differences in the parameters


@dataclass(frozen=True, eq=False)
class Persons:
    """A target without pseudo-observations, whose coordinates for the effects are thus whitened by their prior.

    `order` has the cluster number of each person of the program, and `directions` an orthogonal matrix for each.
    """

    target: Target
    order: Ints
    directions: Floats

    @classmethod
    def of(cls, target: Target, order: Ints, rng: np.random.Generator) -> "Persons":
        size = len(target.program.plan.sampled)
        return cls(target, order, np.linalg.qr(rng.standard_normal((len(order), size, size)))[0])

    def posterior(self, point: Floats, prior: Normals, start: Floats | None) -> Normals:
        """Given the parameters at `point`. The search begins at `start`, or else at the prior's mean."""
        root = _whitening(prior)
        mean = np.zeros_like(prior.mean) if start is None else times(np.linalg.inv(root), start - prior.mean)
        mean, scale = self._mode(point, mean)
        for _ in range(WIDE_STEPS):
            if (found := self._derivatives(point, mean, scale, 1.0)) is None:
                break
            # A wall within reach, as at a unit root, makes a full step overshoot.
            before = np.linalg.inv(scale @ scale.mT)
            scale = _inverse_root(before + DAMPING * (found[1] - before))
            step = times(scale.mT, found[0])
            mean = mean + times(scale, step / np.maximum(np.linalg.norm(step, axis=1, keepdims=True), 1))
        scale = root @ scale
        return Normals(prior.mean + times(root, mean), scale @ scale.mT)

    def changes(self, point: Floats, prior: Normals, effects: Floats, coordinates: Ints) -> Floats:
        """Of the gradient in the effects, over a short step along each of some coordinates of the parameters."""
        root, units = _whitening(prior), self.target.units
        inverse = np.linalg.inv(root)
        white, points = times(inverse, effects - prior.mean), point + STEP * np.diag(units)[coordinates]
        found = [self._gradient(one, white) for one in (point, *points)]
        changes = [np.zeros_like(white) if one is None or found[0] is None else one - found[0] for one in found[1:]]
        return inverse.mT @ np.stack(changes, axis=-1)

    def typical_points(self, pairs: int) -> Floats:
        """Coordinates of standardized effects, in opposite pairs, whose second moments are right over the persons."""
        size = self.directions.shape[-1]
        points = np.sqrt(size) * self.directions.T[:pairs].reshape(min(pairs, size), -1)
        return np.vstack([points, -points])

    def _mode(self, point: Floats, mean: Floats) -> tuple[Floats, Floats]:
        """By Newton's method. Also gives a root of the inverse curvature there."""
        scale = np.tile(np.eye(mean.shape[1]), (len(mean), 1, 1))
        for _ in range(MOST_STEPS):
            if (found := self._derivatives(point, mean, scale, NARROW)) is None:
                break
            gradient, scale = found[0], _inverse_root(found[1])
            standard = times(scale.mT, gradient)
            if np.abs(standard).max() < SETTLED:
                break
            mean = mean + self._searched(point, mean, times(scale, standard), gradient)
        return mean, scale

    def _searched(self, point: Floats, mean: Floats, step: Floats, gradient: Floats) -> Floats:
        """Each step, lengthened or shortened until the slope along it is small. No person's own density is known."""
        first, longest = (gradient * step).sum(axis=1), REACH / np.linalg.norm(step, axis=1).clip(1e-300)
        length, low, high = np.minimum(1, longest), np.zeros(len(step)), np.full(len(step), np.inf)
        for _ in range(MOST_TRIALS):
            if (there := self._gradient(point, mean + length[:, None] * step)) is None:
                length = (low + length) / 2
                continue
            slope = (there * step).sum(axis=1)
            short, far = (slope > FLAT * first) & (length < longest), slope < -FLAT * first
            if not (pending := (short | far) & (first > SETTLED**2)).any():
                return length[:, None] * step
            low, high = np.where(far, low, length), np.where(far, length, high)
            length = np.where(pending, np.minimum(np.minimum(2 * length, longest), (low + high) / 2), length)
        return low[:, None] * step

    def _derivatives(self, point: Floats, mean: Floats, scale: Floats, spread: float) -> tuple[Floats, Floats] | None:
        """The mean gradient and minus the mean Hessian over sigma points; None if one of those has no density."""
        radius = spread * np.sqrt(mean.shape[-1])
        offsets = radius * scale @ self.directions
        found = [self._gradient(point, mean + side * offset.T) for side in (1, -1) for offset in offsets.T]
        if len(gradients := [one for one in found if one is not None]) < len(found):
            return None
        ahead, behind = np.split(np.stack(gradients, axis=-1), 2, axis=-1)
        curvature = (behind - ahead) @ np.linalg.inv(offsets) / 2
        # It is made symmetric where the posterior is about round, so that a steep direction's error stays in it.
        inverse, round_ = np.linalg.inv(scale), scale.mT @ curvature @ scale
        return (ahead + behind).mean(axis=-1) / 2, inverse.mT @ (round_ + round_.mT) @ inverse / 2

    def _gradient(self, point: Floats, white: Floats) -> Floats | None:
        density, gradient = self.target.engine.log_density_gradient(np.r_[point, white[self.order].T.ravel()])
        found = np.empty_like(white)
        found[self.order] = gradient[len(point) :].reshape(-1, len(white)).T
        return found if np.isfinite(density) else None


def _whitening(prior: Normals) -> Floats:
    """The upper triangular root of each covariance matrix, which is the program's."""
    return np.linalg.cholesky(prior.cov[:, ::-1, ::-1])[:, ::-1, ::-1]


def _inverse_root(curvature: Floats) -> Floats:
    """No direction is taken to be wider than the prior."""
    values, axes = np.linalg.eigh(curvature)
    return axes / np.sqrt(np.abs(values).clip(1))[:, None]
