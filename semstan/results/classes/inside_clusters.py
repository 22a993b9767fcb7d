"""The probabilities of classes of rows inside clusters, which average over the clusters' effects too."""

import warnings

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError, abridged
from semstan.numerics.cluster_proposals import FEWEST_POINTS
from semstan.numerics.row_classes import obstacle, row_probabilities
from semstan.results.checks.draws import affordable, balanced, draw_count, generator
from semstan.results.checks.units import batches
from semstan.results.fitted import Fitted

CELLS = 5e7  # draws × points × classes × values in the data
FEWEST_DRAWS, MOST_DRAWS = 10, 100
FEWEST_EFFECTIVE = 5  # points for a cluster at a draw; with fewer, importance sampling is biased
NAMED = 5


def averaged_inside_clusters(fit: Fitted, new: Dataset | None, draws: int | None) -> Floats:
    """Classes × rows. New rows say all that is known of their clusters."""
    spec, first, rng = fit.spec, fit.datasets[0] if new is None else new, generator(fit, None)
    if why := obstacle(spec, first):
        raise SemstanError(f"These classes of rows inside clusters have no class probabilities, since {why}")
    per_row = FEWEST_POINTS * spec.classes
    count = draw_count(draws, per_row * first.values.size, CELLS, FEWEST_DRAWS, MOST_DRAWS)
    ids = first.unit_ids(spec.top_level)
    found, points = np.zeros((spec.classes, len(first))), np.zeros(len(ids))
    for dataset, values in balanced(fit, affordable(spec, first, draws, count, FEWEST_DRAWS, scored=True)):
        for rows, clusters, part in batches(spec, dataset if new is None else new, per_row):
            shares, effective = row_probabilities(spec, values, part, rng)
            found[:, rows] += shares
            points[clusters] += effective
    # A cluster without effects has one point, which is exact.
    if rough := [str(one) for one in ids[(points < FEWEST_EFFECTIVE * fit.frames) & (points != fit.frames)]]:
        warnings.warn(f"The class probabilities are rough in these clusters: {abridged(rough, NAMED)}.", stacklevel=2)
    return found / fit.frames
