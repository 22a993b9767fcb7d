"""Data files, each kind through its own library."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from semstan.data.column import Codebook, as_text
from semstan.data.files.delimited import read_delimited
from semstan.data.files.layout import HEAD, Header, cases, decimal_mark, header_notes, header_row, holds_numbers
from semstan.data.files.text import existing
from semstan.data.numerals import MISSING
from semstan.data.selection import Selection
from semstan.errors import SemstanError

type Table = tuple[pd.DataFrame, Codebook]


def read_table(name: str | os.PathLike[str], selection: Selection) -> Table:
    """The selected columns. A file of any other extension is taken for delimited text."""
    path = existing(name)
    if path.suffix.lower() not in READERS:
        return read_delimited(path, selection)
    kind, reader = READERS[path.suffix.lower()]
    try:
        return reader(path, selection)
    except SemstanError:
        raise
    except Exception as error:  # the libraries share no class of error, and a damaged file can raise any
        raise SemstanError(f"{path} can't be read as {kind} file: {error}") from error


def _workbook(path: Path, selection: Selection) -> Table:
    """The first visible sheet that has a table of numbers."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = ((name, book.get_sheet_by_name(name, load_merged_cells=False).to_python()) for name in names)
        name, rows = next(((name, rows) for name, rows in sheets if sum(map(holds_numbers, rows[:200])) > 2), ("", []))
    if not rows:
        raise SemstanError(f"No sheet of {path} has a table with rows of numbers.")
    first = header_row(rows)
    header = Header.of(list(map(as_text, rows[first])), selection)
    filled = (row for row in rows[first + 1 :] if row.count("") < len(row))
    frame = pd.DataFrame([[row[place] for place in header.places] for row in filled], dtype=object)
    frame = frame.mask(frame.isin(MISSING)).infer_objects()
    notes = tuple(header_notes(path, rows, first))
    if len(names) > 1:
        notes += (f"Sheet {name} of {path.name} was read.",)
    decimal = decimal_mark(path, rows[first + 1 : first + HEAD], header)
    return cases(path, frame, header), header.codebook(notes, decimal)


def _labelled(reader: str, path: Path, selection: Selection) -> Table:
    """Codes stay numbers, so that they keep their order and their distances; declared missing codes arrive as NaN."""
    import pyreadstat

    read = getattr(pyreadstat, reader)
    header = Header.of(read(path, metadataonly=True)[1].column_names, selection)
    frame, about = read(path, usecols=list(header.names))
    labels = {header.names[name]: codes for name, codes in about.variable_value_labels.items() if name in header.names}
    scales = frozenset(own for name, own in header.names.items() if about.variable_measure.get(name) == "scale")
    return frame.rename(columns=header.names), replace(header.codebook(), labels=labels, scales=scales)


def _parquet(path: Path, selection: Selection) -> Table:
    if find_spec("pyarrow") is None:
        raise SemstanError(f"Reading {path} needs pyarrow, which is large and so optional: pip install pyarrow")
    from pyarrow.parquet import ParquetDataset

    columns = ParquetDataset(path).schema.empty_table().to_pandas().columns  # without those of the index
    header = Header.of(list(map(str, columns)), selection)
    frame = pd.read_parquet(path, engine="pyarrow", columns=list(header.names))
    return frame.rename(columns=lambda name: header.names[str(name)]), header.codebook()


READERS: dict[str, tuple[str, Callable[[Path, Selection], Table]]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls"), ("an Excel", _workbook)),
    **dict.fromkeys((".sav", ".zsav"), ("an SPSS", partial(_labelled, "read_sav"))),
    **dict.fromkeys((".parquet", ".pq"), ("a Parquet", _parquet)),
    ".ods": ("an OpenDocument", _workbook),
    ".dta": ("a Stata", partial(_labelled, "read_dta")),
}
