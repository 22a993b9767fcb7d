"""A table in APA style, apart from any file format, and how it shows in a terminal and a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from textwrap import fill
from typing import Literal, NamedTuple

from semstan.output.document import html_templates
from semstan.output.manuscript.text import is_wide, italic, number_parts, plain, runs

GAP = "   "  # between the columns in a terminal
NOTE_WIDTH = 80  # the least, in characters

type Head = tuple[str, ...]  # a column's heading, after the headings that span it


class Line(NamedTuple):
    """A "heading" has only its first cell, and a "spanner" is centred over the whole table. An "interval" belongs to
    the line above.
    """

    cells: Sequence[str]
    role: Literal["row", "indented", "interval", "heading", "spanner"] = "row"

    @property
    def is_title(self) -> bool:
        return self.role in ("heading", "spanner")


class Span(NamedTuple):
    text: str
    first: int
    width: int


@dataclass(frozen=True, repr=False)
class JournalTable:
    """The first `stubs` columns are set left. In the others numbers align at the point, and all else is centred.

    It gets its number from the document that holds it.
    """

    title: str
    heads: Sequence[Head]
    lines: Sequence[Line]
    note: str = ""
    stubs: int = 1

    @cached_property
    def head_rows(self) -> list[list[Span]]:
        """The spanning headings from the top, and each column's own in the last row."""
        rows = []
        for depth in range(1, max(map(len, self.heads))):
            above = [head[:depth] if len(head) > depth else (place,) for place, head in enumerate(self.heads)]
            spans = ((key[-1], list(own)) for key, own in groupby(range(len(above)), above.__getitem__))
            rows.append([Span(text if isinstance(text, str) else "", own[0], len(own)) for text, own in spans])
        return [*rows, [Span(head[-1], place, 1) for place, head in enumerate(self.heads)]]

    @property
    def full_note(self) -> str:
        return f"{italic('Note.')} {self.note}" if self.note else ""

    def column(self, place: int) -> list[str]:
        return [line.cells[place] for line in self.lines if not line.is_title]

    def parts(self, place: int, cell: str) -> tuple[str, str] | None:
        """A number as what stands before its point, and the rest."""
        found = number_parts(cell) if place >= self.stubs else None
        return found and (found[0], found[1] + found[2])

    @cached_property
    def longest(self) -> list[tuple[str, str]]:
        """For each column, the longest that stands before a point, and the longest rest."""
        found = (
            [self.parts(place, cell) or ("", "") for cell in self.column(place)] for place in range(len(self.heads))
        )
        return [
            (max((a for a, _ in own), key=len, default=""), max((b for _, b in own), key=len, default=""))
            for own in found
        ]

    def padding(self, place: int, cell: str) -> tuple[str, str]:
        """What a number lacks on either side to be as long as its column's longest."""
        (before, after), parts = self.longest[place], self.parts(place, cell)
        return (before[: len(before) - len(parts[0])], after[len(parts[1]) :]) if parts else ("", "")

    def __repr__(self) -> str:
        body = [[self._padded(line, place) for place in range(len(line.cells))] for line in self.lines]
        rows = [row for row, line in zip(body, self.lines, strict=True) if not line.is_title]
        widths = [max(map(_length, column), default=0) for column in zip([""] * len(self.heads), *rows, strict=True)]
        for span in (span for row in reversed(self.head_rows) for span in row):
            lacking = max(_length(plain(span.text)) - _room(widths, span), 0)
            for place in range(span.first, span.first + span.width):
                widths[place] += -(-lacking // span.width)
        whole = _room(widths, Span("", 0, len(widths)))

        def joined(spans: Sequence[Span]) -> str:
            return GAP.join(_set(plain(s.text), _room(widths, s), s.first < self.stubs) for s in spans).rstrip()

        lines = [plain(self.title), "─" * whole]
        for head in self.head_rows[:-1]:
            lines += joined(head), joined([s._replace(text="─" * _room(widths, s) if s.text else "") for s in head])
        lines += joined(self.head_rows[-1]), "─" * whole
        for line, row in zip(self.lines, body, strict=True):
            if line.is_title:
                lines.append(_set(row[0], whole, line.role == "heading").rstrip())
            else:
                lines.append(joined([Span(cell, place, 1) for place, cell in enumerate(row)]))
        return "\n".join([*lines, "─" * whole, fill(plain(self.full_note), max(whole, NOTE_WIDTH))]).rstrip()

    def _repr_html_(self) -> str:
        return html_templates().get_template("journal_table.html.jinja").render(table=self, runs=runs)

    def _padded(self, line: Line, place: int) -> str:
        before, after = self.padding(place, line.cells[place])
        indent = "  " if line.role == "indented" and not place else ""
        return indent + " " * len(before) + plain(line.cells[place]) + " " * len(after)


def _length(text: str) -> int:
    return len(text) + sum(map(is_wide, text))


def _room(widths: Sequence[int], span: Span) -> int:
    return sum(widths[span.first : span.first + span.width]) + len(GAP) * (span.width - 1)


def _set(text: str, width: int, left: bool) -> str:
    spare = width - _length(text)
    before = 0 if left else (spare + 1) // 2
    return " " * before + text + " " * (spare - before)
