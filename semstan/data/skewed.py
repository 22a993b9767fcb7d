"""Incomplete numeric covariates that are plainly not normal.

A normal model can't put missing values in a long tail, so where they go missing by the outcome it overstates the
slope: by a fifth for a count with a mean of 0.5. A symmetric distribution does no such harm, however few its values.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset

LEAST_SKEWNESS = 1.0
LEAST_MISSING = 0.05  # of the rows; fewer hardly move a slope
MOST_VALUES = 10  # for a multinomial model
MOST_COMPLETIONS = 10  # for each row of the data, on average


def skewed(dataset: Dataset, names: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Each with its number of values. The skewness must be beyond three standard errors too."""
    for name in names:
        column = dataset.column(name)
        seen = column[~np.isnan(column)]
        if len(seen) > (1 - LEAST_MISSING) * len(column) or (count := len(np.unique(seen))) < 3:
            continue
        skewness = np.mean((seen - seen.mean()) ** 3) / seen.std() ** 3
        if abs(skewness) > max(LEAST_SKEWNESS, 3 * np.sqrt(6 / len(seen))):
            yield name, count


def with_few_values(dataset: Dataset, names: Iterable[str], completions: Floats) -> Iterator[str]:
    """The skewed ones whose values can be categories, given the number of `completions` that each row has already."""
    for name, count in skewed(dataset, names):
        more = completions * np.where(np.isnan(dataset.column(name)), count, 1)
        if count <= MOST_VALUES and more.mean() <= MOST_COMPLETIONS:
            completions = more
            yield name


def skewness_notes(dataset: Dataset, normal: Iterable[str]) -> Iterator[str]:
    if names := [name for name, _ in skewed(dataset, normal)]:
        yield (
            f"The normal model suits the skewed {', '.join(names)} badly, which biases slopes if values go missing by "
            "the outcome. Use a transformation that is more nearly normal, or pass imputed frames."
        )
