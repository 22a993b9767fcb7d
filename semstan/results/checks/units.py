"""The units of a dataset: those of a level that the user names, and those that are independent."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from numbers import Integral

import numpy as np
import pandas as pd

from semstan.arrays import Flags, Floats, Ints
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError, did_you_mean
from semstan.ir.hidden import auxiliaries
from semstan.ir.table import ROW_LEVEL, Spec
from semstan.numerics.covariates import covariate_model
from semstan.numerics.left_out import left_out
from semstan.numerics.likelihood import pointwise
from semstan.results.fitted import Fitted

NUMBERS_AT_ONCE = 2**21
OCCASION = "occasion"


def own_outcomes(spec: Spec) -> list[str]:
    """The observed variables that the user's model explains, without modelled covariates, auxiliaries and logits."""
    covariates = covariate_model(spec)
    hidden = {*(covariates.spec.outcomes if covariates else ()), *auxiliaries(spec), *spec.owners}
    return [name for name in spec.outcomes if name not in hidden]


def chosen_outcomes(spec: Spec, names: list[str] | None) -> list[str]:
    known = own_outcomes(spec)
    chosen = known if names is None else list(dict.fromkeys(names))
    for name in (name for name in chosen if name not in known):
        raise SemstanError(f"{name} is not an observed outcome of the model.{did_you_mean(name, known)}")
    if not chosen:
        raise SemstanError(f"Name at least one outcome, such as {known[0]}.")
    return chosen


def with_outcomes(spec: Spec, dataset: Dataset) -> Dataset:
    """The dataset without the rows that were kept only for their auxiliary variables."""
    if not (auxiliary := auxiliaries(spec)):
        return dataset
    names = own_outcomes(spec) + [name for name in spec.observed if spec.is_split(name) and name not in auxiliary]
    return dataset.take(np.flatnonzero(~np.isnan(dataset.columns(names)).all(axis=1)))


def level_number(fit: Fitted, level: object) -> int | None:
    """Of the level with this name, number or column of ids; None if the model has none."""
    spec = fit.spec
    if level == OCCASION and spec.has_lags:
        return ROW_LEVEL
    for number in spec.level_numbers if isinstance(level, str | Integral) and not isinstance(level, bool) else ():
        path = ("row",) if number == ROW_LEVEL else fit.options.id_path(spec, number)
        if level in (number, spec.level_name(number), "/".join(path)):
            return number
    return None


def chosen_level(fit: Fitted, level: str | int | None) -> int:
    """The one to cross-validate by: by default the outermost, or the rows where crossed levels leave none."""
    if level is None:
        return ROW_LEVEL if fit.spec.is_crossed else fit.spec.top_level
    if (number := level_number(fit, level)) is None:
        choices = " or ".join(f'"{fit.spec.level_name(own)}"' for own in fit.spec.level_numbers)
        raise SemstanError(f"This model has no level {level!r}: level must be {choices}, or the number of one.")
    return number


def unit_name(spec: Spec, level: int) -> str:
    row = OCCASION if spec.has_lags else "row"
    return row if level == ROW_LEVEL else spec.level(level).name or "cluster"


def is_one_series(spec: Spec) -> bool:
    """In each group."""
    return spec.has_lags and not spec.multilevel


def predicted_rows(spec: Spec, dataset: Dataset) -> Dataset:
    """`with_outcomes`, and without the occasions that have a row only for their covariates."""
    if not spec.has_lags:
        return with_outcomes(spec, dataset)
    return dataset.take(np.flatnonzero(~np.isnan(dataset.columns(own_outcomes(spec))).all(axis=1)))


def independent_units(spec: Spec, dataset: Dataset) -> Ints:
    """Each row's: itself, its outermost cluster, or with crossed levels or a single series its whole group."""
    is_whole = spec.is_crossed or is_one_series(spec)
    return np.unique(dataset.group, return_inverse=True)[1] if is_whole else dataset.unit(spec.top_level)


def with_context(spec: Spec, dataset: Dataset, flagged: Flags) -> Ints:
    """The flagged rows, and all others that they depend on."""
    unit = independent_units(spec, dataset)
    return np.flatnonzero((np.bincount(unit, flagged) > 0)[unit])


def unit_densities(
    spec: Spec, values: Floats, dataset: Dataset, level: int, tolerance: float
) -> Iterator[tuple[Ints | slice, Floats, Floats]]:
    """For one batch of a level's units after another, each one's log density given all others, and its error."""
    if level == spec.top_level and not spec.is_crossed:
        for rows, units, part in batches(spec, dataset, 0, len(values)):
            yield rows if is_one_series(spec) else units, *pointwise(spec, values, part, tolerance)
        return
    unit = dataset.unit(level)
    for rows, _, part in batches(spec, dataset, len(values) / np.bincount(unit)[unit]):
        yield rows if level == ROW_LEVEL else np.unique(unit[rows]), *left_out(spec, values, part, level, tolerance)


def batches(
    spec: Spec, dataset: Dataset, per_row: Floats | float, per_unit: float = 0
) -> Iterator[tuple[Ints, slice, Dataset]]:
    """Batches of independent units (rows, units, data), small enough for arrays of so many numbers a row and unit."""
    unit = independent_units(spec, dataset)
    order, sizes = np.argsort(unit, kind="stable"), np.bincount(unit)
    run = np.cumsum(np.bincount(unit, np.broadcast_to(per_row, len(unit))) + per_unit) // NUMBERS_AT_ONCE
    starts, edges = [0, *(np.flatnonzero(np.diff(run)) + 1), len(sizes)], np.concatenate([[0], sizes.cumsum()])
    for first, last in pairwise(starts):
        rows = order[edges[first] : edges[last]]
        yield rows, slice(first, last), dataset.take(rows)


def stacked(datasets: Sequence[Dataset]) -> Dataset:
    """The rows of all, end to end. Their clusters must be numbered alike; the first has the ids."""
    first, weights = datasets[0], [each.weights for each in datasets if each.weights is not None]
    occasions = [each.occasion for each in datasets if each.occasion is not None]
    return replace(
        first,
        weights=np.concatenate(weights) if len(weights) == len(datasets) else None,
        design=None,
        occasion=np.concatenate(occasions) if occasions else None,
        clock=None,
        values=np.asfortranarray(np.concatenate([each.values for each in datasets])),
        group=np.concatenate([each.group for each in datasets]),
        index=pd.RangeIndex(sum(map(len, datasets))),
        clusters=tuple(
            replace(levels[0], of_row=np.concatenate([level.of_row for level in levels]))
            for levels in zip(*(each.clusters for each in datasets), strict=True)
        ),
    )
