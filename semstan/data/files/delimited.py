"""CSV and its relatives: CleverCSV finds the separator, and pandas reads the rows."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from semstan.data.column import Codebook, as_text
from semstan.data.files.layout import HEAD, cases, decimal_mark, header_notes, header_row
from semstan.data.files.text import read_text
from semstan.data.numerals import MISSING
from semstan.errors import SemstanError


def read_delimited(path: Path) -> tuple[pd.DataFrame, Codebook]:
    import clevercsv

    text = read_text(path)
    if "\0" in text:
        raise SemstanError(
            f"Line {text.count('\n', 0, text.index('\0')) + 1} of {path} has a NUL character. Remove it."
        )
    lines = text.split("\n")
    sample = "\n".join(islice(filter(str.strip, lines), 20))
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t", "|", " "])
    separator = (dialect and dialect.delimiter) or ","

    ends, head = zip(*islice(_records(path, lines, separator), HEAD), strict=True)
    first = header_row(head)
    names = list(map(as_text, head[first]))
    _require_even(path, lines, separator, ends[first], len(names))
    decimal = decimal_mark(path, head[first + 1 :])
    frame = pd.read_csv(
        io.BytesIO("\n".join([separator.join(map(str, range(len(names)))), *lines[ends[first] :]]).encode()),
        sep=separator,
        decimal=decimal if decimal and decimal != separator else ".",
        usecols=range(len(names)),
        index_col=False,
        skipinitialspace=True,
        na_values=list(MISSING),
        keep_default_na=False,
        dtype_backend="numpy_nullable",  # long ids keep their digits beside a missing one
        low_memory=False,
    )
    notes = tuple(header_notes(path, head, first))
    return cases(path, frame, names), Codebook(decimal=decimal, is_file=True, notes=notes)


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
