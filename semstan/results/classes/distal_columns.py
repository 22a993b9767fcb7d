"""Columns that the model doesn't name, matched with the fitted rows and coded for each unit that has a class."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semstan.arrays import Floats, Ints
from semstan.data.column import LARGEST_VALUE, Column
from semstan.data.dataset import Dataset
from semstan.data.loading import read
from semstan.data.missing_codes import refuse_undeclared_codes_in
from semstan.data.source import Selection, Source
from semstan.errors import SemstanError, listed, one_of
from semstan.ir.table import ROW_LEVEL, Spec
from semstan.options import Options
from semstan.results.checks.units import own_outcomes

MOST_CATEGORIES = 30


class Outcome(NamedTuple):
    """`values` is imputed frames × units × columns: the value, or an indicator of each of the `categories`."""

    name: str
    categories: tuple[str | float, ...]
    values: Floats


def distal_outcomes(
    spec: Spec, options: Options, datasets: tuple[Dataset, ...], data: Any, names: Any, categorical: Any
) -> list[Outcome]:
    """`names` are columns of `data`, or else a frame or a series that holds just the outcomes."""
    if isinstance(names, pd.DataFrame | pd.Series):
        data = pd.DataFrame(names)
        names = list(map(str, data.columns))
    if not (chosen := list(dict.fromkeys(listed("outcomes", names) or ()))):
        raise SemstanError('Name at least one distal outcome, as in fit.distal("income").')
    if data is None:
        raise SemstanError("A saved fit holds only the model's columns. Pass the others with data=.")
    declared = [one_of(name, chosen, "one of the distal outcomes") for name in listed("categorical", categorical) or ()]
    first = datasets[0]
    sources = read(data, options, Selection.of(options, [*chosen, *own_outcomes(spec)]))
    if sources[0].from_moments or len(sources) not in (1, len(datasets)):
        raise SemstanError("data= must be one table of rows, or as many imputed frames as were fitted.")
    for name in chosen:
        if name in (*spec.observed, *first.dummy_levels, options.group):
            raise SemstanError(
                f"{name} is in the model, and a distal outcome is one that had no part in forming the classes. See "
                "fit.class_profiles() for an outcome, and fit.class_odds() for a predictor."
            )
        for source in sources:
            source.require_same_missing(name)
    refuse_undeclared_codes_in(sources[0], chosen, options)
    places = _places(spec, first, sources[0])
    rows = np.array([np.where(places < 0, -1, places + source.rows.start) for source in sources])
    return [_outcome(spec, first, sources[0].column(name), rows, name in declared) for name in chosen]


def _places(spec: Spec, dataset: Dataset, source: Source) -> Ints:
    """Each fitted row's place in the source, or -1. Outcomes of the model that it has too must be the fitted ones."""
    if source.index.equals(dataset.index):
        places = np.arange(len(dataset))
    elif source.index.is_unique and dataset.index.is_unique:
        places = source.index.get_indexer(dataset.index)
    else:
        raise SemstanError("The rows are matched by their index, which repeats. Fit the data after reset_index().")
    if (places < 0).all():
        raise SemstanError("The rows are matched by their index, and these data have none of the fitted rows'.")
    for name in (name for name in own_outcomes(spec) if name in source.unique_names):
        column, fitted = source.column(name), dataset.column(name) + dataset.centre(name)
        given = column.places(spec.categories[name]) + 1 if name in spec.categories else column.numerals
        differs = np.abs(given[places] - fitted) > 1e-6 * np.nanmax(np.abs(fitted))
        for row in places[differs & (places >= 0)][:1]:
            raise SemstanError(
                f"The rows are matched by their index, but {name} in {source.row_name(int(row))} is not the value that "
                "was fitted. Give the data with the index that they had then."
            )
    return places


def _outcome(spec: Spec, dataset: Dataset, column: Column, rows: Ints, is_declared: bool) -> Outcome:
    categories = _categories(column, is_declared)
    numbers = np.append(column.places(categories) if categories else column.numbers, np.nan)[rows]
    if (np.abs(numbers) > LARGEST_VALUE).any():
        raise SemstanError(f"{column.name} has a value that is infinite or too large. Correct it, or make it missing.")
    if len(np.unique(numbers[~np.isnan(numbers)])) < 2:
        raise SemstanError(f"{column.name} does not vary among the fitted rows, so the classes can't differ in it.")
    values = numbers[..., None]
    if categories:
        values = np.where(np.isnan(values), np.nan, values == np.arange(len(categories)))
    if spec.class_level != ROW_LEVEL:
        values = np.apply_along_axis(dataset.clusters[spec.class_level - 2].means, 1, values, dataset.weights)
    return Outcome(column.name, categories, values)


def _categories(column: Column, is_declared: bool) -> tuple[str | float, ...]:
    """Those of text, of a Categorical, of a column with two values, or of one that the user calls categorical."""
    found: tuple[str | float, ...] | None = column.levels
    if found is None:
        distinct = np.unique(column.numbers[~np.isnan(column.numbers)])
        found = tuple(distinct.tolist()) if is_declared or column.is_declared or len(distinct) == 2 else ()
    if len(found) > MOST_CATEGORIES:
        raise SemstanError(f"{column.name} has {len(found)} categories. Merge some, or give it as numbers.")
    return found
