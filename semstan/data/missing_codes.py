"""Numbers that stand for a missing value: the option `missing_codes`, and the refusal of codes that it lacks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.data.coding import Levels
from semstan.data.column import Column
from semstan.data.dataset import Dataset
from semstan.data.moments import needs_rows
from semstan.data.outliers import FEW, MOST_CODES, Role, is_usual_code, suspected_codes
from semstan.data.source import Source
from semstan.errors import SemstanError, abridged
from semstan.ir.table import Spec
from semstan.ir.text import number_text
from semstan.options import Options

type Found = dict[str, list[float]]

NAMED = 5  # columns in the message


def codes_of(name: str, options: Options) -> Sequence[float] | None:
    """None if nothing was said about the column."""
    given = options.missing_codes
    return given.get(name) if isinstance(given, Mapping) else given


def has_all_codes_listed(name: str, options: Options) -> bool:
    """Whether the user has said that the column has no other codes. One list for all columns may have missed some."""
    codes = codes_of(name, options)
    return codes is not None and (not codes or isinstance(options.missing_codes, Mapping))


def without_codes(source: Source, options: Options) -> Source:
    """With a missing value for each of the `missing_codes`."""
    stacked, counts = source.stacked.copy(deep=False), {}
    for name in source.unique_names:
        if not (codes := codes_of(name, options)):
            continue
        if source.from_moments:
            raise needs_rows("missing_codes=")
        column = source.column(name)
        numbers, series = column.numerals, column.series
        is_id = name in (options.time, *options.id_columns(source.columns), *options.design_columns)
        if is_id and not isinstance(options.missing_codes, Mapping):
            highest = np.nanmax(numbers, where=~np.isin(numbers, codes), initial=0)
            codes = [code for code in codes if not 0 <= code <= 2 * highest]  # school 99 of 120 is a school
        stored = [*codes, *(float(np.float32(code)) for code in codes if abs(code) < 1e38)]  # as Stata has 99.9
        if (coded := np.isin(numbers, stored)).any():
            counts[name] = int(coded.sum())
            if column.is_declared:
                stacked[name] = series.cat.remove_categories(list(series[coded].unique())).array
            else:  # long ids would lose digits as floats
                stacked[name] = (series.convert_dtypes() if series.dtype.kind in "iu" else series).mask(coded).array
    return replace(source, stacked=stacked, recoded=counts, _read={}) if counts else source


def refuse_undeclared_codes(source: Source, spec: Spec, options: Options, levels: Levels) -> None:
    """For data to be fitted. A Categorical, and a column whose codes the user has given, are taken at their word."""
    columns = {one.name: _numbers(source, one, spec, options) for one in _unchecked_columns(source, spec, options)}
    found = {name: _suspected(spec, name, values) for name, values in columns.items()}
    for name, codes in found.items():
        if codes and not any(map(is_usual_code, codes)) and _is_by_design(source, name, codes, options):
            found[name] = []
    for items in _questionnaires(spec, columns):
        found |= _judged_together(spec, items, found)
    labelled = [name for name in spec.nominal if name not in columns]
    ids = options.id_columns(source.columns)
    for name in filter(None, (*levels, *labelled, options.group, *ids)):
        if name in source.columns and not (source.column(name).is_declared or has_all_codes_listed(name, options)):
            found[name] = _codes_among_categories(source.column(name), is_cluster=name in ids)
    _refuse(source, found, options, "")


def refuse_undeclared_codes_in_new(source: Source, spec: Spec, options: Options, fitted: Dataset) -> None:
    """New rows are few and may lie far out on purpose, so only usual codes far from the fitted values are refused."""
    found = {}
    for column in _unchecked_columns(source, spec, options):
        if column.name in fitted.names and column.name not in spec.categories:
            known, new = fitted.column(column.name) + fitted.centre(column.name), column.numbers
            outside = new[(new < np.nanmin(known)) | (new > np.nanmax(known))]
            codes = [value for value in np.unique(outside[outside == outside.round(2)]) if is_usual_code(value)]
            outlying = _suspected(spec, column.name, np.concatenate([known, new])) if codes else []
            found[column.name] = [value for value in outlying if value in codes]
    _refuse(source, found, options, " In new data, make a code NaN, and a column with real ones a pandas Categorical.")


def refuse_undeclared_codes_in(source: Source, names: Sequence[str], options: Options) -> None:
    """For columns beside the model's, of which nothing is known. So only usual codes are refused."""
    found = {}
    for column in (source.column(name) for name in names if not has_all_codes_listed(name, options)):
        if column.levels is None and not column.is_declared:
            found[column.name] = list(filter(is_usual_code, suspected_codes(column.numbers[source.rows], "covariate")))
    _refuse(source, found, options, " Make a code NaN, or fit with missing_codes=, which is [] if the values are real.")


def _unchecked_columns(source: Source, spec: Spec, options: Options) -> Iterator[Column]:
    for name in () if source.from_moments else spec.observed:
        if name == options.time or isinstance(next(iter(spec.categories.get(name, ())), None), str):
            continue
        if name in source.columns and not has_all_codes_listed(name, options) and not source.column(name).is_declared:
            yield source.column(name)


def _suspected(spec: Spec, name: str, values: Floats) -> list[float]:
    """A limit of censoring, such as an age of 99, is no code."""
    return [code for code in suspected_codes(values, _role(spec, name)) if code not in spec.family(name).point_masses]


def _role(spec: Spec, name: str) -> Role:
    if spec.family(name).lowest == 0:  # its zeros are no codes
        return "count"
    if name in spec.categories:
        return "ordinal"
    if name in spec.families:
        return "count" if spec.family(name).counts else "heavy-tailed"
    return "covariate" if name in spec.covariates else "continuous"


def _numbers(source: Source, column: Column, spec: Spec, options: Options) -> Floats:
    """With NaN in a group that leaves the variable out, and in all but one of a cluster's copies of a value."""
    values = column.numbers[source.rows]
    if options.group in source.columns and (absent := [group for group, name in spec.absent if name == column.name]):
        group = source.column(options.group).places(spec.groups)[source.rows]
        values = np.where(np.isin(group, absent), np.nan, values)
    if not (node := spec.node(column.name)).is_row_level and set(path := options.id_path(spec, node.level)) <= {
        *source.columns
    }:
        pairs = pd.DataFrame({"cluster": source.cluster_codes(path, np.zeros(len(values), np.intp)), "value": values})
        values = np.where(pairs.duplicated(), np.nan, values)
    return values


def _is_by_design(source: Source, name: str, values: list[float], options: Options) -> bool:
    """Whether the rows with these values make up whole categories of other columns, as the zeros of a product do."""
    numbers = source.column(name).numbers[source.rows]
    unexplained = np.isin(numbers, values)
    ordinary, nonzero = ~unexplained & ~np.isnan(numbers), [value for value in values if value]
    skipped = name, *options.id_columns(source.columns), *options.weight_columns.values()
    for other in (other for other in source.unique_names if other not in skipped):
        category, distinct = pd.factorize(source.stacked[other].iloc[source.rows], use_na_sentinel=False)
        theirs = source.column(other).numerals[source.rows]
        if len(distinct) <= FEW and not np.isin(theirs, nonzero).any():
            # A row of totals is a category of its own too: by its label, a blank or another total.
            may_be_totals = (np.isnan(theirs) | (np.bincount(category) == 1)[category]) & bool(nonzero)
            unexplained &= (np.bincount(category, ordinary) > 0)[category] | may_be_totals
    return not unexplained.any()


def _questionnaires(spec: Spec, columns: Mapping[str, Floats]) -> Iterator[dict[str, Floats]]:
    """The ordinal items, and the other outcomes with few values. The first rows are enough to judge by."""
    for role in ("ordinal", "continuous"):
        items = {name: values[:2000] for name, values in columns.items() if _role(spec, name) == role}
        if len(items := {name: values for name, values in items.items() if len(np.unique(values)) <= FEW}) > 1:
            yield items


def _judged_together(spec: Spec, items: Mapping[str, Floats], alone: Found) -> Found:
    """Pool the items: a rare code then stands out, and a rarely chosen category is one that other items have."""
    answers = np.concatenate(list(items.values()))
    points, codes = set(np.unique(answers)), suspected_codes(answers, _role(spec, next(iter(items))))
    found = {}
    for name, values in items.items():
        own = set(alone[name]).union(code for code in codes if code in values)
        highest = np.nanmax(values, where=~np.isin(values, list(own)), initial=0)
        skipped = {code: set(np.arange(highest + 1, code)) for code in own if highest < code < 10}
        is_rare = np.isin(values, list(skipped)).sum() <= 1
        on_scale = {code for code, lost in skipped.items() if lost <= points - own and (is_rare or len(lost) == 1)}
        found[name] = sorted(own - on_scale.difference(codes))
    return found


def _codes_among_categories(column: Column, is_cluster: bool) -> list[float]:
    """Of levels, groups or clusters: a usual code among words or far from the other numbers, or a 9 beside 1 and 2."""
    places, names = column.named
    if len(names) < 3:
        return []
    numbers = pd.to_numeric(pd.Series(names, dtype=object), errors="coerce").to_numpy(float)
    ends = np.sort(numbers[np.isfinite(numbers)])
    codes = {end for end in (*ends[:MOST_CODES], *ends[-MOST_CODES:]) if is_usual_code(end) and not 0 < end < 77}
    others = np.setdiff1d(ends, list(codes))
    found = {code for code in codes if code > 5 * others.max(initial=0) or code < 5 * others.min(initial=0)}
    if not is_cluster and len(ends) == len(names):
        small = suspected_codes(numbers[places[places >= 0]], "covariate")
        found |= {code for code in small if is_usual_code(code)}
    return sorted(map(float, found))


def _refuse(source: Source, found: Found, options: Options, remedy: str) -> None:
    found = {name: codes for name, codes in found.items() if codes}
    if not found:
        return
    name, codes = next(iter(found.items()))
    column, others = source.column(name), list(found)[1:]
    rows = np.isin(column.numerals[source.rows], codes)
    where = source.row_name(source.rows.start + int(rows.argmax()))
    where = f"{rows.sum():,} rows, first in {where}" if rows.sum() > 1 else where
    message = f"{name} holds {_listed(codes)} in {where}, far from its other values, as a code for a missing one is."
    if others:
        listed = [f"{other} ({_listed(found[other])})" for other in others]
        message += f" So it is with {abridged(listed, NAMED)}."
    raise SemstanError(message + (remedy or _advice(source, found, options)))


def _advice(source: Source, found: Found, options: Options) -> str:
    """The option to pass: one list, unless a code in one column (8 in an item) is a value in another (an age)."""
    given, new = options.missing_codes, sorted({code for codes in found.values() for code in codes})
    ids = *options.id_columns(source.columns), *options.design_columns
    names = [name for name in source.unique_names if name not in ids]
    elsewhere = (np.isin(source.column(name).numerals, np.setdiff1d(new, found.get(name, []))).any() for name in names)
    if isinstance(given, Mapping) or any(elsewhere):
        kept = given if isinstance(given, Mapping) else source.recoded
        lists = {name: [*(codes_of(name, options) or ()), *found.get(name, ())] for name in (*kept, *found)}
        option = "{" + ", ".join(f'"{name}": [{_listed(codes)}]' for name, codes in lists.items()) + "}"
    else:
        option = f"[{_listed([*(given or ()), *new])}]"
    real = "name each such column in missing_codes with its codes alone, or []" if given else "pass missing_codes=[]"
    unusual = np.array([code for code in new if not is_usual_code(code)])
    slips = " Correct a slip, and remove a row of totals." if len(unusual) else ""
    codes = "" if (unusual % 1).any() else f" To make codes missing, pass missing_codes={option}."
    return f"{slips}{codes} If the values are real, {real}."


def _listed(codes: list[float]) -> str:
    return ", ".join(f"{code:.7g}" if code % 1 else number_text(code) for code in codes)
