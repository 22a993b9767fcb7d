"""Data files, each kind through its own library."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from semstan.data.column import Codebook, as_text
from semstan.data.files.delimited import read_delimited
from semstan.data.files.layout import HEAD, cases, decimal_mark, header_notes, header_row, holds_numbers
from semstan.data.files.text import existing
from semstan.data.numerals import MISSING
from semstan.errors import SemstanError

type Table = tuple[pd.DataFrame, Codebook]


def read_table(name: str | os.PathLike[str]) -> Table:
    """A file of any other extension is taken for delimited text."""
    path = existing(name)
    if path.suffix.lower() not in READERS:
        return read_delimited(path)
    kind, reader = READERS[path.suffix.lower()]
    try:
        return reader(path)
    except SemstanError:
        raise
    except Exception as error:  # the libraries share no class of error, and a damaged file can raise any
        raise SemstanError(f"{path} can't be read as {kind} file: {error}") from error


def _workbook(path: Path) -> Table:
    """The first visible sheet that has a table of numbers."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = ((name, book.get_sheet_by_name(name, load_merged_cells=False).to_python()) for name in names)
        name, rows = next(((name, rows) for name, rows in sheets if sum(map(holds_numbers, rows[:200])) > 2), ("", []))
    if not rows:
        raise SemstanError(f"No sheet of {path} has a table with rows of numbers.")
    first = header_row(rows)
    frame = pd.DataFrame(rows[first + 1 :], dtype=object)
    frame = frame.mask(frame.isin(MISSING)).infer_objects()
    notes = tuple(header_notes(path, rows, first)) + (f"Sheet {name} of {path.name} was read.",) * (len(names) > 1)
    codebook = Codebook(decimal=decimal_mark(path, rows[first + 1 : first + HEAD]), is_file=True, notes=notes)
    return cases(path, frame, list(map(as_text, rows[first]))), codebook


def _labelled(frame: pd.DataFrame, about: Any) -> Table:
    """Codes stay numbers, so that they keep their order and their distances; declared missing codes arrive as NaN."""
    scales = frozenset(name for name, measure in about.variable_measure.items() if measure == "scale")
    return frame, Codebook(about.variable_value_labels, scales, is_file=True)


def _spss(path: Path) -> Table:
    import pyreadstat

    return _labelled(*pyreadstat.read_sav(path))


def _stata(path: Path) -> Table:
    import pyreadstat

    return _labelled(*pyreadstat.read_dta(path))


def _parquet(path: Path) -> Table:
    if find_spec("pyarrow") is None:
        raise SemstanError(f"Reading {path} needs pyarrow, which is large and so optional: pip install pyarrow")
    return pd.read_parquet(path, engine="pyarrow"), Codebook(is_file=True)


READERS: dict[str, tuple[str, Callable[[Path], Table]]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls"), ("an Excel", _workbook)),
    **dict.fromkeys((".sav", ".zsav"), ("an SPSS", _spss)),
    **dict.fromkeys((".parquet", ".pq"), ("a Parquet", _parquet)),
    ".ods": ("an OpenDocument", _workbook),
    ".dta": ("a Stata", _stata),
}
