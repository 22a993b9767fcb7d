"""A normal approximation to the posterior of z, where outcomes are not normal or unknowns multiply each other.

Each cell's log density is replaced by a quadratic in its inputs, fitted over their posterior, until that settles. The
three-point Gauss-Hermite rule on each axis makes that about the best normal, which unlike Laplace's is not centred at
the mode of a skewed posterior. `sampling.py` corrects what is left.
"""

import numpy as np

from semstan.numerics.batches import diagonal
from semstan.numerics.levels.crossed import gaussian
from semstan.numerics.levels.hierarchy import Hierarchy
from semstan.numerics.levels.leaves import Leaf
from semstan.numerics.levels.linear import Linear
from semstan.numerics.levels.nested import Gaussian
from semstan.numerics.levels.products import Products
from semstan.numerics.levels.quadratic import Normal, Quadratic

FIRST_VARIANCE = 1e-3  # as a share of the prior's, over which a count's log density is nothing like a quadratic
TYPICAL_MOVE, LARGEST_MOVE = 0.15, 1.5  # of the last step, in posterior SDs; the next would be about a tenth of it
MOST_STEPS, UNDAMPED = 60, 6  # after these, covariances move only half way, since products can make them alternate


class Approximation:
    """Each draw starts from the sites of the one before, and so usually takes a step or two."""

    def __init__(self, hierarchy: Hierarchy, tolerance: float) -> None:
        self.hierarchy, self._has_sites = hierarchy, False
        self.leaves = [(Products if layer.factors else Leaf)(layer, tolerance) for layer in hierarchy.leaves]

    def at(self, linear: Linear) -> Gaussian:
        if any((signs < 0).any() for signs in linear.signs.values()):
            raise np.linalg.LinAlgError("A covariance matrix is not positive definite.")
        for leaf in self.leaves:
            leaf.move(linear)
        around = self._solved(linear)[1]
        if not self._has_sites:
            around = [(mean, FIRST_VARIANCE * cov) for mean, cov in around]
        self._has_sites = True
        for step in range(MOST_STEPS):
            for leaf, own in zip(self.leaves, around, strict=True):
                leaf.fit(*own)
            found, after = self._solved(linear)
            if all(map(_is_settled, around, after)):
                break
            kept = 0.0 if step < UNDAMPED else 0.5
            moves = zip(self.leaves, around, after, strict=True)
            around = [(leaf.towards(old, new), cov + kept * (wide - cov)) for leaf, (old, wide), (new, cov) in moves]
        return found

    def _solved(self, linear: Linear) -> tuple[Gaussian, list[Normal]]:
        """With the moments of each leaf's inputs."""
        terms = dict(linear.terms)
        for leaf in self.leaves:
            shape, level = leaf.inputs.mean.shape, leaf.layer.level
            flat = Quadratic(np.zeros(shape[:2]), np.zeros(shape), np.zeros((*shape, shape[-1])))
            own = (leaf.site if self._has_sites else flat).of(leaf.inputs)
            terms[level] = own.plus(terms[level]) if level in terms else own
        found = gaussian(self.hierarchy, terms, linear.signs)
        return found, [leaf.inputs.moments(*found.moments(leaf.layer.level)) for leaf in self.leaves]


def _is_settled(before: Normal, after: Normal) -> bool:
    (old, wide), (new, narrow) = ((mean, np.sqrt(diagonal(cov).clip(0))) for mean, cov in (before, after))
    moves = np.maximum(np.abs(new - old), np.abs(wide - narrow)) / (narrow + 1e-12 * np.abs(new) + 1e-150)
    return not moves.size or bool(moves.max() <= LARGEST_MOVE and np.square(moves).mean() <= TYPICAL_MOVE**2)
