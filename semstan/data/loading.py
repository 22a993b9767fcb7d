"""From what the user passes as data (a table, a file, imputed frames or moments) to sources."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from semstan.data.column import Codebook, as_text
from semstan.data.footers import OUTLYING, summary_rows
from semstan.data.missing_codes import has_all_codes_listed, without_codes
from semstan.data.moments import Moments, needs_rows
from semstan.data.source import Selection, Source
from semstan.data.survey import with_designs
from semstan.data.times import read_times
from semstan.errors import SemstanError, did_you_mean
from semstan.options import Options


def load(data: Any, options: Options | None = None, named: Sequence[Iterable[str]] = ()) -> tuple[Source, ...]:
    """One source for each imputed frame, with all columns or with those `named`, as `Selection.of` takes them."""
    options = options or Options()
    sources = read(data, options, Selection.of(options, *named))
    for name in options.missing_codes if isinstance(options.missing_codes, Mapping) else ():
        if name not in sources[0].columns:
            hint = did_you_mean(name, sources[0].columns)
            raise SemstanError(f"missing_codes names {name}, which is not a column of the data.{hint}")
    sources = with_designs(sources, options)
    for source in sources:
        _refuse_footer(source, options)
    return sources


def read(data: Any, options: Options, selection: Selection) -> tuple[Source, ...]:
    sources = _sources(data, options, selection)
    if options.time is None or (first := sources[0]).times is not None:
        return sources
    if first.from_moments:
        raise needs_rows("time=")
    if options.time not in first.columns:
        hint = did_you_mean(options.time, first.columns)
        raise SemstanError(f"time={options.time!r} is not a column of the data.{hint}")
    times = read_times(first.column(options.time))
    stacked = first.stacked.copy(deep=False)
    stacked[options.time] = times.numbers
    codebook = replace(first.codebook, scales=first.codebook.scales | {options.time})
    timed = replace(first, stacked=stacked, times=times, codebook=codebook, _read={})
    return tuple(replace(timed, part=source.part) for source in sources)


def _sources(data: Any, options: Options, selection: Selection) -> tuple[Source, ...]:
    if isinstance(data, Source):
        return (data,)
    if isinstance(data, Moments):
        rows = data.rows()
        return (without_codes(Source(rows, rows.index, moments=(data,)), options),)
    if isinstance(data, Mapping) and any(isinstance(value, Moments) for value in data.values()):
        return (without_codes(_grouped_moments(data, options.group), options),)
    is_list = isinstance(data, list | tuple) and any(map(_is_table, data))
    frames, codebooks = zip(*(_table(table, selection) for table in (data if is_list else [data])), strict=True)
    first = without_codes(Source(_stacked(frames), frames[0].index, codebook=codebooks[0]), options)
    return tuple(replace(first, part=part) for part in range(len(frames)))


def _grouped_moments(data: Mapping[Any, Any], group: str | None) -> Source:
    if not all(isinstance(moments, Moments) for moments in data.values()):
        raise SemstanError("Either every group is given as semstan.Moments, or none is.")
    if group is None:
        raise SemstanError('Moments are given for several groups, so say what to call them, as in group="school".')
    (first_name, first), *others = data.items()
    if group in first.names:
        raise SemstanError(f"{group} is a variable of the covariance matrices, so it can't also name their groups.")
    for name, moments in others:
        if odd := sorted(set(first.names) ^ set(moments.names)):
            raise SemstanError(f"Each group needs the same variables, but {first_name} and {name} differ in {odd[0]}.")
    rows = pd.concat([moments.rows() for moments in data.values()], ignore_index=True)
    rows[group] = np.repeat([as_text(name) for name in data], [moments.n for moments in data.values()])
    return Source(rows, rows.index, moments=tuple(data.values()))


def _refuse_footer(source: Source, options: Options) -> None:
    """Refuse a row of summary statistics. In a file, an exact one is refused even under `missing_codes=[]`."""
    if source.from_moments or (options.missing_codes == () and not source.codebook.is_file):
        return
    ids = options.group, options.time, *options.id_columns(source.columns), *options.design_columns
    names = [name for name in source.unique_names if name not in ids]
    columns = [column for column in map(source.column, names) if not column.is_declared]
    declared = any(has_all_codes_listed(name, options) for name in names)
    for row, kind in summary_rows([column.numerals[source.rows] for column in columns]):
        if kind != OUTLYING or not declared:
            position = source.rows.start + row
            cells = ", ".join(map(as_text, source.stacked.iloc[position].dropna().iloc[:4]))
            remedy = "say so with missing_codes=[]" if kind == OUTLYING else "move it to the top"
            raise SemstanError(
                f"What stands in {source.row_name(position)} ({cells}) looks like {kind} of the rows above, not a "
                f"case. Remove all such rows, or {remedy} if it is a case."
            )


def _is_table(item: Any) -> bool:
    """As opposed to one row of a table."""
    if isinstance(item, Mapping):
        return all(isinstance(column, list | np.ndarray | pd.Series) for column in item.values())
    return isinstance(item, str | os.PathLike | Moments) or len(getattr(item, "shape", ())) == 2


def _table(data: Any, selection: Selection) -> tuple[pd.DataFrame, Codebook]:
    if isinstance(data, str | os.PathLike):
        from semstan.data.files.tables import read_table

        frame, codebook = read_table(data, selection)
    else:
        try:  # pandas copies on write, so later changes to a frame stay with the user
            frame = data.to_pandas() if hasattr(type(data), "to_pandas") else pd.DataFrame(data)
        except (TypeError, ValueError) as error:
            raise SemstanError(
                "The data must be a table, a file's path, a list of imputed tables, semstan.Moments, or a dict of "
                f"Moments by group. Pandas makes no table of this {type(data).__name__}: {error}"
            ) from None
        names = [name if isinstance(name, str) else as_text(name) for name in frame.columns]
        frame, codebook = frame.set_axis(names, axis="columns").iloc[:, selection.places(names)], Codebook(tuple(names))
    if not codebook.columns or (frame.empty and len(frame.columns)):
        raise SemstanError(f"The data have no {'rows' if codebook.columns else 'columns'}.")
    return frame, codebook


def _stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    first = frames[0]
    for number, frame in enumerate(frames[1:], 2):
        ours, theirs = Counter(first.columns), Counter(frame.columns)
        if odd := [*(ours - theirs), *(theirs - ours)]:
            raise SemstanError(f"Imputed frames must have the same columns, but 1 and {number} differ in {odd[0]}.")
        if len(frame) != len(first):
            raise SemstanError(
                f"Imputed frames must have the same rows, but frame 1 has {len(first)} and {number} has {len(frame)}."
            )
        if not frame.index.equals(first.index) and frame.index.isin(first.index).any():
            raise SemstanError(
                f"Imputed frames must have the same rows in the same order, but the index of frame {number} differs "
                "from that of frame 1."
            )
        if first.columns.has_duplicates and not frame.columns.equals(first.columns):
            raise SemstanError(f"The data have several columns called {ours.most_common(1)[0][0]}. Rename them.")
    if len(frames) == 1:
        return first
    stacked = pd.concat(frames, ignore_index=True)
    for name, before, after in zip(first.columns, first.dtypes, stacked.dtypes, strict=True):
        if isinstance(before, pd.CategoricalDtype) and before != after:
            raise SemstanError(f"The imputed frames declare different categories for {name}. Give them the same.")
    return stacked
