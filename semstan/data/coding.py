"""The model's variables as columns of numbers."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.data.censoring import censoring_notes
from semstan.data.column import LARGEST_VALUE, Column, as_text
from semstan.data.logits import mark_logits
from semstan.data.numerals import as_known
from semstan.data.source import Source
from semstan.errors import SemstanError
from semstan.ir.families import Family, predicting_values
from semstan.ir.table import Spec

type Levels = Mapping[str, tuple[str, ...]]

LARGEST_COUNT = 2**31 - 1  # Stan's integers


def cluster_variables(spec: Spec) -> list[str]:
    """The observed variables that have one value for each cluster."""
    return [name for name in spec.observed if not spec.node(name).is_row_level]


def dummy_levels(source: Source, spec: Spec) -> Levels:
    """The levels of the categorical columns that the model's dummies come from."""
    found: dict[str, tuple[str, ...]] = {}
    for name in spec.observed:
        if name in source.columns:
            continue
        origins = {
            column: levels
            for column in source.stacked.columns
            if name.startswith(f"{column}_") and (levels := source.column(column).levels)
            if any(source.dummy_name(column, level) == name for level in levels[1:])
        }
        if len(origins) > 1:
            raise SemstanError(f"{' and '.join(origins)} would both get a dummy called {name}. Rename one of them.")
        found |= origins
    return found


def dummy_origins(spec: Spec, levels: Levels, columns: Collection[str] = ()) -> dict[str, tuple[str, int]]:
    """For each dummy, its column and the place of its level. None of the data's own `columns` is a dummy."""
    origins: dict[str, tuple[str, int]] = {}
    derived = [name for name in spec.observed if name not in columns]
    for column, known in levels.items():
        for place, level in enumerate(known[1:], 1):
            plain = f"{column}_{level}"
            # A dummy that would have had a column's name got underscores at its end.
            names = [name for name in derived if name.startswith(plain) and not name[len(plain) :].strip("_")]
            origins |= dict.fromkeys(sorted(names, key=len)[-1:], (column, place))
    return origins


def coded(source: Source, spec: Spec, levels: Levels, lacking: frozenset[str]) -> Floats:
    """A column for each observed variable. Those `lacking` from the data are all missing."""
    values = np.empty((len(source.index), len(spec.observed)), order="F")
    origins = dummy_origins(spec, levels, source.columns)
    places = {column: known_places(source.column(column), known)[source.rows] for column, known in levels.items()}
    for target, name in zip(values.T, spec.observed, strict=True):
        if name in lacking or name in spec.owners:
            target[:] = np.nan
        elif name in origins:
            column, place = origins[name]
            target[:] = np.where(np.isnan(places[column]), np.nan, places[column] == place)
        elif name in spec.categories:
            target[:] = known_places(source.column(name), spec.categories[name])[source.rows] + 1
        else:
            target[:] = (_counts if spec.family(name).counts else _finite)(source.column(name))[source.rows]
            if limits := spec.family(name).limits:
                np.clip(target, *limits, out=target)
            _require_at_least(source.column(name), spec.family(name))
    mark_logits(spec, spec.observed, values.T)
    return values


def known_places(column: Column, known: tuple[str | float, ...]) -> Floats:
    places = column.places(known)
    if (unknown := places < 0).any():
        raise SemstanError(
            f"{column.name} holds {column.value_at(int(unknown.argmax()))}, which the model does not know. "
            f"It knows {', '.join(map(as_text, known))}."
        )
    return places


def _finite(column: Column) -> Floats:
    numbers = column.numbers
    if np.fmax.reduce(numbers) > LARGEST_VALUE or np.fmin.reduce(numbers) < -LARGEST_VALUE:
        position = int(np.argmax(np.abs(numbers) > LARGEST_VALUE))
        kind = "an infinite value" if np.isinf(numbers[position]) else "a value too large to compute with"
        raise SemstanError(f"{column.name} holds {kind}: {column.value_at(position)}. Correct it or make it missing.")
    return numbers


def _require_at_least(column: Column, family: Family) -> None:
    if family.lowest > -np.inf and (wrong := column.numbers < family.lowest).any():
        raise SemstanError(
            f"{column.name} is modelled as {family.name}, which has no values below {family.lowest:g}, but holds "
            f"{column.value_at(int(wrong.argmax()))}. If that stands for a missing value, list it in missing_codes=."
        )


def _counts(column: Column) -> Floats:
    numbers = _finite(column)
    if (wrong := (numbers < 0) | (numbers > np.floor(numbers)) | (numbers > LARGEST_COUNT)).any():
        raise SemstanError(
            f"{column.name} is modelled as a count, a whole number from 0 to {LARGEST_COUNT:,}, but holds "
            f"{column.value_at(int(wrong.argmax()))}. If that stands for a missing value, list it in missing_codes=."
        )
    return numbers


def coding_notes(source: Source, spec: Spec, levels: Levels) -> Iterator[str]:
    """What was done to a column that its name does not show."""
    yield from source.notes
    if source.recoded:
        counts = ", ".join(f"{count:,} of {name}" for name, count in source.recoded.items())
        yield f"Values that are missing by their code: {counts}."
    for name, known in levels.items():
        yield f"{name} is dummy coded, with {known[0]} as the reference level."
    for name in spec.nominal:
        yield f"The logits of {name} are against its first category, {as_text(spec.categories[name][0])}."
    columns = [source.column(name) for name in spec.observed if name in source.columns]
    for column in columns:
        kept = spec.categories.get(column.name)
        if kept and (unchosen := [as_text(each) for each in column.declared_categories if each not in kept]):
            yield f"Nobody chose {', '.join(unchosen)} on {column.name}, so the model leaves that out."
        family = spec.family(column.name)
        if family.limits:
            yield from censoring_notes(column.name, family, column.numbers[source.rows])
        if kept and family.ordinal and not family.cumulative and np.ptp(np.diff(predicting_values(kept))) > 1e-6:
            yield (
                f"The categories {', '.join(map(as_text, kept))} of {column.name} count as equal steps. To keep one "
                "that nobody chose between them, make the column an ordered pandas Categorical."
            )
    numeric = [column for column in columns if column.name not in spec.categories]
    if labelled := [column.name for column in numeric if column.name in source.codebook.labels]:
        yield f"The file has value labels for {', '.join(labelled)}; their codes are used as numbers."
    if texts := [column.name for column in numeric if column.is_text]:
        yield f"Read as numbers, from text: {', '.join(texts)}. Blanks and marks such as NA count as missing."


def as_fitted(ids: pd.Series, fitted: pd.Index) -> pd.Series:
    """New rows' ids, spelled as the fitted ones if only one of the two tables had them as text."""
    distinct = ids.dropna().unique()
    texts = list(map(as_text, distinct))
    known = as_known(texts, set(map(as_text, fitted)))
    return ids if known == texts else ids.map(dict(zip(distinct, known, strict=True)))
