"""Columns that are exact linear functions of others."""

from collections.abc import Sequence

import numpy as np

from semstan.data.sample import SMALLEST_EIGENVALUE, Sample


def dependencies(sample: Sample, names: Sequence[str]) -> dict[str, list[str]]:
    """The columns that earlier ones determine, each with those it takes; a constant takes none.

    `sample` must have these columns on the same rows.
    """
    places = [sample.names.index(name) for name in names]
    correlation = sample.raw_correlation[np.ix_(places, places)]
    left = correlation.copy()
    free: list[int] = []
    found: dict[str, list[str]] = {}
    for index, name in enumerate(names):
        if sample.sd[places[index]] == 0:
            found[name] = []
        elif left[index, index] < SMALLEST_EIGENVALUE:
            weights = np.linalg.solve(correlation[np.ix_(free, free)], correlation[free, index])
            found[name] = [names[other] for other, weight in zip(free, weights, strict=True) if abs(weight) > 1e-4]
        else:
            free.append(index)
            left -= np.outer(left[index], left[index]) / left[index, index]
    return found
