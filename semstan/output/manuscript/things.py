"""What a user hands to `write_up`, as the parts of a document."""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from io import BytesIO
from typing import Any

import pandas as pd

from semstan.errors import SemstanError
from semstan.output.diagrams.diagram import Diagram
from semstan.output.manuscript.frames import frame_table
from semstan.output.manuscript.page import DPI, Figure, Heading, Part
from semstan.output.manuscript.style import Style
from semstan.output.manuscript.table import JournalTable
from semstan.output.manuscript.text import literal, sentences


def parts_of(thing: Any, title: str | None, style: Style) -> list[Part]:
    if isinstance(thing, str):
        return titled(title, _paragraphs(thing))
    if isinstance(thing, Diagram):
        return [Figure(literal(title or "Path Diagram"), literal(thing.caption), thing.render)]
    if "matplotlib.figure" in sys.modules and isinstance(thing, sys.modules["matplotlib.figure"].Figure):
        return [Figure(literal(title or thing.get_suptitle() or "Plot"), "", lambda form: _saved(thing, form))]
    return [retitled(table_of(thing, style), title, "")]


def titled(title: str | None, parts: Iterable[Part]) -> list[Part]:
    return [*([Heading(literal(title))] if title else []), *parts]


def table_of(thing: Any, style: Style) -> JournalTable:
    """A result that is more than a frame has one as its `table`, and may have `notes`."""
    if isinstance(thing, JournalTable):
        return thing
    if isinstance(thing, pd.DataFrame | pd.Series):
        return frame_table(thing.to_frame() if isinstance(thing, pd.Series) else thing, style)
    if isinstance(frame := getattr(thing, "table", None), pd.DataFrame):
        table, tested = frame_table(frame, style, getattr(thing, "notes", ())), getattr(thing, "hypothesis", "")
        return retitled(table, f"{table.title} for {tested}" if tested else None, "")
    raise SemstanError(
        f"A write-up takes fits, tables, comparisons, frames, diagrams, figures and text, not {type(thing).__name__}."
    )


def retitled(table: JournalTable, title: str | None, note: str) -> JournalTable:
    return replace(table, title=literal(title or "") or table.title, note=sentences([literal(note or ""), table.note]))


def _paragraphs(text: str) -> Iterator[Part]:
    for place, piece in enumerate(re.split(r"(?m)^[ \t]*# +(\S.*)$", text)):
        if place % 2:
            yield Heading(literal(piece))
        else:
            yield from filter(None, map(literal, re.split(r"\n\s*\n", piece)))


def _saved(figure: Any, form: str) -> bytes:
    figure.savefig(image := BytesIO(), format=form, dpi=DPI)
    return image.getvalue()
