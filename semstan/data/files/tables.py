"""Data files, each kind through its own library."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import pandas as pd

from semstan.data.column import DAMAGED, Codebook, as_text
from semstan.data.files.layout import HEAD, Header, cases, decimal_mark, header_notes, header_row, holds_numbers
from semstan.data.files.text import existing, read_text
from semstan.data.numerals import MISSING
from semstan.data.source import Selection
from semstan.errors import SemstanError

type Table = tuple[pd.DataFrame, Codebook]

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(?:[.,]0+)?")


def read_table(name: str | os.PathLike[str], selection: Selection) -> Table:
    """The selected columns. A file of any other extension is taken for delimited text."""
    path = existing(name)
    if path.suffix.lower() not in READERS:
        return _delimited(path, selection)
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
    titles = {own: title for name, own in header.names.items() if (title := about.column_names_to_labels.get(name))}
    return frame.rename(columns=header.names), replace(header.codebook(), labels=labels, scales=scales, titles=titles)


def _parquet(path: Path, selection: Selection) -> Table:
    if find_spec("pyarrow") is None:
        raise SemstanError(f"Reading {path} needs pyarrow, which is large and so optional: pip install pyarrow")
    from pyarrow.parquet import ParquetDataset

    columns = ParquetDataset(path).schema.empty_table().to_pandas().columns  # without those of the index
    header = Header.of(list(map(str, columns)), selection)
    frame = pd.read_parquet(path, engine="pyarrow", columns=list(header.names))
    return frame.rename(columns=lambda name: header.names[str(name)]), header.codebook()


def _delimited(path: Path, selection: Selection) -> Table:
    """CSV and its relatives: CleverCSV finds the separator, and pandas reads the rows."""
    import clevercsv

    lines = read_text(path).replace("\0", DAMAGED).split("\n")  # pandas would end the cell there
    sample = "\n".join(islice(filter(str.strip, lines), 20))
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t", "|", " "])
    separator = (dialect and dialect.delimiter) or ","

    ends, head = zip(*islice(_records(path, lines, separator), HEAD), strict=True)
    first = header_row(head)
    header = Header.of(list(map(as_text, head[first])), selection)
    width, blank = len(header.columns), f"{separator} \t"
    _require_even(path, lines, separator, ends[first], width)
    decimal = decimal_mark(path, head[first + 1 :], header)
    filled = [line for line in lines[ends[first] :] if line.strip(blank)]
    frame = pd.read_csv(
        io.BytesIO("\n".join([separator.join(map(str, range(width))), *filled]).encode()),
        sep=separator,
        decimal=decimal if decimal and decimal != separator else ".",
        usecols=header.places,
        dtype={str(place): "str" for place in header.ids},
        index_col=False,
        skipinitialspace=True,
        na_values=list(MISSING),
        keep_default_na=False,
        low_memory=False,
    )
    frame = frame.assign(**{str(place): _ids(frame[str(place)]) for place in header.ids})
    return cases(path, frame, header), header.codebook(tuple(header_notes(path, head, first)), decimal)


def _ids(texts: pd.Series) -> pd.Series:
    """Text, so that 1.1 is not 1.10 nor 01 the same as 1, unless all are plain whole numbers."""
    codes, distinct = pd.factorize(texts)
    wholes = [int(whole[1]) for text in distinct if (whole := _WHOLE.fullmatch(text.strip()))]
    if len(wholes) < len(distinct):
        return texts
    return pd.Series(pd.array(wholes, dtype="Int64").take(codes, allow_fill=True))


def _records(path: Path, lines: Sequence[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's cells, after the number of the line on which it ends."""
    reader = csv.reader((line.rstrip(" ") for line in lines), delimiter=separator, skipinitialspace=True, strict=True)
    end = 0
    try:
        for cells in reader:
            end = reader.line_num
            yield end, cells
    except csv.Error:
        raise SemstanError(f"A quotation mark on line {end + 1} of {path} is out of place or never closed.") from None


def _require_even(path: Path, lines: Sequence[str], separator: str, start: int, width: int) -> None:
    """A row with too few or too many values may have any of them in the wrong column, which pandas lets pass."""
    plain = (not line or (line.count(separator) == width - 1 and '"' not in line) for line in lines[start:])
    if separator != " " and all(plain):
        return
    for line, cells in _records(path, lines, separator):
        if line > start and ((len(cells) < width and "".join(cells).strip()) or "".join(cells[width:]).strip()):
            hint = "Keep the separators of empty cells"
            if len(cells) > width:
                hint = "Name every column, row names too, and quote values that hold the separator"
            raise SemstanError(f"Line {line} of {path} has {len(cells)} values, but the header has {width}. {hint}.")


READERS: dict[str, tuple[str, Callable[[Path, Selection], Table]]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls"), ("an Excel", _workbook)),
    **dict.fromkeys((".sav", ".zsav"), ("an SPSS", partial(_labelled, "read_sav"))),
    **dict.fromkeys((".parquet", ".pq"), ("a Parquet", _parquet)),
    ".ods": ("an OpenDocument", _workbook),
    ".dta": ("a Stata", partial(_labelled, "read_dta")),
}
