"""From the draws of a program that had to leave the weights out to those of the weighted posterior.

The draws keep their shape, and get the place and spread that the weighted marginal likelihood calls for. Their centre
moves to where the weighted log posterior has the slope that the unweighted one had at the old centre, so it stays as
far from the mode as it was. Equal weights therefore change nothing.
"""

import numpy as np
from scipy.optimize import BFGS

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.inference.survey.scores import Differences
from semstan.inference.survey.whitened import Whitened
from semstan.ir.table import Spec
from semstan.numerics.batches import matrix_power

SETTLED = 0.05  # the last step, in posterior SDs along any axis
MOST_STEPS = 30
MOST_PAIRED = 12  # axes for which the whole information is measured; of more, only its diagonal along chosen axes
LEAST_HELD = 0.25  # of the precision along an axis; what is lacking is put down to bounds


def reweighted(spec: Spec, dataset: Dataset, values: Floats) -> Floats:
    """Of chain × draw × row."""
    draws = Whitened(spec, dataset, values)
    if not len(draws.directions):
        return values
    prior = draws.prior_information()
    before = _Slopes(Differences(spec, dataset.unweighted, draws.space, draws.centre), draws.directions)
    after = _at_weighted_centre(spec, dataset, draws, before.total, prior)
    # The scores' cross-products show the axes along which the weights change the information most.
    axes = np.linalg.eigh(after.products - before.products)[1].T
    prior = axes @ prior @ axes.T
    old, new = (one.information(axes) + prior for one in (before, after))
    if len(axes) > MOST_PAIRED:
        old, new = np.diag(np.diag(old)), np.diag(np.diag(new))
    stretch = axes.T @ matrix_power(old, 0.5, LEAST_HELD) @ matrix_power(new, -0.5, LEAST_HELD) @ axes
    return draws.moved(draws.standardized(after.differences.centre) + draws.standard @ stretch - draws.standard)


class _Slopes:
    """The weighted sums of the units' scores along the `directions`, and of their cross-products."""

    def __init__(self, differences: Differences, directions: Floats) -> None:
        self.differences, self.directions = differences, directions
        self.total, self.products = np.zeros(len(directions)), np.zeros((len(directions), len(directions)))
        self._leverage = np.empty(len(differences.weights))
        for units, slopes in differences.slopes(directions):
            weighted = differences.weights[units, None] * slopes
            self.total += weighted.sum(axis=0)
            self.products += weighted.T @ slopes
            self._leverage[units] = (weighted * slopes).sum(axis=1)

    def information(self, axes: Floats) -> Floats:
        """Along combinations of the directions, in rows. The bend halfway between two gives their entry."""
        size = len(axes)
        i, j = np.triu_indices(size if size <= MOST_PAIRED else 0, 1)
        lines = np.vstack([axes, (axes[i] + axes[j]) / np.sqrt(2)]) @ self.directions
        bends = self.differences.information(lines, self._leverage).sum(axis=0)
        found = np.diag(bends[:size])
        found[i, j] = found[j, i] = bends[size:] - (bends[i] + bends[j]) / 2
        return found


def _at_weighted_centre(spec: Spec, dataset: Dataset, draws: Whitened, wanted: Floats, prior: Floats) -> _Slopes:
    """By BFGS, for which the draws' covariance is the first inverse Hessian. The prior is taken as normal."""
    inverse = BFGS(exception_strategy="damp_update", init_scale=1.0)
    inverse.initialize(len(wanted), "inv_hess")
    centre, last = draws.centre, None
    for _ in range(MOST_STEPS):
        place = draws.standardized(centre)
        slopes = _Slopes(Differences(spec, dataset, draws.space, centre), draws.directions)
        gradient = wanted + prior @ place - slopes.total
        if last is not None:
            inverse.update(place - last[0], gradient - last[1])
        centre = draws.space.moved(centre[None], -inverse.dot(gradient)[None] @ draws.directions)[0]
        if np.abs(draws.standardized(centre) - place).max() < SETTLED:
            return slopes
        last = place, gradient
    raise SemstanError(
        "This model samples its latent variables, so it ran without its weights, and the search for the weighted "
        "posterior from there did not settle. The weights may be extreme, or the data say too little: trim the largest "
        'weights, state priors, or use form="marginal" if you have not.'
    )
