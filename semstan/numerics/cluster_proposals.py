"""Adaptive importance sampling of each cluster's standardized effects, whose posterior may have several modes."""

import numpy as np

from semstan.arrays import Flags, Floats, Ints
from semstan.numerics.batches import apply, positive_root, solve_lower
from semstan.numerics.membership import log_sum

FEWEST_POINTS, POINTS_PER_EFFECT = 256, 64  # enough to estimate the effects' covariance
FROM_PRIOR = 0.25  # the share of the points that look for other modes, and keep the weights bounded
EVEN = 0.25  # the share of the points that must count, by their effective number
WIDER = 0.3  # than the posterior, in one dimension: the next draw's lies a little to one side
MOST_HALVINGS = 30  # of the power of uneven weights
LEAST_VARIANCE = 1e-10


class Proposals:
    """For each cluster, a mixture of the prior and a normal that follows the posterior from draw to draw."""

    def __init__(self, dimensions: int, clusters: int, rng: np.random.Generator) -> None:
        self.rng, self.size = rng, max(FEWEST_POINTS, POINTS_PER_EFFECT * dimensions) if dimensions else 1
        self.centre = np.zeros((dimensions, clusters))
        self.root = np.eye(dimensions)[..., None].repeat(clusters, axis=-1)

    def draw(self, clusters: Ints) -> tuple[Floats, Floats]:
        """Effects × points × clusters, and their log density less a constant."""
        centre, root = self.centre[:, None, clusters], self.root[..., clusters]
        points, first = self.rng.standard_normal((len(centre), self.size, len(clusters))), int(FROM_PRIOR * self.size)
        points[:, first:] = centre + apply(root, points[:, first:])
        own = -np.square(solve_lower(root, points - centre)).sum(axis=0) / 2 - np.log(np.diagonal(root)).sum(axis=-1)
        prior = -np.square(points).sum(axis=0) / 2
        return points, np.logaddexp(np.log(FROM_PRIOR) + prior, np.log1p(-FROM_PRIOR) + own)

    def weigh(self, clusters: Ints, points: Floats, log_weights: Floats) -> tuple[Floats, Floats, Flags]:
        """The weights, their effective number, and whether that will do. The proposals move towards the posterior."""
        log_weights = np.where(np.isnan(log_weights), -np.inf, log_weights)
        weights, counts = _normalized(log_weights)
        tempered, reached = weights, counts
        for _ in range(MOST_HALVINGS):  # a few heavy points would shrink the proposal onto themselves
            if not (uneven := reached < EVEN * self.size).any():
                break
            log_weights = np.where(uneven, log_weights / 2, log_weights)
            tempered, reached = _normalized(log_weights)
        if len(points):
            self.centre[:, clusters] = centre = (points * tempered).sum(axis=1)
            gaps = points - centre[:, None]
            root = positive_root(np.einsum("isc,jsc->ijc", gaps * tempered, gaps), LEAST_VARIANCE)
            self.root[..., clusters] = root * (1 + WIDER / np.sqrt(len(points)))
        return weights, counts, counts >= EVEN * self.size


def _normalized(log_weights: Floats) -> tuple[Floats, Floats]:
    weights = np.exp(log_weights - log_sum(log_weights, axis=0))
    return weights, 1 / np.square(weights).sum(axis=0)
