"""A LaTeX document, with packages that every distribution has."""

import re
from collections.abc import Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from semstan.output.equations.tex import GREEK
from semstan.output.manuscript.page import NARROWEST_WRAPPED, PADDING, Figure, Heading, Part, layout
from semstan.output.manuscript.table import JournalTable
from semstan.output.manuscript.text import BOLD, DASH, MINUS, ems, number_parts, runs

ESCAPES = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {sign: f"{{{sign}}}" for sign in "[]*"}  # `\\` would take those
ESCAPES |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
ESCAPES |= {
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    '"': r"\textquotedbl{}",
    "`": r"\textasciigrave{}",
    DASH: "---",
}
SYMBOLS = {MINUS: "-", "→": r"\rightarrow", "↔": r"\leftrightarrow", "×": r"\times", "²": "^2", "∞": r"\infty"}
SYMBOLS |= {"≤": r"\leq", "≥": r"\geq"} | {letter: own for letter, own in GREEK.items() if len(letter) == 1}
LATIN = re.compile(
    r"[\0-\u0125\u0128-\u0137\u0139-\u013e\u0141-\u0148\u014a-\u0165\u0168-\u017e–—‘’“”„…€]"
)  # pdfLaTeX's
# A Greek letter that stands alone is a symbol, and one in a word is text.
PIECES = re.compile(r"(?s)(?P<word>[\u0386-\u03ce]{2,})|(?P<ligature>-(?=-)|,(?=,)|'(?='))|.")


def document(parts: Sequence[Part], pictures: Mapping[int, str]) -> str:
    """`pictures` has the file of each figure, by its place among the parts."""
    foreign: set[str] = set()

    def piece(found: re.Match[str]) -> str:
        sign = found[0]
        if sign in SYMBOLS:
            return f"${SYMBOLS[sign]}$"
        foreign.update(letter for letter in sign if not LATIN.match(letter))
        return f"{sign}{{}}" if found["ligature"] else ESCAPES.get(sign, sign)

    def tex(text: str) -> str:
        pieces = []
        for run in runs(text):
            pieces.append(PIECES.sub(piece, run.text))
            for command, is_on in (("textit", run.italic), ("textbf", run.bold), ("textsubscript", run.subscript)):
                pieces[-1] = f"\\{command}{{{pieces[-1]}}}" if is_on else pieces[-1]
        return "".join(pieces)

    # Braces are LaTeX's own.
    marks = ("<%", "%>", "<<", ">>", "<#", "#>")
    loader = PackageLoader("semstan.templates", "latex")
    templates = Environment(*marks, loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    templates.filters.update(tex=tex, number=_number, ems=ems)
    templates.globals.update(layout=layout, columns=_columns, PADDING=PADDING)
    kinds = {Heading: "heading", Figure: "figure", JournalTable: "table"}
    listed = [(kinds.get(type(part), "paragraph"), part) for part in parts]
    body = templates.get_template("body.tex.jinja").render(parts=listed, pictures=pictures)
    signs = {sign: f"{ord(sign):04X}" for sign in sorted(foreign)}
    return templates.get_template("document.tex.jinja").render(body=body, foreign=signs) + "\n"


def _number(cell: str) -> str:
    """For dcolumn, which sets it as mathematics and splits it at the point."""
    before, after, star = number_parts(cell) or ("", "", "")
    sides = [before.replace(MINUS, "-").replace(",", "{,}"), *([after[1:]] if after else [])]
    sides = [re.sub(r"\d+", r"\\mathbf{\g<0>}", side) for side in sides] if BOLD in cell else sides
    return ".".join(sides).replace("-", "{-}").replace("<", "{<}").replace(">", "{>}") + ("^{*}" if star else "")


def _columns(table: JournalTable) -> list[str]:
    """Text wraps only where the page calls for it."""
    page, columns = layout(table), []
    for place, (before, after) in enumerate(table.longest):
        room = page.widths[place] - PADDING * page.size
        if before or after:
            is_bold = any(BOLD in cell for cell in table.column(place))
            digits = len(before) + (MINUS in before or "<" in before), max(len(after) - 1, 0) + is_bold
            columns.append("d{{{}.{}}}".format(*digits))
        elif max(map(ems, table.column(place)), default=0) * page.size > min(room + 1, NARROWEST_WRAPPED * page.size):
            columns.append(f"L{{{room:.0f}pt}}")
        else:
            columns.append("l" if place < table.stubs else "c")
    return columns
