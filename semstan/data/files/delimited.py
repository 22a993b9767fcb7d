"""CSV and its relatives: CleverCSV finds the separator, and pandas reads the rows."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from semstan.data.column import DAMAGED, Codebook, as_text
from semstan.data.files.layout import HEAD, Header, cases, decimal_mark, header_notes, header_row
from semstan.data.files.text import read_text
from semstan.data.numerals import MISSING
from semstan.data.selection import Selection
from semstan.errors import SemstanError

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(?:[.,]0+)?")


def read_delimited(path: Path, selection: Selection) -> tuple[pd.DataFrame, Codebook]:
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
