"""The refusal of values that look like codes for a missing one, and were not declared as such."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.data.apart import FEW, Role, is_usual_code, standing_apart
from semstan.data.clusters import between_only
from semstan.data.column import Column, as_text
from semstan.data.dataset import Dataset
from semstan.data.missing_codes import codes_of, is_vouched_for
from semstan.data.source import Source
from semstan.errors import SemstanError
from semstan.families import FAMILIES
from semstan.ir.table import Spec
from semstan.options import Options

NAMED = 5  # columns in the message

type Found = dict[str, list[float]]


def refuse_wild(source: Source, spec: Spec, options: Options, levels: Mapping[str, tuple[str, ...]]) -> None:
    """For data to be fitted. A Categorical, and a column whose codes the user has given, are taken at their word."""
    columns = {column.name: _numbers(source, column, spec, options) for column in _doubted(source, spec, options)}
    found = {name: standing_apart(values, _role(spec, name)) for name, values in columns.items()}
    for name, codes in found.items():
        if codes and not any(map(is_usual_code, codes)) and _is_by_design(source, name, codes, options):
            found[name] = []
    found = _in_scales_together(spec, columns) | {name: codes for name, codes in found.items() if codes}
    for name in (*levels, *(name for name in source.columns if name == options.group)):
        column = source.column(name)
        if not (column.is_declared or is_vouched_for(name, options)):
            found[name] = _among_names(column.named[1])
    _refuse(source, found, options, "")


def refuse_wild_in_new(source: Source, spec: Spec, options: Options, fitted: Dataset) -> None:
    """New rows are too few to judge alone, and may lie far out on purpose: only usual codes beside the fitted count."""
    found = {}
    for column in _doubted(source, spec, options):
        if column.name in fitted.names and column.name not in spec.categories:
            known, new = fitted.column(column.name), column.numbers
            outside = new[(new < np.nanmin(known)) | (new > np.nanmax(known))]
            codes = [value for value in np.unique(outside[outside == outside.round(2)]) if is_usual_code(value)]
            apart = standing_apart(np.concatenate([known, new]), _role(spec, column.name)) if codes else []
            found[column.name] = [value for value in apart if value in codes]
    _refuse(source, found, options, " In new data, make a code NaN, and a column with real ones a pandas Categorical.")


def _doubted(source: Source, spec: Spec, options: Options) -> Iterator[Column]:
    for name in () if source.from_moments else spec.observed:
        if name in source.columns and not is_vouched_for(name, options) and not source.column(name).is_declared:
            yield source.column(name)


def _role(spec: Spec, name: str) -> Role:
    if name in spec.categories:
        return "ordinal"
    if name in spec.families and FAMILIES[spec.families[name]].counts:
        return "count"
    return "covariate" if any(name in level.covariates for level in spec.levels) else "continuous"


def _numbers(source: Source, column: Column, spec: Spec, options: Options) -> Floats:
    """With NaN in a group that leaves the variable out, and in all but one of a cluster's copies of a value."""
    values = column.numbers[source.rows]
    if options.group in source.columns and (absent := [group for group, name in spec.absent if name == column.name]):
        values = np.where(
            np.isin(source.column(options.group).places(spec.groups)[source.rows], absent), np.nan, values
        )
    if options.cluster in source.columns and spec.two_level and column.name in between_only(spec):
        pairs = pd.DataFrame({"cluster": source.column(options.cluster).named[0][source.rows], "value": values})
        values = np.where(pairs.duplicated(), np.nan, values)
    return values


def _is_by_design(source: Source, name: str, values: list[float], options: Options) -> bool:
    """Whether the rows with these values make up whole categories of other columns, as the zeros of a product do."""
    left = np.isin(source.column(name).numbers[source.rows], values)
    holds, given = left.copy(), ~np.isnan(source.column(name).numbers[source.rows])
    for other in (other for other in source.unique_names if other not in (name, options.cluster)):
        category, distinct = pd.factorize(source.stacked[other].iloc[source.rows], use_na_sentinel=False)
        if len(distinct) <= FEW and not np.isin(source.column(other).numerals, [*filter(None, values)]).any():
            left &= (np.bincount(category, given & ~holds) > 0)[category]
    return not left.any()


def _in_scales_together(spec: Spec, columns: Mapping[str, Floats]) -> Found:
    """A code that is rare in each item of a questionnaire stands out in all their answers together."""
    scales: dict[Role, dict[str, Floats]] = defaultdict(dict)
    for name, values in columns.items():
        first = values[:2000]  # more would add nothing to what each item shows alone
        if (role := _role(spec, name)) in ("ordinal", "continuous") and len(np.unique(first)) <= FEW:
            scales[role][name] = first
    found = defaultdict(list)
    for role, items in scales.items():
        for code in standing_apart(np.concatenate(list(items.values())), role):
            holders = [name for name, values in items.items() if code in values]
            for name in holders if len(holders) > 1 else ():
                found[name].append(code)
    return dict(found)


def _among_names(names: list[str]) -> list[float]:
    """Of groups or levels: a usual code among words, or one far from the other numbers."""
    numbers = pd.to_numeric(pd.Series(names, dtype=object), errors="coerce").dropna().to_numpy(float)
    codes = [value for value in numbers.tolist() if is_usual_code(value) and not 0 < value < 77]
    others = np.abs(np.setdiff1d(numbers, codes))
    return sorted(code for code in codes if len(names) > 2 and not 0 < code < 5 * others.max(initial=0))


def _refuse(source: Source, found: Found, options: Options, remedy: str) -> None:
    found = {name: codes for name, codes in found.items() if codes}
    if not found:
        return
    name, codes = next(iter(found.items()))
    column, others = source.column(name), list(found)[1:]
    rows = np.isin(column.numerals[source.rows], codes)
    where = source.row_name(source.rows.start + int(rows.argmax()))
    where = f"{rows.sum():,} rows, first in {where}" if rows.sum() > 1 else where
    message = f"{name} holds {_listed(codes)} in {where}, apart from its other values, as a code for a missing one is."
    if others:
        more = f" and {len(others) - NAMED} more" if len(others) > NAMED else ""
        message += (
            f" So it is with {', '.join(f'{other} ({_listed(found[other])})' for other in others[:NAMED])}{more}."
        )
    raise SemstanError(message + (remedy or _advice(source, found, options)))


def _advice(source: Source, found: Found, options: Options) -> str:
    """One list if that makes nothing else missing, since 8 is a code in an item and an age elsewhere."""
    given, new = options.missing_codes, sorted({code for codes in found.values() for code in codes})
    names = [name for name in source.unique_names if name != options.cluster]
    elsewhere = (np.isin(source.column(name).numerals, np.setdiff1d(new, found.get(name, []))).any() for name in names)
    if isinstance(given, Mapping) or any(elsewhere):
        kept = given if isinstance(given, Mapping) else source.recoded
        lists = {name: [*(codes_of(name, options) or ()), *found.get(name, ())] for name in (*kept, *found)}
        option = "{" + ", ".join(f'"{name}": [{_listed(codes)}]' for name, codes in lists.items()) + "}"
    else:
        option = f"[{_listed([*(given or ()), *new])}]"
    real = "name each such column in missing_codes with its codes alone, or []" if given else "pass missing_codes=[]"
    return f" If so, pass missing_codes={option}. If the values are real, {real}."


def _listed(codes: list[float]) -> str:
    return ", ".join(f"{code:.7g}" if is_usual_code(code) and code % 1 else as_text(code) for code in codes)
