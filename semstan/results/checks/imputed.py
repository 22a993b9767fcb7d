"""Frames for the checks of a linear model whose categorical covariates have missing values.

Those checks rest on means and covariances given the covariates, so the missing categories are drawn from their
posterior. If the model is right, data completed in that way are distributed as complete data are.
"""

from collections.abc import Iterator

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.table import Spec
from semstan.numerics.imputation import imputations
from semstan.results.checks.draws import spread

POOLED = 5
FEWEST_PAIRS, MOST_PAIRS = 25, 200
CELLS = 2e6  # in all paired frames together


def imputed(
    spec: Spec, dataset: Dataset, values: Floats, paired: bool, rng: np.random.Generator
) -> Iterator[tuple[Dataset, Floats]]:
    """Completed datasets with their draws: a few that share out the draws, to be pooled as imputed frames are.

    If `paired` there are many instead, each with repeats of the one draw at which it was completed.
    """
    wanted = int(np.clip(CELLS / dataset.values.size, FEWEST_PAIRS, MOST_PAIRS)) if paired else POOLED
    count = min(wanted, len(values) if paired else max(len(values) // 4, 1))
    chosen, each = values[spread(len(values), count)], len(values) // count
    for place, completed in enumerate(imputations(spec, chosen, dataset, rng)):
        yield completed, np.tile(chosen[place], (each, 1)) if paired else values[place::count][:each]
