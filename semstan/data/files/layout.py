"""Which rows of a sheet or a text file are its header, and which are cases."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from semstan.data.column import as_text
from semstan.data.numerals import looks_numeric
from semstan.errors import SemstanError

type Cells = Sequence[Any]

HEAD = 50  # rows that are searched for the header
MISSING = ("", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL")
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


def skipped(path: Path, rows: Sequence[Cells]) -> tuple[str, ...]:
    texts = [" ".join(cells) for cells in map(_filled, rows) if cells]
    return (f"Above the header of {path.name}, {len(texts)} row(s) were skipped: {texts[0][:60]!r}.",) if texts else ()


def cases(path: Path, frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The rows that are not empty, under their names."""
    frame = frame.dropna(how="all").reset_index(drop=True)
    if frame.empty:
        raise SemstanError(f"{path} has a header but no rows of data.")
    if len(frame) > 3 and _ends_in_summary(frame):
        last = ", ".join(map(as_text, frame.iloc[-1].dropna().iloc[:4]))
        raise SemstanError(f"The last row of {path} ({last}) looks like a total or a mean, not a case. Remove it.")
    return frame.set_axis(names, axis="columns")


def _ends_in_summary(frame: pd.DataFrame) -> bool:
    for column, cell in frame.iloc[-1].dropna().items():
        if isinstance(cell, str) and _SUMMARY.fullmatch(cell.strip()) and (frame[column] == cell).sum() == 1:
            return True
    numbers = frame.select_dtypes("number").dropna(axis="columns", subset=frame.index[-1:])
    last, others = numbers.iloc[-1].to_numpy(dtype=float), numbers.iloc[:-1]
    # In a column of mostly zeros, or of scores of both signs, one value may be the sum of the rest by chance.
    is_total = np.isclose(last, others.sum().to_numpy(dtype=float), rtol=1e-6)
    is_total &= last > 2 * others.max().to_numpy(dtype=float, na_value=np.nan).clip(0)
    return bool(2 * is_total.sum() > len(last))
