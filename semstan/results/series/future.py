"""The covariates' values at the occasions that are forecast."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from semstan.arrays import Floats, Ints
from semstan.data.coding import dummy_origins
from semstan.data.column import as_text
from semstan.data.dataset import Dataset
from semstan.data.files.tables import read_table
from semstan.data.source import Selection
from semstan.errors import SemstanError, one_of, whole
from semstan.ir.hidden import hidden_variables
from semstan.ir.table import BETWEEN, ROW_LEVEL, Spec
from semstan.ir.text import string_text
from semstan.options import Options
from semstan.results.checks.units import own_outcomes

MOST_STEPS = 10_000

type Future = Mapping[str, Any] | pd.DataFrame | str | os.PathLike[str] | None


def future_covariates(
    spec: Spec, options: Options, dataset: Dataset, steps: int, covariates: Future, rows: Ints
) -> dict[str, Floats]:
    """Series × steps, on the model's scale. Trends go on by themselves, and modelled covariates may be left out."""
    if whole("steps", steps, 1) > MOST_STEPS:
        raise SemstanError(f"steps counts the occasions ahead, and may be {MOST_STEPS:,} at most.")
    if isinstance(covariates, str | os.PathLike):
        covariates = read_table(covariates, Selection.of(options))[0]
    unneeded = {*own_outcomes(spec), *hidden_variables(spec)}
    level = spec.level(ROW_LEVEL)
    possible = [name for name in (*level.covariates, *level.outcomes) if name not in unneeded]
    count, found = int(dataset.series.max()) + 1, {}
    table = (
        _by_series(spec, options, dataset, steps, covariates, rows)
        if isinstance(covariates, pd.DataFrame)
        else covariates or {}
    )
    if not isinstance(table, Mapping):
        raise SemstanError('covariates takes a frame, or values by name, as in covariates={"x": [1, 0, 0]}.')
    table = _dummy_coded(spec, dataset, table)
    if isinstance(covariates, pd.DataFrame) and possible and not set(possible) & set(table):
        raise SemstanError(f"covariates has no column for any of {', '.join(possible)}.")
    for name, values in table.items():
        if isinstance(covariates, pd.DataFrame) and (name not in possible or name in dataset.trends):
            continue
        if one_of(name, possible, "a covariate that changes over time") in dataset.trends:
            raise SemstanError(f"{name} is a straight line in time, which goes on by itself. Leave it out.")
        try:
            own = np.broadcast_to(np.asarray(values, dtype=float), (count, steps))
        except (TypeError, ValueError):
            raise SemstanError(
                f"The covariate {name} takes one number, or one for each of the {steps} steps."
            ) from None
        if not np.isfinite(own[dataset.series[rows]]).all():
            raise SemstanError(f"The future values of {name} must all be numbers.")
        centres = dataset.cluster_centres.get(name)
        found[name] = own - (dataset.centres.get(name, 0.0) if centres is None else centres[:, None])
    for name in (name for name in level.covariates if name not in found and name not in dataset.trends):
        column, _ = dummy_origins(spec, dataset.dummy_levels).get(name, (name, 0))
        example = string_text(dataset.dummy_levels[column][0]) if column in dataset.dummy_levels else 0
        raise SemstanError(
            f"A forecast needs the future values of {column}. Give one value or one for each step, as in "
            f'covariates={{"{column}": {example}}}, or a table with a row for each step of each cluster.'
        )
    return found


def _dummy_coded(spec: Spec, dataset: Dataset, table: Mapping[str, Any]) -> dict[str, Any]:
    """With the dummies of the rows' categorical covariates in place of their categories."""
    found = dict(table)
    for name, (column, place) in dummy_origins(spec, dataset.dummy_levels).items():
        if column in table and spec.node(name).is_row_level:
            levels, texts = (
                dataset.dummy_levels[column],
                np.vectorize(as_text, [object])(np.array(table[column], object)),
            )
            for unknown in sorted(set(np.ravel(texts)).difference(levels))[:1]:
                one_of(unknown, levels, f"a category of {column}")
            found.pop(column, None)
            found[name] = np.asarray(texts == levels[place], dtype=float)
    return found


def _by_series(
    spec: Spec, options: Options, dataset: Dataset, steps: int, frame: pd.DataFrame, rows: Ints
) -> dict[str, Any]:
    """The columns of a frame that has each cluster's steps in order, or the same steps for all."""
    ids = dataset.unit_ids(BETWEEN) if spec.multilevel else pd.Index(spec.groups, name=options.group)
    if ids.name not in frame:
        return {name: frame[name].to_numpy() for name in frame}
    places = pd.Index(map(as_text, ids)).get_indexer(pd.Index(map(as_text, frame[ids.name])))
    counts, needed = np.bincount(places[places >= 0], minlength=len(ids)), np.unique(dataset.series[rows])
    for odd in needed[counts[needed] != steps][:1]:
        raise SemstanError(
            f"covariates has {counts[odd]} rows for {ids.name} {ids[odd]}, and needs one for each of {steps} steps."
        )
    order = np.zeros((len(ids), steps), dtype=np.intp)
    own = np.flatnonzero(np.isin(places, needed))
    order[needed] = own[np.argsort(places[own], kind="stable")].reshape(-1, steps)
    return {name: frame[name].to_numpy()[order] for name in frame}
