"""A Markdown document, with the pipe tables of GitHub and Pandoc."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from tabulate import tabulate

from semstan.output.manuscript.page import Figure, Heading, Part
from semstan.output.manuscript.table import JournalTable, Line
from semstan.output.manuscript.text import bold, italic, runs

# What is markup anywhere, to GitHub or to Pandoc, and then what starts a list
MARKUP = re.compile(r"[\\`*_\[\]<>|&$#~^@]|-(?=-)|^[-+:](?= )")
NUMBERED = re.compile(r"^(\d+)([.)] )")
FIGURE_SPACE, EM_SPACE = "&numsp;", "&emsp;"


def document(parts: Sequence[Part], pictures: Mapping[int, str]) -> str:
    """`pictures` has the file of each figure, by its place among the parts."""
    blocks, counts = [], Counter[str]()
    for place, part in enumerate(parts):
        if isinstance(part, str):
            blocks.append(NUMBERED.sub(r"\1\\\2", _text(part)))
        elif isinstance(part, Heading):
            blocks.append(f"## {_text(part.text)}")
        else:
            counts[kind := "Figure" if isinstance(part, Figure) else "Table"] += 1
            blocks += _text(bold(f"{kind} {counts[kind]}")), _text(italic(part.title))
            blocks.append(f"![]({pictures[place]})" if isinstance(part, Figure) else _table(part))
            blocks += [f"*Note.* {_text(part.note)}"] if part.note else []
    return "\n\n".join(blocks) + "\n"


def _text(text: str) -> str:
    pieces = []
    for run in runs(text):
        own, stars = MARKUP.sub(r"\\\g<0>", run.text), "*" * (run.italic + 2 * run.bold)
        pieces.append(f"<sub>{own}</sub>" if run.subscript else f"{stars}{own}{stars}")
    return "".join(pieces)


def _table(table: JournalTable) -> str:
    """Markdown has no spanning cells, so each heading names those above it."""
    heads = [" ".join(map(_text, head)) for head in table.heads]
    sides = ["right" if any(longest) else "left" for longest in table.longest]
    rows = [_cells(table, line) for line in table.lines]
    return tabulate(rows, heads, "pipe", disable_numparse=True, colalign=sides)


def _cells(table: JournalTable, line: Line) -> list[str]:
    if line.is_title:
        return [_text(bold(line.cells[0]) if line.role == "spanner" else line.cells[0]), *[""] * (len(table.heads) - 1)]
    cells = [_text(cell) + FIGURE_SPACE * len(table.padding(place, cell)[1]) for place, cell in enumerate(line.cells)]
    return [EM_SPACE + cells[0], *cells[1:]] if line.role == "indented" else cells
