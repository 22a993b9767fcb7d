"""What a document holds, and how a table is fitted to its page."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from semstan.output.manuscript.table import JournalTable
from semstan.output.manuscript.text import ems

# In points. The text fits both A4 and US Letter, with margins of an inch.
UPRIGHT, SIDEWAYS = 450.0, 645.0
TALLEST_FIGURE = 520.0  # leaves room for its title and note
DPI = 200
# Tried in turn. APA allows type down to 8 points, and prefers a turned page to anything smaller.
SETTINGS = ((11, UPRIGHT), (10, UPRIGHT), (9, UPRIGHT), (10, SIDEWAYS), (9, SIDEWAYS), (8, SIDEWAYS))
# In ems
PADDING, INDENT = 1.0, 1.0  # of a cell, both sides together; of a line under a heading
NARROWEST_WRAPPED, WIDEST = 13.0, 24.0  # a label wraps at the first before the type shrinks, and always at the second
HEADING = 8.5  # a longer one may break between its words
MOST_SPACING = 1.6  # added to each column of a table that leaves room
ALLOWANCE = 1.25  # times a number's width in Times, so that it doesn't break where a wider type stands in
LONGEST_UNBROKEN = 36  # lines that are kept on one page


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Figure:
    """`render` gives it as "png", at `DPI`, or as "pdf"."""

    title: str
    note: str
    render: Callable[[str], bytes]

    @cached_property
    def png(self) -> bytes:
        return self.render("png")

    @property
    def width(self) -> float:
        """In points: its own, or what the page has room for."""
        wide, high = struct.unpack(">II", self.png[16:24])  # where a PNG's header has them
        return wide * min(72 / DPI, UPRIGHT / wide, TALLEST_FIGURE / high)


type Part = str | Heading | JournalTable | Figure


class Layout(NamedTuple):
    """The type size and the columns' widths and the `spacing` on either side of each, in points."""

    size: int
    widths: list[float]
    spacing: int
    sideways: bool
    unbroken: bool


def layout(table: JournalTable) -> Layout:
    natural = _natural_widths(table)
    wraps = [place < table.stubs or not any(table.longest[place]) for place in range(len(natural))]
    least = [min(width, NARROWEST_WRAPPED) if own else width for width, own in zip(natural, wraps, strict=True)]
    size, page = next((each for each in SETTINGS if sum(least) * each[0] <= each[1]), SETTINGS[-1])
    spare = page / size - sum(natural)
    added = min(max(spare, 0) / len(natural), MOST_SPACING)
    if spare >= 0:
        widths = [width + added for width in natural]
    else:
        share = min(-spare / (sum(natural) - sum(least) or 1), 1)
        widths = [wide - share * (wide - narrow) for wide, narrow in zip(natural, least, strict=True)]
    scale = min(size, page / sum(widths))
    lines = len(table.lines) + sum(ems(cell) // widths[0] for cell in table.column(0))
    unbroken = lines <= LONGEST_UNBROKEN * (1 if page == UPRIGHT else 0.6)
    spacing = int(size * (PADDING + added / 2) / 2) - 1  # the rest allows for a type wider than Times
    return Layout(size, [width * scale for width in widths], spacing, page == SIDEWAYS, unbroken)


def _natural_widths(table: JournalTable) -> list[float]:
    widths = [
        PADDING + max(ALLOWANCE * ems("".join(longest)), *(min(ems(cell), WIDEST) for cell in table.column(place)))
        for place, longest in enumerate(table.longest)
    ]
    widths[0] += INDENT if any(line.role == "indented" for line in table.lines) else 0
    for span in (span for row in reversed(table.head_rows) for span in row):
        needed = PADDING + max(min(ems(span.text), HEADING), *map(ems, span.text.split(" ")))
        places = range(span.first, span.first + span.width)
        lacking = max(needed - sum(widths[place] for place in places), 0)
        for place in places:
            widths[place] += lacking / span.width
    return widths
