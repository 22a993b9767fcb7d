"""The same model with each number of latent classes in turn."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from semstan.api.fit import Fit
from semstan.api.model import Model
from semstan.api.reading import ModelText
from semstan.api.selection import ComparedCounts, checked_counts, compared, not_converged, taken_for_sampling
from semstan.errors import SemstanError


class ClassComparison(ComparedCounts):
    """`table` has a row for each of `fits`, by its number of classes. `elpd_diff` and `dse` are against the best.

    `smallest` is the share of the smallest class. `empty` and `split` count the classes that hold next to nobody, and
    those that can't be told from another.
    """

    digits: ClassVar = {"entropy": 3, "smallest": 3, "empty": 0, "split": 0}


def compare_classes(
    model: ModelText, data: Any, classes: Iterable[int] | int = range(1, 5), **options: Any
) -> ClassComparison:
    """Fit the model with each number of `classes`. The options are those of `fit`."""
    sampling = taken_for_sampling("classes", options)
    if data is None:
        raise SemstanError("compare_classes needs data. Pass them after the model.")
    models = {count: Model(model, data, classes=count, **options) for count in checked_counts("classes", classes)}
    fits = {count: each.sample(**sampling) for count, each in models.items()}
    table = compared("classes", fits, _figures)
    return ClassComparison(table, fits, tuple(_cautions(table)))


def _figures(fit: Fit) -> dict[str, Any]:
    figures: dict[str, Any] = {"ppp": float(fit.ppp())}
    if fit.model.spec.classes == 1:
        return figures | {"entropy": np.nan, "smallest": 1.0, "empty": 0, "split": 0}
    return figures | {"entropy": fit.entropy(), "smallest": fit.class_sizes()["mean"].min()}


def _cautions(table: pd.DataFrame) -> Iterator[str]:
    yield from not_converged(table, "classes")
