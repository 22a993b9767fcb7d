"""Rows with the same answers and like cavities share one cavity, and with it one step of expectation propagation.

The step's error is of third order in how far a row's own cavity would move the tilted distribution. So a few cavities
for each pattern of answers serve any number of rows.
"""

import numpy as np

from semstan.arrays import Floats, Ints

NEGLIGIBLE = 1e-6  # a set's loss, below which splitting it gains nothing


def pooled_cavities(
    pattern: Ints, mean: Floats, variance: Floats, tilted_variance: Floats, order: int
) -> tuple[Ints, Floats, Floats]:
    """Each row's set, and each set's cavity. There is a set for each pattern, and more at a higher `order`.

    The sets whose rows are moved furthest are split first, at their mean or their variance.
    """
    case, most = pattern, pattern.max() + 1 + order**2
    while True:
        count = np.bincount(case)
        centre = np.bincount(case, mean) / count
        typical = np.bincount(case, variance) / count
        deviation = mean - centre[case]
        # What a row's own cavity would do to the tilted mean (squared, in SDs), and to the log of the tilted variance
        share = np.minimum(tilted_variance / variance, 1)
        shift, change = share * deviation**2 / variance, share * np.log(variance / typical[case])
        loss = np.bincount(case, (shift + np.abs(change)) ** 1.5)
        worst = np.argsort(-loss, kind="stable")[: min(most - len(count), len(count) // 2 + 1)]
        split = np.isin(case, worst[loss[worst] > NEGLIGIBLE])
        by_mean = np.bincount(case, shift) >= np.bincount(case, np.abs(change))
        above = split & np.where(by_mean[case], deviation > 0, change > 0)
        sets, finer = np.unique(2 * case + above, return_inverse=True)
        if len(sets) == len(count):
            return case, centre, typical + np.bincount(case, deviation**2) / count
        case = finer
