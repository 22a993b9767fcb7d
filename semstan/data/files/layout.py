"""Which rows of a sheet or a text file are its header, which are cases, and how their numbers are written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from semstan.data.column import Codebook, as_text
from semstan.data.numerals import looks_numeric, read_numerals
from semstan.data.source import Selection
from semstan.errors import SemstanError, abridged

type Cells = Sequence[Any]

HEAD = 50  # rows that are searched for the header


@dataclass(frozen=True)
class Header:
    """The names as `written` and as the model has them, the `places` that are read, and those of them with `ids`."""

    written: Sequence[str]
    columns: Sequence[str]
    places: list[int]
    ids: list[int]

    @classmethod
    def of(cls, written: Sequence[str], selection: Selection) -> "Header":
        columns = selection.respelled(written)
        places = selection.places(columns)
        return cls(written, columns, places, [place for place in places if columns[place] in selection.ids])

    @property
    def names(self) -> dict[str, str]:
        """The model's name for each column that is read."""
        return {self.written[place]: self.columns[place] for place in self.places}

    def codebook(self, notes: tuple[str, ...] = (), decimal: str | None = None) -> Codebook:
        if respelled := [f"{written} as {name}" for written, name in self.names.items() if written != name]:
            notes += (f"The header is in another case, and was matched: {abridged(respelled, 3)}.",)
        return Codebook(tuple(self.columns), decimal=decimal, is_file=True, notes=notes)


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


def decimal_mark(path: Path, rows: Sequence[Cells], header: Header) -> str | None:
    """The mark that numbers written as text show without doubt, which then settles how to read one like 1,250."""
    cells = [[cell.strip() for cell in column if isinstance(cell, str)] for column in zip_longest(*rows)]
    columns = {place: column for place, column in enumerate(cells) if place not in header.ids}
    used = [columns[place] for place in header.places if place in columns]
    for consulted in (used, columns.values()):
        texts = list({text for column in consulted for text in column})
        point, comma = (~np.isnan(read_numerals(texts, mark)) for mark in ".,")
        marks = [mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()]
        if len(marks) == 1:
            return marks[0]
    for column in used:
        _require_clear_points(path, column)
    return None


def _require_clear_points(path: Path, texts: list[str]) -> None:
    """Refuse a column in which a point may mark decimals or thousands, such as one with both 1.250 and 980."""
    point, comma = (abs(read_numerals(texts, mark)) for mark in ".,")
    dotted, hundreds = point < comma, (point == comma) & (point >= 100) & (point < 1000)
    has_plain_decimal = (np.isnan(comma) & ~np.isnan(point)).any()
    if dotted.any() and hundreds.any() and not has_plain_decimal:
        raise SemstanError(
            f"A column of {path} has both {texts[dotted.argmax()]} and {texts[hundreds.argmax()]}, so the point may "
            "mark decimals or thousands. Remove thousands separators, or give all its numbers their decimals."
        )


def cases(path: Path, frame: pd.DataFrame, header: Header) -> pd.DataFrame:
    """The rows below the header, under their names."""
    if header.places and frame.empty:
        raise SemstanError(f"{path} has a header but no rows of data.")
    return frame.set_axis([header.columns[place] for place in header.places], axis="columns")
