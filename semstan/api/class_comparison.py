"""The same model with each number of latent classes in turn."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from semstan.api.fit import Fit
from semstan.api.model import Model
from semstan.api.reading import ModelText
from semstan.api.selection import ComparedCounts, checked_counts, compared, not_converged, taken_for_sampling
from semstan.errors import SemstanError
from semstan.inference.mixture.collapse import CollapseError

CLOSE = 2.0  # standard errors of the difference, within which a model predicts about as well as the best


class ClassComparison(ComparedCounts):
    """`table` has a row for each of `fits`, by its number of classes. `elpd_diff` and `dse` are against the best.

    `smallest` is the share of the smallest class. `surplus` counts the classes that are empty and the pairs that are
    one class split, which `notes` name. A number at which a class collapses has a note and an empty row, but no fit.
    """

    digits: ClassVar = {"entropy": 3, "smallest": 3, "surplus": 0}


def compare_classes(
    model: ModelText, data: Any, classes: Iterable[int] | int = range(1, 5), **options: Any
) -> ClassComparison:
    """Fit the model with each number of `classes`. The options are those of `fit`."""
    sampling = taken_for_sampling("classes", options)
    if data is None:
        raise SemstanError("compare_classes needs data. Pass them after the model.")
    models = {count: Model(model, data, classes=count, **options) for count in checked_counts("classes", classes)}
    if any(each.spec.class_level != each.spec.top_level for count, each in models.items() if count > 1):
        raise SemstanError(
            "compare_classes needs each cluster's likelihood, which classes of rows inside clusters don't give. "
            "Compare the numbers of classes at one level."
        )
    single = sampling | {"starts": None}  # one class needs no search for modes
    fits: dict[int, Fit] = {}
    collapses: list[CollapseError] = []
    for count, each in models.items():
        try:
            fits[count] = each.sample(**(sampling if count > 1 else single))
        except CollapseError as error:
            collapses.append(error)
    if not fits:
        raise collapses[0]
    table = compared("classes", fits, _figures)
    notes = (*_remarks(table, fits), *map(str, collapses))
    table = table.reindex(list(models)).assign(
        parameters=[each.n_parameters for each in models.values()],
        converged=table["converged"].reindex(list(models), fill_value=False),
    )
    return ClassComparison(table, fits, notes)


def _figures(fit: Fit) -> dict[str, Any]:
    is_mixture, p = fit.model.spec.classes > 1, np.nan
    with suppress(SemstanError):  # a survey's mixture has none
        p = float(fit.ppp())
    return {
        "ppp": p,
        "entropy": fit.entropy() if is_mixture else np.nan,
        "smallest": fit.class_sizes()["mean"].min() if is_mixture else 1.0,
        "surplus": len(fit.diagnostics.surplus),
    }


def _remarks(table: pd.DataFrame, fits: Mapping[int, Fit]) -> Iterator[str]:
    if "dse" in table:
        fewest = table.index[table["elpd_diff"].abs() <= CLOSE * table["dse"]].min()
        more = " More may predict better still." if fewest == table.index.max() else ""
        yield f"The fewest classes that come within {CLOSE:g} standard errors of the best ELPD are {fewest}.{more}"
    for count, fit in fits.items():
        yield from (f"With {count} classes, {one[0].lower()}{one[1:]}" for one in fit.diagnostics.surplus)
    yield from not_converged(table[table["surplus"] == 0], "classes")
