"""The independent units of a dataset: its rows or, in a multilevel model, its outermost clusters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError, did_you_mean
from semstan.ir.hidden import auxiliaries
from semstan.ir.table import Spec
from semstan.numerics.covariates import covariate_model

NUMBERS_AT_ONCE = 2**21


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


def batches(
    spec: Spec, dataset: Dataset, per_row: Floats | float, per_unit: float = 0
) -> Iterator[tuple[Ints, slice, Dataset]]:
    """Batches of whole units (rows, units, data), small enough for arrays of so many numbers a row and unit."""
    unit = dataset.unit(spec.top_level)
    order, sizes = np.argsort(unit, kind="stable"), np.bincount(unit)
    run = np.cumsum(np.bincount(unit, np.broadcast_to(per_row, len(unit))) + per_unit) // NUMBERS_AT_ONCE
    starts, edges = [0, *(np.flatnonzero(np.diff(run)) + 1), len(sizes)], np.concatenate([[0], sizes.cumsum()])
    for first, last in pairwise(starts):
        rows = order[edges[first] : edges[last]]
        yield rows, slice(first, last), dataset.take(rows)


def stacked(datasets: Sequence[Dataset]) -> Dataset:
    """The rows of all, end to end. Their clusters must be numbered alike; the first has the ids."""
    first, weights = datasets[0], [each.weights for each in datasets if each.weights is not None]
    return replace(
        first,
        weights=np.concatenate(weights) if len(weights) == len(datasets) else None,
        design=None,
        values=np.asfortranarray(np.concatenate([each.values for each in datasets])),
        group=np.concatenate([each.group for each in datasets]),
        index=pd.RangeIndex(sum(map(len, datasets))),
        clusters=tuple(
            replace(levels[0], of_row=np.concatenate([level.of_row for level in levels]))
            for levels in zip(*(each.clusters for each in datasets), strict=True)
        ),
    )
