"""A document for Word, through python-docx."""

from collections import Counter
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import docx
from docx.enum.section import WD_ORIENT
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.table import WD_CELL_VERTICAL_ALIGNMENT as VERTICAL
from docx.enum.text import WD_ALIGN_PARAGRAPH as ALIGN
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt, RGBColor

from semstan.output.manuscript.page import ALLOWANCE, INDENT, Figure, Heading, Layout, Part, layout
from semstan.output.manuscript.table import JournalTable, Line
from semstan.output.manuscript.text import bold, ems, italic, runs

FONT = "Times New Roman"
MARGIN = 2  # points, on either side of a cell's text


def write(parts: Sequence[Part], path: Path) -> None:
    document, counts = _blank(), Counter[str]()
    for place, part in enumerate(parts):
        body = next((one for one in parts[place:] if not isinstance(one, Heading)), part)  # a heading stays with it
        _turn(document, isinstance(body, JournalTable) and layout(body).sideways)
        if isinstance(part, str):
            _fill(document.add_paragraph(), part)
        elif isinstance(part, Heading):
            _fill(document.add_heading(), part.text)
        else:
            counts[kind := "Figure" if isinstance(part, Figure) else "Table"] += 1
            _title(document, kind, counts[kind], part.title)
            if isinstance(part, Figure):
                _picture(document, part)
            else:
                _table(document, part)
            _fill(document.add_paragraph(style="Note"), f"{italic('Note.')} {part.note}" if part.note else "")
    document.save(str(path))


def _blank() -> Any:
    """All that can be is in styles, so that an author changes it in one place."""
    document: Any = docx.Document()
    styles, section = document.styles, document.sections[0]
    section.left_margin = section.right_margin = section.top_margin = section.bottom_margin = Inches(1)
    document.core_properties.author = document.core_properties.comments = ""
    for name in ("Table Text", "Note"):
        styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = styles["Normal"]
    spacing = {"Normal": (12, 0, 10), "Heading 1": (12, 14, 8), "Caption": (12, 0, 6), "Table Text": (11, 1.5, 1.5)}
    for name, (size, before, after) in (spacing | {"Note": (10, 5, 22)}).items():
        font, form = styles[name].font, styles[name].paragraph_format
        styles[name].element.get_or_add_rPr()._remove_rFonts()  # a theme's font would win over the named one
        font.name, font.size, font.bold, font.color.rgb = FONT, Pt(size), name == "Heading 1", RGBColor(0, 0, 0)
        form.space_before, form.space_after, form.line_spacing = Pt(before), Pt(after), 1.15 if name == "Normal" else 1
    styles["Caption"].paragraph_format.keep_with_next = styles["Note"].paragraph_format.keep_together = True
    return document


def _turn(document: Any, sideways: bool) -> None:
    section = document.sections[-1]
    if sideways != (section.orientation == WD_ORIENT.LANDSCAPE):
        section = document.add_section() if document.paragraphs else section
        section.orientation = WD_ORIENT.LANDSCAPE if sideways else WD_ORIENT.PORTRAIT
        section.page_width, section.page_height = section.page_height, section.page_width


def _title(document: Any, kind: str, count: int, title: str) -> None:
    """The number is a field, which Word counts anew among an author's own tables."""
    paragraph = document.add_paragraph(style="Caption")
    _fill(paragraph, bold(f"{kind} "))
    _fill(paragraph, bold(str(count)))
    _add(paragraph._p, "fldSimple", instr=f"SEQ {kind} \\* ARABIC").append(paragraph.runs[-1]._r)
    _fill(document.add_paragraph(style="Caption"), italic(title))


def _picture(document: Any, figure: Figure) -> None:
    document.add_picture(BytesIO(figure.png), width=Pt(figure.width))
    document.paragraphs[-1].paragraph_format.keep_with_next = True


def _table(document: Any, table: JournalTable) -> None:
    page, heads = layout(table), table.head_rows
    grid, style = document.add_table(0, len(table.heads)), document.styles["Table Text"].style_id
    grid.autofit = False
    grid._tbl.tblPr.find(qn("w:tblLook")).addprevious(margins := OxmlElement("w:tblCellMar"))
    for side in ("left", "right"):
        _add(margins, side, w=20 * MARGIN, type="dxa")
    for column, width in zip(grid.columns, page.widths, strict=True):
        column.width = Pt(width)

    def add_row(texts: Sequence[str], widths: Sequence[int], rules: Sequence[str], keep: bool) -> list[Any]:
        row, first = grid.add_row(), 0
        _add(row._tr.get_or_add_trPr(), "cantSplit")
        cells, kept = row.cells, []
        for text, width, sides in zip(texts, widths, rules, strict=True):
            kept.append(cell := cells[first])
            for merged in cells[first + 1 : first + width]:
                row._tr.remove(merged._tc)
            cell._tc.grid_span, cell.width = width, Pt(sum(page.widths[first : first + width]))
            borders = _add(cell._tc.get_or_add_tcPr(), "tcBorders")
            for side in sides.split():
                _add(borders, side, val="single", sz=6, color="000000")
            paragraph = cell.paragraphs[0]
            paragraph._p.style, paragraph.paragraph_format.keep_with_next = style, keep
            paragraph.alignment = ALIGN.LEFT if first < table.stubs else ALIGN.CENTER
            _fill(paragraph, text, page.size)
            first += width
        return kept

    for place, spans in enumerate(heads):
        rules = [f"{'' if place else 'top'} {'bottom' if one.text or spans is heads[-1] else ''}" for one in spans]
        for cell in add_row([one.text for one in spans], [one.width for one in spans], rules, True):
            cell.vertical_alignment = VERTICAL.BOTTOM
        _add(grid._tbl.tr_lst[-1].trPr, "tblHeader")  # repeated on each page
    for place, line in enumerate(table.lines):
        after = table.lines[place + 1] if place + 1 < len(table.lines) else None
        rule = f"{'top' if line.role == 'spanner' else ''} {'' if after else 'bottom'}"
        keep = page.unbroken or line.is_title or not after or after.role == "interval"
        widths = [len(table.heads)] if line.is_title else [1] * len(table.heads)
        _align(table, page, line, add_row(line.cells, widths, [rule] * len(widths), keep))


def _align(table: JournalTable, page: Layout, line: Line, cells: Sequence[Any]) -> None:
    """A number is set right, with an indent for the digits that it lacks: a decimal tab would depend on the locale."""
    for place, (text, cell) in enumerate(zip(line.cells, cells, strict=True)):
        form = cell.paragraphs[0].paragraph_format
        if line.role == "spanner":
            form.alignment = ALIGN.CENTER
        elif line.role == "indented" and not place:
            form.left_indent = Pt(INDENT * page.size)
        elif table.parts(place, text):
            spare = page.widths[place] - 2 * MARGIN - ALLOWANCE * page.size * ems("".join(table.longest[place]))
            form.alignment = ALIGN.RIGHT
            form.right_indent = Pt(max(spare, 0) / 2 + page.size * ems(table.padding(place, text)[1]))


def _fill(paragraph: Any, text: str, size: int | None = None) -> None:
    for run in runs(text):
        font = paragraph.add_run(run.text).font
        for style in ("italic", "bold", "subscript"):
            if getattr(run, style):
                setattr(font, style, True)
        if size:
            font.size = Pt(size)


def _add(parent: Any, tag: str, **attributes: object) -> Any:
    """An element for which python-docx has no method."""
    parent.append(element := OxmlElement(f"w:{tag}", {qn(f"w:{key}"): str(own) for key, own in attributes.items()}))
    return element
