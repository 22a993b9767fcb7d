"""Which rows of a sheet or a text file are its header, which are cases, and how their numbers are written."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from semstan.data.column import as_text
from semstan.data.numerals import looks_numeric, read_numerals
from semstan.errors import SemstanError

type Cells = Sequence[Any]

HEAD = 50  # rows that are searched for the header
TAIL = 6  # rows that are searched for totals and means
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


def _filled(row: Cells) -> list[str]:
    return [text for text in map(as_text, row) if text]


def holds_numbers(row: Cells) -> bool:
    return any(map(looks_numeric, _filled(row)))


def header_row(rows: Sequence[Cells]) -> int:
    """The row with the most names, of those above the numbers. A title or a note is narrower than the table."""
    head = [_filled(row) for row in rows[:HEAD]]
    widest = max(map(len, head))
    wide = [index for index, row in enumerate(head) if 2 * len(row) > widest or (len(row), widest) == (1, 2)] or [0]
    first_case = next((index for index in wide if len(head[index]) == widest and holds_numbers(head[index])), HEAD)
    above = [index for index in wide if index < first_case] or wide[:1]
    names = {index: {text for text in head[index] if not looks_numeric(text)} for index in above}
    return max(above, key=lambda index: len(names[index]))


def header_notes(path: Path, rows: Sequence[Cells], header: int) -> Iterator[str]:
    if above := [" ".join(cells) for cells in map(_filled, rows[:header]) if cells]:
        yield f"Above the header of {path.name}, {len(above)} row(s) were skipped: {above[0][:60]!r}."
    names = _filled(rows[header])
    if 2 * sum(map(looks_numeric, names)) > len(names):
        yield f"{path.name} needs a row of names, and {' '.join(names)[:60]!r} was taken for it."


def decimal_mark(path: Path, rows: Sequence[Cells]) -> str | None:
    """The mark that numbers written as text show without doubt, which then settles how to read one like 1,250."""
    columns = [[cell.strip() for cell in column if isinstance(cell, str)] for column in zip_longest(*rows)]
    texts = list({text for column in columns for text in column})
    point, comma = (~np.isnan(read_numerals(texts, mark)) for mark in ".,")
    marks = [mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()]
    if len(marks) == 1:
        return marks[0]
    for column in columns:
        _require_clear_points(path, column)
    return None


def _require_clear_points(path: Path, texts: list[str]) -> None:
    """Alone, 1.250 is a decimal. Beside 980 it may well not be."""
    point, comma = (abs(read_numerals(texts, mark)) for mark in ".,")
    dotted, hundreds = point < comma, (point == comma) & (point >= 100) & (point < 1000)
    has_plain_decimal = (np.isnan(comma) & ~np.isnan(point)).any()
    if dotted.any() and hundreds.any() and not has_plain_decimal:
        raise SemstanError(
            f"A column of {path} has both {texts[dotted.argmax()]} and {texts[hundreds.argmax()]}, so the point may "
            "mark decimals or thousands. Remove thousands separators, or give all its numbers their decimals."
        )


def cases(path: Path, frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The rows that are not empty, under their names."""
    frame = frame.dropna(how="all").reset_index(drop=True)
    if frame.empty:
        raise SemstanError(f"{path} has a header but no rows of data.")
    for row in _summary_rows(frame):
        cells = ", ".join(map(as_text, frame.iloc[row].dropna().iloc[:4]))
        raise SemstanError(
            f"Data row {row + 1} of {path} ({cells}) looks like a total or a mean, not a case. Remove all such rows."
        )
    return frame.set_axis(names, axis="columns")


def _summary_rows(frame: pd.DataFrame) -> Iterator[int]:
    """Those near the end that are labelled as a summary, or whose numbers mostly sum up the rows above."""
    start, numbers = max(len(frame) - TAIL, 3), frame.select_dtypes("number")
    body = numbers.iloc[:start]
    total, count, most = (each.to_numpy(float, na_value=0.0) for each in (body.sum(), body.count(), body.max()))
    tail = numbers.iloc[start:].to_numpy(float, na_value=np.nan)
    for row, values in enumerate(np.where(np.isinf(tail), np.nan, tail), start):
        words = [(column, cell) for column, cell in frame.iloc[row].items() if isinstance(cell, str)]
        labelled = any(
            _SUMMARY.fullmatch(cell.strip()) and (frame[column] == cell).sum() == 1 for column, cell in words
        )
        is_total = np.isclose(values, total, rtol=1e-6, atol=0) & (values > 2 * most.clip(0))
        is_mean = np.isclose(values, total / count.clip(1), rtol=1e-6, atol=0) & (values % 0.25 != 0)
        # A small value may be the sum of those above it by chance, and a round or a single one their mean.
        given = ~np.isnan(values)
        if labelled or 2 * is_total.sum() > given.sum() or 2 * (is_total | is_mean).sum() > max(given.sum(), 2):
            yield row
        total, count, most = total + np.where(given, values, 0), count + given, np.fmax(most, values)
